"""The order of a patient's visits."""

import re
from collections import defaultdict
from collections.abc import Sequence
from datetime import date

from glioma_common.cases.dates import read_dates, readings
from glioma_common.core.case import Case

_FIRST = re.compile(
    r"(?:ses-)?(?:|baseline|primary|initial|first|pre[\W_]?(?:op|operative|treatment|rt)?)", re.IGNORECASE
)
_SECOND = re.compile(
    r"(?:ses-)?(?:follow[\W_]?up|fu|recurren\w+|relapse|progression|second|post[\W_]?\w*)", re.IGNORECASE
)


def name_visits(cases: Sequence[Case]) -> None:
    """Give each case its visit, which is what its name says beyond its patient, and that visit's date."""
    for case in cases:
        study_date = case.series[0].series.study.date if case.series else ""
        rest = re.sub(rf"(?i)(?<![^\W_]){re.escape(case.patient)}(?!\d)", "", case.name, count=1)
        rest = rest.removesuffix("_nifti").strip("-_. ")
        case.visit, case.date_text = case.visit or case.date_text or rest, case.date_text or study_date
    for case, found in zip(cases, read_dates([case.date_text or case.visit for case in cases]), strict=True):
        case.date = found
        if found and case.series:
            case.visit = found.isoformat()


def visits_by_patient(cases: Sequence[Case]) -> list[tuple[list[Case], bool]]:
    """Return the visits of each patient who has several, and whether their order is known."""
    patients = defaultdict(list)
    for case in cases:
        patients[case.patient_key or case.name].append(case)
    return [_in_order(visits) for visits in patients.values() if len(visits) > 1]


def _in_order(visits: list[Case]) -> tuple[list[Case], bool]:
    if all(case.date for case in visits):
        return sorted(visits, key=lambda case: case.date or date.min), True
    if any(case.date_text or readings(case.visit) for case in visits):
        return visits, False  # the numbers in a date say nothing of its place
    ranks = [_rank(case.visit) for case in visits]
    # Numbers order only names that are otherwise alike: week 4 and month 2 are not.
    is_known = all(ranks) and len(set(ranks)) == len(ranks) and len({rank[1] for rank in ranks if rank[0] == 1}) < 2
    if not is_known:
        return visits, False
    return [visits[index] for index in sorted(range(len(ranks)), key=ranks.__getitem__)], True


def _rank(visit: str) -> tuple:
    if _FIRST.fullmatch(visit):
        return (0,)
    numbers = tuple(map(int, re.findall(r"\d+", visit)))
    if any(number > 999 for number in numbers) and not (len(numbers) == 1 and numbers[0] < 2100):
        return ()  # a date in some other form, unless it is a year alone
    # What comes before the number counts too, since day-7 may be before day1.
    kind = re.split(r"\d", visit)[0].casefold() + re.sub(r"[\W\d_]", "", visit).casefold()
    return (1, kind, numbers) if numbers or _SECOND.fullmatch(visit) else ()
