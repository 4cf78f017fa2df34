"""A mask in MNI space, and each of its lesions' lobes."""

import numpy as np
import torch
from glioma_common.core.geometry import grid_of, resample_labels
from glioma_common.core.grid import Grid
from glioma_common.core.labels import in_region
from glioma_common.core.location import LOBES, LesionLocation
from glioma_common.location.atlas import lobes_at, template
from glioma_common.measure.lesions import pieces_of
from monai.data import MetaTensor
from nibabel import Nifti1Image
from nibabel.affines import apply_affine


def locate_lesions(labels: MetaTensor, to_mni: np.ndarray) -> list[LesionLocation]:
    """Look each voxel of the patient's own grid up in the atlas, so that no lesion is too small to be placed."""
    return [_locate(number, piece, grid, to_mni) for number, (piece, grid) in enumerate(pieces_of(labels), start=1)]


def _locate(number: int, piece: np.ndarray, grid: Grid, to_mni: np.ndarray) -> LesionLocation:
    inside = in_region(piece, "WT")
    positions = apply_affine(to_mni @ grid.affine, np.argwhere(inside))
    lobes = lobes_at(positions)
    counts, in_core = np.bincount(lobes), lobes[in_region(piece[inside], "TC")]
    order = np.argsort(-counts, kind="stable")
    return LesionLocation(
        number,
        shares={LOBES[index]: float(counts[index] / len(lobes)) for index in order if counts[index]},
        core_lobe=LOBES[np.bincount(in_core).argmax()] if len(in_core) else None,
        centre=positions.mean(axis=0).round(1).tolist(),
    )


def labels_in_mni(labels: MetaTensor, to_mni: np.ndarray) -> MetaTensor:
    """Return the labels in a box of the template's grid."""
    moved = MetaTensor(labels.as_tensor(), affine=torch.from_numpy(to_mni @ grid_of(labels).affine))
    return resample_labels(moved, template().grid)


def mni_image(values: np.ndarray) -> Nifti1Image:
    """Make an image of values on the template's grid, whose header says that it is in MNI space."""
    image = Nifti1Image(values, None)
    image.set_qform(template().grid.affine, "mni")
    image.set_sform(template().grid.affine, "mni")
    image.header.set_xyzt_units("mm")
    return image
