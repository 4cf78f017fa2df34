"""Keeping a patient's cases under one name, also if their ID may not be shown or has been replaced."""

from collections.abc import Sequence
from contextlib import suppress

import pydicom
from glioma_common.core.case import Case
from glioma_common.results.store import ResultStore


def join_known_patients(store: ResultStore, cases: Sequence[Case]) -> None:
    """Give a new visit its patient's name in the study, if their ID may not be shown.

    The ID and the name are read from the DICOM SEGs. The records have no hash of them, since that could be guessed.
    """
    unnamed = [case for case in cases if case.series and case.patient.startswith("study-")]
    known: dict[tuple[str, str], list[tuple[str, str]]] = {}
    for stored in store.cases() if unnamed else ():
        segs = sorted(stored.folder.path.glob("[!.]*_seg.dcm"))  # one that is out of date will do
        if segs and stored.result.patient.startswith("study-"):
            with suppress(OSError, pydicom.errors.InvalidDicomError):
                seg = pydicom.dcmread(segs[0], stop_before_pixels=True)
                person = _person(str(seg.PatientID or ""), str(seg.PatientName or ""))
                known.setdefault(person, []).append((str(seg.PatientBirthDate or ""), stored.result.patient))
    for case in unnamed:
        study = case.series[0].series.study
        for birth_date, patient in known.get(_person(study.patient_id, study.name), ()):
            if not study.is_anonymous and birth_date in ("", study.birth_date):
                case.name, case.patient = case.name.replace(case.patient, patient, 1), patient
                break


def store_patient_names(store: ResultStore, cases: Sequence[Case]) -> None:
    """Give the stored cases their patients' present names. A case that is not done again would keep its old ID."""
    with store.changing_cases():
        stored = [(case, store[case.name].record.result) for case in cases]
        changed = [(case, result) for case, result in stored if result and result["patient"] != case.patient]
        if not changed:
            return
        names = {result["patient"]: case.patient for case, result in changed}
        rows = [row | {"patient": names.get(row["patient"], row["patient"])} for row in store.record.other_series]
        store.remember(other_series=rows)
        for case, result in changed:
            rows = [row | {"case": case.name, "patient": case.patient} for row in result.get("series", ())]
            store[case.name].change_result(patient=case.patient, series=rows)


def _person(patient_id: str, name: str) -> tuple[str, str]:
    return patient_id, name.casefold().strip("^ ")
