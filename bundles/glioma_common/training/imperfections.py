"""Random faults of the kinds that clinics' images have, for windows ``(sequences, X, Y, Z)`` that are normalised.

The background stays 0, and an absent sequence stays absent.
"""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any

import torch
from glioma_common.training.fields import resize, smooth_field
from monai.transforms import RandomizableTransform
from scipy import ndimage
from torch import Tensor
from torch.nn import functional as F

NO_SIGNAL = (3.0, 6.0)  # how far below the brain's mean an intensity of zero lies, in standard deviations


class RandImperfectiond(RandomizableTransform):
    """Changes ``image`` in the share ``prob`` of the windows."""

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        if self.R.rand() >= self.prob:
            return dict(data)
        image = torch.as_tensor(data["image"]).as_subclass(Tensor).clone()
        if present := [channel for channel in image if channel.any()]:
            self.change(present)
        return {**data, "image": image}

    @abstractmethod
    def change(self, sequences: list[Tensor]) -> None:
        """Change, in place, the sequences that are present."""


class RandBiasFieldd(RandImperfectiond):
    """Multiply each sequence's signal by a smooth field of up to ±50%."""

    def change(self, sequences: list[Tensor]) -> None:
        for values in sequences:
            field = smooth_field(self.R, values.shape, self.R.randint(2, 5))
            field *= self.R.uniform(0.2, 1) * 0.5 / field.abs().max()
            _replace(values, (values + self.R.uniform(*NO_SIGNAL)) * (1 + field), values != 0)


class RandThickSlicesd(RandImperfectiond):
    """Average most sequences over slices of 2 to 4.7 voxels, most often axial ones."""

    def change(self, sequences: list[Tensor]) -> None:
        axis, thickness = self.R.choice(3, p=(0.15, 0.15, 0.7)), self.R.uniform(2, 4.7)
        for values in sequences:
            if self.R.rand() < 0.8:
                thick = list(values.shape)
                thick[axis] = max(1, round(thick[axis] / thickness))
                slices = F.interpolate(values[None, None], thick, mode="area")[0, 0]
                _replace(values, resize(slices, values.shape, align_corners=False), values != 0)


class RandMisalignd(RandImperfectiond):
    """Move one of several sequences by up to a voxel along each axis."""

    def change(self, sequences: list[Tensor]) -> None:
        if len(sequences) > 1:
            values = sequences[self.R.randint(len(sequences))]
            shift = self.R.randint(-1, 2, 3).tolist()
            values.copy_(F.pad(values, [side for step in shift for side in (step, -step)]))


class RandPartialCoveraged(RandImperfectiond):
    """Cut off up to 60% of one of several sequences, most often its top or bottom."""

    def change(self, sequences: list[Tensor]) -> None:
        if len(sequences) > 1:
            values = sequences[self.R.randint(len(sequences))].movedim(int(self.R.choice(3, p=(0.15, 0.15, 0.7))), 0)
            cut = int(self.R.uniform(0.1, 0.6) * len(values))
            (values[:cut] if self.R.rand() < 0.5 else values[len(values) - cut :]).zero_()


class RandLeftoversd(RandImperfectiond):
    """Surround the brain with what stripping leaves: a halo of noise, up to 5 voxels deep, and bits of skull."""

    def change(self, sequences: list[Tensor]) -> None:
        brain = torch.stack(sequences).ne(0).any(dim=0)
        coarse = brain[::2, ::2, ::2]
        if not coarse.any():
            return
        distance = resize(2 * torch.from_numpy(ndimage.distance_transform_edt(~coarse.numpy())).float(), brain.shape)
        patches = smooth_field(self.R, brain.shape, 6) > self.R.uniform(0.1, 0.8)
        skull = patches & ~brain & (distance < self.R.uniform(2, 6))
        halo = ~brain & (distance < self.R.uniform(-2, 5))
        for values in sequences:
            noise = torch.from_numpy(self.R.standard_normal(brain.shape)).float() * self.R.uniform(0, 0.3)
            dark = noise.abs() - self.R.uniform(*NO_SIGNAL)
            bone_and_fat = noise + self.R.uniform(-2, 3) + 3 * smooth_field(self.R, brain.shape, 16)
            outside = torch.where(skull, bone_and_fat, dark)
            _replace(values, torch.where(brain, values, outside), (values != 0) | skull | halo)


def _replace(values: Tensor, changed: Tensor, foreground: Tensor) -> None:
    """Put ``changed`` in ``values``, with the mean and deviation that those had, as normalising the case would."""
    weights = (values != 0).float(), foreground.float()
    (mean, deviation), (own_mean, own_deviation) = map(_moments, (values, changed), weights)
    values.copy_(((changed - own_mean) * (deviation / own_deviation) + mean).clamp(-8, 8) * foreground)


def _moments(values: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    mean = (values * weights).sum() / weights.sum()
    return mean, (((values - mean).square() * weights).sum() / weights.sum()).sqrt().clamp(min=1e-3)
