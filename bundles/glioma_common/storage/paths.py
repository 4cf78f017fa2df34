"""Paths as users type them, and a bundle's own, which a config cannot tell by itself."""

import os
import re
import unicodedata
from pathlib import Path

from fire.parser import DefaultParseValue
from glioma_common.errors import InputError, nearest

_IMAGE_ENDING = re.compile(r"\.(?:nii|nii\.gz|nrrd|mha)$", re.IGNORECASE)


def bundle_folder(package_file: str) -> str:
    """Return the folder with ``configs`` for the package that has the module ``package_file``."""
    package = Path(package_file).resolve().parent
    # A wheel cannot put folders beside its packages, so it carries them inside.
    return str(package / "bundle" if (package / "bundle").is_dir() else package.parent)


def as_path(key: str, value: object) -> Path:
    """Read the setting ``key`` as a path."""
    return Path(_as_text(key, value)).expanduser().absolute()


def _as_text(key: str, value: object) -> str:
    if value is None or isinstance(value, bool) or value == "":
        raise InputError(f"Give --{key}.")
    if isinstance(value, list | tuple):  # MONAI's runner splits a,b
        return ",".join(_as_text(key, item) for item in value)
    return value.replace("::", "#") if isinstance(value, str) else str(value)  # its parser rewrites each # so


def existing_path(key: str, value: object) -> Path:
    path = as_path(key, value)
    if not path.exists():
        missing = next(part for part in (path, *path.parents) if part.parent.exists())
        siblings = [sibling.name for sibling in missing.parent.glob("*")]
        raise InputError(
            f"{key if key.isupper() else f'--{key}'}: {path} does not exist.{nearest(missing.name, siblings)}"
        )
    return path


def existing_paths(key: str, value: object) -> list[Path]:
    """Read one path, or several as a list or with commas between. A path that exists may have commas in it."""
    text = _as_text(key, value)
    if os.path.exists(as_path(key, value)):  # noqa: PTH110 - Path's own raises for a long list
        return [as_path(key, value)]
    if isinstance(value, list | tuple):
        items = list(value)
    else:
        listed = DefaultParseValue(text) if text.startswith("[") else None
        items = listed if isinstance(listed, list) else [item.strip() for item in text.strip("[]").split(",")]
    if not (paths := [existing_path(key, item) for item in items if item != ""]):
        raise InputError(f"Give --{key}.")
    return paths


def is_image(path: Path) -> bool:
    """Tell whether the ending is that of a format with a whole image in one file."""
    return bool(_IMAGE_ENDING.search(path.name))


def stem(path: Path) -> str:
    return re.sub(_IMAGE_ENDING, "", unicodedata.normalize("NFC", path.name))
