"""Random changes to how disease looks, for windows ``(sequences, X, Y, Z)`` that are normalised."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from glioma_common.core.labels import BACKGROUND, CORE, ENHANCING, TUMOUR_REGIONS, in_region
from glioma_common.core.sequences import SEQUENCES
from glioma_common.training.fields import blur, patches
from monai.transforms import RandomizableTransform
from torch import Tensor


class RandLesiond(RandomizableTransform):
    """Changes ``image`` and ``label`` in the share ``prob`` of the windows."""

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        if self.R.rand() >= self.prob:
            return dict(data)
        image, label = (torch.as_tensor(data[key]).as_subclass(Tensor).clone() for key in ("image", "label"))
        outlined = [region for region, known in zip(TUMOUR_REGIONS, data["outlined"], strict=False) if known]
        if "WT" in outlined:  # otherwise the background may hold tumour
            self.change(dict(zip(SEQUENCES, image, strict=False)), label[0])
        return {**data, "image": image, "label": label}

    @abstractmethod
    def change(self, sequences: dict[str, Tensor], label: Tensor) -> None:
        """Change both in place. An absent sequence is 0, and stays so."""


class RandNonEnhancingd(RandLesiond):
    """Make a tumour one that does not enhance: its T1c takes T1's look, and its enhancing part becomes plain core."""

    def change(self, sequences: dict[str, Tensor], label: Tensor) -> None:
        t1, t1c = sequences["t1"], sequences["t1c"]
        both = (t1 != 0) & (t1c != 0)
        healthy = both & (label == BACKGROUND)
        if not (label == ENHANCING).any() or healthy.sum() < 100:
            return
        (centre, spread), (own_centre, own_spread) = _median_and_spread(t1c[healthy]), _median_and_spread(t1[healthy])
        t1c.lerp_(centre + (t1 - own_centre) * spread / own_spread, _around_tumour(label) * both)
        label[label == ENHANCING] = CORE


class RandFaintEnhancementd(RandLesiond):
    """Dim a tumour's enhancement, evenly or in speckles, as treatment and spin-echo images do. The label stays."""

    def change(self, sequences: dict[str, Tensor], label: Tensor) -> None:
        t1c = sequences["t1c"]
        healthy = (t1c != 0) & (label == BACKGROUND)
        if not (label == ENHANCING).any() or healthy.sum() < 100:
            return
        speckles = self.R.uniform(0, 0.9) * patches(self.R, t1c.shape, self.R.uniform(1.5, 6))
        kept = (self.R.uniform(0.3, 0.7) * (1 + speckles)).clamp(max=1)
        excess = (t1c - float(np.percentile(t1c[healthy][::7], 70))).clamp(min=0) * (t1c != 0)
        t1c -= excess * (1 - kept) * _around_tumour(label)


def _around_tumour(label: Tensor) -> Tensor:
    return (4 * blur(in_region(label, "WT"), 1.5)).clamp(max=1)


def _median_and_spread(values: Tensor) -> tuple[float, float]:
    """Quartiles, since vessels that enhance would swell a standard deviation."""
    low, median, high = np.percentile(values.numpy(), [25, 50, 75])
    return float(median), max(float(high - low), 1e-3)
