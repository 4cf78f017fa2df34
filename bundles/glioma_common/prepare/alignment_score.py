"""How well two previews show the same anatomy in the same place, whatever their contrasts.

Within a small block, the fine detail of two sequences of one head rises and falls together, or exactly against one
another. So the score is their squared correlation, averaged over blocks, less what chance gives.
"""

import numpy as np
from glioma_common.core.box import Box
from glioma_common.core.volume import Volume

DETAIL_MM, BLOCK_MM, SMALL_SHIFT_MM, LARGE_SHIFT_MM = 10, 12, 4, 8
# Of 140 pairs of one BraTS patient's sequences, the median was 0.17; no pair of two patients reached 0.03.
SAME_HEAD = 0.035
CLEAR_GAIN = 1.3  # a score must be this many times another to count as better


class Detail:
    """A preview's fine structure, away from its outline, which two brains in one atlas nearly share.

    Those that are to be compared are taken ``within`` one box.
    """

    def __init__(self, preview: Volume, within: Box) -> None:
        self.spacing = np.array(preview.grid.spacing)
        size = self.voxels(DETAIL_MM / 2.5) * 2 + 1
        values = preview.values[within.slices]
        inner = _sum_around(values != 0, size) == size.prod()
        detail = (values - _sum_around(values, size) / np.float32(size.prod())) * inner
        limit = 2 * float(np.sqrt(np.square(detail).sum() / max(np.count_nonzero(inner), 1)))
        self.values = detail.clip(-limit, limit) / max(limit, 1e-12)  # so that one vessel does not outweigh a block
        self.block = np.maximum(self.voxels(BLOCK_MM), 3)
        self.energy = self.block_sums(np.square(self.values))
        self.is_full = self.block_sums(inner.astype(np.float32)) > 0.8 * self.block.prod()

    def voxels(self, millimetres: float) -> np.ndarray:
        return np.maximum(np.rint(millimetres / self.spacing), 1).astype(int)

    def block_sums(self, values: np.ndarray) -> np.ndarray:
        (x, y, z), (a, b, c) = np.array(values.shape) // self.block, self.block
        rows = values[: x * a].reshape(x, a, *values.shape[1:]).sum(axis=1)[:, : y * b, : z * c]
        return rows.reshape(x, y, b, z, c).sum(axis=2) @ np.ones(c, np.float32)


def _sum_around(values: np.ndarray, size: np.ndarray) -> np.ndarray:
    """Sum each voxel's neighbours by shifted copies, which for so few is several times faster than a filter."""
    # With zeros after each row, the whole array can be shifted as one line.
    padded = np.zeros(values.shape + size // 2, np.promote_types(values.dtype, np.int16))
    padded[own := Box.whole(values.shape).slices] = values
    total = padded.ravel()
    for side, stride in zip(size, padded.strides, strict=True):
        line = total.copy()
        for shift in np.arange(1, side // 2 + 1) * (stride // padded.itemsize):
            total[shift:] += line[:-shift]
            total[:-shift] += line[shift:]
    return padded[own]


def alignment_score(first: Detail, second: Detail) -> float:
    """Return about 0 for two heads, or for one that is badly aligned, and up to 1."""
    far = first.voxels(LARGE_SHIFT_MM)
    aligned, *by_chance = (_mean(_agreement(first, second, shift)) for shift in (0 * far, far, -far))
    return aligned - float(np.mean(by_chance))


def has_moved(first: Detail, second: Detail) -> bool:
    """Tell whether some half of the brain matches better a few millimetres away. A turn moves opposite halves apart."""
    aligned, shifts = _agreement(first, second, np.zeros(3, int)), np.diag(first.voxels(SMALL_SHIFT_MM))
    for shifted in (_agreement(first, second, shift) for shift in (*shifts, *-shifts)):
        gains = shifted - CLEAR_GAIN * aligned
        halves = (half[np.isfinite(half)] for axis in range(3) for half in np.array_split(gains, 2, axis))
        if any(half.size >= 20 and half.sum() > 0 for half in halves):
            return True
    return False


def _agreement(first: Detail, second: Detail, shift: np.ndarray) -> np.ndarray:
    """Return each block's squared correlation, or NaN where one of the two has no brain."""
    moved = np.roll(second.values, tuple(shift), (0, 1, 2))
    energies = first.energy * first.block_sums(np.square(moved))
    usable = first.is_full & second.is_full & (energies > 0)
    return np.divide(
        first.block_sums(first.values * moved) ** 2, energies, np.full_like(energies, np.nan), where=usable
    )


def _mean(blocks: np.ndarray) -> float:
    return float(np.nanmean(blocks)) if np.isfinite(blocks).any() else 0.0
