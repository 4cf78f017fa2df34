"""One run at a time in a folder. The system frees the lock of a run that was killed."""

from pathlib import Path

from filelock import FileLock, Timeout
from glioma_common.errors import InputError


class FolderLock:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._lock = FileLock(folder / ".lock")

    def acquire(self) -> None:
        """Make the folder and take it, and clear away what a killed run left half written."""
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            self._lock.acquire(timeout=0)
        except Timeout as error:
            message = f"Another process is writing to {self.folder}. Wait for it, or choose another --output_dir."
            raise InputError(message) from error
        except OSError as error:
            raise InputError(f"--output_dir: cannot write to {self.folder}: {error.strerror}.") from error
        for leftover in self.folder.glob(".partial-*"):
            leftover.unlink()

    def release(self) -> None:
        self._lock.release(force=True)
