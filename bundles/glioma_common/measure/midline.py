"""The plane between a brain's hemispheres, wherever and however the head lay in the scanner."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from nibabel.affines import apply_affine, voxel_sizes
from scipy import ndimage

SAMPLE_MM = 4
SAMPLES = 1500


@dataclass(frozen=True)
class Midline:
    point: np.ndarray
    towards_right: np.ndarray

    def millimetres_right(self, positions: np.ndarray) -> np.ndarray:
        return (positions - self.point) @ self.towards_right


def find_midline(image: np.ndarray, affine: np.ndarray) -> Midline | None:
    """Return the plane through the middle of a stripped ``image`` ``(channels, X, Y, Z)`` that best mirrors it.

    A brain that is cut off at one side has none.
    """
    steps = np.maximum(np.rint(SAMPLE_MM / voxel_sizes(affine)), 1).astype(int)
    brain = np.pad((image[:, :: steps[0], :: steps[1], :: steps[2]] != 0).any(axis=0), 3)
    sections = brain.sum(axis=(1, 2))
    if not sections.any() or abs(np.subtract(*sections[sections > 0][[0, -1]])) > 0.4 * sections.max():
        return None
    affine = affine @ np.diag([*steps, 1])
    affine[:, 3] = affine @ (-3, -3, -3, 1)
    centre, smooth = apply_affine(affine, np.argwhere(brain).mean(axis=0)), ndimage.gaussian_filter(brain * 1.0, 1)
    near_surface = np.argwhere((smooth > 0.2) & (smooth < 0.8))
    near_surface = near_surface[:: 1 + len(near_surface) // SAMPLES]
    offsets, values = apply_affine(affine, near_surface) - centre, smooth[tuple(near_surface.T)]
    to_voxels = np.linalg.inv(affine[:3, :3])

    def mismatch(angles: np.ndarray) -> float:
        normal = _normal(*angles)
        mirrored = near_surface.T - np.outer(to_voxels @ normal, 2 * offsets @ normal)
        # Of two planes that mirror it equally well, the more upright is the midline.
        return np.abs(ndimage.map_coordinates(smooth, mirrored, order=1) - values).mean() + 2e-4 * np.hypot(*angles)

    best = np.zeros(2)
    for degrees, count in ((12, 2), (4, 1), (1.5, 1)):
        best = min(
            (best + degrees * np.array(step) for step in product(range(-count, count + 1), repeat=2)), key=mismatch
        )
    return Midline(centre, _normal(*best))


def _normal(turn: float, tilt: float) -> np.ndarray:
    normal = np.array([1, *np.tan(np.radians([turn, tilt]))])
    return normal / np.linalg.norm(normal)
