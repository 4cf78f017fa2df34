"""The layout of the report's chart of a patient's volumes, which has a panel for each region."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

from glioma_common.report.patients import ShownVisit

WIDTH, MARGIN = 720, 45
LEAST_GAP = 64  # between two visits, which leaves room for their labels
LETTER = 7.5  # about the width of one in a label
PANEL, PLOT = 112, 62  # the height of a panel, and of its largest volume


@dataclass(frozen=True)
class Point:
    x: float
    y: float
    ml: float


@dataclass(frozen=True)
class Line:
    """``is_like_for_like`` is false if the two volumes were measured on different sequences."""

    start: Point
    end: Point
    is_like_for_like: bool


@dataclass(frozen=True)
class Panel:
    region: str
    top: int
    zero: int
    points: list[Point]
    lines: list[Line]


@dataclass(frozen=True)
class Chart:
    """``ticks`` has each visit's place and label. ``is_stretched`` says that close visits were moved apart."""

    width: float
    height: int
    panels: list[Panel]
    ticks: list[tuple[float, str]]
    is_stretched: bool

    @property
    def has_unlike_visits(self) -> bool:
        return not all(line.is_like_for_like for panel in self.panels for line in panel.lines)


def volume_chart(visits: Sequence[ShownVisit]) -> Chart | None:
    """Chart each visit's own volumes, except those of rejected masks. A panel needs at least two volumes."""
    shown = [visit for visit in visits if visit.result.volumes]
    days = [visit.timeline.days for visit in shown if visit.timeline and visit.timeline.days is not None]
    is_dated = len(days) == len(shown)
    intervals = [later - earlier for earlier, later in pairwise(days if is_dated else range(len(shown)))]
    gaps, is_stretched = _gaps(intervals)
    places = [round(place, 1) for place in accumulate(gaps, initial=float(MARGIN))]
    panels: list[Panel] = []
    for region in ("WT", "ET"):
        counted = [region in visit.result.volumes and not visit.is_rejected for visit in shown]
        if sum(counted) > 1:
            own = [(visit, x) for visit, x, counts in zip(shown, places, counted, strict=True) if counts]
            panels.append(_panel(region, own, PANEL * len(panels)))
    if not panels:
        return None
    if is_dated:
        labels = [f"day {day}".replace("-", "−") for day in days]
    else:
        labels = [_ending(visit.result.visit or visit.result.name, min(*gaps, 2 * MARGIN)) for visit in shown]
    ticks = list(zip(places, labels, strict=True))
    return Chart(places[-1] + MARGIN, PANEL * len(panels) + 16, panels, ticks, is_stretched)


def _ending(name: str, width: float) -> str:
    """Return as much of a name's end as fits, since that is where a patient's visits differ."""
    letters = int(width / LETTER)
    return name if len(name) <= letters else f"…{name[1 - letters :]}"


def _gaps(intervals: Sequence[int]) -> tuple[list[float], bool]:
    """Divide the width in proportion to the intervals, with a minimum gap. Also return whether one was widened."""
    room, time, scale = WIDTH - 2 * MARGIN, sum(intervals), 0.0
    for interval in sorted(intervals):
        if interval > 0 and interval * room >= LEAST_GAP * time:
            scale = room / time
            break
        room, time = room - LEAST_GAP, time - interval
    is_stretched = len(set(intervals)) > 1 and min(intervals) * scale < LEAST_GAP
    return [max(interval * scale, LEAST_GAP) for interval in intervals], is_stretched


def _panel(region: str, visits: Sequence[tuple[ShownVisit, float]], top: int) -> Panel:
    largest, zero = max(visit.result.volumes[region] for visit, _ in visits) or 1, top + PANEL - 8
    points = {}
    for visit, x in visits:
        ml = visit.result.volumes[region]
        points[visit.result.name] = Point(x, round(zero - PLOT * ml / largest, 1), ml)
    lines = []
    for (earlier, _), (later, _) in pairwise(visits):
        if _were_compared(earlier, later):
            is_alike = region == "ET" or earlier.result.sequences == later.result.sequences
            lines.append(Line(points[earlier.result.name], points[later.result.name], is_alike))
    return Panel(region, top, zero, list(points.values()), lines)


def _were_compared(earlier: ShownVisit, later: ShownVisit) -> bool:
    """A line must not suggest a change that the tables do not give."""
    change = later.change
    if not change or change.from_case != earlier.result.name:
        return False
    return any(figure is not None for figure in (change.wt_change_pct, change.et_change_pct, change.new_lesions))
