"""Response categories by size, with the thresholds of RANO 2.0 (Wen et al., J Clin Oncol 41:5187, 2023)."""

from collections.abc import Sequence
from dataclasses import dataclass

from glioma_common.core.result import CaseResult
from glioma_common.core.timeline import Response
from glioma_common.measure.targets import PRODUCT_GROWTH, VOLUME_GROWTH, Disease

ENHANCING_ML, ENHANCING_SHARE = 1.0, 0.01  # a tumour enhances if it has this volume, or this share of itself
_ROUNDING = 1e-6  # of a size, so that one exactly on a threshold reaches it. Headers have voxel sizes to seven digits


@dataclass(frozen=True)
class Thresholds:
    """Factors: ``progression`` of the nadir, and ``partial_response`` of the baseline."""

    progression: float
    partial_response: float


BY_DIAMETERS = Thresholds(PRODUCT_GROWTH, 0.5)
BY_VOLUME = Thresholds(VOLUME_GROWTH, 0.35)


def percent_change(before: float, after: float) -> float | None:
    if before:
        return 100 * (after - before) / before
    return None if after else 0.0


def against_baseline_and_nadir(sizes: Sequence[float]) -> tuple[float | None, float | None]:
    """Return the last size's change in per cent from the first, and from the smallest before it."""
    return percent_change(sizes[0], sizes[-1]), percent_change(sizes[nadir_of(sizes)], sizes[-1])


def nadir_of(sizes: Sequence[float]) -> int:
    """Return the index of the smallest size before the last."""
    return min(range(len(sizes) - 1), key=sizes.__getitem__, default=0)


def response_of(sizes: Sequence[float], diseases: Sequence[Disease], thresholds: Thresholds) -> Response:
    """Return the category of the last of the visits, which begin with the baseline."""
    size, disease, nadir = sizes[-1], diseases[-1], nadir_of(sizes)
    # What is too small to measure never progresses by a percentage, and from there it must have grown clearly.
    can_progress = disease.is_measurable and (diseases[nadir].is_measurable or disease.has_grown)
    has_grown = size * (1 + _ROUNDING) >= thresholds.progression * sizes[nadir] and size > 0
    if disease.new_lesions or (can_progress and has_grown):
        return Response.PROGRESSION
    if not diseases[0].is_measurable:
        return Response.STABLE
    if not disease.followed:
        return Response.COMPLETE_RESPONSE
    has_shrunk = size * (1 - _ROUNDING) <= thresholds.partial_response * sizes[0]
    return Response.PARTIAL_RESPONSE if has_shrunk else Response.STABLE


def enhances(result: CaseResult) -> bool:
    """True if the tumour enhances. A few enhancing specks in a non-enhancing tumour do not count."""
    volume = result.volumes.get("ET", 0)
    least = min(ENHANCING_ML, ENHANCING_SHARE * result.volumes.get("WT", 0))
    return volume > least or any(nodule.measurable for nodule in result.nodules)
