"""From probabilities on the network's grid to nested labels on the input's."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from monai.transforms import Transform
from scipy import ndimage

from glioma_common.images.box import Box, resample, resampling_reach
from glioma_common.labels import REGION_DEPTH, REGIONS


class ToLabelsd(Transform):
    """Turn ``probabilities`` in ``probabilities_box`` into ``pred``, depths in ``pred_box`` of the input's grid.

    A voxel takes the innermost region that is more likely than ``threshold``, so the regions nest.
    """

    def __init__(self, threshold: float = 0.5) -> None:
        self.threshold = threshold

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        probabilities, box, shape = data["probabilities"], data["probabilities_box"], data["scan"].grid.shape
        likely = (probabilities.amax(dim=0) > self.threshold).numpy()
        inner = Box.around(likely, margin=resampling_reach(box.grid_shape, shape))
        if inner is None:
            return {**data, "pred": torch.zeros(1, 1, 1, dtype=torch.uint8), "pred_box": Box((0,) * 3, (1,) * 3, shape)}
        probabilities, box = resample(probabilities[:, *inner.slices], box.locate(inner), shape)
        depths = torch.zeros(box.shape, dtype=torch.uint8)
        for region, depth in REGION_DEPTH.items():
            depths.masked_fill_(probabilities[REGIONS.index(region)] > self.threshold, depth)
        return {**data, "pred": depths, "pred_box": box}


class RemoveSmallLesionsd(Transform):
    """Remove from ``pred`` the separate pieces of tumour under ``min_ml``, except for the largest piece."""

    def __init__(self, min_ml: float) -> None:
        self.min_ml = min_ml

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        depths = data["pred"].numpy()
        pieces, count = ndimage.label(depths, np.ones((3, 3, 3))) if self.min_ml else (depths, 0)
        if count < 2:
            return dict(data)
        volumes = np.bincount(pieces[depths > 0]) * data["scan"].grid.voxel_ml
        keep = volumes >= min(self.min_ml, volumes.max())
        return {**data, "pred": torch.from_numpy(depths * keep[pieces])}
