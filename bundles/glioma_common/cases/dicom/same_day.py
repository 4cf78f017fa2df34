"""Whether a patient's studies of one date are parts of one exam, or exams of their own."""

from collections import defaultdict
from collections.abc import Sequence

from glioma_common.cases.dicom.contrast import settle_contrast
from glioma_common.cases.dicom.kinds import kind_of
from glioma_common.core.case import SeriesUse
from glioma_common.core.sequences import SEQUENCES
from glioma_common.core.series import Series


def exams_of_one_day(found: Sequence[Series]) -> list[list[Series]]:
    """Divide one day's MR series into exams, with the earliest first."""
    studies = defaultdict(list)
    for series in found:
        studies[series.study.uid].append(series)
    exams: list[list[Series]] = []
    for study in sorted(studies.values(), key=lambda study: min(series.time for series in study)):
        # An addition belongs to the exam just before it.
        if exam := next((exam for exam in reversed(exams) if _belong_together(exam, study)), None):
            exam += study
        else:
            exams.append(study)
    return exams


def _belong_together(first: list[Series], second: list[Series]) -> bool:
    """A second study may add the series after contrast, or repeat one. If it has more of the same, it is an exam."""
    one, other = _sequences_in(first), _sequences_in(second)
    if not (one and other):
        return True
    if first[0].study.date.endswith("0101"):  # what anonymisers leave of a date, so it joins nothing by itself
        frames = [{series.frame_of_reference for series in study} for study in (first, second)]
        both_have_t1 = one & {"t1", "t1c"} and other & {"t1", "t1c"}
        return bool(frames[0] & frames[1] - {""}) and one.isdisjoint(other) and not both_have_t1
    return len(one) == 1 or len(other) == 1 or one & other <= {"t1"}


def _sequences_in(study: list[Series]) -> set[str | None]:
    uses = {series: kind_of(series) for series in study}
    uses |= settle_contrast([series for series in study if uses[series].role == "t1"])
    return {use.role for use in uses.values() if use.role in SEQUENCES}


def mixes_repeated_studies(uses: Sequence[SeriesUse]) -> bool:
    """Tell whether a case draws on several studies, though one of them repeats another's FLAIR or T2."""
    used = {use.series.study.uid for use in uses if use.role in SEQUENCES}
    kinds = [kind for kind, _ in {(kind_of(use.series).role, use.series.study.uid) for use in uses}]
    return len(used) > 1 and (kinds.count("flair") > 1 or kinds.count("t2") > 1)
