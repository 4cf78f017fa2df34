"""How well two readers' verdicts agree."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, takewhile

from glioma_common.core.result import CaseResult
from glioma_common.core.verdict import VERDICTS, Verdict


@dataclass(frozen=True)
class ReaderAgreement:
    """Two readers' verdicts on the masks that both have judged, before they settled any dispute.

    Attributes:
        counts: the number of cases for each pair of the first reader's verdict and the second's.
        blind: the number of cases in which the later of the two did not see the other's verdict.
    """

    first: str
    second: str
    counts: Counter[tuple[str, str]]
    blind: int

    @property
    def cases(self) -> int:
        return self.counts.total()

    @property
    def agreed(self) -> int:
        return sum(count for (one, other), count in self.counts.items() if one == other)

    @property
    def percent(self) -> float:
        return 100 * self.agreed / self.cases

    @property
    def kappa(self) -> float | None:
        """Cohen's kappa, which has no value if both gave one and the same verdict throughout."""
        firsts, seconds = map(Counter, zip(*self.counts.elements(), strict=True))
        by_chance, most = sum(firsts[word] * seconds[word] for word in VERDICTS), self.cases**2
        return None if by_chance == most else (self.agreed * self.cases - by_chance) / (most - by_chance)


def reader_agreement(results: Sequence[CaseResult]) -> list[ReaderAgreement]:
    """Compare each two named readers, those with most cases in common first. The results have their verdicts applied.

    A case counts once, by the first version of its mask that both judged.
    """
    pairs = defaultdict(list)
    for result in results:
        first_shared: dict[tuple[str, str], tuple[Verdict, Verdict]] = {}
        for one, other in _judged_by_two(result.verdicts):
            first_shared.setdefault((one.person, other.person), (one, other))
        for people, pair in first_shared.items():
            pairs[people].append(pair)
    agreements = [
        ReaderAgreement(
            first=own[0][0].reviewer,
            second=own[0][1].reviewer,
            counts=Counter((one.verdict, other.verdict) for one, other in own),
            blind=sum(max(pair, key=lambda row: row.reviewed_at).blind for pair in own),
        )
        for own in pairs.values()
    ]
    return sorted(agreements, key=lambda each: (-each.cases, each.first, each.second))


def _judged_by_two(verdicts: Sequence[Verdict]) -> Iterator[tuple[Verdict, Verdict]]:
    by_version: dict[str, dict[str, list[Verdict]]] = defaultdict(lambda: defaultdict(list))
    for row in verdicts:
        if row.reviewer:
            by_version[row.mask_version][row.person].append(row)
    for readers in by_version.values():
        judged = [[row for row in rows if row.verdict] for _, rows in sorted(readers.items()) if rows[-1].verdict]
        for one, other in combinations(judged, 2):
            yield _own_opinion(one, other), _own_opinion(other, one)


def _own_opinion(rows: Sequence[Verdict], others: Sequence[Verdict]) -> Verdict:
    """Return a reader's last verdict before the other's was seen, or else their first."""
    unseen = list(takewhile(lambda row: row.blind or row.reviewed_at < others[0].reviewed_at, rows))
    return unseen[-1] if unseen else rows[0]
