"""What a voxel can be, and the regions that are made of those labels."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import reduce
from operator import or_
from typing import Any, Generic, TypeVar

import numpy as np
import torch
from glioma_common.errors import InputError
from torch import Tensor

Voxels = TypeVar("Voxels", np.ndarray, Tensor)
Values = TypeVar("Values", bound=np.ndarray | Tensor)

# Replay buffers store these values. CORE is the part of the core that does not enhance.
BACKGROUND, OEDEMA, CORE, ENHANCING, CAVITY = range(5)
LABEL_NAMES = ("background", "oedema", "core", "enhancing", "cavity")

# In the order of tables.
REGION_LABELS = {"WT": (OEDEMA, CORE, ENHANCING), "TC": (CORE, ENHANCING), "ET": (ENHANCING,), "RC": (CAVITY,)}
REGION_NAMES = {"WT": "whole tumour", "TC": "tumour core", "ET": "enhancing tumour", "RC": "resection cavity"}
TUMOUR_REGIONS = ("WT", "TC", "ET")
CAVITY_REGION = "RC"
UNKNOWN = -1  # as a target: the outline does not say whether the voxel is in the region


def in_region(labels: Voxels, region: str) -> Voxels:
    return reduce(or_, (labels == label for label in REGION_LABELS[region]))


def regions_in_order(regions: Collection[str]) -> tuple[str, ...]:
    return tuple(region for region in REGION_LABELS if region in regions)


@dataclass(frozen=True)
class LabelMap(Generic[Values]):
    """Labels, with the regions that were ``outlined``. It says nothing of the others.

    In an outline of the whole tumour alone, for instance, ``OEDEMA`` stands for any kind of tumour.
    """

    values: Values
    outlined: tuple[str, ...] = TUMOUR_REGIONS


@dataclass(frozen=True)
class LabelSet:
    """The ``regions`` that a network predicts, in the order of its channels."""

    regions: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.regions)

    @property
    def has_cavity(self) -> bool:
        return CAVITY_REGION in self.regions

    def channel(self, region: str) -> int:
        return self.regions.index(region)

    def masks(self, labels: Tensor, dim: int = 0) -> Tensor:
        """Stack the regions' masks along a new axis ``dim``."""
        return torch.stack([in_region(labels, region) for region in self.regions], dim=dim)

    def targets(self, labels: Tensor, outlined: Tensor) -> Tensor:
        """Return 1, 0 or ``UNKNOWN`` for each region and voxel, ``(B, regions, ...)``.

        A region that was not outlined is known only where the others rule it out: there is no core outside the tumour.

        Args:
            labels: ``(B, 1, ...)``.
            outlined: ``(B, 4)``, from :func:`outlined_flags`.
        """
        member = torch.tensor([[label in own for own in REGION_LABELS.values()] for label in range(len(LABEL_NAMES))])
        member = member.to(labels.device)
        # [sample, drawn label, true label]: the two look the same in every region that was outlined.
        alike = ((member[:, None] == member[None]) | ~outlined[:, None, None]).all(dim=3)[..., None]
        may_be_in = (alike & member).any(dim=2)
        table = torch.where(may_be_in & ~outlined[:, None], UNKNOWN, may_be_in.to(torch.int8))
        table = table[:, :, [list(REGION_LABELS).index(region) for region in self.regions]].transpose(1, 2)
        found = table.contiguous().gather(2, labels.flatten(2).long().expand(-1, len(self), -1))
        return found.unflatten(2, labels.shape[2:])

    def labels_from(self, scores: Tensor, threshold: float) -> Tensor:
        """Give each voxel of ``(regions, ...)`` the innermost region whose score is over ``threshold``.

        A voxel is cavity only if it is in no region of the tumour.
        """
        labels = torch.zeros(scores.shape[1:], dtype=torch.uint8)
        for region in (CAVITY_REGION, *TUMOUR_REGIONS) if self.has_cavity else TUMOUR_REGIONS:
            labels.masked_fill_(scores[self.channel(region)] > threshold, REGION_LABELS[region][0])
        return labels

    def to_json(self) -> dict[str, list[str]]:
        return {region: [LABEL_NAMES[label] for label in REGION_LABELS[region]] for region in self.regions}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any], path: object) -> "LabelSet":
        for known in (TUMOUR, TUMOUR_AND_CAVITY):
            if stored == known.to_json():
                return known
        raise InputError(f"{path} has labels that this release does not know: {stored}.", path)

    @classmethod
    def of_channels(cls, count: int) -> "LabelSet":
        """Return the label set of a network that has this many output channels."""
        for known in (TUMOUR, TUMOUR_AND_CAVITY):
            if len(known) == count:
                return known
        raise InputError(f"The network has {count} output channels. It needs TC, WT and ET, and may add the cavity.")


TUMOUR = LabelSet(("TC", "WT", "ET"))  # the model zoo's order
TUMOUR_AND_CAVITY = LabelSet((*TUMOUR.regions, CAVITY_REGION))


def outlined_flags(outlined: Collection[str]) -> list[bool]:
    """Return a label map's outlined regions in the form in which a batch carries them."""
    return [region in outlined for region in REGION_LABELS]
