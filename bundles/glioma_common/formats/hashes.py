"""Knowing a case's files by their bytes, so that moving a folder changes nothing."""

from dataclasses import replace
from pathlib import Path
from zipfile import BadZipFile
from zlib import error as ZlibError

from glioma_common.core.case import Case, role_of
from glioma_common.core.schemes import PARTS
from glioma_common.core.series import Series
from glioma_common.core.threads import in_parallel
from glioma_common.formats.cavity import cavity_file
from glioma_common.formats.dicom.files import files_hash
from glioma_common.storage.files import content_hash, file_hash

UNREADABLE = "unreadable"  # reading the case reports why


def case_hashes(case: Case) -> dict[str, str]:
    inputs = {role: source.content or source.path for role, source in sorted(case.files.items())}
    distinct = list(set(inputs.values()))
    by_input = dict(zip(distinct, in_parallel(input_hash, distinct), strict=True))
    hashes = {role: by_input[each] for role, each in inputs.items()}
    for role, source in case.files.items():
        if source.channels > 1:
            hashes[role] += f"#{source.channel}"
        if cavity := cavity_file(case, role):
            hashes[role] += f"+{input_hash(cavity.locations[0])}"
    return hashes


def training_hash(case: Case) -> str:
    """Hash the files and how their values become labels. Stored runs hold it, so its form stays as it is."""
    segments = [(name, PARTS[part]) for name, part in case.segments.items()]
    timing = ["after surgery"] if case.is_after_surgery else []
    without_reserves = replace(case, files={key: file for key, file in case.files.items() if key == role_of(key)})
    return content_hash([case_hashes(without_reserves), case.scheme, *segments, *timing])


def input_hash(content: Path | Series) -> str:
    try:
        if isinstance(content, Series):
            return files_hash(content.files) + (f"#{content.part}" if content.part > 1 else "")
        return file_hash(content)
    except (OSError, BadZipFile, ZlibError):
        return UNREADABLE
