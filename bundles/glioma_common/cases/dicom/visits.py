"""Grouping series into the visits of patients, and naming those."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from glioma_common.cases.dicom.roles import add_series, choose_roles
from glioma_common.core.case import Case, Cohort
from glioma_common.core.series import Series, Study
from glioma_common.storage.files import content_hash

_NOBODY = re.compile(r"|anon(ymi[sz]ed|ymous)?|unknown|none|n/?a|removed|patient|id|[0x_ -]+", re.IGNORECASE)


def dicom_cases(found: Sequence[Series], overruled: dict[Series, str | None]) -> Cohort:
    """Make a case of each visit that has an MR series."""
    visits = _visits(found)
    studies = [next((series.study for series in visit if series.modality == "MR"), None) for visit in visits]
    counts = Counter(patient_of(study).casefold() for study in studies if study)
    cohort, taken = Cohort(), Counter[str]()
    for visit, study in zip(visits, studies, strict=True):
        uses = choose_roles(visit, overruled)
        if study is None:
            cohort.other_series += uses
            continue
        patient = patient_of(study)
        name = file_name(f"{patient}_{study.date}" if counts[patient.casefold()] > 1 and study.date else patient)
        taken[name.casefold()] += 1
        name += f"_{taken[name.casefold()]}" * (taken[name.casefold()] > 1)
        cohort.append(Case(name, Path(study.uid), patient))
        add_series(cohort[-1], uses)
    return cohort


def patient_of(study: Study) -> str:
    """Return the patient's ID. Where an anonymiser has left none, each study counts as a patient of its own."""
    return f"study-{content_hash(study.uid)[:8]}" if _NOBODY.fullmatch(study.patient_id) else study.patient_id


def file_name(text: str) -> str:
    return re.sub(r'[<>:"/\\|?*\x00-\x1f]', "_", text).strip(". ") or "case"


def _visits(found: Sequence[Series]) -> list[list[Series]]:
    visits: dict[tuple, list[Series]] = defaultdict(list)
    homes: dict[tuple[str, str], tuple] = {}
    # A segmentation made later may have a date or a study of its own, but it names its images' frame of reference.
    for series in sorted(found, key=lambda series: series.modality != "MR"):
        study, patient = series.study, patient_of(series.study)
        # Two people can share an ID by mistake. The parts of one name come in any order.
        person = patient, study.birth_date, *sorted(re.findall(r"[^\W_]+", study.name.casefold()))
        home = homes.get((patient, study.uid), (*person, study.date or study.uid))
        if series.modality == "MR":
            homes.setdefault((patient, study.uid), home)
            homes.setdefault((patient, series.frame_of_reference), home)
        elif series.modality == "SEG" and (patient, study.uid) not in homes:
            home = homes.get((patient, series.frame_of_reference), home)
        visits[home].append(series)
    return list(visits.values())
