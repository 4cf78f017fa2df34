"""A patient's visits against their baseline and nadir."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count, pairwise

from glioma_common.cases.patient_dates import HOW_TO_DATE
from glioma_common.core.timeline import Response, TimelineRow
from glioma_common.measure.nodules import HOLLOW_ML
from glioma_common.measure.response import BY_DIAMETERS, BY_VOLUME, against_baseline_and_nadir, enhances, response_of
from glioma_common.measure.targets import Disease, spots_of
from glioma_common.measure.tracks import continue_tracks
from glioma_common.workflows.visits.pairs import Pairs
from glioma_common.workflows.visits.same_sequences import SameSequences, WholeTumours, own_whole_tumours
from glioma_common.workflows.visits.surgery import Surgery
from glioma_common.workflows.visits.visit import Visit, VisitMask, enhancement_caveat

UNKNOWN_ORDER = f"The order of the visits is unknown. {HOW_TO_DATE}"
UNDATED = f"The visits have no dates, so the baseline cannot be found. {HOW_TO_DATE}"
UNCLEAR_RING = (
    "A ring-enhancing lesion was measured as a necrotic tumour at one visit, and as the wall of a cyst or cavity at "
    "another, so its diameters cannot be compared."
)
NEW_CAVITY = "There is a new cavity since the baseline. If there was surgery, give its date with --patient_dates."
RESPONSES = (Response.PARTIAL_RESPONSE, Response.COMPLETE_RESPONSE)
FOLLOWED = {"ET": "enhancing", "WT": "whole"}


@dataclass(frozen=True)
class _Course:
    """One region in the masks from the baseline to a visit. ``note`` says if lesions could not be followed."""

    volumes: list[float]
    diseases: list[Disease]
    note: str


class Timeline:
    """Makes the rows of one patient, whose ``visits`` are in their order if that is known."""

    def __init__(self, visits: Sequence[Visit], is_ordered: bool, pairs: Pairs, same_sequences: SameSequences) -> None:
        self.visits, self.pairs, self.same_sequences = visits, pairs, same_sequences
        case = visits[0].case
        self.surgery = Surgery.among(visits) if is_ordered else Surgery()
        needs_dates = case.baseline_date or (case.surgery_date and not self.surgery.after)
        is_undated = len(visits) > 1 and needs_dates and not case.date
        self.fault = UNKNOWN_ORDER if not is_ordered else UNDATED if is_undated else ""
        self.baseline = None if self.fault else _baseline_of(visits, self.surgery)
        self.before = visits[: visits.index(self.baseline)] if self.baseline else visits
        self.region = _followed_region(self.before, self.baseline or visits[-1])

    def rows(self) -> list[TimelineRow]:
        rows = {visit: self._own_row(visit) for visit in self.visits}
        self._add_tracks(rows)
        counted: list[Visit] = []  # those from the baseline on that later visits are compared with
        for visit, row in rows.items():
            if fault := self.fault or visit.doubt:
                row.message = fault
            elif visit in self.before:
                row.by_volume = row.by_diameters = Response.BEFORE_BASELINE
            elif visit is self.baseline:
                self._fill_baseline(row, visit)
                counted.append(visit)
            elif fault := self._fault_of(visit, counted):
                row.message = fault
            else:
                counted.append(visit)
                self._compare(row, counted)
        return list(rows.values())

    def _own_row(self, visit: Visit) -> TimelineRow:
        volumes, date = visit.result.volumes, visit.case.date
        row = TimelineRow(self.visits[0].result.patient, visit.name, date, None, volumes.get("ET"), volumes.get("WT"))
        if date and self.baseline and self.baseline.case.date:
            row.days = (date - self.baseline.case.date).days
        row.reviewed, row.followed = visit.is_reviewed, FOLLOWED[self.region]
        if self.region in volumes:
            self._add_disease(row, Disease.at_baseline(spots_of(visit.mask.lesions, self.region)))
        return row

    def _add_disease(self, row: TimelineRow, disease: Disease) -> None:
        row.sum_of_products_mm2 = disease.sum_of_products_mm2
        row.targets = disease.targets if self.region == "ET" else []

    def _add_tracks(self, rows: dict[Visit, TimelineRow]) -> None:
        """Follow nodules from the last visit that can be relied on, and failing that from the visit before."""
        unused, linked, without_images = count(1), set[Visit](), set[Visit]()
        reliable: Visit | None = None
        previous: Visit | None = None
        for visit in (visit for visit in self.visits if "ET" in visit.result.volumes):
            origins, has_fault = [], False
            for earlier in dict.fromkeys(each for each in (reliable, previous) if each):
                found = self.pairs.compare(earlier.mask, visit.mask)
                if found.links:
                    origins.append((found.links.nodules, rows[earlier].tracks))
                    linked |= {earlier, visit}
                elif found.note:
                    without_images |= {earlier, visit}
                has_fault |= bool(found.fault)
            rows[visit].tracks, previous = continue_tracks(visit.result.nodules, origins, unused), visit
            if not visit.doubt and (origins or not has_fault):
                reliable = visit
        for visit in without_images - linked:
            rows[visit].tracks = {}

    def _fill_baseline(self, row: TimelineRow, baseline: Visit) -> None:
        row.by_volume = row.by_diameters = Response.BASELINE
        if len(self.visits) > 1:
            row.message = _why_missing(self.region, baseline)

    def _fault_of(self, visit: Visit, counted: Sequence[Visit]) -> str:
        """Return why a visit after the baseline cannot be compared with the earlier ones, if it cannot."""
        assert self.baseline
        if self.baseline.doubt:
            return f"The baseline is not reliable: {self.baseline.doubt}"
        if self.region == "WT" and (doubts := [each.doubt for each in self.before if enhances(each.result)]):
            return f"It is uncertain whether the tumour enhances: {doubts[0]}"
        if visit.case.date and visit.case.date == counted[-1].case.date:
            return UNKNOWN_ORDER
        if self.baseline in self.surgery.before and visit not in self.surgery.before:
            return "The baseline is from before surgery, and this visit is not. Give a later baseline_date."
        return self.pairs.compare(counted[-1].mask, visit.mask).fault

    def _compare(self, row: TimelineRow, visits: Sequence[Visit]) -> None:
        """Compare the last of ``visits`` with the others, the first of which is the baseline."""
        missing = _why_missing(self.region, visits[0]) or _why_missing(self.region, visits[-1])
        is_whole_followed = self.region == "WT" and not missing
        whole = self.same_sequences.whole_tumours(visits) if is_whole_followed else own_whole_tumours(visits)
        with_t1c = [visit.mask for visit in visits if "ET" in visit.result.volumes]
        if visits[-1].mask not in with_t1c:
            with_t1c = []
        masks = {"WT": whole.masks, "ET": with_t1c if visits[0].mask in with_t1c else []}
        if masks["ET"]:
            row.et_vs_baseline_pct, row.et_vs_nadir_pct = against_baseline_and_nadir(_volumes(masks["ET"], "ET"))
        if masks["WT"]:
            row.wt_vs_baseline_pct, row.wt_vs_nadir_pct = against_baseline_and_nadir(_volumes(masks["WT"], "WT"))
        messages = [missing, _whole_tumour_message(whole, visits, is_whole_followed)]
        masks_used = [] if missing else list(masks[self.region])
        if masks_used:
            course = self._course(masks_used, self.region)
            messages += self._fill_response(row, course)
        enhancing = self._course(with_t1c, "ET").diseases[-1] if self.region == "WT" and with_t1c else None
        if enhancing and (enhancing.new_lesions or enhancing.has_grown):
            row.by_volume = row.by_diameters = Response.PROGRESSION
            row.new_lesions = max(row.new_lesions or 0, enhancing.new_lesions)
            messages.append("Measurable enhancement has appeared.")
            masks_used += with_t1c
        if masks_used and self._has_unexplained_cavity(visits[-1]):
            row.by_volume, row.by_diameters = (
                Response.NOT_COMPARABLE if each in RESPONSES else each for each in (row.by_volume, row.by_diameters)
            )
            messages.append(NEW_CAVITY)
        if masks_used:
            row.reviewed = all(mask.visit.is_reviewed and not mask.file for mask in masks_used)
            messages += self._caveats(visits, {mask.visit for mask in masks_used})
        row.message = " ".join(filter(None, messages))

    def _fill_response(self, row: TimelineRow, course: _Course) -> Iterator[str]:
        disease = course.diseases[-1]
        self._add_disease(row, disease)
        row.new_lesions = None if course.note else disease.new_lesions
        row.by_volume = response_of(course.volumes, course.diseases, BY_VOLUME)
        if disease.has_unclear_ring:
            row.sum_of_products_mm2 = None
            row.by_diameters = Response.PROGRESSION if disease.new_lesions else Response.NOT_COMPARABLE
            yield UNCLEAR_RING
        else:
            clear = [each for each in course.diseases if not each.has_unclear_ring]
            products = [each.sum_of_products_mm2 for each in clear]
            row.products_vs_baseline_pct, row.products_vs_nadir_pct = against_baseline_and_nadir(products)
            row.by_diameters = response_of(products, clear, BY_DIAMETERS)
        yield course.note
        if disease.new_lesions:
            yield "A measurable lesion is new since the baseline."
        elif row.by_volume != Response.PROGRESSION and course.volumes[-1] > BY_VOLUME.progression * min(course.volumes):
            yield (
                "The tumour was not measurable at the nadir, and has not yet grown enough for progression."
                if disease.is_measurable
                else "The volume has grown, but nothing is measurable, so this does not count as progression."
            )
        elif row.by_volume == Response.STABLE and not course.diseases[0].is_measurable:
            yield "Nothing was measurable at the baseline, so no response can be assigned."

    def _course(self, masks: Sequence[VisitMask], region: str) -> _Course:
        diseases, note = [Disease.at_baseline(spots_of(masks[0].lesions, region))], ""
        for earlier, later in pairwise(masks):
            found = self.pairs.compare(earlier, later)
            origins = (found.links.nodules if region == "ET" else found.links.lesions) if found.links else None
            diseases.append(diseases[-1].then(spots_of(later.lesions, region), origins))
            note = note or found.note or found.fault
        return _Course(_volumes(masks, region), diseases, note)

    def _caveats(self, visits: Sequence[Visit], used: set[Visit]) -> Iterator[str]:
        baseline, visit = visits[0], visits[-1]
        between = self.visits[self.visits.index(baseline) : self.visits.index(visit)]
        if left_out := [each.name for each in between if each not in used]:
            yield f"The nadir was chosen without {', '.join(left_out)}."
        if self.region == "ET":
            yield enhancement_caveat(baseline, visit)
        if len({each.result.made_with.get("weights") for each in used if each.is_by_model}) > 1:
            yield "The masks were made by different weights. Segment all of the patient's visits with the same ones."

    def _has_unexplained_cavity(self, visit: Visit) -> bool:
        """What a surgeon has removed must not be mistaken for a response."""
        assert self.baseline
        is_new = not self.baseline.result.cavity_ml and (visit.result.cavity_ml or 0) >= HOLLOW_ML
        return is_new and not (self.surgery.is_dated or self.surgery.after)


def _baseline_of(visits: Sequence[Visit], surgery: Surgery) -> Visit | None:
    """Return the first visit from the baseline date on, or else the first after surgery, or else the first."""
    if (start := visits[0].case.baseline_date) and visits[0].case.date:
        return next((visit for visit in visits if visit.case.date and visit.case.date >= start), None)
    return (surgery.after or visits)[0]


def _followed_region(before: Sequence[Visit], baseline: Visit) -> str:
    """An enhancing tumour is followed as one even if surgery has left none of it at the baseline."""
    if any(enhances(visit.result) for visit in (*before, baseline) if visit is baseline or not visit.doubt):
        return "ET"
    return "ET" if "ET" in baseline.result.volumes and not baseline.shows_oedema else "WT"


def _why_missing(region: str, visit: Visit) -> str:
    if region == "ET" and region not in visit.result.volumes:
        return f"The enhancing tumour of {visit.name} was not measured. That needs a T1c that covers the tumour."
    if region == "WT" and not visit.shows_oedema:
        return f"The whole tumour of {visit.name} was not measured on FLAIR or T2."
    return ""


def _whole_tumour_message(whole: WholeTumours, visits: Sequence[Visit], is_followed: bool) -> str:
    if is_followed or whole.masks or any("WT" not in visit.result.volumes for visit in (visits[0], visits[-1])):
        return whole.message
    return "The sequences differ from the baseline's, so the whole tumour is compared only in changes.csv."


def _volumes(masks: Sequence[VisitMask], region: str) -> list[float]:
    return [mask.volumes[region] for mask in masks]
