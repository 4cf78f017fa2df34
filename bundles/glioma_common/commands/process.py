"""Tuning memory and threads, for commands that have the process to themselves."""

import ctypes
import gc
import platform

from threadpoolctl import ThreadpoolController

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8


def tune_process() -> None:
    _keep_freed_memory()
    gc.set_threshold(50_000)  # by default, Python searches for garbage after every 700 new objects
    # NumPy's products of matrices are small here, and its waiting threads would take the networks' cores.
    # Only NumPy's and SciPy's own library is limited. Limiting one that uses OpenMP would limit PyTorch too.
    ThreadpoolController().select(prefix="libscipy_openblas").limit(limits=1)


def _keep_freed_memory() -> None:
    """Have glibc reuse large arrays' memory. Handing it back and faulting it in again can cost as much as the work."""
    if platform.libc_ver()[0] == "glibc":
        for option, value in ((_M_MMAP_MAX, 0), (_M_ARENA_MAX, 1), (_M_TRIM_THRESHOLD, 2**30)):
            ctypes.CDLL(None).mallopt(option, value)
