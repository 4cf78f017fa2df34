"""Telling cases and their patients apart."""

import os
import re
from collections import Counter, defaultdict
from pathlib import Path

from glioma_common.cases.heads import SameHead, confirm_patients
from glioma_common.cases.layouts.published import layout_of
from glioma_common.cases.patients import infer_patients
from glioma_common.core.case import BRAIN_MASK, Case
from glioma_common.core.finding import FindingCode
from glioma_common.errors import InputError
from glioma_common.storage.paths import safe_name


def tell_apart(cases: list[Case], root: Path, same_head: SameHead) -> None:
    """Give each case its patient, in one spelling, and a name of its own."""
    for case in cases:
        case.is_patient_stated = bool(case.patient)
    unstated, is_list = [case for case in cases if not case.patient], not root.is_dir()
    infer_patients(unstated, root, lambda name: layout_of(name).patient_in(name))
    spellings: dict[str, str] = {}
    for case in cases:
        case.patient = spellings.setdefault(case.patient_key, case.patient)
    _date_listed_visits([case for case in cases if case.series])
    converted = {case.name.casefold() for case in cases if not case.series}
    for case in cases:
        if case.series and case.name.casefold() in converted:
            case.name += "_dicom"
    bare_names = [case.name for case in unstated]
    _make_names_distinct(cases)
    for case in unstated:
        if is_list and case.possible_patient:  # a row of its own counts for more than a shared folder
            case.patient = case.name
    confirm_patients(unstated, same_head)
    if not is_list:
        for case, name in zip(unstated, bare_names, strict=True):
            _name_after_patient(case, name)
        _make_names_distinct(cases)
    _warn_of_shared_files(cases)


def _name_after_patient(case: Case, bare_name: str) -> None:
    """P1/visit1 is P1_visit1 whichever folder was given, and whether or not another patient has a visit1."""
    end = r"(?!\d)" if case.patient[-1].isdigit() else r"(?![^\W\d_])"
    patient, folders = re.compile(rf"(?<![^\W_]){re.escape(case.patient)}{end}", re.I), case.folder.parent.parts
    depths = [depth for depth, folder in enumerate(folders) if patient.search(folder)]
    if depths and not patient.search(case.name):
        case.short_name, case.name = case.name, "_".join([*folders[depths[-1] :], bare_name])


def _date_listed_visits(cases: list[Case]) -> None:
    counts = Counter(case.name.casefold() for case in cases)
    for case in cases:
        if counts[case.name.casefold()] > 1:
            case.name += f"_{case.series[0].series.study.date}"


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
                case.warn(
                    FindingCode.SHARED_FILE, f"{path} is also listed for {other.name}, who is another patient.", path
                )


def _make_names_distinct(cases: list[Case]) -> None:
    """Add parent folders to the names that clash. Names become folders, on systems that ignore letter case too."""
    parents = {}
    for case in cases:
        said = {case.name, *re.findall(r"(?:sub|ses)-[^_]+", case.name)}
        parents[id(case)] = [part for part in case.folder.parts[1:] if part not in said]
        case.name = safe_name(case.name)
    while True:
        counts = Counter(case.name.casefold() for case in cases)
        clashing = [case for case in cases if counts[case.name.casefold()] > 1]
        if not clashing:
            return
        twins = Counter((case.name, case.folder) for case in clashing)
        for case in clashing:
            if twins[case.name, case.folder] > 1 or not parents[id(case)]:
                raise InputError(f"Two cases in {case.folder} are named '{case.name}'. Give each its own name.")
        for case in clashing:
            case.name = safe_name(f"{parents[id(case)].pop()}_{case.name}")
