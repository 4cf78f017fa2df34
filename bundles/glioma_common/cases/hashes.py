"""Knowing a case's files by their bytes, so that moving a folder changes nothing."""

from pathlib import Path

from glioma_common.core.case import Case
from glioma_common.storage.files import file_hash


def case_hashes(case: Case) -> dict[str, str]:
    by_path = {path: input_hash(path) for path in {source.path for source in case.files.values()}}
    return {
        role: by_path[source.path] + (f"#{source.channel}" if source.channels > 1 else "")
        for role, source in sorted(case.files.items())
    }


def input_hash(path: Path) -> str:
    try:
        return file_hash(path)
    except OSError:
        return "unreadable"  # reading the case reports why
