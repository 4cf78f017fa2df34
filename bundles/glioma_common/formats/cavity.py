"""``<case>_cavity.nii.gz``, which holds the resection cavity of a mask whose scheme has no value for it."""

import re
from pathlib import Path

from glioma_common.core.case import LABEL, MASK, Case, Source
from glioma_common.core.series import Series
from glioma_common.storage.paths import is_image, stem

_ENDING = "_cavity"
_MASK_WORD = re.compile(r"[-_. ](?:seg(?:m|mentation)?|pred(?:iction)?|(?:tumou?r_)?mask|labels?)(?:\.seg)?$", re.I)


def is_cavity_file(path: Path) -> bool:
    return is_image(path) and stem(path).lower().endswith(_ENDING)


def cavity_file(case: Case, role: str) -> Source | None:
    """Return the cavity beside the case's label map or given mask. It is named after that file, or after the case."""
    source = case.files[role]
    if role not in (LABEL, MASK) or isinstance(source.content, Series):
        return None
    mask = source.locations[0]
    for name in (_MASK_WORD.sub("", stem(mask)), case.name):
        for ending in (".nii.gz", ".nii"):
            if (path := mask.with_name(f"{name}{_ENDING}{ending}")).is_file():
                # Beside DICOM files, folders and files may be named after the patient.
                return Source(path) if source.content is None else Source(Path(f"cavity{ending}"), content=path)
    return None
