"""Knowing a case's files by their bytes, so that moving a folder changes nothing."""

from pathlib import Path
from zipfile import BadZipFile
from zlib import error as ZlibError

from glioma_common.core.case import Case
from glioma_common.core.series import Series
from glioma_common.formats.dicom.files import files_hash
from glioma_common.storage.files import file_hash

UNREADABLE = "unreadable"  # reading the case reports why


def case_hashes(case: Case) -> dict[str, str]:
    inputs = {role: source.content or source.path for role, source in sorted(case.files.items())}
    hashes = {each: input_hash(each) for each in set(inputs.values())}
    return {
        role: hashes[each] + (f"#{case.files[role].channel}" if case.files[role].channels > 1 else "")
        for role, each in inputs.items()
    }


def input_hash(content: Path | Series) -> str:
    try:
        if isinstance(content, Series):
            return files_hash(content.files) + (f"#{content.part}" if content.part > 1 else "")
        return file_hash(content)
    except (OSError, BadZipFile, ZlibError):
        return UNREADABLE
