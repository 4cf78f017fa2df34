"""Removing from a mask what is most likely no tumour."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from glioma_common.core.box import Box
from glioma_common.core.geometry import crop, fill, grid_of, resample
from glioma_common.core.grid import Grid
from glioma_common.core.labels import (
    BACKGROUND,
    CAVITY_REGION,
    CORE,
    OEDEMA,
    REGION_LABELS,
    TUMOUR,
    TUMOUR_AND_CAVITY,
    LabelSet,
    in_region,
)
from glioma_common.core.morphology import CUBE, fill_holes
from glioma_common.errors import InputError, one_of
from glioma_common.prediction.inferer import NO_TUMOUR_LOGIT
from glioma_common.prepare.prepared import sharpest_image
from monai.data import MetaTensor
from monai.transforms import MapTransform
from scipy import ndimage
from torch import Tensor

_AROUND = {"WT": BACKGROUND, "TC": OEDEMA, "ET": CORE, "RC": BACKGROUND}


class RemoveSmallLesionsd(MapTransform):
    """Remove from ``pred`` the separate pieces of tumour or cavity under ``min_ml``, and apply a model's own ``rules``.

    Args:
        min_ml: 0 leaves the mask as it is.
        rules: ``cleanup`` of ``model.json``. With ``within_brain``, nothing is tumour where no sequence has a value.
            A piece of a region that is under that region's ``min_ml``, or whose mean probability is under its
            ``min_certainty``, falls to the region around it. What T1c shows within a tumour is kept, however faint.
    """

    def __init__(self, min_ml: float, rules: Mapping[str, Any] | None = None) -> None:
        super().__init__("pred")
        self.min_ml, self.rules = min_ml, rules or {}
        if isinstance(min_ml, bool) or not isinstance(min_ml, int | float) or min_ml < 0:
            raise InputError(f"--min_lesion_ml must be a number of millilitres, such as 0.5, not '{min_ml}'.")
        for name in self.rules:
            one_of("cleanup", name, ("within_brain", "min_ml", "min_certainty"))

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        if not self.min_ml:
            return dict(data)
        labels, grid = data["pred"].as_tensor()[0].numpy().copy(), grid_of(data["pred"])
        if self.rules.get("within_brain"):
            labels *= _brain(sharpest_image(data), grid)
        for region in REGION_LABELS:
            is_outermost = region in ("WT", CAVITY_REGION)
            least_ml = self.min_ml if is_outermost else self.rules.get("min_ml", {}).get(region, 0)
            least_certainty = 0
            if "logits" in data and (is_outermost or "t1c" not in data.get("subset", ())):
                least_certainty = self.rules.get("min_certainty", {}).get(region, 0)
            if (least_ml or least_certainty) and (box := Box.around(mask := in_region(labels, region))):
                piece_of_voxel = ndimage.label(mask[box.slices], CUBE)[0][mask[box.slices]]
                sizes = np.bincount(piece_of_voxel)
                keep = sizes * grid.voxel_ml >= least_ml
                if least_certainty:
                    certainty = _probability(data["logits"], region, grid)
                    keep &= np.bincount(piece_of_voxel, certainty[mask]) >= least_certainty * sizes
                labels[mask] = np.where(keep[piece_of_voxel], labels[mask], _AROUND[region])
        return {**data, "pred": MetaTensor(labels[None], affine=data["pred"].affine)}


def without_cavity(logits: Tensor) -> Tensor:
    """Return the logits of a head that has had no surgery.

    A 'cavity' that is mostly lined with tumour is necrosis or a cyst. Any other is healthy, such as a ventricle.
    """
    channel = TUMOUR_AND_CAVITY.channel
    if len(logits) < len(TUMOUR_AND_CAVITY):
        return logits
    logits = logits.clone()
    cavity, tumour = logits[channel(CAVITY_REGION)], (logits[: len(TUMOUR)] > 0).any(dim=0).numpy()
    pieces, _ = ndimage.label((cavity > 0).numpy(), CUBE)
    walls = np.where(pieces > 0, 0, ndimage.maximum_filter(pieces, 3))
    lined = np.flatnonzero(np.bincount(walls.ravel(), tumour.ravel()) > np.bincount(walls.ravel()) / 2)
    near = torch.from_numpy(ndimage.maximum_filter(np.isin(pieces, lined[lined > 0]), 3))
    for region in ("WT", "TC"):  # the two are alternatives, so their probabilities add up
        own = logits[channel(region)]
        own[near] = (own[near].sigmoid() + cavity[near].sigmoid()).logit(eps=1e-6)
    cavity.fill_(NO_TUMOUR_LOGIT)
    return logits


def _brain(image: MetaTensor, grid: Grid) -> np.ndarray:
    """Black fluid within the brain is brain too."""
    near = _near(image, grid)
    present = MetaTensor(near.as_tensor().numpy().any(axis=0, keepdims=True).view(np.uint8), affine=near.affine)
    return fill_holes(fill(resample(present, grid), grid)[0] >= 0.5)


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
