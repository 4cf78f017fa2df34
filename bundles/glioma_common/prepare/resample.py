"""The voxel size that a network expects."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from glioma_common.core.geometry import box_of, fill, grid_of, place, resample, resample_labels
from glioma_common.core.grid import Grid
from glioma_common.prepare.prepared import AUXILIARY, sharpest_image
from monai.transforms import MapTransform
from nibabel.affines import from_matvec


class ResampleToSpacingd(MapTransform):
    """Resample ``image``, and ``label`` with it, along its own axes to voxels of about ``spacing`` mm.

    The new voxels divide the reference sequence's whole field of view. Unlike with MONAI's ``Spacingd``, how far one
    sequence reaches therefore cannot shift another's samples.
    """

    def __init__(self, spacing: Sequence[float]) -> None:
        super().__init__("image")
        self.spacing = tuple(spacing)

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        own = grid_of(data["image"])
        low, high = data["scan"].grid.extent_in(own)
        shape = np.maximum(np.rint(((high - low) * own.spacing / self.spacing).round(6)), 1).astype(int)
        steps = (high - low) / shape
        grid = Grid(tuple(shape.tolist()), own.affine @ from_matvec(np.diag(steps), low + steps / 2))
        moved = {"image": resample(data["image"], grid)}
        if "truth" in data:
            box = box_of(moved["image"], grid)
            moved["label"] = place(fill(resample_labels(data["label"], grid), grid, box), box, grid)
        for key, image in moved.items():
            image.meta = {**data[key].meta, "affine": image.affine}
        return {**data, **moved, AUXILIARY: replace(data[AUXILIARY], unresampled=sharpest_image(data))}
