"""The dark rim that a stripped brain gets when it is resampled, and so mixed with its background.

It lowers the brain's mean, which makes all tissue look brighter and the tumour up to 15% larger.
"""

import numpy as np
from glioma_common.core.morphology import erode

# The outermost voxel as a share of the next. Sharp edges had 0.7 or more, and linearly resampled ones 0.25.
FADED = 0.6
MOSTLY_BACKGROUND = 0.55  # of the brightest neighbour


def trim_faded_edge(values: np.ndarray) -> None:
    """Set the rim to 0, along the axes that have one."""
    reach = [3 if 0 < _edge_share(values, axis) < FADED else 1 for axis in range(3)]
    if max(reach) > 1 and not _is_standardised(values[::4, ::4, ::4]):
        inside, near = values != 0, np.ones(reach, bool)
        edge = np.unravel_index(np.flatnonzero(inside & ~erode(inside, near)), values.shape)
        x, y, z = (
            (own + np.arange(side)[:, None] - side // 2).clip(0, size - 1)
            for own, side, size in zip(edge, reach, values.shape, strict=True)
        )
        around = (x[:, None, None] * values.shape[1] + y[:, None]) * values.shape[2] + z
        values[edge] *= values[edge] >= MOSTLY_BACKGROUND * values.take(around).max(axis=(0, 1, 2))


def _is_standardised(values: np.ndarray) -> bool:
    return bool(np.count_nonzero(values < 0) > 0.1 * np.count_nonzero(values))


def _edge_share(values: np.ndarray, axis: int) -> float:
    """Rays come from the right, the front and above, where a brain is seldom cut off."""
    rays = np.moveaxis(values, axis, -1)[::5, ::5, ::-1].copy(order="K")
    rays = rays[np.count_nonzero(rays, axis=2) > 4]
    if not len(rays):
        return 1.0
    outer, inner = np.take_along_axis(rays, (rays != 0).argmax(axis=1)[:, None] + [0, 1], axis=1).T
    return float(np.median(np.divide(outer, inner, out=np.ones_like(outer), where=inner != 0)))
