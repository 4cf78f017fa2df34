"""One sequence, told apart from its background."""

import hashlib
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
from glioma_common.core.box import Box, move
from glioma_common.core.grid import Grid
from glioma_common.core.threads import MOST_THREADS, in_parallel
from scipy import ndimage

_SPLINE_REACH = 12  # voxels, beyond which a value's effect on a cubic spline is under a millionth


@dataclass(frozen=True)
class Volume:
    """The ``values`` in ``box`` of ``grid``: float32, or a mask. The background is 0, there and outside the box.

    ``unit`` is what a value of 1 stands for in the file, where the values were scaled as they were read.
    """

    path: Path
    grid: Grid
    box: Box
    values: np.ndarray
    unit: float = 1.0

    @property
    def affine(self) -> np.ndarray:
        """The affine of ``values``."""
        return self.grid.affine_from(self.box.start)

    def fingerprint(self) -> str:
        """Hash the voxels one way. Renaming, recompressing or reordering axes does not change the hash."""
        return hashlib.sha256(np.ascontiguousarray(self.values).data).hexdigest()[:24]

    def cropped(self) -> "Volume | None":
        inner = Box.around(self.values != 0)
        return None if inner is None else replace(self, box=self.box.locate(inner), values=self.values[inner.slices])

    def mask_on(self, grid: Grid, to_own_world: np.ndarray) -> "Volume | None":
        """Return where on ``grid`` the values are not 0. ``to_own_world`` maps its positions to this volume's."""
        if _stays(self.grid, grid, to_own_world):
            return replace(self, values=self.values != 0)
        own = Grid(self.box.shape, np.linalg.solve(to_own_world, self.affine))
        low, high = own.extent_in(grid)
        start, stop = (np.clip(corner, 0, grid.shape).astype(int) for corner in (np.floor(low), np.ceil(high) + 1))
        box = Box(tuple(start.tolist()), tuple(stop.tolist()), grid.shape)
        part = Grid(box.shape, grid.affine_from(box.start))
        inside = regrid((self.values != 0).astype(np.float32), own, part, np.eye(4), order=1) >= 0.5
        return Volume(self.path, grid, box, inside).cropped()

    def on_grid(self, grid: Grid, to_own_world: np.ndarray, mask: "Volume | None" = None) -> "Volume | None":
        """Resample onto ``grid`` what lies in ``mask``, which is on that grid, or else all that is not 0."""
        if _stays(self.grid, grid, to_own_world):
            if mask is None:
                return self
            return replace(self, box=mask.box, values=move(self.values, self.box, mask.box) * mask.values).cropped()
        target = mask or self.mask_on(grid, to_own_world)
        if target is None:
            return None
        to_voxels = np.linalg.solve(self.affine, to_own_world @ target.affine)
        places = to_voxels[:3, :3] @ np.array(np.nonzero(target.values), float) + to_voxels[:3, 3:]
        # Cubic, since linear interpolation flattens a thick scan's contrast, and the tumour then comes out too large.
        if mask is None:
            present = (self.values != 0).astype(np.float32)
            values, cover = (_cubic(part, places, "constant") for part in (self.values, present))
            values /= cover.clip(min=0.25)  # undoes the fading of the brain's edge into the background
        else:
            values = _cubic(self.values, places, "edge")
            values *= _sampled(self.values, places, order=0, mode="grid-constant") != 0
        resampled = np.zeros(target.box.shape, dtype=np.float32)
        resampled[target.values] = values
        return Volume(self.path, grid, target.box, resampled).cropped()


def _cubic(values: np.ndarray, places: np.ndarray, beyond_edges: Literal["constant", "edge"]) -> np.ndarray:
    """Do as ``ndimage.map_coordinates`` does, on several cores, and only on the part that lies near ``places``."""
    shape = np.array(values.shape)
    low, high = np.floor(places.min(axis=1)) - _SPLINE_REACH, np.ceil(places.max(axis=1)) + 1 + _SPLINE_REACH
    start, stop = low.clip(0, shape - 1).astype(int), high.clip(1, shape).astype(int)
    margins = np.c_[start - low, high - stop].clip(0, _SPLINE_REACH).astype(int)
    spline = np.pad(values[tuple(map(slice, start, stop))], margins, beyond_edges)
    for axis in range(3):
        slabs = np.array_split(spline, MOST_THREADS, axis=int(axis == 0))
        in_parallel(lambda slab, axis=axis: ndimage.spline_filter1d(slab, axis=axis, output=slab), slabs)  # type: ignore[misc]
    return _sampled(spline, places - (start - margins[:, 0])[:, None], mode="nearest", prefilter=False)


def _sampled(values: np.ndarray, places: np.ndarray, **manner: Any) -> np.ndarray:
    parts = np.array_split(places, MOST_THREADS, axis=1)
    return np.concatenate(in_parallel(partial(ndimage.map_coordinates, values, **manner), parts))


def regrid(values: np.ndarray, source: Grid, target: Grid, to_source_world: np.ndarray, *, order: int) -> np.ndarray:
    if _stays(source, target, to_source_world):
        return values
    matrix = np.linalg.solve(source.affine, to_source_world @ target.affine)
    return ndimage.affine_transform(values, matrix, output_shape=target.shape, order=order, mode="grid-constant")


def _stays(source: Grid, target: Grid, to_source_world: np.ndarray) -> bool:
    return source.coincides(Grid(target.shape, to_source_world @ target.affine))
