"""Locks between processes. The system frees the lock of a run that was killed."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout
from glioma_common.errors import InputError
from glioma_common.storage.ranks import first_rank_only


def waiting_lock(path: Path) -> BaseFileLock:
    """Return a lock that waits for other processes and threads, and that its holder may take again."""
    return FileLock(path, is_singleton=True)


@contextmanager
def locked(folder: Path, part: int = 0, parts: int = 1) -> Iterator[None]:
    """Make the folder and hold it for one run, or for one of the ``parts`` of a run, which may work side by side."""
    lock = FileLock(folder / (".lock" if parts == 1 else f".lock-part-{part}-of-{parts}"))
    try:
        _acquire(lock, folder, parts)
        yield
    finally:
        lock.release(force=True)


@first_rank_only
def _acquire(lock: FileLock, folder: Path, parts: int) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with waiting_lock(folder / ".lock-start"):
            for path in (folder / ".lock", *folder.glob(".lock-part-*")):
                if path != Path(lock.lock_file) and not path.name.endswith(f"-of-{parts}"):
                    with FileLock(path, timeout=0):
                        pass
            lock.acquire(timeout=0)
    except Timeout as error:
        message = f"Another process is writing to {folder}. Wait until it ends, or choose another --output_dir."
        raise InputError(message) from error
    except OSError as error:
        raise InputError(f"--output_dir: cannot write to {folder}: {error.strerror}.") from error


def remove_partial_files(folder: Path) -> None:
    """Clear away what a killed run left half written. No other process may be writing there."""
    for leftover in folder.glob(".partial-*"):
        leftover.unlink(missing_ok=True)
