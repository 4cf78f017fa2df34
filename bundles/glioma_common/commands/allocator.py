"""Tuning memory management, for commands that have the process to themselves."""

import ctypes
import gc
import platform
from collections.abc import Iterator
from contextlib import contextmanager

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8


def keep_freed_memory() -> None:
    """Have glibc reuse large arrays' memory. Handing it back and faulting it in again can cost as much as the work."""
    if platform.libc_ver()[0] == "glibc":
        for option, value in ((_M_MMAP_MAX, 0), (_M_ARENA_MAX, 1), (_M_TRIM_THRESHOLD, 2**30)):
            ctypes.CDLL(None).mallopt(option, value)


@contextmanager
def lasting_imports() -> Iterator[None]:
    """Keep the garbage collector from all that is imported by the end of this. Each search of it takes 0.2 s."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
