"""Folders such as ``raw``, ``labels`` or ``T1``, whose names say what they hold and not whose it is."""

import re
from collections import defaultdict
from pathlib import Path

from glioma_common.cases.extras import Extras
from glioma_common.core.case import BRAIN_MASK, LABEL
from glioma_common.core.sequences import is_sequence
from glioma_common.storage.paths import stem

Names = dict[Path, str]  # each file with the name that it goes by

_LABELS = r"labels?(?:T[rs])?|(?:(?:images|automated|manual|tumou?r)[-_])?seg(?:m|s|mentations?)?|ground[-_ ]?truth|gt"
_PLAIN = re.compile(
    rf"{_LABELS}|anat|data|images(?:T[rs])?|imaging|mri?|nii|nifti(?:[-_]files)?|scans|raw|original|native|derivatives"
    r"|(?:pre)?processed|(?:co)?registered|(?:skull[-_ ]?)?strip(?:ped)?|bet|images_structural(?:_unstripped)?",
    re.IGNORECASE,
)
_GENERIC = re.compile(r"(?:image|img|im|data|scan|series|vol|volume|out|output|nifti|mri?)?\d?", re.IGNORECASE)


def is_plain_folder(name: str) -> bool:
    return bool(_PLAIN.fullmatch(name))


def is_label_folder(name: str) -> bool:
    return bool(re.fullmatch(_LABELS, name, re.IGNORECASE))


def home_of(folder: Path, root: Path) -> tuple[str, ...]:
    """Return the folders below ``root`` that say whose visit it is."""
    return tuple(name for name in folder.relative_to(root).parts if not is_plain_folder(name))


def gather_series_folders(images: dict[Path, list[Path]], root: Path, extras: Extras) -> dict[Path, Names]:
    """List the files by the folder of their visit, which is the one above if each series has a folder of its own."""
    sequences = {
        folder: role for folder in images if folder != root and is_sequence(role := extras.read_name(folder.name).role)
    }
    beside: dict[Path, set[str | None]] = defaultdict(set)
    for folder, role in sequences.items():
        beside[folder.parent].add(role)
    gathered: dict[Path, Names] = defaultdict(dict)
    for folder, paths in images.items():
        names = {path: stem(path) for path in paths}
        lifted = folder in sequences and _in_series_folder(folder, names, len(beside[folder.parent]) > 1, extras)
        gathered[folder.parent if lifted else folder] |= lifted or names
    return gathered


def _in_series_folder(folder: Path, names: Names, has_other_series: bool, extras: Extras) -> Names | None:
    """Tell P1/FLAIR and P1/4_COR_FLAIR from a time point that is named T2, or a case that is named P1_T2."""
    series, roles = extras.read_name(folder.name), {path: extras.read_name(name).role for path, name in names.items()}
    images = [path for path, role in roles.items() if role not in (LABEL, BRAIN_MASK) and names[path].lower() != "mask"]
    if images and not any(roles[path] for path in images):
        if len(images) == 1 and (series.rest or _GENERIC.fullmatch(names[images[0]])):
            return names | {images[0]: stem(folder)}
        if not series.rest:  # T1/p1 and T1/p2
            return names | {path: f"{names[path]}_{folder.name}" for path in images}
    is_series = images and all(roles[path] == series.role for path in images) and (has_other_series or not series.key)
    return names if is_series else None
