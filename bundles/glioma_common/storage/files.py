"""Atomic writing, so that a killed run leaves no half-written file, and hashes."""

import errno
import hashlib
import json
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from glioma_common.errors import DiskFullError, InputError

_in_use: ContextVar[list[Path] | None] = ContextVar("in_use", default=None)


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a hidden path with the same ending, which takes the place of ``path`` once it is whole."""
    with partial_file(path) as partial:
        yield partial
        flush(partial)
        in_use = _in_use.get()
        try:
            if path not in (in_use or ()):
                partial.replace(path)
        except PermissionError:
            if in_use is None:
                raise
            in_use.append(path)


@contextmanager
def passing_over_files_in_use() -> Iterator[list[Path]]:
    """Yield a list of the files that :func:`atomic` leaves as they are. Windows cannot replace one that is open."""
    token = _in_use.set(in_use := list[Path]())
    try:
        yield in_use
    finally:
        _in_use.reset(token)


def flush(path: Path) -> None:
    with path.open("rb+") as written:
        os.fsync(written.fileno())


@contextmanager
def partial_file(path: Path) -> Iterator[Path]:
    """Yield a hidden path beside ``path`` with the same ending, which is removed unless it is renamed."""
    partial = path.with_name(f".partial-{secrets.token_hex(3)}-{path.name}")  # containers share process IDs
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield partial
    except Exception as error:
        if _is_disk_full(error):
            message = (
                f"The disk is full, so {path.parent} could not be written to. Free some space, and repeat the command."
            )
            raise DiskFullError(
                f"{message} The finished results are safe, and will not be made again.", path
            ) from error
        raise
    finally:
        with suppress(OSError):
            partial.unlink()


def _is_disk_full(error: BaseException | None) -> bool:
    """Look through the whole chain, since a library may raise its own error while it handles the system's."""
    while error and not isinstance(error, DiskFullError):
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            return True
        error = error.__context__
    return False


def write_text(path: Path, text: str) -> None:
    with atomic(path) as partial:
        partial.write_text(text, encoding="utf-8", errors="backslashreplace")


def copy_file(source: Path, path: Path) -> None:
    with atomic(path) as partial:
        shutil.copyfile(source, partial)


def json_field(path: Path, key: str) -> Any:
    """Return a field of a JSON file that may be missing or damaged, or else ``None``."""
    try:
        return read_json(path).get(key)
    except (InputError, AttributeError):
        return None


def write_json(path: Path, content: object) -> None:
    write_text(path, json.dumps(content, indent=2, default=str) + "\n")


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"{path} cannot be read as JSON: {error}") from error


def write_tensors(path: Path, content: object) -> None:
    import torch  # slow to import, and --help uses this module

    with atomic(path) as partial, partial.open("wb") as stream:
        torch.save(content, stream)


def read_tensors(path: Path, *, mmap: bool = False) -> Any:
    import torch

    try:
        return torch.load(path, map_location="cpu", weights_only=True, mmap=mmap)
    except Exception as error:  # damaged archives fail in many ways
        raise InputError(f"{path} is damaged, or is not a PyTorch file of tensors ({type(error).__name__}).") from error


def require_format(content: Any, newest: int, path: Path) -> None:
    """Refuse a stored file that this release does not know how to read."""
    version = content.get("format_version") if isinstance(content, dict) else None
    if not isinstance(version, int):
        raise InputError(f"{path} has no format_version, so it is not a file of glioma-bundles.")
    if version > newest:
        raise InputError(f"{path} has format {version}, and this release reads up to {newest}. Upgrade glioma-bundles.")


def file_hash(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def content_hash(content: object) -> str:
    """Hash anything that JSON can hold."""
    return hashlib.sha256(json.dumps(content, sort_keys=True, default=str).encode()).hexdigest()
