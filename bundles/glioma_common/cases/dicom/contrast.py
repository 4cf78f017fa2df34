"""Which of a visit's series seem to be from after the contrast agent. Descriptions and tags give only hints."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

from glioma_common.cases.dicom.kinds import spaced
from glioma_common.cases.names import states_contrast
from glioma_common.core.case import SeriesUse
from glioma_common.core.series import Series

NOT, POSSIBLY, PROBABLY = range(3)
AT_ONCE_S = 600  # from the start of one FLAIR to the start of its repeat


def settle_contrast(weighted: Sequence[Series]) -> dict[Series, SeriesUse]:
    """Guess ``t1`` or ``t1c`` for each T1-weighted series, of which the best comes first. The images decide later."""
    stated = {series: states_contrast(spaced(series.description)) for series in weighted}
    # Some scanners tag every series of an exam in which an agent was given.
    tags_tell = len(weighted) == 1 or len({series.has_contrast_tag for series in weighted}) > 1
    injection = _first_after_injection(weighted, stated)
    settled = {}
    for series in weighted:
        if (given := stated[series]) is not None:
            reason = f"Its description suggests {'' if given else 'no '}contrast."
        elif tags_tell and (series.has_contrast_tag or True not in stated.values()):
            given = series.has_contrast_tag
            reason = f"It has {'a' if given else 'no'} contrast tag."
        else:
            given = injection is not None and _when(series) >= injection
            reason = f"It is one of the {'later' if given else 'earlier'} T1 series."
        settled[series] = SeriesUse(series, "t1c" if given else "t1", reason, is_guess=True)
    return settled


def chance_of_contrast(flairs: Sequence[Series], weighted: Mapping[Series, SeriesUse]) -> dict[Series, int]:
    """Say of each FLAIR whether the agent was given between the first one and it: not, possibly or probably."""
    first = min(flairs, key=_when)
    is_first_plain = not states_contrast(spaced(first.description))

    def chance(flair: Series) -> int:
        between = {use.role for series, use in weighted.items() if _when(first) < _when(series) < _when(flair)}
        is_stated = flair.description != first.description and (
            states_contrast(spaced(flair.description)) or _is_marked_as_the_t1c(flair, first, weighted)
        )
        is_tagged = flair.has_contrast_tag and not first.has_contrast_tag
        if is_tagged or (is_first_plain and (is_stated or "t1c" in between)):
            return PROBABLY
        is_late = first.time and _when(flair)[0] - _when(first)[0] > AT_ONCE_S  # a repeat for motion follows at once
        return POSSIBLY if is_stated or between or is_late else NOT

    return {flair: chance(flair) for flair in flairs}


def _is_marked_as_the_t1c(flair: Series, first: Series, weighted: Mapping[Series, SeriesUse]) -> bool:
    """Tell whether its description adds to the first one's what only the T1c's has too, in whichever language."""
    mark = flair.description.replace(first.description, "").strip(" _-")
    marked = {use.role for series, use in weighted.items() if mark in series.description}
    return len(mark) > 1 and marked == {"t1c"}


def _first_after_injection(weighted: Sequence[Series], stated: dict[Series, bool | None]) -> tuple[int, int] | None:
    if after := [series for series in weighted if stated[series]]:
        return min(map(_when, after))
    last_before = max((_when(series) for series in weighted if stated[series] is False), default=(-1, -1))
    twins = [series for series in weighted if series.description == weighted[0].description]
    times = sorted({_when(series) for series in (twins if len(twins) > 1 else weighted)} | {last_before} - {(-1, -1)})
    gaps = [(later[0] - earlier[0], later) for earlier, later in pairwise(times) if earlier >= last_before]
    return max(gaps)[1] if gaps else None


def _when(series: Series) -> tuple[int, int]:
    """Return the second of the day, and the series' number for where that is not known."""
    digits = series.time.ljust(6, "0") if series.time.isdigit() else "000000"
    return 3600 * int(digits[:2]) + 60 * int(digits[2:4]) + int(digits[4:]), series.number
