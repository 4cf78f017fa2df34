"""Which of a patient's visits are from before their operation, and which from after it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from glioma_common.cases.order import side_of_surgery
from glioma_common.workflows.visits.visit import Visit

_AFTER = ("post", "late")


@dataclass(frozen=True)
class Surgery:
    """A visit may be on neither side. ``is_dated`` is false if only names such as preop and postop placed them."""

    before: Sequence[Visit] = ()
    after: Sequence[Visit] = ()
    is_dated: bool = False

    @classmethod
    def among(cls, visits: Sequence[Visit]) -> Self:
        """``visits`` are in their order. Dates decide first. Names are used only where dates do not."""
        sides = {visit: side_of_surgery(visit.case) for visit in visits}
        if (day := visits[0].case.surgery_date) and all(visit.case.date for visit in visits):
            that_day = {visit: side for visit, side in sides.items() if visit.case.date == day}
            before = [visit for visit in visits if visit.case.is_before_surgery or that_day.get(visit) == "pre"]
            after = [visit for visit in visits if visit.case.is_after_surgery or that_day.get(visit) in _AFTER]
            return cls(before, after, is_dated=True)
        named = [index for index, visit in enumerate(visits) if sides[visit]]
        if not named:
            return cls()
        # Without a postop, whatever follows the last preop is from after surgery.
        first_after = next((index for index in named if sides[visits[index]] in _AFTER), named[-1] + 1)
        return cls([visit for visit in visits[:first_after] if sides[visit] != "intra"], visits[first_after:])
