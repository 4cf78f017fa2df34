"""Where a patient's volumes go in the report's chart."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from glioma_common.core.lesion import Change

WIDTH, HEIGHT, MARGIN = 520, 190, 44


def chart(changes: Sequence[Change]) -> dict[str, Any]:
    """Draw a line for each pair of visits. Two lines that do not meet rest on different sequences."""
    has_days = all((change.days or 0) > 0 for change in changes)
    times = [0, *accumulate(change.days if has_days and change.days else 1 for change in changes)]
    places = [MARGIN + (WIDTH - 2 * MARGIN) * time / times[-1] for time in times]
    pairs = []
    for index, change in enumerate(changes):
        volumes = {"WT": (change.from_wt_ml, change.to_wt_ml), "ET": (change.from_et_ml, change.to_et_ml)}
        if change.new_lesions is not None:
            pairs += [(region, index, both) for region, both in volumes.items() if None not in both]
    top = max((volume or 0 for *_, both in pairs for volume in both), default=0) or 1
    lines = []
    for region, index, both in pairs:
        heights = (HEIGHT - 25 - (HEIGHT - 45) * (ml or 0) / top for ml in both)
        lines.append({"region": region, "points": list(zip(places[index : index + 2], heights, both, strict=True))})
    labels = [f"day {time}" if has_days else f"visit {time + 1}" for time in times]
    return {"width": WIDTH, "height": HEIGHT, "lines": lines, "ticks": list(zip(places, labels, strict=True))}
