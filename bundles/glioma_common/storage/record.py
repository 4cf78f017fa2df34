"""The hidden record in each case's output folder, which says what was written there and from what."""

from pathlib import Path
from typing import Any

from glioma_common.errors import InputError
from glioma_common.storage.files import file_hash, read_json, write_json

RECORD_NAME = ".glioma-bundles.json"
RECORD_FORMAT = 2  # format 1 differs only in ``result``, which is read only by the release that wrote it


def read_record(folder: Path) -> dict[str, Any]:
    """Return the folder's record, or an empty one. ``files`` maps names to hashes; in format 1, or to ``None``."""
    try:
        return dict(read_json(folder / RECORD_NAME))
    except (InputError, TypeError, ValueError):
        return {}


def as_record(files: Any, **content: Any) -> dict[str, Any]:
    return {"format_version": RECORD_FORMAT, "files": files, **content}


def write_record(folder: Path, files: Any, **content: Any) -> None:
    write_json(folder / RECORD_NAME, as_record(files, **content))


def own_outputs(folder: Path) -> set[Path]:
    """Return the files in ``folder`` that are as the product wrote them. A corrected mask is the user's."""
    return {
        folder / name
        for name, digest in read_record(folder).get("files", {}).items()
        if Path(name).name == name and (folder / name).is_file() and digest in (None, file_hash(folder / name))
    }
