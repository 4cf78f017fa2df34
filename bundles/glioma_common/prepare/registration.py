"""Rigid registration by mutual information, with ITK."""

import threading
from typing import Any

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from glioma_common.core.volume import Volume

WORKING_SPACING_MM = 2.0
_ITK_LOCK = threading.Lock()  # its modules load on first use, and not safely from two threads


def register(moving: Volume, fixed: Volume) -> np.ndarray:
    """Return the 4×4 rigid map from positions in ``fixed`` to the same anatomy in ``moving``, in millimetres."""
    centre = _centre(fixed)
    # Headers are right if the patient lay still; centres are nearer if the scans are from two sessions.
    starts = [np.zeros(3), _centre(moving) - centre]
    if np.linalg.norm(starts[1]) < 15:
        del starts[1]
    with _ITK_LOCK:
        images = _itk_image(moving), _itk_image(fixed)
        results = [_optimise(*images, centre, start) for start in starts]
    return min(results, key=lambda result: result[0])[1]


def _centre(volume: Volume) -> np.ndarray:
    return (volume.affine @ (*ndimage.center_of_mass(volume.values != 0), 1))[:3]


def _itk_image(volume: Volume) -> Any:
    """Make a smoothed, thinned copy with some background around it. Both images use RAS, so ITK needs no LPS."""
    import itk  # takes seconds, and most cases never need it

    spacing = np.array(volume.grid.spacing)
    steps = np.maximum(np.rint(WORKING_SPACING_MM / spacing), 1).astype(int)
    margins = np.ceil(10 / spacing).astype(int)
    values = np.clip(volume.values, *np.percentile(volume.values, [0.1, 99.9]))
    values = ndimage.gaussian_filter(np.pad(values, np.c_[margins, margins]), (steps - 1) * 0.7)
    image = itk.image_from_array(np.ascontiguousarray(values[:: steps[0], :: steps[1], :: steps[2]].T, np.float32))
    image.SetSpacing((spacing * steps).tolist())
    image.SetOrigin((volume.affine @ (*-margins, 1))[:3].tolist())
    image.SetDirection(itk.matrix_from_array(np.ascontiguousarray(volume.affine[:3, :3] / spacing)))
    return image


def _optimise(moving: Any, fixed: Any, centre: np.ndarray, shift: np.ndarray) -> tuple[float, np.ndarray]:
    import itk

    image_type = itk.Image[itk.F, 3]
    transform = itk.Euler3DTransform[itk.D].New()
    transform.SetCenter(centre.tolist())
    transform.SetTranslation(shift.tolist())
    metric = itk.MattesMutualInformationImageToImageMetricv4[image_type, image_type].New()
    metric.SetNumberOfHistogramBins(32)
    metric.SetUseFixedImageGradientFilter(False)
    metric.SetUseMovingImageGradientFilter(False)
    metric.SetMaximumNumberOfWorkUnits(1)  # sums in one order, so that the result repeats
    optimizer = itk.RegularStepGradientDescentOptimizerv4[itk.D].New(
        LearningRate=2.0, MinimumStepLength=0.02, RelaxationFactor=0.6, NumberOfIterations=100
    )
    optimizer.SetGradientMagnitudeTolerance(1e-10)
    scales = itk.OptimizerParameters[itk.D](6)
    for index in range(6):
        scales[index] = 60.0**2 if index < 3 else 1.0  # a radian moves the cortex by some 60 mm
    optimizer.SetScales(scales)
    method = itk.ImageRegistrationMethodv4[image_type, image_type].New(
        FixedImage=fixed, MovingImage=moving, Metric=metric, Optimizer=optimizer, InitialTransform=transform
    )
    method.SetNumberOfLevels(3)
    method.SetShrinkFactorsPerLevel([4, 2, 2])
    method.SetSmoothingSigmasPerLevel([4, 2, 0])
    matrix = np.eye(4)
    try:
        method.Update()
    except RuntimeError:  # the images do not overlap from this start; the fit is flagged afterwards
        matrix[:3, 3] = shift
        return np.inf, matrix
    found = [transform.GetParameters()[index] for index in range(6)]
    matrix[:3, :3] = Rotation.from_euler("ZXY", [found[2], found[0], found[1]]).as_matrix()
    matrix[:3, 3] = centre + found[3:] - matrix[:3, :3] @ centre
    return optimizer.GetValue(), matrix
