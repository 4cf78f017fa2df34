"""Random changes to a sample's place and look."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from glioma_common.core.box import Box, move
from glioma_common.core.geometry import fill, grid_of, resample_labels
from glioma_common.core.labels import CAVITY_REGION, REGION_LABELS, in_region, outlined_flags, regions_in_order
from glioma_common.core.scan import Scan
from monai.transforms import Randomizable, Transform
from scipy.spatial.transform import Rotation
from torch import Tensor
from torch.nn import functional as F


def window_centres(mask: np.ndarray, random: np.random.Generator) -> list[Tensor]:
    """Return a list that holds a sample of the mask's voxels, ``(N, 3)``, or nothing if the mask is empty."""
    voxels = np.flatnonzero(mask)
    if not voxels.size:
        return []
    return [torch.from_numpy(np.stack(np.unravel_index(random.choice(voxels, 2000), mask.shape), axis=1))]


def known_regions(scan: Scan) -> tuple[str, ...]:
    """Return the regions that a case trains.

    A head whose whole tumour was outlined, and no cavity, is taken to have none unless it is known to be after surgery.
    """
    has_no_cavity = "WT" in scan.outlined and not scan.is_after_surgery
    return regions_in_order([*scan.outlined, CAVITY_REGION] if has_no_cavity else scan.outlined)


class PrepareTargetsd(Transform):
    """Leave ``image`` and ``label`` as plain tensors on one grid, with crops' ``centres`` in each kind of tissue."""

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        grid, image = grid_of(data["image"]), data["image"].as_tensor()
        labels = fill(resample_labels(data["label"], grid), grid)[0]
        masks = [(image != 0).any(dim=0).numpy(), *(in_region(labels, region) for region in REGION_LABELS)]
        random = np.random.default_rng(0)
        return {
            "image": image,
            "label": torch.from_numpy(labels),
            "outlined": torch.tensor(outlined_flags(known_regions(data["scan"]))),
            "centres": [centres for mask in masks for centres in window_centres(mask, random)],
            "scan": data["scan"],
        }


class RandWindowd(Randomizable, Transform):
    """Cut a window, most often near the tumour, and sometimes turn and zoom it.

    Args:
        window: its size in voxels, unless the data has a ``window`` of its own.
        foreground: the share of windows near a voxel of a region. Each region is as likely, however small.
        warp: the share of windows that are turned by up to ``degrees`` about each axis and zoomed by up to ``zoom``.
        elastic: how far those windows are also bent, as a standard deviation in voxels.
    """

    def __init__(
        self,
        window: Sequence[int],
        *,
        foreground: float = 0.67,
        warp: float = 0.4,
        degrees: float = 25,
        zoom: float = 1.3,
        elastic: float = 0.0,
    ) -> None:
        self.window = np.array(window)
        self.foreground, self.warp, self.degrees, self.zoom = foreground, warp, degrees, zoom
        self.elastic = elastic

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        brain, *regions = data["centres"]
        window, rest = np.array(data.get("window", self.window)), {"outlined": data["outlined"]}
        centres = regions[self.R.randint(len(regions))] if regions and self.R.rand() < self.foreground else brain
        centre = centres[self.R.randint(len(centres))].numpy() + self.R.uniform(-0.35, 0.35, 3) * window
        # Inference keeps its windows within the brain's box, so training does too.
        spare = np.array(data["label"].shape) - window
        start = np.clip(centre - window / 2, np.minimum(spare // 2, 0), np.maximum(spare, spare // 2)).astype(int)
        if self.R.rand() >= self.warp:
            image, label = _cut(data, start, window)
            return {"image": image.float(), "label": label, **rest}

        turn = Rotation.from_euler("xyz", self.R.uniform(-self.degrees, self.degrees, 3), degrees=True).as_matrix()
        span = turn * self.zoom ** self.R.uniform(-1, 1) * window
        margin = np.ceil((np.abs(span).sum(axis=1) - window) / 2).astype(int)
        size = window + 2 * margin
        image, label = _cut(data, start - margin, size)
        theta = torch.zeros(1, 3, 4)
        theta[0, :, :3] = torch.from_numpy(span / size[:, None]).flip(0, 1)  # grid_sample counts axes backwards
        grid = F.affine_grid(theta, [1, 1, *window.tolist()], align_corners=False)
        if self.elastic:
            knots = torch.from_numpy(self.R.normal(0, self.elastic, (1, 5, 5, 5, 3)) * 2 / size[::-1]).float()
            bend = F.interpolate(knots.movedim(-1, 1), window.tolist(), mode="trilinear", align_corners=True)
            grid += bend.movedim(1, -1)
        image = F.grid_sample(image[None].float(), grid, align_corners=False)[0]
        label = F.grid_sample(label[None].float(), grid, mode="nearest", align_corners=False)[0].to(torch.uint8)
        return {"image": image, "label": label, **rest}


def _cut(data: Mapping[str, Any], start: np.ndarray, size: np.ndarray) -> tuple[Tensor, Tensor]:
    whole = Box.whole(data["label"].shape)
    part = Box(tuple(start), tuple(start + size), whole.grid_shape)
    image, label = (torch.from_numpy(move(data[key].numpy(), whole, part)) for key in ("image", "label"))
    return image, label[None]


class RandSequenceIntensityd(Randomizable, Transform):
    """Change each channel as another scanner might: gain, offset, gamma, bias field, noise and thick slices.

    MONAI's own transforms would change the background too, which has to stay 0. ``prob`` is the chance of each change
    but gain and offset, which are always made. ``bias`` is the field's standard deviation at the corners. It works on
    slices as on volumes.
    """

    def __init__(self, prob: float = 0.2, gain: float = 0.2, offset: float = 0.2, bias: float = 0.06) -> None:
        self.prob, self.gain, self.offset, self.bias = prob, gain, offset, bias

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        image = torch.as_tensor(data["image"]).as_subclass(Tensor)
        return {**data, "image": torch.stack([self._change(channel) * (channel != 0) for channel in image])}

    def _change(self, values: Tensor) -> Tensor:
        shape, linear = values.shape, "trilinear" if values.ndim == 3 else "bilinear"
        floor = 4.0  # about where no signal lies, in standard deviations below the mean
        if self.R.rand() < self.prob:
            gamma = 1.5 ** self.R.uniform(-1, 1)
            values = ((values / floor + 1).clamp(min=0) ** gamma - 1) * (floor / gamma)
        if self.R.rand() < self.prob:
            knots = torch.from_numpy(self.R.normal(1, self.bias, (1, 1, *[2] * values.ndim))).float()
            values = (values + floor) * F.interpolate(knots, shape, mode=linear, align_corners=True)[0, 0] - floor
        if self.R.rand() < self.prob:
            generator = torch.Generator().manual_seed(self.R.randint(2**31))
            values = values + torch.randn(shape, generator=generator) * self.R.uniform(0, 0.2)
        if self.R.rand() < self.prob:
            thick, axis = list(shape), self.R.randint(values.ndim)
            thick[axis] = max(1, round(thick[axis] / self.R.uniform(2, 5)))
            values = F.interpolate(F.interpolate(values[None, None], thick, mode=linear), shape, mode=linear)[0, 0]
        return values * (1 + self.R.uniform(-self.gain, self.gain)) + self.R.uniform(-self.offset, self.offset)
