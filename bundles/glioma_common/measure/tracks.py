"""Which lesions and nodules of a later visit are which of an earlier one."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np
import scipy  # which imports its slow parts on first use
from glioma_common.core.geometry import grid_of
from glioma_common.core.grid import Grid
from glioma_common.core.lesion import Nodule
from glioma_common.measure.lesions import number_voxels
from monai.data import MetaTensor
from nibabel.affines import apply_affine
from scipy import ndimage

NEAR_MM = 3.0  # a lesion this near an earlier one is that lesion, since brains shift
_SAMPLE = 200

# For each later part, in the order of their numbers: the numbers of the earlier parts at its place, the one that it
# overlaps most first. A new part has none. It is None where the earlier images do not show that place.
Origins = list[list[int] | None]


@dataclass(frozen=True)
class Links:
    lesions: Origins
    nodules: Origins


@dataclass(frozen=True)
class NumberedMask:
    """Each voxel of ``grid`` has the number of its lesion, and that of its nodule, or 0."""

    lesions: np.ndarray
    nodules: np.ndarray
    grid: Grid

    @classmethod
    def of(cls, labels: MetaTensor, regions: Collection[str]) -> Self:
        return cls(*number_voxels(labels, regions), grid_of(labels))


def link_masks(earlier: NumberedMask, later: NumberedMask, placement: np.ndarray, earlier_image: MetaTensor) -> Links:
    """``placement`` maps the later visit's positions to the earlier one's, whose image shows what was scanned."""
    moved = Grid(later.grid.shape, placement @ later.grid.affine)
    brain = earlier_image.as_tensor().ne(0).any(dim=0).numpy(), grid_of(earlier_image)
    return Links(
        list(_origins(earlier.lesions, earlier.grid, later.lesions, moved, brain)),
        list(_origins(earlier.nodules, earlier.grid, later.nodules, moved, brain)),
    )


def _origins(
    earlier: np.ndarray, grid: Grid, later: np.ndarray, later_grid: Grid, brain: tuple[np.ndarray, Grid]
) -> Iterator[list[int] | None]:
    reach = NEAR_MM + max(*grid.spacing, *later_grid.spacing) / 2  # distances run between the voxels' middles

    @cache
    def outline() -> tuple[scipy.spatial.KDTree, np.ndarray]:
        surface = (earlier > 0) & ~ndimage.binary_erosion(earlier > 0)
        return scipy.spatial.KDTree(apply_affine(grid.affine, np.argwhere(surface))), earlier[surface]

    def was_seen(positions: np.ndarray) -> bool:
        # Skull stripping may have cut a cavity out of the brain, and that is where a tumour comes back.
        return _values_at(*brain, positions).mean() > 0.5 or _within_hull(*brain, positions).mean() > 0.5

    for number, place in enumerate(ndimage.find_objects(later), start=1):
        voxels = np.argwhere(later[place] == number) + [span.start for span in place]
        positions = apply_affine(later_grid.affine, voxels)
        found = _values_at(earlier, grid, positions)
        if not found.any() and earlier.any():
            tree, numbers = outline()
            distances, nearest = tree.query(positions, distance_upper_bound=reach)
            found = numbers[nearest[np.isfinite(distances)]]
        numbers, overlaps = np.unique(found[found > 0], return_counts=True)
        if numbers.size or was_seen(positions):
            yield numbers[np.argsort(-overlaps, kind="stable")].tolist()
        else:
            yield None


def _values_at(values: np.ndarray, grid: Grid, positions: np.ndarray) -> np.ndarray:
    places = apply_affine(np.linalg.inv(grid.affine), positions)
    return ndimage.map_coordinates(values, places.T, order=0, mode="grid-constant")


def _within_hull(mask: np.ndarray, grid: Grid, positions: np.ndarray) -> np.ndarray:
    """Return for a sample of the positions whether each lies in the mask's convex hull."""
    surface = apply_affine(grid.affine, np.argwhere(mask & ~ndimage.binary_erosion(mask)))
    faces = scipy.spatial.ConvexHull(surface, qhull_options="QJ").equations
    return (positions[:: len(positions) // _SAMPLE + 1] @ faces[:, :3].T + faces[:, 3]).max(axis=1) <= 0


def continue_tracks(
    nodules: Sequence[Nodule], earlier: Sequence[tuple[Origins, Mapping[int, int]]], unused: Iterator[int]
) -> dict[int, int]:
    """Return each nodule's track by its number. Of the parts of a nodule that has split, the largest keeps the track.

    Args:
        nodules: those of one visit.
        earlier: their origins in earlier visits, each with that visit's tracks. The first is preferred.
        unused: yields the tracks to begin.
    """
    tracks: dict[int, int] = {}
    taken = set()
    for nodule in sorted(nodules, key=lambda nodule: -nodule.et_ml):
        known = (theirs[number] for origins, theirs in earlier for number in origins[nodule.number - 1] or ())
        tracks[nodule.number] = next((track for track in known if track not in taken), None) or next(unused)
        taken.add(tracks[nodule.number])
    return tracks
