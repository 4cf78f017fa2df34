"""Rigid registration by mutual information, with SimpleITK.

The ``itk`` package has the same methods, but takes many seconds to load them.
"""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

import numpy as np
import torch
from glioma_common.core.geometry import multiply_along
from glioma_common.core.percentiles import percentiles
from glioma_common.core.volume import Volume
from nibabel.affines import apply_affine, from_matvec
from scipy import ndimage

WORKING_SPACING_MM = 2.0
UPPER_PART_MM = 70  # every scan of a brain has this much of its top, whatever it has of the neck
SCALP_MM = 14

# Each level's voxel size and smoothing in mm, and the share of its voxels that is sampled.
FINE_LEVELS, COARSE_LEVELS = ((4, 1, 0.5), (2, 0, 0.25)), ((6, 4, 0.5), (4, 2, 0.5))


def register(
    moving: Volume, fixed: Volume, moving_is_head: bool = False, fixed_head: Volume | None = None
) -> Iterator[np.ndarray]:
    """Yield rigid maps from positions in the brain ``fixed`` to the same anatomy in ``moving``, one for each try.

    There are two starts. The headers are right if the patient lay still, and the tops of the heads are nearer if the
    scans are of two sessions. Coarse levels reach further, but are tried last: they blur the anatomy that a T1 and a T2
    share, and can pull a skull onto the edge of a stripped brain, even from a perfect start. So they compare two whole
    heads if they can. ``fixed_head`` is ``fixed`` before stripping.
    """
    import SimpleITK  # most cases never need it

    image = itk_image(moving)
    brain = itk_image(fixed), SimpleITK.Abs(itk_image(fixed, outline=True)) > 0.5
    wide: tuple[Any, Any] = (itk_image(fixed_head), None) if fixed_head and moving_is_head else brain
    centre = upper_centre(fixed, 0)
    apart = upper_centre(moving, SCALP_MM if moving_is_head else 0) - centre
    shifts = [np.zeros(3), apart] if np.linalg.norm(apart) > 5 else [np.zeros(3)]
    for begins_coarsely, shift in product((False, True), shifts):
        transform = SimpleITK.Euler3DTransform(centre.tolist(), 0, 0, 0, shift.tolist())
        try:
            if begins_coarsely:
                _optimise(transform, image, *wide, COARSE_LEVELS)
            _optimise(transform, image, *brain, FINE_LEVELS)
        except RuntimeError:  # the images do not overlap from this start
            continue
        turn = np.reshape(transform.GetMatrix(), (3, 3))
        yield from_matvec(turn, centre + transform.GetTranslation() - turn @ centre)


def upper_centre(volume: Volume, cover_mm: float) -> np.ndarray:
    """Return the middle of the brain's top part, in millimetres, where ``cover_mm`` of scalp and skull lie above it."""
    strength = np.abs(volume.values[::2, ::2, ::2])
    points = apply_affine(volume.affine, 2 * np.argwhere(strength > 0.15 * percentiles(strength, 99)[0]))
    top = np.percentile(points[:, 2], 99.7) - cover_mm
    return np.r_[points[points[:, 2] >= top - UPPER_PART_MM, :2].mean(axis=0), top - UPPER_PART_MM]


def itk_image(volume: Volume, outline: bool = False) -> Any:
    """Make a smoothed, thinned copy with some background around it. Both images use RAS, so ITK needs no LPS."""
    import SimpleITK

    spacing = np.array(volume.grid.spacing)
    box = volume.box.widened(np.ceil(10 / spacing).astype(int))
    low, high = percentiles(volume.values[::2, ::2, ::2], 0.1, 99.9)
    values = torch.from_numpy((volume.values != 0) if outline else volume.values.clip(low, high)).float()
    steps = np.maximum(np.rint(WORKING_SPACING_MM / spacing), 1).astype(int)
    for axis, own in enumerate(volume.box.within(box)[1:]):
        # As a matrix, so that only the voxels that are kept are smoothed, and the background need not be added first.
        blur = ndimage.gaussian_filter(np.eye(box.shape[axis], dtype=np.float32), ((steps[axis] - 1) * 0.7, 0))
        values = multiply_along(values, axis, torch.from_numpy(blur[:: steps[axis], own]))
    image = SimpleITK.GetImageFromArray(values.numpy().T)
    image.SetSpacing((spacing * steps).tolist())
    image.SetOrigin(volume.grid.affine_from(box.start)[:3, 3].tolist())
    image.SetDirection((volume.affine[:3, :3] / spacing).ravel().tolist())
    return image


def mutual_information_method(bins: int, mask: Any, sampled_shares: list[float]) -> Any:
    """Return SimpleITK's registration, with a metric in the fixed image's ``mask``, if any, and no optimiser yet."""
    import SimpleITK

    method = SimpleITK.ImageRegistrationMethod()
    method.SetNumberOfWorkUnits(1)  # sums in one order, so that the result repeats
    method.SetMetricAsMattesMutualInformation(bins)
    if mask is not None:
        method.SetMetricFixedMask(mask)
    method.SetMetricUseFixedImageGradientFilter(False)
    method.SetMetricUseMovingImageGradientFilter(False)
    # Off the voxels' centres, where interpolation would favour whole-voxel shifts.
    method.SetMetricSamplingStrategy(method.REGULAR)
    method.SetMetricSamplingPercentagePerLevel(sampled_shares, seed=1)
    method.SetInterpolator(SimpleITK.sitkLinear)
    return method


def _optimise(transform: Any, moving: Any, fixed: Any, mask: Any, levels: Sequence[tuple[float, float, float]]) -> None:
    """Improve ``transform`` in place."""
    sides, sigmas, shares = zip(*levels, strict=True)
    method = mutual_information_method(32, mask, list(shares))
    method.SetOptimizerAsRegularStepGradientDescent(2.0, 0.03, 60, 0.6, gradientMagnitudeTolerance=1e-10)
    method.SetOptimizerScales([60.0**2] * 3 + [1.0] * 3)  # a radian moves the cortex by some 60 mm
    method.SetInitialTransform(transform, inPlace=True)
    finest = min(fixed.GetSpacing())
    method.SetShrinkFactorsPerLevel([max(round(side / finest), 1) for side in sides])
    method.SetSmoothingSigmasPerLevel(sigmas)
    method.Execute(fixed, moving)
