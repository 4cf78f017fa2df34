"""Parts of a grid. Most of a scan is background, so arrays hold only a box of it."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor


@dataclass(frozen=True)
class Box:
    """The voxels from ``start`` up to ``stop`` of a grid of ``grid_shape``."""

    start: tuple[int, ...]
    stop: tuple[int, ...]
    grid_shape: tuple[int, ...]

    @classmethod
    def whole(cls, shape: Sequence[int]) -> "Box":
        return cls((0,) * len(shape), tuple(shape), tuple(shape))

    @classmethod
    def around(cls, mask: np.ndarray, margin: int = 0) -> "Box | None":
        """Return the smallest box that holds a 3D mask, or ``None`` if it is empty."""
        plane = np.asarray(mask.any(axis=2))
        spans = [np.flatnonzero(line) for line in (plane.any(axis=1), plane.any(axis=0), mask.any(axis=(0, 1)))]
        if not spans[0].size:
            return None
        start = tuple(max(int(span[0]) - margin, 0) for span in spans)
        stop = tuple(min(int(span[-1]) + 1 + margin, size) for span, size in zip(spans, mask.shape, strict=True))
        return cls(start, stop, mask.shape)

    @classmethod
    def union(cls, boxes: Iterable["Box"]) -> "Box":
        starts, stops, shapes = zip(*((box.start, box.stop, box.grid_shape) for box in boxes), strict=True)
        return cls(tuple(np.min(starts, axis=0).tolist()), tuple(np.max(stops, axis=0).tolist()), shapes[0])

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(stop - start for start, stop in zip(self.start, self.stop, strict=True))

    @property
    def slices(self) -> tuple[slice, ...]:
        return tuple(map(slice, self.start, self.stop))

    def within(self, outer: "Box") -> tuple[Any, ...]:
        """Return this box's index in an array that covers ``outer``, after any leading axes."""
        return (..., *map(slice, np.subtract(self.start, outer.start), np.subtract(self.stop, outer.start)))

    def locate(self, inner: "Box") -> "Box":
        """Place on this box's grid a box that counts from this box's corner."""
        start, stop = (tuple(np.add(corner, self.start).tolist()) for corner in (inner.start, inner.stop))
        return Box(start, stop, self.grid_shape)


def move(values: np.ndarray, box: Box, target: Box) -> np.ndarray:
    """Crop or pad with zeros the ``values`` of ``box``, so that they cover ``target``."""
    moved = np.zeros((*values.shape[:-3], *target.shape), dtype=values.dtype)
    start = np.maximum(box.start, target.start)
    stop = np.maximum(np.minimum(box.stop, target.stop), start)
    shared = Box(tuple(start), tuple(stop), box.grid_shape)
    moved[shared.within(target)] = values[shared.within(box)]
    return moved


def resample(values: Tensor, box: Box, grid_shape: Sequence[int]) -> tuple[Tensor, Box]:
    """Resample linearly, with antialiasing, onto a grid of ``grid_shape`` that spans the same field of view.

    The result is that of resampling the whole grid. So it does not depend on how ``box`` was cropped, and the
    extent of one sequence cannot shift another's samples.
    """
    start, stop = list(box.start), list(box.stop)
    for axis, (old, new) in enumerate(zip(box.grid_shape, grid_shape, strict=True)):
        if old == new:
            continue
        step = old / new
        centres = (torch.arange(new, dtype=torch.float64) + 0.5) * step - 0.5
        weights = (1 - (centres[:, None] - torch.arange(old)).abs() / max(step, 1)).clamp(min=0)
        weights = (weights / weights.sum(dim=1, keepdim=True))[:, box.slices[axis]]
        reached = weights.any(dim=1).nonzero()
        start[axis], stop[axis] = int(reached[0]), int(reached[-1]) + 1
        weights = weights[start[axis] : stop[axis]].to(values)
        values = (values.movedim(axis - 3, -1) @ weights.T).movedim(-1, axis - 3)
    return values.contiguous(), Box(tuple(start), tuple(stop), tuple(grid_shape))


def resampling_reach(grid_shape: Sequence[int], new_shape: Sequence[int]) -> int:
    """Return how many voxels apart two values can be, and still meet in one value of :func:`resample`."""
    return 2 * math.ceil(max(1, *(old / new for old, new in zip(grid_shape, new_shape, strict=True))))
