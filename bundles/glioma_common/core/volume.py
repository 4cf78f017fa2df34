"""One sequence, told apart from its background."""

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from nibabel.affines import apply_affine
from scipy import ndimage

from glioma_common.core.box import Box, move
from glioma_common.core.grid import Grid


@dataclass(frozen=True)
class Volume:
    """The float32 ``values`` in ``box`` of ``grid``. The background is 0, there and outside the box."""

    path: Path
    grid: Grid
    box: Box
    values: np.ndarray

    @property
    def affine(self) -> np.ndarray:
        """The affine of ``values``."""
        return self.grid.affine_from(self.box.start)

    def fingerprint(self) -> str:
        """Hash the voxels one way. Renaming, recompressing or reordering axes does not change the hash."""
        return hashlib.sha256(np.ascontiguousarray(self.values).data).hexdigest()[:24]

    def masked(self, mask: np.ndarray) -> "Volume | None":
        """Keep what lies in ``mask``, which covers the whole grid."""
        return replace(self, values=self.values * mask[self.box.slices]).cropped()

    def cropped(self) -> "Volume | None":
        inner = Box.around(self.values != 0)
        return None if inner is None else replace(self, box=self.box.locate(inner), values=self.values[inner.slices])

    def on_grid(self, grid: Grid, to_own_world: np.ndarray) -> "Volume | None":
        """Resample onto ``grid``, whose world positions ``to_own_world`` maps to this volume's."""
        brain = (self.values != 0).astype(np.float32)
        uncropped = move(brain, self.box, Box.whole(self.grid.shape))
        inside = regrid(uncropped, self.grid, grid, to_own_world, order=1) >= 0.5
        places = apply_affine(np.linalg.inv(self.affine) @ to_own_world @ grid.affine, np.argwhere(inside)).T
        # Cubic, since linear interpolation flattens a thick scan's contrast, and the tumour then comes out too large.
        values, cover = (ndimage.map_coordinates(part, places, mode="grid-constant") for part in (self.values, brain))
        resampled = np.zeros(grid.shape, dtype=np.float32)
        resampled[inside] = values / cover.clip(min=0.25)  # undoes the fading of the brain's edge into the background
        return Volume(self.path, grid, Box.whole(grid.shape), resampled).cropped()


def regrid(values: np.ndarray, source: Grid, target: Grid, to_source_world: np.ndarray, *, order: int) -> np.ndarray:
    matrix = np.linalg.inv(source.affine) @ to_source_world @ target.affine
    return ndimage.affine_transform(values, matrix, output_shape=target.shape, order=order, mode="grid-constant")
