"""What changed between two masks of one head."""

from pathlib import Path

import numpy as np
from glioma_common.core.box import Box
from glioma_common.core.geometry import grid_of
from glioma_common.core.labels import REGION_LABELS, TUMOUR
from glioma_common.core.volume import Volume
from glioma_common.measure.lesions import pieces_of
from glioma_common.prediction.predictor import Prediction
from glioma_common.prepare.align import align_brains
from monai.data import MetaTensor
from nibabel.affines import apply_affine
from scipy import ndimage

NEAR_MM = 3.0  # a lesion this near an earlier one is that lesion, since brains shift
SUSPECTED = 0.3  # the probability at which the model had already seen something there


def percent_change(before: float, after: float) -> float | None:
    return 100 * (after - before) / before if before else None if after else 0.0


def align_visits(earlier: MetaTensor, later: MetaTensor, channel: int) -> tuple[np.ndarray, float]:
    """Return the map from the later image's world to the earlier's, and how well they then fit."""
    brains = []
    for image in (earlier, later):
        values = image.as_tensor()[channel].numpy()
        raised = (values - values.min()) * (values != 0)  # a normalised brain is as bright as its background
        brains.append(Volume(Path(), grid_of(image), Box.whole(values.shape), raised))
    return align_brains(*brains)


def count_new_lesions(earlier: Prediction, later: MetaTensor, placement: np.ndarray) -> int:
    """Count the pieces of ``later`` that lie in the earlier brain, and near nothing that was found there."""
    brain = earlier.prepared.image.as_tensor().ne(0).any(dim=0).numpy()
    found = [(np.isin(earlier.labels.as_tensor()[0].numpy(), REGION_LABELS["WT"]), earlier.labels)]
    if earlier.logits is not None:  # a speck that was just too small or too faint to keep is not new
        likeliest = earlier.logits.as_tensor()[: len(TUMOUR)].amax(dim=0).sigmoid()
        found.append(((likeliest > SUSPECTED).numpy(), earlier.logits))
    count = 0
    for piece, grid in pieces_of(later):
        positions = apply_affine(placement @ grid.affine, np.argwhere(piece))
        is_old = any(_share_in(mask, image, positions, NEAR_MM) > 0 for mask, image in found)
        count += not is_old and _share_in(brain, earlier.prepared.image, positions, 0) > 0.5
    return count


def _share_in(mask: np.ndarray, image: MetaTensor, positions: np.ndarray, margin_mm: float) -> float:
    grid = grid_of(image)
    reach = np.rint(margin_mm / np.array(grid.spacing)).astype(int)
    ball = margin_mm >= np.linalg.norm((np.indices(2 * reach + 1).T - reach) * grid.spacing, axis=-1).T
    widened = ndimage.binary_dilation(np.pad(mask, np.c_[reach, reach]), ball)
    places = apply_affine(np.linalg.inv(grid.affine), positions) + reach
    return float(ndimage.map_coordinates(widened, places.T, order=0, mode="grid-constant").mean())
