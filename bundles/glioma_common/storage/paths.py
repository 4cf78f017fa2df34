"""Reading the paths that users type, making safe names, and finding a bundle's folder."""

import hashlib
import os
import re
import unicodedata
from pathlib import Path

from fire.parser import DefaultParseValue
from glioma_common.errors import InputError, nearest

_IMAGE_ENDING = re.compile(r"\.(?:nii|nii\.gz|nrrd|mha)$", re.IGNORECASE)
_WINDOWS_DEVICE = re.compile(r"^(?:con|prn|aux|nul|conin\$|conout\$|(?:com|lpt)[0-9¹²³])(?= *(?:\.|$))", re.IGNORECASE)
_LONGEST_NAME = 160  # bytes; file systems take 255, and files add endings to their case's name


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
    return value.replace("::", "#") if isinstance(value, str) else str(value)  # MONAI has made :: of each #


def existing_path(key: str, value: object) -> Path:
    path = as_path(key, value)
    if not path.exists():
        missing = next(part for part in (path, *path.parents) if part.parent.exists())
        siblings = [sibling.name for sibling in missing.parent.glob("*")]
        hint = nearest(missing.name, siblings, likeness=0.7)  # a folder has many names that are somewhat alike
        raise InputError(f"{key if key.isupper() else f'--{key}'}: {path} does not exist.{hint}")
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


def safe_name(text: str) -> str:
    """Return a name for a folder or a file that Windows, macOS and Linux all accept. A safe one stays as it is."""
    name = re.sub(r'[<>:"/\\|?*\x00-\x1f]', "_", text).strip(". ") or "case"
    name = _WINDOWS_DEVICE.sub(r"\g<0>_", name)
    if len(encoded := os.fsencode(name)) > _LONGEST_NAME:
        name = f"{encoded[: _LONGEST_NAME - 9].decode(errors='ignore')}_{hashlib.sha256(encoded).hexdigest()[:8]}"
    return name


def is_image(path: Path) -> bool:
    """Tell whether the ending is that of a format with a whole image in one file."""
    return bool(_IMAGE_ENDING.search(path.name))


def stem(path: Path) -> str:
    return re.sub(_IMAGE_ENDING, "", unicodedata.normalize("NFC", path.name))
