"""One run at a time in a folder. The system frees the lock of a run that was killed."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout
from glioma_common.errors import InputError
from glioma_common.storage.ranks import first_rank_only


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Make the folder and hold it, and clear away what a killed run left half written."""
    lock = FileLock(folder / ".lock")
    try:
        _acquire(lock, folder)
        yield
    finally:
        lock.release(force=True)


@first_rank_only
def _acquire(lock: FileLock, folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire(timeout=0)
    except Timeout as error:
        message = f"Another process is writing to {folder}. Wait for it, or choose another --output_dir."
        raise InputError(message) from error
    except OSError as error:
        raise InputError(f"--output_dir: cannot write to {folder}: {error.strerror}.") from error
    for leftover in folder.glob(".partial-*"):
        leftover.unlink()
