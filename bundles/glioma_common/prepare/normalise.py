"""Intensities as the networks expect them. Each sequence is prepared without regard to the others."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from glioma_common.core.percentiles import percentiles
from glioma_common.prepare.faded_edge import trim_faded_edge
from monai.transforms import MapTransform


class NormalizeSequencesd(MapTransform):
    """Give each sequence's brain mean 0 and deviation 1, whatever a few extreme voxels hold. Background stays 0.

    The image is changed in place, which saves a copy of it.
    """

    def __init__(self, trim_faded_edge: bool = False) -> None:
        super().__init__("image")
        self.trim_faded_edge = trim_faded_edge

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        for channel in data["image"].as_tensor().numpy():
            if self.trim_faded_edge:
                trim_faded_edge(channel)
            brain = channel != 0
            values = channel[brain]
            if values.size:
                sample = values[:: 1 + values.size // 200_000].astype(np.float64)
                low, high = percentiles(sample, 0.1, 99.9)
                trimmed = sample.clip(low, high)
                mean, deviation = float(trimmed.mean()), float(trimmed.std() or sample.std() or 1)
                values -= mean
                values /= deviation
                channel[brain] = values.clip(-8, 8, out=values)
        return dict(data)
