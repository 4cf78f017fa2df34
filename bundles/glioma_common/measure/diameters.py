"""The two perpendicular diameters of a region, in an axial plane, whose product is the largest."""

import math
from dataclasses import dataclass
from itertools import pairwise, product

import numpy as np
from glioma_common.core.box import Box, move
from glioma_common.core.grid import Grid
from nibabel.affines import apply_affine, from_matvec
from scipy import ndimage

MEASURABLE_MM = 10
FILLED = 1 / 3  # the region fills each corner between the diameters this far out, so that a thin L or T is not large

_ANGLES = np.radians(np.arange(0, 90, 7.5))
_LATTICE = 64  # points along each side of a plane in the rough search, which counts them in 8 bits
_BATCH = 24
_FINALISTS = 8
_MOVES = np.array(list(product((0, -1, 1), repeat=3)))
_RAY_STEP = 0.5  # pixels
_SMOOTHING, _SMOOTHED_FROM = 0.8, 4  # pixels


@dataclass(frozen=True)
class Diameters:
    """``ends`` are world positions: two of the long diameter, and two of the short."""

    long_mm: float
    short_mm: float
    measurable: bool
    ends: list[list[float]]


@dataclass(frozen=True)
class _Cross:
    """Two perpendicular lines in a plane. ``pose`` is the pixel where they cross, and their angle."""

    score: float
    plane: int
    pose: np.ndarray


def axial_diameters(region: np.ndarray, affine: np.ndarray) -> Diameters:
    """Measure lines that stay inside ``region``, which is cropped to its own voxels."""
    grid = Grid(region.shape, affine)
    planes = _axial_grid(grid)
    sections = _resampled(region, affine, planes)
    best, section = _best_cross(sections)
    rays = _directions(best.pose[2]) * _reaches(section, best.pose[None])[0, :, None]
    lines = apply_affine(planes.affine, np.c_[best.pose[:2] + rays, [best.plane] * 4]).reshape(2, 2, 3)
    lengths = np.linalg.norm(lines[:, 0] - lines[:, 1], axis=1)
    short_mm, long_mm = np.sort(lengths).round(1).tolist()
    # RANO: both diameters of 10 mm, or of two slices where those are thicker, and seen on two slices.
    is_wide = short_mm >= round(max(MEASURABLE_MM, 2 * max(grid.spacing)), 1)
    ends = lines[np.argsort(-lengths)].reshape(4, 3).round(2).tolist()
    return Diameters(long_mm, short_mm, is_wide and region.shape[slice_axis(grid)] > 1, ends)


def slice_axis(grid: Grid) -> int:
    """Return the axis along which the slices are stacked: the coarsest, or else the most upright."""
    return int(np.argmax(np.round(grid.spacing, 1) + 0.01 * np.abs(grid.affine[2, :3])))


def _axial_grid(grid: Grid) -> Grid:
    """Make a grid of true axial planes around ``grid``. Where that is axial itself, they are its slices."""
    pixel = float(np.clip(min(grid.spacing), 0.5, 1))
    rises = np.sort(np.abs(grid.affine[2, :3]))
    steps = np.array([pixel, pixel, rises[2] if rises[1] < 1e-3 else min(rises[2], 2)])
    corners, origin = grid.corners(), grid.affine[:3, 3]
    first = origin + steps * (np.floor((corners.min(axis=0) - origin) / steps) - 1)
    shape = np.ceil((corners.max(axis=0) - first) / steps).astype(int) + 2
    return Grid(tuple(shape.tolist()), from_matvec(np.diag(steps), first))


def _resampled(mask: np.ndarray, affine: np.ndarray, planes: Grid) -> np.ndarray:
    """Return the mask's sections, ``(planes, X, Y)``. Each has a border of background."""
    matrix = np.linalg.solve(affine, planes.affine)
    start = -matrix[:3, 3].round().astype(int)
    if np.allclose(matrix, from_matvec(np.eye(3), -start), atol=1e-4):
        shares = move(mask, Box(tuple(start), tuple(start + mask.shape), planes.shape), Box.whole(planes.shape))
    else:
        shares = ndimage.affine_transform(mask * np.float32(1), matrix, 0, planes.shape, order=1, mode="grid-constant")
    inside = shares >= min(0.5001, 0.999 * shares.max())  # midway, two slices are not joined; and a speck stays
    return np.ascontiguousarray(np.moveaxis(inside, 2, 0))


def _best_cross(sections: np.ndarray) -> tuple[_Cross, np.ndarray]:
    """Refine the best few of a rough search. Return the winner, and its section as it was measured."""
    size = math.hypot(*sections.shape[1:])
    step = max(size / _LATTICE, 0.5)
    crosses = _rough_search(sections, size, step)[: min(_FINALISTS, math.ceil(size / 4))]
    # The largest product would seek out the corners of pixels, so they are rounded off, unless little else is there.
    narrowest = _reaches(sections[crosses[0].plane], crosses[0].pose[None]).reshape(2, 2).sum(axis=1).min()
    sigma = _SMOOTHING if narrowest >= _SMOOTHED_FROM else 0
    smooth = {cross.plane: ndimage.gaussian_filter(sections[cross.plane] * np.float32(1), sigma) for cross in crosses}
    for scale in (2, 1, 0.5, 0.25):
        moves = scale * _MOVES * (step, step, _ANGLES[1] / 4)
        moved = [_best_move(smooth[cross.plane], cross, moves) for cross in crosses]
        crosses = sorted(moved, key=lambda cross: -cross.score)[: math.ceil(len(moved) / 2)]
    return crosses[0], smooth[crosses[0].plane]


def _rough_search(sections: np.ndarray, size: float, step: float) -> list[_Cross]:
    """Try each plane and angle for as long as one could win. Return their crosses, the best first."""
    bounds = _width_products(sections)
    order = np.argsort(-bounds, axis=None, kind="stable")[: np.count_nonzero(bounds)]
    crosses: list[_Cross] = []
    for start in range(0, len(order), _BATCH):
        if crosses and bounds.flat[order[start]] <= crosses[0].score:
            break
        planes, angles = np.unravel_index(order[start : start + _BATCH], bounds.shape)
        crosses += _rough_crosses(sections, planes, _ANGLES[angles], size, step)
        crosses.sort(key=lambda cross: -cross.score)
    return crosses


def _width_products(sections: np.ndarray) -> np.ndarray:
    """Return ``(planes, angles)``. No pair of diameters has a larger product than the section's two widths."""
    _, rows, columns = sections.shape
    outer = np.hstack([sections.argmax(axis=2), columns - 1 - sections[..., ::-1].argmax(axis=2)])
    points = np.stack(np.broadcast_arrays(np.tile(np.arange(rows), 2), outer), axis=-1)
    along = points @ _directions(_ANGLES)[:, ::2].reshape(-1, 2).T
    is_used = np.tile(sections.any(axis=2), 2)[..., None]
    widths = along.max(axis=1, where=is_used, initial=-np.inf) - along.min(axis=1, where=is_used, initial=np.inf)
    return (widths + 1).clip(min=0).reshape(len(sections), -1, 2).prod(axis=2)


def _rough_crosses(
    sections: np.ndarray, planes: np.ndarray, angles: np.ndarray, size: float, step: float
) -> list[_Cross]:
    """Return the best cross for each plane and angle, whose lines are a row and a column of a turned lattice."""
    half = math.ceil(size / 2 / step)
    offsets = step * np.arange(-half, half + 1, dtype=np.float32)
    axes = _directions(angles).astype(np.float32)[..., None, None]
    x, y = (
        side // 2 + axes[:, 0, axis] * offsets[:, None] + axes[:, 2, axis] * offsets
        for axis, side in enumerate(sections.shape[1:])
    )
    _, rows, columns = sections.shape
    inside = sections[
        planes[:, None, None], np.rint(x).astype(int).clip(0, rows - 1), np.rint(y).astype(int).clip(0, columns - 1)
    ]
    index, row, column = np.nonzero(inside)
    back, forward, right, left = (run[inside] - np.float32(0.5) for axis in (1, 2) for run in _runs(inside, axis))
    corners = [
        inside[index, row + np.rint(FILLED * down).astype(int), column + np.rint(FILLED * across).astype(int)]
        for down, across in product((forward, -back), (left, -right))
    ]
    scores = np.zeros_like(x)
    scores[inside] = _score(forward + back, left + right, np.all(corners, axis=0)) * step**2
    return [
        _Cross(own.max(), plane, np.array([xs.flat[own.argmax()], ys.flat[own.argmax()], angle]))
        for own, xs, ys, plane, angle in zip(scores, x, y, planes, angles, strict=True)
    ]


def _runs(inside: np.ndarray, axis: int) -> tuple[np.ndarray, np.ndarray]:
    """Count the points from each point back to the outline along an axis, and those forward to it."""
    lines = np.moveaxis(inside, axis, 0)
    counts = np.stack([lines, lines[::-1]], axis=1).astype(np.int8, order="C")
    for before, own in pairwise(counts):
        own += own * before
    return np.moveaxis(counts[:, 0], 0, axis), np.moveaxis(counts[::-1, 1], 0, axis)


def _best_move(section: np.ndarray, cross: _Cross, moves: np.ndarray) -> _Cross:
    poses = cross.pose + moves
    reaches = _reaches(section, poses)
    arms = FILLED * reaches[..., None] * _directions(poses[:, 2])
    corners = poses[:, None, None, :2] + arms[:, :2, None] + arms[:, None, 2:]
    is_filled = ndimage.map_coordinates(section, np.moveaxis(corners, 3, 0), np.float32, order=1) >= 0.5
    scores = _score(reaches[:, :2].sum(axis=1), reaches[:, 2:].sum(axis=1), is_filled.all(axis=(1, 2)))
    return _Cross(scores.max(), cross.plane, poses[scores.argmax()])


def _reaches(section: np.ndarray, poses: np.ndarray) -> np.ndarray:
    """Return the distance in pixels from each pose to the outline, in each of its four directions."""
    starts, directions = poses[:, None, :2], _directions(poses[:, 2])
    to_edges = np.where(directions > 0, section.shape - starts, starts + 1) / np.abs(directions).clip(min=1e-9)
    steps = np.arange(0, max(to_edges.min(axis=2).max(), 1), _RAY_STEP)
    points = starts[..., None] + directions[..., None] * steps
    values = ndimage.map_coordinates(section, np.moveaxis(points, 2, 0), np.float32, order=1)
    outside = (values < 0.5).argmax(axis=2)[..., None]
    before, after = (np.take_along_axis(values, index, axis=2) for index in (outside - 1, outside))
    crossing = outside - (0.5 - after) / (before - after).clip(min=1e-6)
    return _RAY_STEP * np.where(outside > 0, crossing, 0)[..., 0]


def _directions(angles: np.ndarray) -> np.ndarray:
    """Return ``(..., 4, 2)``: both ways along each angle, and both ways across it."""
    turned = np.add.outer(angles, np.radians([0, 180, 90, 270]))
    return np.stack([np.cos(turned), np.sin(turned)], axis=-1)


def _score(along: np.ndarray, across: np.ndarray, is_filled: np.ndarray) -> np.ndarray:
    """Return the product of the two lines' lengths. Those with an empty corner between them come last."""
    return along * across * np.where(is_filled, 1, 1e-3)
