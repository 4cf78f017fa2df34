"""The choices by which the report's list of cases can be narrowed."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from glioma_common.core.sequences import display_names
from glioma_common.report.patients import ShownVisit

_VALUES_OF: dict[str, Callable[[ShownVisit], list[str]]] = {
    "Status": lambda visit: [visit.status],
    "Verdict": lambda visit: [visit.verdict],
    "Finding": lambda visit: [finding.headline for finding in visit.result.findings],
    "Response": lambda visit: visit.responses,
    "Sequences": lambda visit: [display_names(visit.result.sequences)],
    "Made with": lambda visit: [visit.made_with],
}
_FIRST = ("failed", "outdated", "warning", "disputed", "rejected", "to be corrected", "not reviewed")


@dataclass(frozen=True)
class Filter:
    """``counts`` has the number of cases with each value, and ``values`` each case's own, in the list's order."""

    counts: dict[str, int]
    values: list[list[str]]

    @property
    def can_narrow(self) -> bool:
        return any(count < len(self.values) for count in self.counts.values())


def filters_of(visits: Sequence[ShownVisit]) -> dict[str, Filter]:
    filters = {}
    for label, values_of in _VALUES_OF.items():
        values = [sorted(set(values_of(visit)) - {""}) for visit in visits]
        counts = Counter(value for own in values for value in own)
        filters[label] = Filter({value: counts[value] for value in sorted(counts, key=_rank)}, values)
    return filters


def _rank(value: str) -> tuple[int, str]:
    return _FIRST.index(value) if value in _FIRST else len(_FIRST), value
