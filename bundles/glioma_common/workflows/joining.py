"""Adding an input to a study: its cases' folders, their patients, and the choices that later runs keep."""

import re
import shutil
from collections.abc import Collection, Sequence

from glioma_common.cases.dicom.chosen import SeriesChoices
from glioma_common.cases.heads import SameHead
from glioma_common.cases.patient_dates import follow_renamed_patients, remember_patient_dates
from glioma_common.cases.patients import MOST_VISITS
from glioma_common.checks import HeadMatcher
from glioma_common.core.case import WHOLE_CASE, Case, SeriesUse
from glioma_common.report.series import series_row
from glioma_common.results.matching import Arrival, place_in_study
from glioma_common.results.record import RECORD_NAME
from glioma_common.results.same_patient import join_known_patients, store_patient_names
from glioma_common.results.store import ResultStore
from glioma_common.results.verdict_files import read_verdicts
from glioma_common.workflows.study import series_identity
from glioma_common.workflows.upgrade import open_study


def join_study(
    store: ResultStore, arrivals: Sequence[Arrival], own: Collection[int], patient_dates: object, scored: bool
) -> None:
    """Give the arrivals that this job does, by their indices ``own``, their names and patients in the study."""
    cases, own_cases = [each.case for each in arrivals], [arrivals[index].case for index in sorted(own)]
    read_verdicts(store.path)  # a fault in them should stop the run before it starts
    open_study(store)
    join_known_patients(store, cases)
    only_named = [case for case in own_cases if case.name == case.patient and not case.is_patient_stated]
    others = [each for index, each in enumerate(arrivals) if index not in own]
    place_in_study(store, [arrivals[index] for index in sorted(own)], others, scored)
    same_head = HeadMatcher()
    for case in only_named:
        if _is_numbered(case.name, case.patient):
            case.patient = _patient_among_namesakes(store, case, same_head)
    follow_renamed_patients(store, own_cases, cases, is_table_given=patient_dates is not None)
    store_patient_names(store, own_cases)
    remember_patient_dates(store, cases, patient_dates)


def _is_numbered(name: str, stem: str) -> bool:
    return bool(re.fullmatch(rf"{re.escape(stem)}_\d+", name))


def _patient_among_namesakes(store: ResultStore, case: Case, same_head: SameHead) -> str:
    """A name that is already in the study may be a follow-up of that patient, or a generic name like ``scan``."""
    earlier = store[case.name].record.result
    if earlier.get("volumes") and earlier["patient"].startswith(case.patient):
        return earlier["patient"]
    folders = {path.name for path in store.path.iterdir()} - {case.name}
    names = [name for name in folders if name == case.patient or _is_numbered(name, case.patient)]
    answers = []
    for name in sorted(names, key=lambda name: (len(name), name), reverse=True)[:MOST_VISITS]:
        if store[name].record.result.get("volumes"):
            other = store.case(name).with_images()
            answers.append(None if WHOLE_CASE in other.problems else same_head(other, case))
            if answers[-1]:
                return other.patient
    return case.name if set(answers) == {False} else case.patient


def remember_choices(
    store: ResultStore, choices: SeriesChoices, other_series: Sequence[SeriesUse], location: bool | None
) -> None:
    with store.changing_cases():
        earlier = store.record
        rows = {series_identity(row): row for row in (*earlier.other_series, *map(series_row, other_series))}
        store.remember(
            series_roles=choices.merged_with(earlier.series_roles),
            other_series=list(rows.values()),
            location=earlier.location if location is None else location,
        )


def forget_failures_that_are_gone(store: ResultStore, cases: Sequence[Case], dataset: str | None) -> None:
    """A case that never had a result leaves the study when it is taken out of its input."""
    names = {case.name for case in cases}
    for name, record in store.records().items():
        is_empty = name not in names and [path.name for path in store[name].path.iterdir()] == [RECORD_NAME]
        if is_empty and record.dataset == dataset and not record.voxels:
            shutil.rmtree(store[name].path)
