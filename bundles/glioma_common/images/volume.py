"""One sequence, told apart from its background."""

import hashlib
import math
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from nibabel.affines import apply_affine
from scipy import ndimage

from glioma_common.images.box import Box, move
from glioma_common.images.nifti import Grid, NiftiFile

LARGEST_BRAIN_ML = 2300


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
        affine = self.grid.affine.copy()
        affine[:, 3] = affine @ (*self.box.start, 1)
        return affine

    def fingerprint(self) -> str:
        """Hash the voxels one way. Renaming, recompressing or reordering axes does not change the hash."""
        return hashlib.sha256(np.ascontiguousarray(self.values).data).hexdigest()[:24]

    def seems_to_have_skull(self) -> bool:
        voxels = int(np.count_nonzero(self.values))
        return voxels * self.grid.voxel_ml > LARGEST_BRAIN_ML or voxels > 0.9 * math.prod(self.grid.shape)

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


def foreground(file: NiftiFile, channel: int = 0, channels: int = 1) -> Volume | None:
    """Return a volume of ``file`` with its background at 0, or ``None`` if it is all background."""
    stored = file.volume(channel, channels)
    background = _background(stored, stored_zero=-file.intercept / file.slope)
    inside = stored != background
    if stored.dtype.kind == "f":
        inside &= np.isfinite(stored)
    box = Box.around(inside)
    if box is None:
        return None
    values = np.where(inside[box.slices], stored[box.slices], background).astype(np.float64, order="K")
    values -= background
    # Any intensity scale has to fit float32, squares included.
    values *= np.sign(file.slope) / max(values.max(), -values.min())
    return Volume(file.path, file.grid, box, values.astype(np.float32, order="C"))


def _background(stored: np.ndarray, stored_zero: float) -> float:
    """Return the value that fills the volume's faces, which is not 0 in a standardised image."""
    faces = np.concatenate([np.moveaxis(stored, axis, 0)[side].ravel() for axis in range(3) for side in (0, -1)])
    values, counts = np.unique(faces[np.isfinite(faces)], return_counts=True)
    return values[counts.argmax()].item() if counts.size and counts.max() > faces.size / 4 else stored_zero
