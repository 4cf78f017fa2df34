"""Where a series' slices lie and which images they are: all that a SEG needs of it, apart from the patient."""

from typing import Any

import numpy as np
from glioma_common.core.grid import LPS_TO_RAS
from glioma_common.core.series import Frame, Series
from glioma_common.formats.dicom.stack import arrange
from glioma_common.formats.dicom.tags import derived_uid, is_uid
from pydicom.uid import UID, EnhancedMRImageStorage, MRImageStorage


def seg_layout(series: Series) -> dict[str, Any]:
    """Return plain JSON, with no text that identifies the patient.

    ``affine`` maps columns, rows and slices to LPS millimetres. ``images`` has each slice's series UID, SOP class,
    instance UID and frame number, or ``None`` for a slice that has no valid UID to refer to.
    """
    stack = arrange(series)
    study, world = series.study.uid, series.frame_of_reference
    images = [_source_image(copies[0]) for copies in stack.slices]
    return {
        "shape": list(stack.grid.shape),
        "affine": (LPS_TO_RAS @ stack.grid.affine).tolist(),
        "series_number": series.number,
        "study_uid": study if is_uid(study) else str(derived_uid(study)),
        "frame_of_reference": world if is_uid(world) else str(derived_uid(study, world or series.uid)),
        "images": [image if is_uid(image[0]) and is_uid(image[2]) else None for image in images],
    }


def _source_image(frame: Frame) -> list[Any]:
    """Return a frame's series UID, SOP class, instance UID and, if its file can hold several frames, its number."""
    instance = frame.instance
    storage = instance.sop_class
    if "MR " not in UID(storage).name:
        storage = str(EnhancedMRImageStorage if instance.is_enhanced else MRImageStorage)
    return [instance.series_uid, storage, instance.uid, frame.index + 1 if instance.is_enhanced else None]


def plane_of(layout: dict[str, Any]) -> tuple[np.ndarray, np.ndarray, float]:
    """Return the orientation, made exactly orthonormal, the pixel size as DICOM orders it, and the slices' distance."""
    axes = np.array(layout["affine"])[:3, :3]
    pixel_mm = np.linalg.norm(axes[:, :2], axis=0)
    left, _, right = np.linalg.svd(axes[:, :2] / pixel_mm, full_matrices=False)
    directions = (left @ right).T
    return directions.ravel(), pixel_mm[::-1], abs(float(np.cross(*directions) @ axes[:, 2]))
