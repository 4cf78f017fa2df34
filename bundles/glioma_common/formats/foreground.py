"""Telling an image from its background."""

import numpy as np
from glioma_common.core.box import Box, backward_axes
from glioma_common.core.volume import Volume
from glioma_common.formats.nifti import ImageFile


def foreground(file: ImageFile, channel: int = 0, channels: int = 1) -> Volume | None:
    """Return a volume of ``file`` with its background at 0, or ``None`` if it is all background."""
    stored = file.volume(channel, channels)
    backwards = backward_axes(stored)
    stored = np.flip(stored, backwards)
    background = _background(stored, stored_zero=-file.intercept / file.slope)
    inside = stored != background
    if stored.dtype.kind == "f":
        inside &= np.isfinite(stored)
    box = Box.around(inside)
    if box is None:
        return None
    part = _in_row_order(np.flip(stored[box.slices], backwards))
    if part.dtype.kind == "f":
        part[~np.isfinite(part)] = background
    # Any intensity scale has to fit float32, squares included.
    largest = max(float(part.max()) - background, background - float(part.min()))
    scale = np.sign(file.slope) / largest
    values = np.empty(box.shape, dtype=np.float32)
    if part.dtype.itemsize <= 2 and not background:  # such small whole numbers round alike in either precision
        np.divide(part, np.float32(np.sign(file.slope) * largest), out=values)
    else:
        for plane, own in zip(values, part, strict=True):  # a plane of float64 stays in the processor's cache
            np.multiply(own.astype(np.float64) - background if background else own, scale, out=plane, dtype=np.float64)
    return Volume(file.path, file.grid, box.mirrored(backwards), values, unit=float(file.slope / scale))


def _in_row_order(values: np.ndarray) -> np.ndarray:
    """Copy plane by plane, which stay in the processor's cache. They have to contain the rows of both arrays."""
    copy, axis = np.empty(values.shape, values.dtype), 1 if np.argmin(np.abs(values.strides)) == 0 else 0
    for plane, own in zip(copy.swapaxes(0, axis), values.swapaxes(0, axis), strict=True):
        plane[:] = own
    return copy


def _background(stored: np.ndarray, stored_zero: float) -> float:
    """Return the value that fills the volume's faces, which is not 0 in a standardised image."""
    faces = np.concatenate([np.moveaxis(stored, axis, 0)[side].ravel() for axis in range(3) for side in (0, -1)])
    if np.isfinite(faces[0]) and np.count_nonzero(faces == faces[0]) > faces.size / 2:
        return faces[0].item()
    values, counts = np.unique(faces[np.isfinite(faces)], return_counts=True)
    return values[counts.argmax()].item() if counts.size and counts.max() > faces.size / 4 else stored_zero
