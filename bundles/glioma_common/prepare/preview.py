"""Small copies of the sequences on one grid, which is all that aligning and checking them needs."""

import numpy as np
from glioma_common.core.box import Box, move
from glioma_common.core.grid import Grid
from glioma_common.core.volume import Volume
from nibabel.affines import from_matvec
from scipy import ndimage

PREVIEW_MM = 2.0
MARGIN_MM = 12


class Previewer:
    """Samples sequences at every few voxels of ``anchor``, around its brain, which is ``mask`` if there is one."""

    def __init__(self, anchor: Volume, mask: Volume | None) -> None:
        spacing = np.array(anchor.grid.spacing)
        steps = np.maximum(np.rint(PREVIEW_MM / spacing), 1)
        brain = mask or anchor
        low, high = Grid(brain.box.shape, brain.affine).extent_in(anchor.grid)
        start, stop = np.floor(low - MARGIN_MM / spacing), np.ceil(high + MARGIN_MM / spacing)
        shape = np.ceil((stop - start) / steps).astype(int)
        self.grid = Grid(tuple(shape.tolist()), anchor.grid.affine @ from_matvec(np.diag(steps), start))
        self.inside = mask and self.sample(mask, np.eye(4)) >= 0.5

    def __call__(self, volume: Volume, placement: np.ndarray, needs_mask: bool = False) -> Volume:
        values = self.sample(volume, placement)
        if needs_mask and self.inside is not None:
            values *= self.inside
        return Volume(volume.path, self.grid, Box.whole(self.grid.shape), values)

    def sample(self, volume: Volume, placement: np.ndarray) -> np.ndarray:
        matrix = np.linalg.solve(volume.affine, placement @ self.grid.affine)
        steps, start = np.rint(np.diag(matrix)[:3]).astype(int), np.rint(matrix[:3, 3]).astype(int)
        if steps.min() < 1 or not np.allclose(matrix, from_matvec(np.diag(steps), start), atol=1e-3):
            values = volume.values.astype(np.float32, copy=False)
            return ndimage.affine_transform(values, matrix, output_shape=self.grid.shape, order=1)
        # On the anchor's own lattice there is nothing to interpolate.
        thinned = volume.values[tuple(map(slice, start % steps, [None] * 3, steps))].astype(np.float32)
        first = -(start // steps)
        return move(
            thinned, Box(tuple(first), tuple(first + thinned.shape), self.grid.shape), Box.whole(self.grid.shape)
        )
