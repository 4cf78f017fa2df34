"""Where voxels lie, whatever file they came from."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from nibabel.affines import apply_affine, voxel_sizes

LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])  # and back; DICOM and ITK count towards left and posterior


@dataclass(eq=False)
class Grid:
    """``affine`` maps the indices of an array of ``shape`` to millimetres towards right, anterior and superior."""

    shape: tuple[int, ...]
    affine: np.ndarray

    # As lists, which PyTorch loads without running code.
    def __getstate__(self) -> dict[str, Any]:
        return {"shape": self.shape, "affine": self.affine.tolist()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.shape, self.affine = state["shape"], np.array(state["affine"])

    @property
    def spacing(self) -> tuple[float, ...]:
        return tuple(voxel_sizes(self.affine).tolist())

    @property
    def voxel_ml(self) -> float:
        return abs(float(np.linalg.det(self.affine))) / 1000

    def affine_from(self, start: Sequence[int]) -> np.ndarray:
        """Return the affine of the part that begins at the voxel ``start``."""
        affine = self.affine.copy()
        affine[:, 3] = affine @ (*start, 1)
        return affine

    def corners(self) -> np.ndarray:
        """Return the world positions of the field of view's eight corners."""
        return apply_affine(self.affine, list(product(*((-0.5, size - 0.5) for size in self.shape))))

    def extent_in(self, other: "Grid") -> tuple[np.ndarray, np.ndarray]:
        """Return the least and the greatest index of ``other`` that the field of view reaches, as fractions."""
        corners = apply_affine(np.linalg.inv(other.affine), self.corners())
        return corners.min(axis=0), corners.max(axis=0)

    def coincides(self, other: "Grid") -> bool:
        """Tell whether every voxel lies within a twentieth of a voxel of its counterpart."""
        apart = np.abs(self.corners() - other.corners()).max()
        return self.shape == other.shape and bool(apart <= 0.05 * min(self.spacing))

    def is_parallel_to(self, other: "Grid") -> bool:
        steps = np.abs(np.linalg.solve(self.affine, other.affine)[:3, :3])
        return bool(np.allclose(steps.sum(axis=0), steps.max(axis=0), rtol=1e-3))

    def shares_voxels_with(self, other: "Grid") -> bool:
        """Tell whether the other's voxels are voxels of this grid, or of its continuation."""
        places = apply_affine(np.linalg.inv(self.affine), other.corners()) + 0.5
        same_size = np.allclose(sorted(self.spacing), sorted(other.spacing), rtol=1e-3)
        return same_size and self.is_parallel_to(other) and bool(np.abs(places - np.rint(places)).max() < 0.05)

    def is_displaced_copy_of(self, other: "Grid") -> bool:
        """Tell whether it has the other's size and not its place. It is then unclear if voxels or millimetres match."""
        return sorted(self.shape) == sorted(other.shape) and not self.coincides(other)
