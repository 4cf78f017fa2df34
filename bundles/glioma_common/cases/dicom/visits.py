"""Grouping series into the visits of patients, and naming those."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from glioma_common.cases.dicom.roles import add_series, choose_roles
from glioma_common.cases.dicom.same_day import exams_of_one_day, mixes_repeated_studies
from glioma_common.cases.extras import Extras
from glioma_common.core.case import Case, Cohort
from glioma_common.core.finding import FindingCode
from glioma_common.core.series import Series, Study
from glioma_common.storage.files import content_hash
from glioma_common.storage.paths import safe_name


def dicom_cases(found: Sequence[Series], overruled: dict[Series, str | None], extras: Extras) -> Cohort:
    """Make a case of each visit that has an MR series."""
    patients = _patients([series.study for series in found])
    visits = _visits(found, patients)
    studies = [next((series.study for series in visit if series.modality == "MR"), None) for visit in visits]
    counts = Counter(patients[study].casefold() for study in studies if study)
    cohort, taken = Cohort(), Counter[str]()
    for visit, study in zip(visits, studies, strict=True):
        uses = choose_roles(visit, overruled, extras)
        if study is None:
            cohort.other_series = [*cohort.other_series, *uses]
            continue
        patient = patients[study]
        name = safe_name(f"{patient}_{study.date}" if counts[patient.casefold()] > 1 and study.date else patient)
        taken[name.casefold()] += 1
        if (count := taken[name.casefold()]) > 1:
            name += f"_{count}"
        cohort.append(Case(name, Path(study.uid), patient))
        add_series(cohort[-1], uses)
        if mixes_repeated_studies(uses):
            message = "The sequences come from two DICOM studies of one date, which may be two exams. See series.csv."
            cohort[-1].warn(FindingCode.MIXED_STUDIES, message)
    return cohort


def patient_of(study: Study) -> str:
    """Return the patient's ID, or a name for the study where there is none that may be shown."""
    return study.patient_id if study.has_safe_id else f"study-{content_hash(study.uid)[:8]}"


def _patients(studies: Sequence[Study]) -> dict[Study, str]:
    """A patient with no ID that may be shown goes by their first study. With no name either, each study is one."""
    first: dict[tuple, Study] = {}
    patients = {}
    for study in sorted(set(studies), key=lambda study: (study.date, study.uid)):
        person = study.patient_id, study.name.casefold().strip("^ "), study.birth_date
        patients[study] = patient_of(first.setdefault((study.uid,) if study.is_anonymous else person, study))
    return patients


def _visits(found: Sequence[Series], patients: dict[Study, str]) -> list[list[Series]]:
    def day_of(study: Study) -> tuple[str, ...]:
        # Two people can share an ID by mistake, and anonymisers give every study a date such as 1900.
        day = study.date if "1970" < study.date[:4] < "3000" else study.uid
        return patients[study], study.birth_date, study.family_name, day

    days: dict[tuple, list[Series]] = defaultdict(list)
    first: dict[tuple[str, str], Study] = {}  # a study's files may disagree about its date
    for series in (series for series in found if series.modality == "MR"):
        days[day_of(first.setdefault((patients[series.study], series.study.uid), series.study))].append(series)
    visits = [(day, exam) for day, of_day in days.items() for exam in exams_of_one_day(of_day)]
    homes: dict[tuple, list[Series]] = {}
    for day, exam in visits:
        homes.setdefault(day, exam)
        for series in exam:
            homes.setdefault((day[0], series.study.uid), exam)
            homes.setdefault((day[0], series.frame_of_reference), exam)
    for series in (series for series in found if series.modality != "MR"):
        patient, day = patients[series.study], day_of(series.study)
        # A segmentation made later may have a date or a study of its own, but it names its images' frame of reference.
        frame = [(patient, series.frame_of_reference)] if series.modality == "SEG" else []
        home = next((homes[key] for key in [(patient, series.study.uid), *frame, day] if key in homes), None)
        if home is None:
            visits.append((day, home := homes.setdefault(day, [])))
        home.append(series)
    return [exam for _, exam in visits]
