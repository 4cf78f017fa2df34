"""Moving images ``(channels, X, Y, Z)`` between grids, by the affine that each ``MetaTensor`` carries.

An image covers only a box of its grid, and is 0 in the rest.
"""

import math
from itertools import product

import numpy as np
import torch
from glioma_common.core.box import Box, move
from glioma_common.core.grid import Grid
from glioma_common.core.labels import CAVITY, TUMOUR, TUMOUR_AND_CAVITY
from monai.data import MetaTensor
from scipy import ndimage
from torch import Tensor

_NEGLIGIBLE = 1e-3  # of a voxel
_CACHED = 2**17  # voxels, which stay in the processor's cache
_JUST_UNDER_HALF = float(np.nextafter(np.float32(0.5), 0))


def place(values: Tensor | np.ndarray, box: Box, grid: Grid) -> MetaTensor:
    """Give the ``values`` of a ``box`` of ``grid`` their affine."""
    return MetaTensor(torch.as_tensor(values), affine=torch.from_numpy(grid.affine_from(box.start)))


def grid_of(image: MetaTensor) -> Grid:
    return Grid(tuple(image.shape[1:]), image.affine.double().numpy())


def box_of(image: MetaTensor, grid: Grid) -> Box:
    """Return the box that an image covers, whose voxels are voxels of ``grid``."""
    start = np.rint(np.linalg.solve(grid.affine, grid_of(image).affine[:, 3])[:3]).astype(int)
    return Box(tuple(start.tolist()), tuple((start + image.shape[1:]).tolist()), grid.shape)


def crop(image: MetaTensor, box: Box | None) -> MetaTensor:
    """Cut out a box, or a single voxel of 0 if there is none."""
    if box is None:
        return place(image.as_tensor().new_zeros(len(image), 1, 1, 1), Box.whole((1, 1, 1)), grid_of(image))
    return place(image.as_tensor()[:, *box.slices], box, grid_of(image))


def fill(image: MetaTensor, grid: Grid, box: Box | None = None) -> np.ndarray:
    """Pad an image whose voxels are voxels of ``grid`` with zeros, to cover ``box`` or else the whole grid."""
    return move(image.as_tensor().numpy(), box_of(image, grid), box or Box.whole(grid.shape))


def resample(image: MetaTensor, grid: Grid) -> MetaTensor:
    """Resample linearly onto the box of ``grid`` that the image reaches.

    Where the axes are parallel, this is antialiased, and does not depend on how far the image was cropped or padded.
    """
    values, to_image = image.as_tensor(), np.linalg.solve(grid_of(image).affine, grid.affine)
    axes = np.abs(to_image[:3, :3]).argmax(axis=0)
    steps = to_image[axes, range(3)]
    drift = (np.abs(to_image[:3, :3]).sum(axis=0) - np.abs(steps)) * grid.shape
    if len(set(axes)) < 3 or drift.max() > _NEGLIGIBLE:
        return _resample_obliquely(image, grid)
    values, start = values.permute(0, *(axes + 1).tolist()), []
    for axis, (first, step, count) in enumerate(zip(to_image[axes, 3], steps, grid.shape, strict=True), start=1):
        centres = first + step * torch.arange(count, dtype=torch.float64)
        values, begin = _resample_axis(values, axis, centres, abs(step))
        start.append(begin)
    return place(values.contiguous(), Box(tuple(start), tuple(np.add(start, values.shape[1:])), grid.shape), grid)


def _resample_axis(values: Tensor, axis: int, centres: Tensor, step: float) -> tuple[Tensor, int]:
    """Sample an axis at those of ``centres`` that it reaches, and return the first one's index too."""
    size, radius = values.shape[axis], max(step, 1)
    reached = ((centres > _NEGLIGIBLE - radius) & (centres < size - 1 + radius - _NEGLIGIBLE)).nonzero()
    if not len(reached):
        return torch.zeros_like(values.narrow(axis, 0, 1)), 0
    begin, inside = int(reached[0]), centres[reached[:, 0]]
    if abs(step - 1) < _NEGLIGIBLE and (centres - centres.round()).abs().max() < _NEGLIGIBLE:
        part = values.narrow(axis, round(float(inside.min())), len(inside))
        return part.flip(axis) if inside[0] > inside[-1] else part, begin
    # The zeros around the image count as far as the field of view goes, and no further.
    low, high = math.ceil(centres.min() - step / 2), math.floor(centres.max() + step / 2)

    def weights(positions: Tensor) -> Tensor:
        return (
            (1 - (inside[:, None] - positions).abs() / radius).clamp(min=0) * (low <= positions) * (positions <= high)
        )

    total = weights(torch.arange(low, high + 1)).sum(dim=1, keepdim=True).clamp(min=1e-12)
    return multiply_along(values.float(), axis, (weights(torch.arange(size)) / total).float()), begin


def multiply_along(values: Tensor, axis: int, matrix: Tensor) -> Tensor:
    """Apply a matrix whose weights lie near its diagonal, a few rows at a time, without moving the axes."""
    before, after = values.shape[:axis], values.shape[axis + 1 :]
    flat = values.reshape(before.numel(), -1, after.numel()).numpy()
    result = np.empty((len(flat), len(matrix), after.numel()), np.float32)
    rows_at_once = 4 if after else 24  # along the last axis, short products are slow
    lines_at_once, bands = max(_CACHED // flat[0].size, 1), []
    for start in range(0, len(matrix), rows_at_once):
        rows = matrix[start : start + rows_at_once].numpy()
        used = np.flatnonzero(rows.any(axis=0)).tolist() or [0]
        bands.append((slice(start, start + rows_at_once), band := slice(used[0], used[-1] + 1), rows[:, band]))
    for first, (outputs, band, weights) in product(range(0, len(flat), lines_at_once), bands):
        given, part = flat[first : first + lines_at_once, band], result[first : first + lines_at_once, outputs]
        if after:
            np.matmul(weights, given, out=part)
        else:
            np.matmul(given[..., 0], weights.T, out=part[..., 0])
    return torch.from_numpy(result).view(*before, -1, *after)


def _resample_obliquely(image: MetaTensor, grid: Grid) -> MetaTensor:
    low, high = grid_of(image).extent_in(grid)
    start = np.clip(np.floor(low), 0, np.subtract(grid.shape, 1)).astype(int)
    stop = np.clip(np.ceil(high) + 1, start + 1, grid.shape).astype(int)
    box = Box(tuple(start.tolist()), tuple(stop.tolist()), grid.shape)
    matrix = np.linalg.solve(grid_of(image).affine, grid.affine_from(box.start))
    channels = [
        ndimage.affine_transform(channel, matrix, output_shape=box.shape, order=1, mode="grid-constant")
        for channel in image.as_tensor().float().numpy()
    ]
    return place(np.stack(channels), box, grid)


def resample_labels(labels: MetaTensor, grid: Grid) -> MetaTensor:
    """Resample a label map: a voxel belongs to a region that covers half of it."""
    labels = crop(labels, Box.around(labels.as_tensor()[0].numpy(), margin=resampling_reach(grid_of(labels), grid)))
    if grid.shares_voxels_with(grid_of(labels)) and (moved := resample(labels, grid)).dtype == torch.uint8:
        return moved  # nothing was interpolated
    values = labels.as_tensor()[0]
    label_set = TUMOUR_AND_CAVITY if values.max() == CAVITY else TUMOUR
    shares = resample(MetaTensor(label_set.masks(values).to(torch.uint8), affine=labels.affine), grid)
    return MetaTensor(label_set.labels_from(shares.as_tensor(), _JUST_UNDER_HALF)[None], affine=shares.affine)


def resampling_reach(source: Grid, target: Grid) -> int:
    """Return how many of the source's voxels apart two values can be, and still meet in one of :func:`resample`."""
    return 2 * math.ceil(max(1, max(target.spacing) / min(source.spacing) - _NEGLIGIBLE))
