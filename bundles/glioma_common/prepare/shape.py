"""Could a human brain, of any age, have this size and shape?"""

from dataclasses import dataclass

import numpy as np
from glioma_common.core.volume import Volume

SMALLEST_BRAIN_ML, LARGEST_BRAIN_ML = 250, 2300  # a newborn's has about 350
LONGEST_BRAIN_MM = 230
FLATTEST = 0.48  # the shortest diameter over the longest; most brains have 0.7 to 0.85
CUT_SECTION = 0.5  # a brain that ends with this share of its largest section was cut off there


@dataclass(frozen=True)
class Shape:
    """``diameters`` are what the whole brain would measure, along the axes where enough of it is seen."""

    volume_ml: float
    extents: list[float]
    diameters: list[float]
    is_cut: bool

    def __str__(self) -> str:
        return f"{' × '.join(f'{side:.0f}' for side in self.extents)} mm and {self.volume_ml:.0f} mL"

    @property
    def is_too_flat(self) -> bool:
        return bool(self.diameters) and min(self.diameters) < FLATTEST * max(self.diameters)

    @property
    def has_human_size(self) -> bool:
        smallest = SMALLEST_BRAIN_ML / (5 if self.is_cut else 1)
        return smallest <= self.volume_ml <= LARGEST_BRAIN_ML and max(self.extents) <= LONGEST_BRAIN_MM


def shape_of(brain: Volume) -> Shape:
    inside = brain.values != 0
    plane = inside.sum(axis=0, dtype=np.uint16)
    profiles = np.array(list(map(np.count_nonzero, inside))), plane.sum(axis=1), plane.sum(axis=0)
    extents, diameters, is_cut = [], [], False
    for profile, side in zip(profiles, brain.grid.spacing, strict=True):
        sections = profile[profile > 0.02 * profile.max()] / profile.max()  # without the brainstem, or specks
        extents.append(len(sections) * side)
        is_cut |= bool(sections[[0, -1]].max() > CUT_SECTION)
        # An ellipsoid's section has the share s of its largest at sqrt(1 - s) of its radius.
        if (seen := np.sqrt(1 - sections[[0, -1]]).mean()) > 0.6:
            diameters.append(extents[-1] / seen)
    return Shape(float(plane.sum()) * brain.grid.voxel_ml, extents, diameters, is_cut)
