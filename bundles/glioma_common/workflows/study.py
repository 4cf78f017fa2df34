"""The tables and pages of an output folder, from that folder alone."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from glioma_common.cases.patient_dates import remember_patient_dates
from glioma_common.core.result import CaseResult
from glioma_common.core.study import StudyResults
from glioma_common.errors import InputError
from glioma_common.location.atlas import require_atlas
from glioma_common.prepare.dataset import failure
from glioma_common.progress import progress, working_on
from glioma_common.report.methods import methods_text
from glioma_common.report.review import write_colour_tables, write_review
from glioma_common.report.summaries import write_summaries
from glioma_common.results.record import RECORD_NAME, is_study
from glioma_common.results.store import ResultStore
from glioma_common.results.stored_case import StoredCase
from glioma_common.results.verdict_files import read_verdicts, rename_cases_in_log
from glioma_common.results.verdicts import apply_verdicts
from glioma_common.scoring.agreement import agreement_table
from glioma_common.storage.files import write_json, write_text
from glioma_common.workflows.changes import compare_visits
from glioma_common.workflows.location import add_locations
from glioma_common.workflows.provenance import describe_study
from glioma_common.workflows.stored import is_measured, refresh
from glioma_common.workflows.upgrade import open_study
from glioma_common.workflows.visits.same_sequences import SegmentAgain


def current_cases(store: ResultStore) -> list[StoredCase]:
    """Return every case, with the figures of its mask as it is now."""
    study, cases = store.record, []
    scored_cases = None if study.scored_cases is None else set(study.scored_cases)
    for stored in progress(store.cases(), "Looking for corrections"):
        is_stale = stored.result.volumes and stored.record.recipe != study.recipe
        if scored_cases is not None and (stored.result.name not in scored_cases or is_stale):
            stored = stored.as_outdated("This case is not part of the latest evaluation.")
        elif not is_measured(stored):
            stored = refresh(store, stored.result.name)
        stored.result.findings += stored.folder.unused_images(stored.record)
        cases.append(stored)
    return cases


def write_study(
    store: ResultStore, segment_again: SegmentAgain | None = None, failures: Sequence[CaseResult] = ()
) -> StudyResults:
    """Write the tables and pages. ``failures`` are listed even if their records could not be written."""
    open_study(store)
    with working_on("Writing the tables and pages"), store.replacing_summaries() as in_use:
        cases, record, verdicts = current_cases(store), store.record, read_verdicts(store.path)
        by_name = {each.name: each for each in (*_unreadable(store, cases), *failures)}
        by_name |= {each.result.name: each.result for each in cases}
        study = StudyResults([by_name[name] for name in sorted(by_name)], scored=record.scored_cases is not None)
        apply_verdicts(study.results, verdicts)
        for stored in cases:
            stored.result.findings += stored.surgery_date_findings()
        rename_cases_in_log(store.path, study.results)
        for course in compare_visits(cases, segment_again):
            study.changes += course.changes
            study.timeline += course.timeline
            study.patients.append(course.patient)
        add_locations(store, study, cases)
        if study.scored:
            study.agreement = agreement_table(study.results)
        study.series = [row | {"case": each.name} for each in study.results for row in each.series]
        in_cases = set(map(series_identity, study.series))
        study.series += [row for row in record.other_series if series_identity(row) not in in_cases]
        study.provenance = describe_study(record.run, cases)
        write_json(store.path / "provenance.json", study.provenance)
        write_summaries(store.path, study)
        write_text(store.path / "methods.md", methods_text(study))
        write_review(store.path, study, verdicts)
        write_colour_tables(store.path, record.scheme)
    if in_use:
        raise InputError(
            f"{', '.join(map(str, in_use))} could not be replaced, and is out of date. It may be open in another "
            f"program. The other files were written. Close it, and run: glioma-bundles report {store.path}"
        )
    return study


def report_study(folder: Path, patient_dates: object = None, location: bool | None = None) -> StudyResults:
    """Write an output folder's tables and pages again, with further dates or with the lesions' places if asked."""
    store = ResultStore(folder)
    if not (is_study(folder) or store.records()):
        raise InputError(f"{folder} is not an output folder. Give the folder that glioma-bundles segment wrote to.")
    if location:
        require_atlas()
    open_study(store)
    remember_patient_dates(store, [], patient_dates)
    if location is not None:
        store.remember(location=location)
    return write_study(store)


def series_identity(row: Mapping[str, Any]) -> tuple:
    """Return what identifies a row of ``series.csv``, whatever its case and role."""
    return tuple(row[column] for column in ("series_uid", "series", "part", "date", "slices"))


def _unreadable(store: ResultStore, cases: Sequence[StoredCase]) -> list[CaseResult]:
    """List as failed each folder that has a case's mask, but no record that can be read."""
    results = []
    for name in {path.name for path in store.path.iterdir()} - {each.result.name for each in cases}:
        if store[name].image("seg").is_file() and not store[name].record.name:
            message = (
                f"{store[name].path / RECORD_NAME} is missing or cannot be read. Restore it from a backup, "
                "or move the folder away and segment the case again."
            )
            results.append(CaseResult(name, name, (), [failure(InputError(message))]))
    return results
