"""Following each patient through their visits, on the masks that the output folder holds."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise

from glioma_common.cases.order import visits_by_patient
from glioma_common.core.lesion import Change
from glioma_common.core.sequences import subset_name
from glioma_common.core.timeline import PatientCourse
from glioma_common.errors import InputError
from glioma_common.measure.response import percent_change
from glioma_common.progress import progress
from glioma_common.results.stored_case import StoredCase
from glioma_common.workflows.visits.endpoints import patient_row
from glioma_common.workflows.visits.pairs import Pairs
from glioma_common.workflows.visits.same_sequences import SameSequences, SegmentAgain, remove_outdated_masks
from glioma_common.workflows.visits.timeline import UNKNOWN_ORDER, Timeline
from glioma_common.workflows.visits.visit import Visit, enhancement_caveat, shared_sequences


def compare_visits(cases: Sequence[StoredCase], segment_again: SegmentAgain | None = None) -> list[PatientCourse]:
    """Follow each patient. The cases' results must have their verdicts."""
    patients = defaultdict(list)
    for stored in cases:
        if stored.result.status != "outdated":
            patients[stored.case.patient_key or stored.case.name].append(stored)
    return [follow_patient(own, segment_again) for own in progress(patients.values(), "Comparing visits", "patient")]


def follow_patient(cases: Sequence[StoredCase], segment_again: SegmentAgain | None = None) -> PatientCourse:
    """Compare all of one patient's cases, in any order. Only the pairs whose masks have changed take any time."""
    visits, is_ordered = _in_order(cases)
    with_masks = [visit for visit in visits if visit.result.volumes]
    for visit in with_masks:
        remove_outdated_masks(visit)
    pairs, same_sequences = Pairs(), SameSequences(segment_again)
    changes = [_change(*pair, is_ordered, pairs, same_sequences) for pair in pairwise(with_masks)]
    timeline = Timeline(visits, is_ordered, pairs, same_sequences)
    rows = timeline.rows()
    course = PatientCourse(changes, rows, patient_row(timeline, rows))
    pairs.remove_outdated(visits)
    return course


def _in_order(cases: Sequence[StoredCase]) -> tuple[list[Visit], bool]:
    """A case that failed keeps its place among the visits, unless it would make the order of the others unknown."""
    by_name = {stored.case.name: stored for stored in cases}
    ordered, is_ordered = next(iter(visits_by_patient([each.case for each in cases])), ([cases[0].case], True))
    with_masks = [stored for stored in cases if stored.result.volumes]
    if not is_ordered and 0 < len(with_masks) < len(cases):
        return _in_order(with_masks)
    return [Visit(by_name[case.name]) for case in ordered], is_ordered


def _change(earlier: Visit, later: Visit, is_ordered: bool, pairs: Pairs, same_sequences: SameSequences) -> Change:
    change = Change(earlier.result.patient, earlier.name, later.name)
    change.modalities = subset_name(shared_sequences(earlier, later))
    if earlier.case.date and later.case.date:
        change.days = (later.case.date - earlier.case.date).days
    masks, messages = [earlier.mask, later.mask], []
    if all("ET" in mask.volumes for mask in masks):
        change.from_et_ml, change.to_et_ml = (mask.volumes["ET"] for mask in masks)
        messages.append(enhancement_caveat(earlier, later))
    are_alike = True
    if any("WT" in mask.volumes for mask in masks):
        whole = same_sequences.whole_tumours([earlier, later])
        masks, are_alike = list(whole.masks) or masks, bool(whole.masks)
        messages.append(whole.message)
        if are_alike:
            change.from_wt_ml, change.to_wt_ml = (mask.volumes["WT"] for mask in masks)
    found = pairs.compare(*masks)
    change.picture = pairs.picture(*masks)
    with suppress(InputError):  # the comparison's fault says what is missing
        if (placement := pairs.placement(earlier, later)) is not None:
            change.placement = placement.round(6).tolist()
    faults = [found.fault, earlier.objection, later.objection, "" if is_ordered and change.days != 0 else UNKNOWN_ORDER]
    if not any(faults):
        if change.from_wt_ml is not None and change.to_wt_ml is not None:
            change.wt_change_pct = percent_change(change.from_wt_ml, change.to_wt_ml)
        if change.from_et_ml is not None and change.to_et_ml is not None:
            change.et_change_pct = percent_change(change.from_et_ml, change.to_et_ml)
        if found.links and are_alike:
            change.new_lesions = found.links.lesions.count([])
    change.message = " ".join(dict.fromkeys(filter(None, [*messages, found.note, *faults, earlier.doubt, later.doubt])))
    return change
