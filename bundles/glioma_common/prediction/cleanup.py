"""Removing from a mask what is most likely no tumour."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from glioma_common.core.box import Box
from glioma_common.core.geometry import crop, fill, grid_of, resample
from glioma_common.core.grid import Grid
from glioma_common.core.labels import BACKGROUND, CORE, OEDEMA, REGION_LABELS, LabelSet, in_region
from glioma_common.prepare.aside import sharpest_image
from monai.data import MetaTensor
from monai.transforms import MapTransform
from scipy import ndimage

_AROUND = {"WT": BACKGROUND, "TC": OEDEMA, "ET": CORE, "RC": BACKGROUND}
_ALL_NEIGHBOURS = np.ones((3, 3, 3))


class RemoveSmallLesionsd(MapTransform):
    """Remove from ``pred`` the separate pieces of tumour under ``min_ml``, and apply a model's own ``rules``.

    Args:
        min_ml: 0 leaves the mask as it is.
        rules: ``cleanup`` of ``model.json``. With ``within_brain``, nothing is tumour where no sequence has a value.
            A piece of a region that is under that region's ``min_ml``, or whose mean probability is under its
            ``min_certainty``, falls to the region around it. What T1c shows within a tumour is kept, however faint.
    """

    def __init__(self, min_ml: float, rules: Mapping[str, Any] | None = None) -> None:
        super().__init__("pred")
        self.min_ml, self.rules = min_ml, rules or {}

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        if not self.min_ml:
            return dict(data)
        labels, grid = data["pred"].as_tensor()[0].numpy().copy(), grid_of(data["pred"])
        if self.rules.get("within_brain"):
            labels *= _brain(sharpest_image(data), grid)
        for region in REGION_LABELS:
            least_ml = self.min_ml if region == "WT" else self.rules.get("min_ml", {}).get(region, 0)
            least_certainty = self.rules.get("min_certainty", {}).get(region, 0) * ("logits" in data)
            least_certainty *= region == "WT" or "t1c" not in data.get("subset", ())
            if least_ml or least_certainty:
                pieces, _ = ndimage.label(in_region(labels, region), _ALL_NEIGHBOURS)
                sizes = np.bincount(pieces.ravel())
                keep = sizes * grid.voxel_ml >= least_ml
                if least_certainty:
                    certainty = _probability(data["logits"], region, grid)
                    keep &= np.bincount(pieces.ravel(), certainty.ravel()) >= least_certainty * sizes
                labels[~keep[pieces] & (pieces > 0)] = _AROUND[region]
        return {**data, "pred": MetaTensor(labels[None], affine=data["pred"].affine)}


def _brain(image: MetaTensor, grid: Grid) -> np.ndarray:
    """Black fluid within the brain is brain too."""
    near = _near(image, grid)
    present = MetaTensor(near.as_tensor().numpy().any(axis=0, keepdims=True).view(np.uint8), affine=near.affine)
    return ndimage.binary_fill_holes(fill(resample(present, grid), grid)[0] >= 0.5)


def _probability(logits: MetaTensor, region: str, grid: Grid) -> np.ndarray:
    near = _near(logits, grid)
    own = MetaTensor(
        near.as_tensor()[[LabelSet.of_channels(len(logits)).channel(region)]].float().sigmoid(), affine=near.affine
    )
    return fill(resample(own, grid), grid)[0]


def _near(image: MetaTensor, grid: Grid) -> MetaTensor:
    """Cut out the part of ``image`` around ``grid``."""
    low, high = grid.extent_in(own := grid_of(image))
    start, stop = (np.clip(corner, 0, own.shape).astype(int).tolist() for corner in (low - 2, high + 3))
    return crop(image, Box(tuple(start), tuple(stop), own.shape) if min(np.subtract(stop, start)) else None)
