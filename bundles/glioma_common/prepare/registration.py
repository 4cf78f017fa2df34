"""Rigid registration by mutual information, with SimpleITK.

The ``itk`` package has the same methods, but takes many seconds to load them.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from glioma_common.core.box import move
from glioma_common.core.geometry import multiply_along
from glioma_common.core.volume import Volume
from nibabel.affines import apply_affine, from_matvec
from scipy import ndimage

WORKING_SPACING_MM = 2.0
UPPER_PART_MM = 70  # every scan of a brain has this much of its top, whatever it has of the neck
SCALP_MM = 14


def register(moving: Volume, fixed: Volume, moving_is_head: bool = False) -> Iterator[np.ndarray]:
    """Yield rigid maps from positions in the brain ``fixed`` to the same anatomy in ``moving``, one for each start.

    The headers are right if the patient lay still. The tops of the heads are nearer if the scans are of two sessions.
    """
    import SimpleITK  # most cases never need it

    images = itk_image(moving), itk_image(fixed)
    brain = SimpleITK.Cast(SimpleITK.Abs(itk_image(fixed, outline=True)) > 0.5, SimpleITK.sitkUInt8)
    centre = upper_centre(fixed, 0)
    apart = upper_centre(moving, SCALP_MM if moving_is_head else 0) - centre
    for shift in (np.zeros(3), apart) if np.linalg.norm(apart) > 5 else (np.zeros(3),):
        if (found := _optimise(*images, brain, centre, shift)) is not None:
            yield found


def upper_centre(volume: Volume, cover_mm: float) -> np.ndarray:
    """Return the middle of the brain's top part, in millimetres, where ``cover_mm`` of scalp and skull lie above it."""
    strength = np.abs(volume.values[::2, ::2, ::2])
    points = apply_affine(volume.affine, 2 * np.argwhere(strength > 0.15 * np.percentile(strength, 99)))
    top = np.percentile(points[:, 2], 99.7) - cover_mm
    return np.r_[points[points[:, 2] >= top - UPPER_PART_MM, :2].mean(axis=0), top - UPPER_PART_MM]


def itk_image(volume: Volume, outline: bool = False) -> Any:
    """Make a smoothed, thinned copy with some background around it. Both images use RAS, so ITK needs no LPS."""
    import SimpleITK

    spacing = np.array(volume.grid.spacing)
    box = volume.box.widened(np.ceil(10 / spacing).astype(int))
    limits = np.percentile(volume.values[::2, ::2, ::2], [0.1, 99.9])
    values = move((volume.values != 0) if outline else volume.values.clip(*limits), volume.box, box).astype(
        np.float32, copy=False
    )
    steps = np.maximum(np.rint(WORKING_SPACING_MM / spacing), 1).astype(int)
    for axis in np.flatnonzero(steps > 1).tolist():
        # As a matrix, so that only the voxels that are kept are smoothed.
        blur = ndimage.gaussian_filter1d(np.eye(values.shape[axis], dtype=np.float32), (steps[axis] - 1) * 0.7, axis=0)
        values = multiply_along(torch.from_numpy(values), axis, torch.from_numpy(blur[:: steps[axis]])).numpy()
    image = SimpleITK.GetImageFromArray(values.T)
    image.SetSpacing((spacing * steps).tolist())
    image.SetOrigin(volume.grid.affine_from(box.start)[:3, 3].tolist())
    image.SetDirection((volume.affine[:3, :3] / spacing).ravel().tolist())
    return image


def mutual_information_method(bins: int, mask: Any, sampled_shares: list[float]) -> Any:
    """Return SimpleITK's registration, with a metric in the fixed image's ``mask`` and no optimiser yet."""
    import SimpleITK

    method = SimpleITK.ImageRegistrationMethod()
    method.SetNumberOfWorkUnits(1)  # sums in one order, so that the result repeats
    method.SetMetricAsMattesMutualInformation(bins)
    method.SetMetricFixedMask(mask)
    method.SetMetricUseFixedImageGradientFilter(False)
    method.SetMetricUseMovingImageGradientFilter(False)
    # Off the voxels' centres, where interpolation would favour whole-voxel shifts.
    method.SetMetricSamplingStrategy(method.REGULAR)
    method.SetMetricSamplingPercentagePerLevel(sampled_shares, seed=1)
    method.SetInterpolator(SimpleITK.sitkLinear)
    return method


def _optimise(moving: Any, fixed: Any, brain: Any, centre: np.ndarray, shift: np.ndarray) -> np.ndarray | None:
    import SimpleITK

    transform = SimpleITK.Euler3DTransform(centre.tolist(), 0, 0, 0, shift.tolist())
    method = mutual_information_method(32, brain, [0.5, 0.5, 0.25])
    method.SetOptimizerAsRegularStepGradientDescent(2.0, 0.03, 60, 0.6, gradientMagnitudeTolerance=1e-10)
    method.SetOptimizerScales([60.0**2] * 3 + [1.0] * 3)  # a radian moves the cortex by some 60 mm
    method.SetInitialTransform(transform, inPlace=True)
    finest = min(fixed.GetSpacing())
    method.SetShrinkFactorsPerLevel([max(round(side / finest), 1) for side in (6, 4, 2)])
    method.SetSmoothingSigmasPerLevel([4, 2, 0])
    try:
        method.Execute(fixed, moving)
    except RuntimeError:  # the images do not overlap from this start
        return None
    turn = np.reshape(transform.GetMatrix(), (3, 3))
    return from_matvec(turn, centre + transform.GetTranslation() - turn @ centre)
