"""Affine registration of a patient's brain to the template, by mutual information, with the tumour masked out."""

from dataclasses import replace
from functools import cache
from itertools import product
from typing import Any

import numpy as np
from glioma_common.core.box import Box
from glioma_common.core.geometry import fill, place, resample
from glioma_common.core.grid import Grid
from glioma_common.core.volume import Volume
from glioma_common.errors import InputError
from glioma_common.location.atlas import template
from glioma_common.prepare.registration import itk_image, mutual_information_method, upper_centre
from nibabel.affines import from_matvec
from scipy import ndimage

SPACING_MM = 4  # the tumour is masked out with a margin of one such voxel
START_PITCHES = (0, -25, 25)  # degrees; heads differ most in how far the chin is raised
START_RISES_MM = (0, -25)  # the second is for a scan that lacks the top of the brain
_HALF_TURNS = ((0, 180), (180, 0), (180, 180))  # how a wrong header may have turned the brain, as pitch and turn
START_SCALE = 1.08  # the template is larger than most brains
LEAST_EXTENT_MM = 70
LEAST_OVERLAP = 0.9
PLAUSIBLE_SCALES = (0.85, 1.45)
# ITK works in this unit. A step of one size in the shift or in the matrix then moves the brain about equally far.
UNIT_MM = 40
_RIGID_SCALES = [6.0] * 3 + [1.0] * 3 + [20.0]  # the turn, the shift, and a size that hardly changes
_AFFINE_SCALES = [1.0] * 12


def register_to_template(brain: Volume, tumour: np.ndarray) -> np.ndarray:
    """Return the map from a patient's millimetres to MNI's, or raise an ``InputError`` if the fit is not reliable.

    ``brain`` is a stripped image. Nothing beyond its box counts, since the scan may end there, and nor do the voxels
    that ``tumour`` marks.
    """
    if (extent := min(np.multiply(brain.box.shape, brain.grid.spacing))) < LEAST_EXTENT_MM:
        raise InputError(f"The images cover only {extent:.0f} mm of the brain, and {LEAST_EXTENT_MM} mm are needed.")
    coarse = _coarse(replace(brain, values=_above_background(brain.values)))
    healthy = ~ndimage.binary_dilation(_coarse(replace(brain, values=tumour.astype(np.float32))).values > 0.1)
    images = _in_units(coarse), _in_units(replace(coarse, values=healthy.astype(np.uint8)), outline=True) > 0.5
    centre = upper_centre(coarse, 0) / UNIT_MM

    starts = [_start(centre, pitch, rise) for pitch, rise in product(START_PITCHES, START_RISES_MM)]
    wrong_ways = [
        _start(centre, pitch + flip, turn=turn) for pitch, (flip, turn) in product(START_PITCHES, _HALF_TURNS)
    ]
    costs = [_optimise(start, *images, _RIGID_SCALES, shrink=[2], steps=20) for start in starts + wrong_ways]
    if (best := np.argmin(costs)) >= len(starts):
        raise InputError("The brain fits the template best back to front or upside down. Check the images' headers.")
    affine = _as_affine(starts[best])
    cost = _optimise(affine, *images, _AFFINE_SCALES, shrink=[2, 1], steps=50)
    matrix = np.reshape(affine.GetMatrix(), (3, 3))
    to_mni = from_matvec(matrix, UNIT_MM * (centre + affine.GetTranslation() - matrix @ centre))

    scales, (low, high) = np.linalg.svd(matrix, compute_uv=False), PLAUSIBLE_SCALES
    if cost == np.inf or scales.min() < low or scales.max() > high or overlap(brain, to_mni) < LEAST_OVERLAP:
        raise InputError("The brain does not fit the template. Check the skull stripping and the images' voxel size.")
    return to_mni


def _above_background(values: np.ndarray) -> np.ndarray:
    """A normalised brain has values on both sides of the background's 0, which would hide its edge."""
    inside = values != 0
    low, high = np.percentile(values[inside][::7], [0.5, 99.5])
    return ((np.clip((values - low) / max(high - low, 1e-6), 0, 1) + 0.25) * inside).astype(np.float32)


def _coarse(volume: Volume) -> Volume:
    """Resample the volume's box along its own axes to about ``SPACING_MM``, whatever its slices' thickness."""
    own = Grid(volume.box.shape, volume.affine)
    shape = np.ceil(np.multiply(own.shape, own.spacing) / SPACING_MM).astype(int)
    steps = own.shape / shape
    grid = Grid(tuple(shape.tolist()), own.affine @ from_matvec(np.diag(steps), (steps - 1) / 2))
    values = fill(resample(place(volume.values[None], Box.whole(own.shape), own), grid), grid)[0]
    return Volume(volume.path, grid, Box.whole(grid.shape), values)


def _in_units(volume: Volume, outline: bool = False) -> Any:
    image = itk_image(volume, outline)
    image.SetSpacing([side / UNIT_MM for side in image.GetSpacing()])
    image.SetOrigin([position / UNIT_MM for position in image.GetOrigin()])
    return image


@cache
def _template_image() -> tuple[Any, np.ndarray]:
    return _in_units(template()), upper_centre(template(), 0) / UNIT_MM


def _start(centre: np.ndarray, pitch: float, rise: float = 0, turn: float = 0) -> Any:
    import SimpleITK  # slow to import
    from scipy.spatial.transform import Rotation

    rotation = Rotation.from_euler("xz", [pitch, turn], degrees=True).as_quat()
    shift = _template_image()[1] - centre + (0, 0, rise / UNIT_MM)
    return SimpleITK.Similarity3DTransform(START_SCALE, rotation.tolist(), shift.tolist(), centre.tolist())


def _as_affine(transform: Any) -> Any:
    import SimpleITK

    return SimpleITK.AffineTransform(transform.GetMatrix(), transform.GetTranslation(), transform.GetCenter())


def _optimise(transform: Any, fixed: Any, mask: Any, scales: list[float], shrink: list[int], steps: int) -> float:
    """Improve ``transform`` in place, and return its cost."""
    method = mutual_information_method(24, mask, [0.25 * factor for factor in shrink])
    method.SetOptimizerAsRegularStepGradientDescent(
        4 / UNIT_MM, 0.1 / UNIT_MM, steps, 0.6, gradientMagnitudeTolerance=1e-10
    )
    method.SetOptimizerScales(scales)
    method.SetInitialTransform(transform, inPlace=True)
    method.SetShrinkFactorsPerLevel(shrink)
    method.SetSmoothingSigmasPerLevel([SPACING_MM / UNIT_MM * (factor - 1) for factor in shrink])
    try:
        method.Execute(fixed, _template_image()[0])
    except RuntimeError:  # the images do not overlap from this start
        return np.inf
    return method.GetMetricValue()


def overlap(brain: Volume, to_mni: np.ndarray) -> float:
    """Return the Dice of the patient's brain and the template's, within the patient's box."""
    own = brain.values[::2, ::2, ::2] != 0
    to_voxels = np.linalg.solve(template().affine, to_mni @ brain.affine @ np.diag([2, 2, 2, 1]))
    other = ndimage.affine_transform(template().values, to_voxels, output_shape=own.shape, order=0) != 0
    return float(2 * np.count_nonzero(own & other) / (np.count_nonzero(own) + np.count_nonzero(other)))
