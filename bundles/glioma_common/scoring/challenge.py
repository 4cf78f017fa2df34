"""Dice, HD95 and their lesion-wise forms, by the rules of the BraTS 2023 glioma challenge."""

import math
from collections.abc import Sequence

import numpy as np
import surface_distance
from glioma_common.core.box import Box
from glioma_common.core.labels import in_region
from glioma_common.scoring.dice import dice
from scipy import ndimage

METRICS = ("dice", "hd95", "lesion_dice", "lesion_hd95")
WORST_HD95 = 374.0  # the diagonal of a BraTS image in mm
SMALL_LESION_MM3 = 50
DILATIONS = 3
_EIGHTEEN_NEIGHBOURS = ndimage.generate_binary_structure(3, 2)
_ALL_NEIGHBOURS = ndimage.generate_binary_structure(3, 3)


def hd95(prediction: np.ndarray, truth: np.ndarray, spacing: Sequence[float]) -> float:
    """Return the 95th percentile Hausdorff distance in mm, with surface elements weighed by their area."""
    if not prediction.any() or not truth.any():
        return WORST_HD95 if prediction.any() or truth.any() else 0.0
    distances = surface_distance.compute_surface_distances(truth, prediction, tuple(spacing))
    return float(surface_distance.compute_robust_hausdorff(distances, 95))


def score_masks(prediction: np.ndarray, truth: np.ndarray, spacing: Sequence[float]) -> dict[str, float]:
    """Return ``METRICS`` for two boolean masks."""
    box = Box.around(prediction | truth) or Box.whole((1, 1, 1))
    prediction, truth = (np.pad(mask[box.slices], DILATIONS) for mask in (prediction, truth))
    whole = dice(prediction, truth), hd95(prediction, truth, spacing)

    zones, lesion_count = ndimage.label(
        ndimage.binary_dilation(truth, _EIGHTEEN_NEIGHBOURS, DILATIONS), _ALL_NEIGHBOURS
    )
    pieces, piece_count = ndimage.label(prediction, _ALL_NEIGHBOURS)
    unmatched = set(range(1, piece_count + 1))
    scores = []
    for number in range(1, lesion_count + 1):
        zone = zones == number
        touching = np.unique(pieces[zone & prediction])
        unmatched -= set(touching.tolist())
        lesion = truth & zone
        if np.count_nonzero(lesion) * math.prod(spacing) <= SMALL_LESION_MM3 * (1 + 1e-6):
            continue
        if lesion_count == 1 and len(touching) == piece_count:
            scores.append(whole)  # the distances are the slow part
        else:
            matched = np.isin(pieces, touching)
            scores.append((dice(matched, lesion), hd95(matched, lesion, spacing)))
    scores += [(0.0, WORST_HD95)] * len(unmatched)
    lesion_wise = np.mean(scores, axis=0).tolist() if scores else (1.0, 0.0)
    return dict(zip(METRICS, (*whole, *lesion_wise), strict=True))


def score_regions(
    prediction: np.ndarray, truth: np.ndarray, spacing: Sequence[float], regions: Sequence[str]
) -> dict[str, dict[str, float]]:
    """Score two label maps in each of ``regions``."""
    return {name: score_masks(in_region(prediction, name), in_region(truth, name), spacing) for name in regions}
