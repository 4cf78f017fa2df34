"""Removing specks from a mask."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from monai.data import MetaTensor
from monai.transforms import MapTransform
from scipy import ndimage

from glioma_common.core.geometry import grid_of


class RemoveSmallLesionsd(MapTransform):
    """Remove from ``pred`` the separate pieces of tumour under ``min_ml``."""

    def __init__(self, min_ml: float) -> None:
        super().__init__("pred")
        self.min_ml = min_ml

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        if not self.min_ml:
            return dict(data)
        depths = data["pred"].as_tensor()[0].numpy()
        pieces, _ = ndimage.label(depths, np.ones((3, 3, 3)))
        keep = np.bincount(pieces.ravel()) * grid_of(data["pred"]).voxel_ml >= self.min_ml
        return {**data, "pred": MetaTensor((depths * keep[pieces])[None], affine=data["pred"].affine)}
