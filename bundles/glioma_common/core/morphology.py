"""Operations on masks for which SciPy's own functions are slow."""

from collections.abc import Iterator
from functools import reduce
from operator import iand, ior

import numpy as np
from scipy import ndimage

CUBE = np.ones((3, 3, 3), bool)


def fill_holes(mask: np.ndarray) -> np.ndarray:
    """Do as ``ndimage.binary_fill_holes`` does, in one pass."""
    gaps, _ = ndimage.label(np.pad(~mask, 1, constant_values=True))
    return gaps[1:-1, 1:-1, 1:-1] != gaps[0, 0, 0]


def largest_piece(mask: np.ndarray, structure: np.ndarray | None = None) -> np.ndarray:
    pieces, count = ndimage.label(mask, structure)
    return mask if count < 2 else pieces == np.bincount(pieces[mask]).argmax()


def dilate(mask: np.ndarray, footprint: np.ndarray) -> np.ndarray:
    """Do as ``ndimage.binary_dilation`` does, by shifted copies. The ``footprint`` is small and symmetric."""
    return reduce(ior, _shifted(mask, footprint), np.zeros(mask.shape, bool))


def erode(mask: np.ndarray, footprint: np.ndarray) -> np.ndarray:
    """Likewise for ``ndimage.binary_erosion``. All around the array is background."""
    return reduce(iand, _shifted(mask, footprint), np.ones(mask.shape, bool))


def _shifted(mask: np.ndarray, footprint: np.ndarray) -> Iterator[np.ndarray]:
    padded = np.pad(mask, [(side // 2, side // 2) for side in footprint.shape])
    return (padded[tuple(map(slice, corner, corner + mask.shape))] for corner in np.argwhere(footprint))
