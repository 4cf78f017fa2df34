"""Simulated surgery, from which a network learns the resection cavity without labelled ones.

The idea is that of Pérez-García et al., "A self-supervised learning strategy for postoperative brain cavity
segmentation simulating resections" (arXiv:2105.11239). Here the cavity replaces a tumour, in four sequences.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from glioma_common.core.box import Box
from glioma_common.core.labels import BACKGROUND, CAVITY, CORE, ENHANCING, OEDEMA, in_region
from glioma_common.core.sequences import SEQUENCES
from glioma_common.training.augment import window_centres
from glioma_common.training.fields import blur, patches
from torch import Tensor
from torch.nn import functional as F

# Each sequence's range of intensities, in standard deviations from the brain's mean.
_BLOOD = {"flair": (-1.0, 2.5), "t1": (0.0, 3.0), "t1c": (0.0, 1.8), "t2": (-1.5, 1.5)}
_AIR = {"flair": (-4.0, -2.5), "t1": (-5.0, -3.0), "t1c": (-4.5, -2.5), "t2": (-3.0, -1.8)}
_ENHANCEMENT = {"flair": (0.5, 2.5), "t1": (-0.8, 0.3), "t1c": (1.2, 4.0), "t2": (0.0, 1.5)}
_PROTEIN = {"flair": (1.5, 5.0), "t1": (0.2, 1.0), "t1c": (0.2, 1.0), "t2": (-0.5, 0.2)}  # added to clear fluid
_FLUID_SIGNS = {"flair": -1.0, "t1": -1.0, "t1c": -1.0, "t2": 1.0}
_LARGEST_ML = 110.0


class RandResection:
    """Operates on the share ``prob`` of the training cases that are known to have no cavity.

    The whole core is removed, or a ball that leaves residual tumour, or one elsewhere, as of an earlier operation. The
    cavity holds fluid, and may hold blood or air. It may be open to the surface, and have an enhancing rim, whole or in
    part: a thin one is no tumour, as in BraTS 2024, and a thick one is.

    The share ``cysts`` of those cases gets a tumour cyst instead, made in the same way, so that being simulated is no
    sign of a cavity. A cyst is core. It is closed, and its fluid is rich in protein, which a closed cavity's is not.
    """

    def __init__(self, prob: float, spacing: Sequence[float], cysts: float = 0.0) -> None:
        self.prob, self.cysts, self.voxel_mm = prob, cysts, float(np.mean(spacing))

    def __call__(self, data: Mapping[str, Any], random: np.random.Generator) -> Mapping[str, Any]:
        """Take a whole case, as :class:`PrepareTargetsd` leaves it."""
        if not self.prob or random.random() >= self.prob or not data["outlined"][-1]:
            return data
        label = data["label"].clone()
        target = in_region(label, "TC") if in_region(label, "TC").sum() > 20 else label > 0
        if (label == CAVITY).any():
            return data
        if target.sum() <= 20 or random.random() < 0.15:
            target = self._elsewhere(data["centres"][0], label.shape, random)
        is_cyst = random.random() < self.cysts
        is_open = not is_cyst and random.random() < 0.65
        box, cavity = self._shape(target, data["image"], is_open, random)
        if is_cyst:
            cavity &= blur((data["image"][:, *box.slices] != 0).any(dim=0), 3 / self.voxel_mm) > 0.9
        if cavity.sum() <= 20:
            return data
        image = data["image"].clone()
        part = image[:, *box.slices].float()
        self._add_rim(part, label[box.slices], cavity, bool(data["outlined"].all()), random)
        fluid = _fluid_levels(data["image"], data["label"])
        fluid += torch.from_numpy(random.normal(0, 0.25, fluid.shape))
        if is_cyst or (is_open and random.random() < 0.35):
            fluid += _draw(_PROTEIN, random)
        content = fluid.expand_as(part).clone()
        self._fill(part, cavity, content if is_cyst else self._with_blood_and_air(content, cavity, random), random)
        image[:, *box.slices] = part.to(image.dtype)
        label[box.slices][cavity] = CORE if is_cyst else CAVITY
        inside = [each + torch.tensor(box.start) for each in window_centres(cavity.numpy(), random)]
        centres = [data["centres"][0], *inside, *inside, *window_centres(label.numpy() == ENHANCING, random)]
        return {**data, "image": image, "label": label, "centres": centres}

    def _elsewhere(self, brain: Tensor, shape: Sequence[int], random: np.random.Generator) -> Tensor:
        """Return a mask of lumpy outline around one of the ``brain``'s voxels."""
        centre, radius = brain[random.integers(len(brain))], random.uniform(7, 20) / self.voxel_mm
        box = Box(tuple(centre.tolist()), tuple((centre + 1).tolist()), tuple(shape)).widened([round(2 * radius)] * 3)
        outline = radius * (1 + 0.6 * patches(random, box.shape, radius))
        mask = torch.zeros(*shape, dtype=torch.bool)
        mask[box.slices] = (_places(box) - centre).norm(dim=-1) < outline
        return mask

    def _shape(self, target: Tensor, image: Tensor, is_open: bool, random: np.random.Generator) -> tuple[Box, Tensor]:
        """Return a box around the cavity, and its mask in there."""
        voxels = target.nonzero().float()
        radius = min((len(voxels) * 3 / 4 / np.pi) ** (1 / 3), 27 / self.voxel_mm)
        centre = (voxels.mean(dim=0) + voxels[random.integers(len(voxels))]) / 2
        entry = _nearest_surface(image, centre)
        is_complete = random.random() < 0.5 and len(voxels) * self.voxel_mm**3 < 1000 * _LARGEST_ML
        if not is_complete:
            radius = max(radius * random.uniform(0.55, 1.15), 6 / self.voxel_mm)
            centre = centre.lerp(entry, random.uniform(0.1, 0.7))
        reach = torch.cat([voxels if is_complete else centre + 1.3 * radius * torch.tensor([[-1], [1]]), entry[None]])
        start, stop = reach.amin(dim=0).int().tolist(), reach.amax(dim=0).int().tolist()
        box = Box(tuple(start), tuple(stop), tuple(target.shape)).widened([2 + round(10 / self.voxel_mm)] * 3)

        places = _places(box)
        noise = patches(random, box.shape, random.uniform(8, 18) / self.voxel_mm)
        if is_complete:
            core = target[box.slices]
            cavity = core | (blur(core, 2.5 / self.voxel_mm) + 0.15 * noise > random.uniform(0.25, 0.7))
        else:
            axes = torch.from_numpy(random.uniform(0.6, 1.25, 3)).float() * radius
            cavity = ((places - centre) / axes).norm(dim=-1) < 1 + random.uniform(0.2, 0.6) * noise
        if is_open:
            path = entry - centre
            along = ((places - centre) @ path / path.square().sum().clamp(min=1)).clamp(0, 1.1)
            width = min(random.uniform(2.5, 10) / self.voxel_mm, radius)
            cavity |= (places - centre - along[..., None] * path).norm(dim=-1) < width * (1 + 0.4 * noise)
        return box, cavity & (image[:, *box.slices] != 0).any(dim=0)

    def _add_rim(
        self, image: Tensor, label: Tensor, cavity: Tensor, knows_enhancing: bool, random: np.random.Generator
    ) -> None:
        kind = random.choice(["none", "thin", "thick"], p=(0.4, 0.3, 0.3))
        if kind == "none" or (kind == "thick" and not knows_enhancing):
            return
        wall = ~cavity & (image != 0).any(dim=0)
        extent = patches(random, cavity.shape, random.uniform(10, 25) / self.voxel_mm)
        levels, is_whole = _draw(_ENHANCEMENT, random), random.random() < 0.45
        if kind == "thin":
            weight = (random.uniform(3, 6) * blur(cavity, random.uniform(0.9, 1.4) / self.voxel_mm)).clamp(max=1)
            weight *= random.uniform(0.4, 1) * (label <= OEDEMA) * (is_whole | (extent > random.uniform(-0.8, 0)))
        else:
            rim = wall & (blur(cavity, random.uniform(2.5, 5.5) / self.voxel_mm) + 0.15 * extent.clamp(max=0) > 0.13)
            rim &= is_whole | (extent > random.uniform(-0.7, 0.25))
            weight = blur(rim, 0.6) * (1 + 0.3 * patches(random, cavity.shape, 4 / self.voxel_mm))
            label[rim] = ENHANCING
        image.lerp_(levels.expand_as(image), weight.clamp(max=1) * (image != 0))

    def _with_blood_and_air(self, content: Tensor, cavity: Tensor, random: np.random.Generator) -> Tensor:
        # Patients lie on their backs, so blood settles at the back and air rises to the front.
        rows = cavity.any(dim=2).any(dim=0).nonzero()
        height = ((torch.arange(cavity.shape[1]) - rows[0]) / (rows[-1] - rows[0] + 1))[:, None]
        if random.random() < 0.22:
            clots = random.uniform(0, 0.8) * patches(random, cavity.shape, 7 / self.voxel_mm)
            content = torch.where(height + clots < random.uniform(0.15, 1.1), _draw(_BLOOD, random), content)
        if random.random() < 0.18:
            content = torch.where(height > random.uniform(0.4, 0.9), _draw(_AIR, random), content)
        return content

    def _fill(self, image: Tensor, cavity: Tensor, content: Tensor, random: np.random.Generator) -> None:
        for values in content:
            values += random.uniform(0, 0.3) * patches(random, cavity.shape, random.uniform(3, 12) / self.voxel_mm)
            values += random.uniform(0, 0.2) * torch.from_numpy(random.standard_normal(cavity.shape, np.float32))
        image.lerp_(content, blur(cavity, random.uniform(0.3, 1.1) / self.voxel_mm) * (image != 0))


def _places(box: Box) -> Tensor:
    return torch.stack(torch.meshgrid(*map(torch.arange, box.start, box.stop), indexing="ij"), dim=-1).float()


def _draw(ranges: Mapping[str, tuple[float, float]], random: np.random.Generator) -> Tensor:
    return torch.tensor([random.uniform(*ranges[sequence]) for sequence in SEQUENCES]).view(-1, 1, 1, 1)


def _nearest_surface(image: Tensor, centre: Tensor, step: int = 4) -> Tensor:
    """Return the nearest place outside the brain that a surgeon could start from: not from below."""
    brain = F.pad((image[:, ::step, ::step, ::step] != 0).any(dim=0), [1] * 6)
    outside = ((~brain).nonzero() - 1.0) * step
    outside = outside[outside[:, 2] >= centre[2] - step]
    return outside[(outside - centre).norm(dim=1).argmin()]


def _fluid_levels(image: Tensor, label: Tensor) -> Tensor:
    """Return each sequence's intensity in the patient's own ventricles: the deep voxels that look most like fluid."""
    coarse = image[:, ::3, ::3, ::3].float()
    brain = (coarse != 0).any(dim=0)
    deep = brain & (blur(brain, 1.5) > 0.95) & (label[::3, ::3, ::3] == BACKGROUND)
    values = coarse[:, deep if deep.any() else brain]
    likeness = torch.tensor([_FLUID_SIGNS[sequence] for sequence in SEQUENCES]) @ values
    fluid = values[:, likeness.topk(1 + len(likeness) // 100).indices]
    return fluid.median(dim=1).values.view(-1, 1, 1, 1)
