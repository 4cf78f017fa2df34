"""Joining a new visit to a patient whose ID may not be shown, and who therefore goes by their first study."""

from collections.abc import Sequence
from contextlib import suppress

import pydicom
from glioma_common.core.case import Case
from glioma_common.results.store import ResultStore


def join_known_patients(store: ResultStore, cases: Sequence[Case]) -> None:
    """Only the SEGs hold who a patient is, so those are asked. A hash in a record could be guessed."""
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


def _person(patient_id: str, name: str) -> tuple[str, str]:
    return patient_id, name.casefold().strip("^ ")
