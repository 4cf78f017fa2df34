"""Telling an image from its background."""

import numpy as np
from glioma_common.core.box import Box
from glioma_common.core.volume import Volume
from glioma_common.formats.nifti import ImageFile


def foreground(file: ImageFile, channel: int = 0, channels: int = 1) -> Volume | None:
    """Return a volume of ``file`` with its background at 0, or ``None`` if it is all background."""
    stored = file.volume(channel, channels)
    # NumPy is several times slower along an axis that runs backwards in memory.
    backwards = tuple(axis for axis, stride in enumerate(stored.strides) if stride < 0)
    stored = np.flip(stored, backwards)
    background = _background(stored, stored_zero=-file.intercept / file.slope)
    inside = stored != background
    if stored.dtype.kind == "f":
        inside &= np.isfinite(stored)
    box = Box.around(inside)
    if box is None:
        return None
    part = (
        stored[box.slices] if stored.dtype.kind != "f" else np.where(inside[box.slices], stored[box.slices], background)
    )
    # Any intensity scale has to fit float32, squares included.
    scale = np.sign(file.slope) / max(float(part.max()) - background, background - float(part.min()))
    values = np.empty(box.shape, dtype=np.float32)
    # Plane by plane, which stay in the processor's cache. They have to contain the rows of both arrays.
    axis = 1 if np.argmin(stored.strides) == 0 else 0
    for plane, own in zip(values.swapaxes(0, axis), np.flip(part, backwards).swapaxes(0, axis), strict=True):
        plane[:] = np.multiply(own.astype(np.float64) - background if background else own, scale, dtype=np.float64)
    return Volume(file.path, file.grid, box.mirrored(backwards), values, unit=float(file.slope / scale))


def _background(stored: np.ndarray, stored_zero: float) -> float:
    """Return the value that fills the volume's faces, which is not 0 in a standardised image."""
    faces = np.concatenate([np.moveaxis(stored, axis, 0)[side].ravel() for axis in range(3) for side in (0, -1)])
    if np.isfinite(faces[0]) and np.count_nonzero(faces == faces[0]) > faces.size / 2:
        return faces[0].item()
    values, counts = np.unique(faces[np.isfinite(faces)], return_counts=True)
    return values[counts.argmax()].item() if counts.size and counts.max() > faces.size / 4 else stored_zero
