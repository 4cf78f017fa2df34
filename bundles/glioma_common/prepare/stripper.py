"""Finding the brain in a head, with deepbet (Fisch et al., Computers in Biology and Medicine 179:108845, 2024).

Its two networks are run here, so that they can use OpenVINO: one locates the brain, and one outlines it. Each needs
its input at the size, with the margin and in the intensities that it was trained on. A smaller input is faster, but
loses tens of millilitres of brain.
"""

import threading
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
import torch
from glioma_common.core.box import Box
from glioma_common.core.morphology import CUBE, fill_holes, largest_piece
from glioma_common.core.percentiles import percentiles
from glioma_common.core.volume import Volume
from torch import Tensor, nn

LOCATING_NETWORK, OUTLINING_NETWORK = "bbox_model.pt", "model.pt"
LOCATING_SHAPE, OUTLINING_SHAPE = (128, 128, 128), (256, 256, 256)
MARGIN = 0.1  # of the brain's size, at each side
LEAST_SECTION = 0.02  # of a plane, for it to count towards the brain's size
PERCENTILES, MEAN, DEVIATION = (0.5, 99.5), 0.449, 0.226

_LOCK = threading.Lock()  # two heads at once would double the memory


class BrainFinder:
    """Maps a head to the mask of its brain, or to ``None`` if it has none.

    Args:
        runtime: runs a network on an input, on the CPU. By default that is plain PyTorch.
    """

    def __init__(self, runtime: Callable[[nn.Module, Tensor], Tensor] = nn.Module.__call__) -> None:
        self.runtime = runtime

    def __call__(self, head: Volume) -> Volume | None:
        whole = _stretched(head.values, LOCATING_SHAPE)
        limits = percentiles(whole, *PERCENTILES)
        if limits[0] == limits[1]:
            return None
        located = self._brain(LOCATING_NETWORK, _standardised(whole, limits))
        box = _place_of(largest_piece(located, CUBE), head.box.shape)
        if box is None:
            return None
        near = _standardised(head.values[box.slices], limits)
        inside = self._brain(OUTLINING_NETWORK, _stretched(near, OUTLINING_SHAPE))
        mask = replace(head, box=head.box.locate(box), values=_stretched(inside, box.shape)).cropped()
        return mask and replace(mask, values=fill_holes(largest_piece(mask.values))).cropped()

    def warm_up(self) -> None:
        """Load and compile both networks, which an empty batch does without running them."""
        self._run(LOCATING_NETWORK, torch.empty(0, 1, *LOCATING_SHAPE))
        self._run(OUTLINING_NETWORK, torch.empty(0, 1, *OUTLINING_SHAPE))

    def _brain(self, network: str, image: np.ndarray) -> np.ndarray:
        return self._run(network, torch.from_numpy(image)[None, None])[0, 1].numpy() > 0.5

    @torch.no_grad()
    def _run(self, network: str, batch: Tensor) -> Tensor:
        with _LOCK:
            return self.runtime(load_network(network), batch)


@cache
def load_network(name: str) -> nn.Module:
    path = Path(str(distribution("deepbet").locate_file(f"data/models/{name}")))
    with path.open("rb") as file:  # on Windows, PyTorch cannot open a path with letters such as ü
        return torch.jit.load(file, map_location="cpu").eval().to(memory_format=torch.channels_last_3d)


def _standardised(values: np.ndarray, limits: list[float]) -> np.ndarray:
    values = values.clip(limits[0], limits[1])
    values -= values.mean()
    values *= DEVIATION / (float(np.sqrt(np.square(values).mean())) or 1)
    values += MEAN
    return values


def _stretched(values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Return a copy in another shape, of the nearest voxels."""
    # Picking along the last axis is the slowest, so it is done while the array is at its smallest.
    for axis in np.argsort([*np.divide(shape, values.shape)[:2], 1]).tolist():
        indices = torch.arange(values.shape[axis], dtype=torch.float32)[None, None]
        nearest = nn.functional.interpolate(indices, shape[axis], mode="nearest-exact")  # breaks ties as deepbet does
        values = values.take(nearest[0, 0].long().numpy(), axis)
    return values


def _place_of(brain: np.ndarray, shape: tuple[int, ...]) -> Box | None:
    """Return the box of a located ``brain`` and its margin, in the head's own ``shape``."""
    spans = [
        np.flatnonzero(brain.mean(axis=others, dtype=np.float32) > LEAST_SECTION) for others in ((1, 2), (0, 2), (0, 1))
    ]
    if not all(span.size for span in spans):
        return None
    start, stop = np.transpose([(span[0], span[-1] + 1) for span in spans]) * np.divide(shape, brain.shape)
    middle, half = np.rint((start + stop) / 2), np.rint((1 + 2 * MARGIN) * (stop - start)) / 2
    start, stop = (np.clip(corner, 0, shape).astype(int).tolist() for corner in (middle - half, middle + half))
    return Box(tuple(start), tuple(stop), shape) if min(np.subtract(stop, start)) else None
