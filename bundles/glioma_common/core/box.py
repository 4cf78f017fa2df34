"""Parts of a grid. Most of a scan is background, so arrays hold only a box of it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np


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
    def of_slices(cls, slices: Sequence[slice], shape: Sequence[int]) -> "Box":
        return cls(tuple(span.start for span in slices), tuple(span.stop for span in slices), tuple(shape))

    @classmethod
    def around(cls, mask: np.ndarray, margin: int = 0) -> "Box | None":
        """Return the smallest box that holds a 3D mask, or ``None`` if it is empty."""
        if backwards := backward_axes(mask):
            box = cls.around(np.flip(mask, backwards), margin)
            return box and box.mirrored(backwards)
        # Joining whole planes, as they lie in memory, is many times faster than searching short rows.
        is_by_columns = abs(mask.strides[0]) < abs(mask.strides[2])
        planes = (mask.T if is_by_columns else mask).astype(bool, copy=False)
        joined = np.asarray(planes.any(axis=0))
        lines = planes.any(axis=(1, 2)), joined.any(axis=1), joined.any(axis=0)
        spans = [np.flatnonzero(line) for line in (lines[::-1] if is_by_columns else lines)]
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

    def widened(self, margins: Iterable[int]) -> "Box":
        """Add a margin along each axis, as far as the grid goes."""
        reach = np.array(list(margins))
        start, stop = np.maximum(self.start - reach, 0), np.minimum(self.stop + reach, self.grid_shape)
        return Box(tuple(start.tolist()), tuple(stop.tolist()), self.grid_shape)

    def grown_to(self, least: Sequence[int]) -> "Box":
        """Return a box of at least this shape, as far as the grid has room, and with as near the same centre."""
        shape = np.minimum(np.maximum(self.shape, least), self.grid_shape)
        start = np.clip((np.add(self.start, self.stop) - shape) // 2, 0, self.grid_shape - shape)
        return Box(tuple(start.tolist()), tuple((start + shape).tolist()), self.grid_shape)

    def mirrored(self, axes: Iterable[int]) -> "Box":
        """Return where this box lies once its grid is flipped along ``axes``."""
        start, stop = list(self.start), list(self.stop)
        for axis in axes:
            start[axis], stop[axis] = self.grid_shape[axis] - stop[axis], self.grid_shape[axis] - start[axis]
        return Box(tuple(start), tuple(stop), self.grid_shape)

    def within(self, outer: "Box") -> tuple[Any, ...]:
        """Return this box's index in an array that covers ``outer``, after any leading axes."""
        return (..., *map(slice, np.subtract(self.start, outer.start), np.subtract(self.stop, outer.start)))

    def locate(self, inner: "Box") -> "Box":
        """Place on this box's grid a box that counts from this box's corner."""
        start, stop = (tuple(np.add(corner, self.start).tolist()) for corner in (inner.start, inner.stop))
        return Box(start, stop, self.grid_shape)


def backward_axes(values: np.ndarray) -> tuple[int, ...]:
    """Return the axes that run backwards in memory. NumPy is several times slower along those."""
    return tuple(axis for axis, stride in enumerate(values.strides) if stride < 0)


def move(values: np.ndarray, box: Box, target: Box, order: Literal["C", "F"] = "C") -> np.ndarray:
    """Crop or pad with zeros the ``values`` of ``box``, so that they cover ``target``."""
    moved = np.zeros((*values.shape[:-3], *target.shape), values.dtype, order)
    start = np.maximum(box.start, target.start)
    stop = np.maximum(np.minimum(box.stop, target.stop), start)
    shared = Box(tuple(start), tuple(stop), box.grid_shape)
    moved[shared.within(target)] = values[shared.within(box)]
    return moved
