"""Intensities and voxel size as the networks expect them. Each sequence is prepared without regard to the others."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from monai.transforms import Transform

from glioma_common.images.box import resample


class NormalizeSequencesd(Transform):
    """Give each sequence's brain mean 0 and deviation 1, whatever a few extreme voxels hold. Background stays 0."""

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        image = data["image"].clone()
        for channel in image.numpy():
            brain = channel != 0
            values = channel[brain]
            if values.size:
                sample = values[:: 1 + values.size // 200_000].astype(np.float64)
                trimmed = np.clip(sample, *np.percentile(sample, [0.1, 99.9]))
                channel -= trimmed.mean()
                channel /= trimmed.std() or sample.std() or 1.0
                np.clip(channel, -8, 8, out=channel)
                channel *= brain
        return {**data, "image": image}


class ResampleToSpacingd(Transform):
    """Resample ``image`` along its own axes to voxels of about ``spacing`` mm, and move its ``box`` with it."""

    def __init__(self, spacing: Sequence[float]) -> None:
        self.spacing = tuple(spacing)

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        grid = data["scan"].grid
        shape = np.maximum(np.rint(np.multiply(grid.shape, grid.spacing) / self.spacing), 1).astype(int).tolist()
        image, box = resample(data["image"], data["box"], shape)
        return {**data, "image": image, "box": box}
