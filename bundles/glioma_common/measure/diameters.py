"""The two perpendicular diameters of a region in an axial plane, as RANO takes them."""

from dataclasses import dataclass

import numpy as np
from glioma_common.core.grid import Grid
from nibabel.affines import apply_affine, from_matvec
from scipy import ndimage

GAP_MM = 6  # a rim with gaps up to this wide still encloses its necrosis
_PROBES = np.array([0.5, 0.25, 0.75, 0.125, 0.375, 0.625, 0.875])  # along a line, for a first quick look


@dataclass(frozen=True)
class Diameters:
    """``ends`` are world positions: two of the long diameter, and two of the short."""

    long_mm: float
    short_mm: float
    ends: list[list[float]]


def axial_diameters(region: np.ndarray, core: np.ndarray, affine: np.ndarray) -> Diameters:
    """Measure lines that stay inside ``region``. What it nearly encloses in a plane counts if that is ``core``."""
    planes = _axial_grid(Grid(region.shape, affine))
    sections, cores = (_resampled(mask, affine, planes) for mask in (region, core))
    best, level, section = np.zeros((2, 2)), 0, sections[..., 0]
    for index in np.argsort(-_diagonals(sections), kind="stable"):
        if _diagonals(sections[..., index, None])[0] <= _length(best):
            break
        filled = _with_enclosed(sections[..., index], cores[..., index], round(GAP_MM / 2 / planes.spacing[0]))
        if (line := _longest_line(filled, _length(best))) is not None:
            best, level, section = line, index, filled
    across = _longest_across(section, best) if _length(best) else best
    ends = apply_affine(planes.affine, np.c_[np.r_[best, across], [level] * 4])
    return Diameters(_length(ends[:2]), _length(ends[2:]), ends.round(2).tolist())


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
    matrix = np.linalg.solve(affine, planes.affine)
    order = 0 if np.allclose(matrix, matrix.round(), atol=1e-4) else 1
    shares = ndimage.affine_transform(
        mask.astype(np.float32), matrix, 0, planes.shape, order=order, mode="grid-constant"
    )
    return shares >= min(0.5001, 0.999 * shares.max())  # midway, two slices are not joined; and a speck stays


def _with_enclosed(section: np.ndarray, core: np.ndarray, reach: int) -> np.ndarray:
    if not (core & ~section).any():
        return section
    widened = ndimage.maximum_filter(np.pad(section, reach + 1), 2 * reach + 1)
    closed = ndimage.minimum_filter(ndimage.binary_fill_holes(widened), 2 * reach + 1)
    return section | (closed[reach + 1 : -reach - 1, reach + 1 : -reach - 1] & core)


def _diagonals(sections: np.ndarray) -> np.ndarray:
    """No line in a section is longer than the diagonal of the box around it."""
    spans = (np.asarray(sections.any(axis=axis)) for axis in range(2))
    return np.hypot(
        *((len(span) - span.argmax(axis=0) - span[::-1].argmax(axis=0)) * span.any(axis=0) for span in spans)
    )


def _length(line: np.ndarray) -> float:
    return float(np.linalg.norm(line[1] - line[0]))


def _longest_line(section: np.ndarray, to_beat: float) -> np.ndarray | None:
    """Return the ends of the longest line inside a section, if it is longer than ``to_beat``."""
    outline = np.concatenate([np.argwhere(np.diff(section, axis=axis)) + np.eye(2)[axis] / 2 for axis in range(2)])
    outline = outline.astype(np.float32)
    lengths = np.hypot(*(np.subtract.outer(along, along) for along in outline.T))
    first, second = np.nonzero(np.triu(lengths > to_beat))
    lines = np.stack([outline[first], outline[second]], axis=1)[np.argsort(-lengths[first, second], kind="stable")]
    for probe in _PROBES:
        lines = lines[_stays_inside(section, lines, np.array([probe]))]
    for start in range(0, len(lines), 200):
        batch = lines[start : start + 200]
        count = max(round(_length(batch[0])), 1)
        if (inside := _stays_inside(section, batch, (np.arange(count) + 0.5) / count)).any():
            return batch[inside.argmax()]
    return None


def _stays_inside(section: np.ndarray, lines: np.ndarray, shares: np.ndarray) -> np.ndarray:
    points = np.rint(lines[:, :1] + shares[:, None] * (lines[:, 1:] - lines[:, :1])).astype(int)
    return section[points[..., 0], points[..., 1]].all(axis=1)


def _longest_across(section: np.ndarray, line: np.ndarray) -> np.ndarray:
    """Return the ends of the longest line inside a section that crosses ``line`` at a right angle."""
    length, fine = _length(line), 0.25
    along = (line[1] - line[0]) / length
    normal, offsets = np.array([-along[1], along[0]]), np.arange(0, length + 1, fine) + fine / 2
    feet = line[0] + (np.arange(max(round(2 * length), 1))[:, None] + 0.5) / 2 * along
    reaches = []
    for sign in (-1, 1):
        points = feet[:, None] + sign * offsets[:, None] * normal
        inside = ndimage.map_coordinates(section.astype(np.float32), np.moveaxis(points, 2, 0), order=1) >= 0.5
        reaches.append(np.logical_and.accumulate(inside, axis=1).sum(axis=1) * fine)
    widest = np.add(*reaches).argmax()
    return feet[widest] + np.outer([-reaches[0][widest], reaches[1][widest]], normal)
