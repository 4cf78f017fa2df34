"""Each connected piece of a mask: its volumes, its place and its diameters."""

from collections.abc import Collection, Iterator

import numpy as np
from glioma_common.core.geometry import grid_of
from glioma_common.core.grid import Grid
from glioma_common.core.labels import CORE, ENHANCING, in_region
from glioma_common.core.lesion import Lesion
from glioma_common.measure.diameters import axial_diameters
from glioma_common.measure.midline import Midline
from monai.data import MetaTensor
from nibabel.affines import apply_affine
from scipy import ndimage

MEASURABLE_MM = 10
BOTH_SIDES = 0.1  # of a lesion lies on its lesser side


def pieces_of(labels: MetaTensor) -> Iterator[tuple[np.ndarray, Grid]]:
    """Yield the labels and the grid of each 26-connected piece of tumour, the largest first."""
    values, grid = labels.as_tensor()[0].numpy(), grid_of(labels)
    pieces, _ = ndimage.label(in_region(values, "WT"), np.ones((3, 3, 3)))
    places, sizes = ndimage.find_objects(pieces), np.bincount(pieces.ravel())[1:]
    for index in np.argsort(-sizes, kind="stable"):
        own = values[places[index]] * (pieces[places[index]] == index + 1)
        yield own, Grid(own.shape, grid.affine_from([span.start for span in places[index]]))


def measure_lesions(labels: MetaTensor, midline: Midline | None, regions: Collection[str]) -> list[Lesion]:
    """Measure each piece in the ``regions`` that the mask can be trusted to show."""
    pieces = enumerate(pieces_of(labels), start=1)
    return [_measure(number, piece, grid, midline, regions) for number, (piece, grid) in pieces]


def _measure(number: int, piece: np.ndarray, grid: Grid, midline: Midline | None, regions: Collection[str]) -> Lesion:
    volumes = {name: np.count_nonzero(in_region(piece, name)) * grid.voxel_ml for name in regions}
    enhances = "ET" in regions and (piece == ENHANCING).any()
    region = piece == ENHANCING if enhances else piece > 0
    box = ndimage.find_objects(region.astype(np.uint8))[0]
    affine = grid.affine_from([span.start for span in box])
    diameters = axial_diameters(region[box], piece[box] >= CORE, affine)
    positions = apply_affine(grid.affine, np.argwhere(piece))
    # RANO 2.0: both diameters of 10 mm, or of two slices where those are thicker, and seen on two slices.
    is_wide = diameters.short_mm >= max(MEASURABLE_MM, 2 * max(grid.spacing)) - 0.05
    slice_axis = np.argmax(np.round(grid.spacing, 1) + 0.01 * np.abs(grid.affine[2, :3]))
    return Lesion(
        number,
        wt_ml=volumes.get("WT"),
        tc_ml=volumes.get("TC"),
        et_ml=volumes.get("ET"),
        long_mm=round(diameters.long_mm, 1),
        short_mm=round(diameters.short_mm, 1),
        measured_on="enhancing" if enhances else "core" if "TC" in regions and "WT" not in regions else "whole",
        measurable=bool(is_wide and _slices_of_part(region[box], affine, diameters.ends[0], int(slice_axis)) > 1),
        side=_side(midline.millimetres_right(positions)) if midline else None,
        centre=positions.mean(axis=0).round(1).tolist(),
        ends=diameters.ends,
    )


def _slices_of_part(region: np.ndarray, affine: np.ndarray, point: list[float], axis: int) -> int:
    """Count the slices of the connected part that lies at ``point``."""
    parts, voxels = ndimage.label(region, np.ones((3, 3, 3)))[0], np.argwhere(region)
    own = parts[region]
    nearest = np.square(apply_affine(affine, voxels) - point).sum(axis=1).argmin()
    return int(np.ptp(voxels[own == own[nearest], axis])) + 1


def _side(millimetres_right: np.ndarray) -> str:
    share = np.mean(millimetres_right > 0)
    return "right" if share > 1 - BOTH_SIDES else "left" if share < BOTH_SIDES else "both"
