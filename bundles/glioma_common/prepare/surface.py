"""What lies around a brain: nothing, faint noise, or a head. It is read off rays that go in from outside."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations
from statistics import fmean

import numpy as np
from glioma_common.core.box import Box
from glioma_common.core.morphology import fill_holes
from glioma_common.core.percentiles import percentiles
from glioma_common.core.volume import Volume
from glioma_common.prepare.shape import LARGEST_BRAIN_ML
from scipy import ndimage

SMALLEST_SECTION_CM2, LARGEST_SECTION_CM2 = 50, 235  # of any head, and of any brain
RAY_SPACING_MM = 6
BONE = 0.5  # as a share of the scalp or the brain, whichever is darker
SKULL_DEPTH_MM = 24
# As shares of the tissue's usual intensity.
TISSUE, FAINT = 0.25, 0.1


@dataclass(frozen=True)
class Surface:
    """What the rays met.

    Attributes:
        skull: the share that cross tissue, a dark gap and tissue again: scalp, bone and brain. Real heads had 0.39 or
            more, but for one with a very noisy background, and stripped brains 0.16 or less.
        noise: the share that cross 2 mm or more of faint values before any tissue. Clean brains had 0.2 or less.
        tissue_ml: the volume of all that is not faint.
        section_cm2: the largest section through that, which tells a slab of a head from a brain.
    """

    skull: float
    noise: float
    tissue_ml: float
    section_cm2: float

    @property
    def is_head(self) -> bool:
        has_skull = self.skull > 0.22 and self.section_cm2 > SMALLEST_SECTION_CM2
        return has_skull or self.tissue_ml > LARGEST_BRAIN_ML or self.section_cm2 > LARGEST_SECTION_CM2

    @property
    def has_background_noise(self) -> bool:
        return self.noise > 0.3


def measure_surface(volume: Volume) -> Surface:
    sample = volume.values[::4, ::4, ::4].copy()
    background, level = _levels(volume)
    floor = min(*percentiles(sample, 0.2), background)  # below the background in a standardised brain
    skull, noise = [], []
    for rays, step_mm, starts_inside in _rays(volume):
        strength = np.abs(rays - background) / level
        is_tissue = strength > TISSUE
        entry = is_tissue.argmax(axis=2)[..., None]
        usable = is_tissue.any(axis=2) & ~(starts_inside & (entry[..., 0] == 0))
        faint = (np.arange(rays.shape[2]) < entry) & (rays != 0) & (strength < FAINT)
        noise += (faint.sum(axis=2)[usable] >= max(2 / step_mm, 2)).tolist()
        if step_mm <= 4:  # thicker slices blur the bone away
            depths = np.minimum(entry + np.arange(round(SKULL_DEPTH_MM / step_mm)), rays.shape[2] - 1)
            profiles = np.take_along_axis(rays, depths, axis=2)
            profiles = (profiles - floor) * (profiles != 0)
            # Bone lies at the same depth under neighbouring rays, and sulci do not.
            profiles = ndimage.uniform_filter(profiles, (3, 3, 1))[
                ndimage.binary_erosion(usable, iterations=2, border_value=1)
            ]
            skull += (_darkest_gap(profiles) < BONE).tolist()
    tissue, sides = np.abs(sample - background) > FAINT * level, 4 * np.array(volume.grid.spacing)
    sections = (tissue.sum(axis=axes).max() * sides[list(axes)].prod() / 100 for axes in combinations(range(3), 2))
    return Surface(fmean(skull or [0]), fmean(noise or [0]), tissue.sum() * sides.prod() / 1000, max(sections))


def _levels(volume: Volume) -> tuple[float, float]:
    """Return the background's value, which noise can hide from the reader, and how far from it tissue usually is."""
    sample, is_all_noisy = volume.values[::4, ::4, ::4], volume.box.shape == volume.grid.shape
    background = float(np.median(sample[np.ix_(*([0, -1],) * 3)])) if is_all_noisy else 0.0
    strength = np.abs(sample - background)
    strength = strength[strength > 0.15 * percentiles(strength, 99)[0]]
    return background, percentiles(strength, 50)[0] if strength.size else 1.0


def _rays(volume: Volume) -> Iterator[tuple[np.ndarray, float, bool]]:
    """Yield bundles of rays from the sides, the front, the back and above. Below are the face and the neck."""
    box, spacing = volume.box, volume.grid.spacing
    for axis in range(3):
        thinned = [slice(None, None, max(round(RAY_SPACING_MM / side), 1)) for side in spacing]
        thinned[axis] = slice(None)
        rays = np.moveaxis(volume.values[tuple(thinned)], axis, -1).copy()
        yield rays[..., ::-1], spacing[axis], box.stop[axis] == box.grid_shape[axis]
        if axis < 2:
            yield rays, spacing[axis], box.start[axis] == 0


def _darkest_gap(profiles: np.ndarray) -> np.ndarray:
    """Return each profile's lowest value as a share of the lower of the peaks on its two sides."""
    before = np.maximum.accumulate(profiles, axis=1)
    after = np.maximum.accumulate(profiles[:, ::-1], axis=1)[:, ::-1]
    peaks = np.minimum(before, after)
    return np.divide(profiles, peaks, out=np.ones_like(profiles), where=peaks > 0.2 * before).min(axis=1)


def without_background_noise(volume: Volume) -> Volume | None:
    """Set to 0 the noise or ringing around a stripped brain."""
    background, level = _levels(volume)
    values = volume.values - background
    strong = np.abs(values) > TISSUE * level
    inner = Box.around(ndimage.binary_opening(strong[::2, ::2, ::2]), margin=4) or Box.whole(values.shape)
    near = tuple(slice(2 * start, 2 * stop) for start, stop in zip(inner.start, inner.stop, strict=True))
    values, brain = values[near], np.zeros(values.shape, dtype=bool)
    outside = np.abs(values[::2, ::2, ::2][~fill_holes(strong[near][::2, ::2, ::2])])
    noise = 8 * np.median(outside[outside > 0]) if outside.any() else 0  # over five deviations
    is_standardised = np.count_nonzero(values < -TISSUE * level) > 0.1 * np.count_nonzero(strong)
    if is_standardised:
        tissue = np.abs(values) > min(noise, TISSUE * level)
    else:
        # Ringing is strongest at the edge, where it shows as the lowest value.
        tissue = values > min(max(noise, -values.min()), 1.5 * FAINT * level)
    pieces, _ = ndimage.label(tissue)
    large = np.bincount(pieces.ravel()) * volume.grid.voxel_ml > 20
    brain[near] = fill_holes(large[pieces] & tissue)
    return replace(volume, values=(volume.values - np.float32(background)) * brain).cropped()
