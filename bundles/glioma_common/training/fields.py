"""Smooth random fields and soft masks, from which simulated changes to an image are made."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn import functional as F

Random = np.random.Generator | np.random.RandomState


def resize(values: Tensor, shape: Sequence[int], align_corners: bool = True) -> Tensor:
    return F.interpolate(values[None, None], tuple(shape), mode="trilinear", align_corners=align_corners)[0, 0]


def smooth_field(random: Random, shape: Sequence[int], knots: int | Sequence[int]) -> Tensor:
    """Return a field that varies within ±1, between this many random values along each axis."""
    return resize(torch.from_numpy(random.uniform(-1, 1, np.broadcast_to(knots, 3))).float(), shape)


def patches(random: Random, shape: Sequence[int], size: float) -> Tensor:
    """Return a field within ±1 whose patches are about ``size`` voxels wide."""
    return smooth_field(random, shape, [2 + int(side / size) for side in shape])


def blur(mask: Tensor, sigma: float) -> Tensor:
    return torch.from_numpy(ndimage.gaussian_filter(mask.float().numpy(), sigma, truncate=2.5))
