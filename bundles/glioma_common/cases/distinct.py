"""Telling cases and their patients apart."""

import os
import re
from collections import Counter, defaultdict
from pathlib import Path

from glioma_common.cases.names import without_visit
from glioma_common.core.case import BRAIN_MASK, Case
from glioma_common.errors import InputError

_PLAIN_FOLDERS = {"anat", "data", "images", "mr", "mri", "nifti", "nii", "preprocessed", "processed", "raw", "scans"}


def tell_apart(cases: list[Case], root: Path) -> None:
    """Give each case its patient, in one spelling, and a name of its own."""
    spellings: dict[str, str] = {}
    for case in cases:
        patient = case.patient or _patient(case, root)
        case.patient = spellings.setdefault(patient.casefold(), patient)
    _date_listed_visits([case for case in cases if case.series])
    converted = {case.name.casefold() for case in cases if not case.series}
    for case in cases:
        case.name += "_dicom" * bool(case.series and case.name.casefold() in converted)
    _make_names_distinct(cases)
    _warn_of_shared_files(cases)


def _date_listed_visits(cases: list[Case]) -> None:
    counts = Counter(case.name.casefold() for case in cases)
    for case in cases:
        if counts[case.name.casefold()] > 1:
            case.name += f"_{case.series[0].series.study.date}"


def _patient(case: Case, root: Path) -> str:
    """Name the patient: the case's name without its visit or, if that says nothing, the folders above it."""
    above = (parent.name for parent in (case.folder, *case.folder.parents) if root in parent.parents)
    names = (without_visit(name) for name in (case.name, *above))
    return next((name for name in names if name and name.lower() not in _PLAIN_FOLDERS), case.name)


def _warn_of_shared_files(cases: list[Case]) -> None:
    """A row copied in a spreadsheet can keep a path of the patient above. Only a brain mask may suit two patients."""
    users: dict[tuple[Path, object], dict[str, Case]] = defaultdict(dict)
    for case in cases:
        for role in case.files.keys() - {BRAIN_MASK}:
            source = case.files[role]
            users[Path(os.path.normpath(source.path)), source.content][case.name] = case
    for (path, _), sharing in users.items():
        for case in sharing.values():
            if other := next((other for other in sharing.values() if other.patient != case.patient), None):
                case.warn("shared_file", f"{path} is also listed for {other.name}, who is another patient.", path)


def _make_names_distinct(cases: list[Case]) -> None:
    """Add parent folders to the names that clash. Names become folders, on systems that ignore letter case too."""
    parents = {}
    for case in cases:
        said = {case.name, *re.findall(r"(?:sub|ses)-[^_]+", case.name)}
        parents[id(case)] = [part for part in case.folder.parts[1:] if part not in said]
        case.name = re.sub(r"[/\\\x00-\x1f]", "_", case.name).strip(". ") or "case"
    while True:
        counts = Counter(case.name.casefold() for case in cases)
        clashing = [case for case in cases if counts[case.name.casefold()] > 1]
        if not clashing:
            return
        for case in clashing:
            twins = [other for other in clashing if (other.name, other.folder) == (case.name, case.folder)]
            if len(twins) > 1 or not parents[id(case)]:
                raise InputError(f"Two cases in {case.folder} are named '{case.name}'. Give each its own name.")
        for case in clashing:
            case.name = f"{parents[id(case)].pop()}_{case.name}"
