"""Using the images to decide which cases are of one patient, where names and folders leave a doubt."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from glioma_common.cases.patients import MOST_VISITS
from glioma_common.core.case import Case
from glioma_common.progress import progress

SameHead = Callable[[Case, Case], bool | None]  # None if the images cannot tell


def not_compared(first: Case, second: Case) -> None:
    """The default ``SameHead``, with which only the names decide."""


def group_by_head(cases: Sequence[Case], same_head: Callable[[Case, Case], bool | None]) -> list[list[Case]]:
    """Return the cases of each head, with the largest group first."""
    groups: list[list[Case]] = []
    for case in cases:
        # A brain changes, so the visit before is the likeliest match.
        own = [group for group in groups if any(same_head(other, case) for other in reversed(group))]
        groups = [group for group in groups if not any(group is each for each in own)]
        groups.append([*(other for group in own for other in group), case])
    return sorted(groups, key=len, reverse=True)


def confirm_patients(cases: Sequence[Case], same_head: SameHead) -> None:
    """Keep as one patient's visits only those of the doubtful cases whose heads match."""

    def is_one_patient(first: Case, second: Case) -> bool:
        matches = same_head(first, second)
        return first.patient == second.patient if matches is None else matches

    doubtful = defaultdict(list)
    for case in sorted(cases, key=lambda case: case.name):
        if case.possible_patient:
            doubtful[case.possible_patient.casefold()].append(case)
    groups = [group for group in doubtful.values() if len(group) <= MOST_VISITS]
    for suspected in progress(groups, "Comparing heads", "patient"):
        for visits in group_by_head(suspected, is_one_patient):
            is_most = 2 * len(visits) > len(suspected)
            patient = visits[0].possible_patient if is_most else min(case.name for case in visits)
            for case in visits:
                case.patient = patient
