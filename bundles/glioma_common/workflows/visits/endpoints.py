"""A patient's row: the first progression, and the extent of resection."""

from collections.abc import Iterator, Sequence

from glioma_common.cases.order import side_of_surgery
from glioma_common.core.timeline import PatientRow, Response, TimelineRow
from glioma_common.measure.resection import is_biopsy, resection_class
from glioma_common.measure.response import enhances
from glioma_common.workflows.visits.same_sequences import SameSequences
from glioma_common.workflows.visits.timeline import Timeline
from glioma_common.workflows.visits.visit import Visit

EARLY_DAYS = 3  # after surgery. Later, reactive enhancement appears at the margins
NEAR_DAYS = 30  # a visit that is further from surgery may no longer show the tumour as it was at surgery


def patient_row(timeline: Timeline, rows: Sequence[TimelineRow]) -> PatientRow:
    visits = timeline.visits
    patient = PatientRow(rows[0].patient, len(visits), timeline.baseline.name if timeline.baseline else "")
    patient.reviewed = all(visit.is_reviewed for visit in visits)
    patient.surgery_date = visits[0].case.surgery_date
    messages = [timeline.fault]
    if timeline.baseline:
        messages += _add_progression(patient, rows[len(timeline.before) :])
    elif not timeline.fault:
        messages.append("No visit is on or after the baseline_date.")
    if (visits[0].case.surgery_date or timeline.surgery.after) and not timeline.fault:
        messages += _add_resection(patient, timeline)
    patient.message = " ".join(dict.fromkeys(filter(None, messages)))
    return patient


def _add_progression(patient: PatientRow, rows: Sequence[TimelineRow]) -> Iterator[str]:
    unknown = []
    for row in rows[1:]:
        categories = {"volume": row.by_volume, "diameters": row.by_diameters}
        if measures := [name for name, category in categories.items() if category == Response.PROGRESSION]:
            patient.first_progression_case, patient.days_to_progression = row.case, row.days
            patient.progression_by = measures[0] if len(measures) == 1 else "both"
            break
        if Response.NOT_COMPARABLE in categories.values():
            unknown.append(row.case)
    if unknown:
        yield f"Progression may be missed, as these visits are not comparable: {', '.join(unknown)}. See timeline.csv."


def _add_resection(patient: PatientRow, timeline: Timeline) -> Iterator[str]:
    surgery = timeline.surgery
    preop, postop = next(reversed(surgery.before), None), next(iter(surgery.after), None)
    unplaced = [visit for visit in timeline.visits if visit not in (*surgery.before, *surgery.after)]
    if surgery.is_dated and unplaced:
        yield f"{unplaced[0].name} is from the day of surgery, so it counts as neither before nor after it."
    if preop:
        patient.preop_case = preop.name
        patient.preop_et_ml = None if preop.doubt else preop.result.volumes.get("ET")
    if not surgery.is_dated and (postop is None or side_of_surgery(postop.case) != "post"):
        yield "To measure the residual tumour, name a visit postop, or give the dates of the surgery and the visits."
        return
    if postop is None or _days_from_surgery(postop) > NEAR_DAYS:
        yield f"There is no visit in the {NEAR_DAYS} days after surgery, so the residual tumour is not known."
        return
    patient.postop_case = postop.name
    if postop.doubt:
        yield postop.doubt
        return
    if not surgery.is_dated:
        yield f"{postop.name} was taken as the early postoperative exam because of its name. No date confirms this."
    elif (days := _days_from_surgery(postop)) > EARLY_DAYS:
        yield f"{postop.name} is from {days} days after surgery, so some enhancement may be reactive."
    volumes = postop.result.volumes
    patient.residual_et_ml = volumes.get("ET")
    if postop.shows_oedema and "ET" in volumes:
        patient.residual_non_enhancing_ml = volumes["WT"] - volumes["ET"]
    if preop is None:
        yield "There is no visit before surgery, so it is not known how much was removed, or if the tumour enhanced."
    elif fault := preop.doubt or timeline.pairs.compare(preop.mask, postop.mask).fault:
        yield fault
        return
    else:
        yield from _add_share_removed(patient, preop, postop, timeline.same_sequences)
        if (days := _days_from_surgery(preop)) > NEAR_DAYS:
            yield f"{preop.name} is from {days} days before surgery, so the tumour may have been larger by then."
            if is_biopsy(patient.resection_pct):  # or else a resection of what had grown since
                patient.resection_pct = None
                return
        if "ET" in preop.result.volumes and not enhances(preop.result):
            yield "The tumour does not enhance, so no RANO resect class is given."
            return
    if patient.residual_et_ml is None:
        yield f"The enhancing tumour of {postop.name} was not measured. That needs a T1c that covers the tumour."
        return
    patient.resection_class = resection_class(
        patient.residual_et_ml, patient.residual_non_enhancing_ml, patient.resection_pct
    )
    if not patient.resection_class:
        yield f"The class is 1 or 2A. To tell them apart, {postop.name} would need a FLAIR or T2."


def _add_share_removed(
    patient: PatientRow, preop: Visit, postop: Visit, same_sequences: SameSequences
) -> Iterator[str]:
    before = after = None
    if enhances(preop.result):
        before, after = patient.preop_et_ml, patient.residual_et_ml
    elif "ET" not in preop.result.volumes and "ET" in postop.result.volumes:
        yield f"The enhancing tumour of {preop.name} was not measured, so the percentage removed is not known."
    elif preop.shows_oedema and postop.shows_oedema:
        whole = same_sequences.whole_tumours([preop, postop])
        yield whole.message
        if whole.masks:
            before, after = (mask.volumes["WT"] for mask in whole.masks)
            yield "The percentage removed refers to the whole tumour."
    if before and after is not None:
        patient.resection_pct = 100 * (before - after) / before


def _days_from_surgery(visit: Visit) -> int:
    """Without dates, a visit named preop or postop is assumed to be close to the surgery."""
    date, surgery = visit.case.date, visit.case.surgery_date
    return abs((date - surgery).days) if date and surgery else 0
