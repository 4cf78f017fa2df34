"""A small network that tells from a few slices of a stripped brain which sequence it is."""

from collections.abc import Sequence
from functools import cache
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from glioma_common.core.box import Box
from glioma_common.core.percentiles import percentiles
from glioma_common.core.sequences import SEQUENCES
from glioma_common.storage.files import read_tensors
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import fuse_conv_bn_eval

OTHER = "other"  # a brain, but none of the four: a phase image or a subtraction
NO_BRAIN = "no brain"  # noise, or a plain object
CLASSES = (*SEQUENCES, OTHER, NO_BRAIN)
WEIGHTS = Path(__file__).with_name("classifier.weights")  # written by tools/train_classifier.py
SIDE = 88
HEIGHTS = np.linspace(0.2, 0.75, 10)  # of the brain, from below


class SequenceClassifier(nn.Module):
    """Maps slices ``(B, slices, 2, SIDE, SIDE)`` to logits ``(B, classes)``. The slices' features are averaged."""

    def __init__(self, widths: Sequence[int] = (12, 24, 40, 40, 64)) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for (before, after), stride in zip(pairwise((2, *widths)), (1, 2, 2, 1, 2), strict=True):
            layers += [nn.Conv2d(before, after, 3, stride, 1, bias=False), nn.BatchNorm2d(after), nn.ReLU(inplace=True)]
        self.features = nn.Sequential(*layers)
        self.head = nn.Linear(2 * widths[-1], len(CLASSES))

    def forward(self, slices: Tensor) -> Tensor:
        maps = self.features(slices.flatten(0, 1).contiguous(memory_format=torch.channels_last))
        pooled = torch.cat([maps.mean(dim=(2, 3)), maps.amax(dim=(2, 3))], dim=1)  # a vessel is in few places
        return self.head(pooled.unflatten(0, slices.shape[:2]).mean(dim=1))


def brain_slices(values: np.ndarray, heights: np.ndarray = HEIGHTS) -> np.ndarray:
    """Cut axial slices ``(slices, X, Y)`` out of the box around a brain whose axes are in RAS order."""
    brain = values[(Box.around(values != 0) or Box.whole(values.shape)).slices]
    return np.moveaxis(brain[:, :, (heights * brain.shape[2]).astype(int)], 2, 0)


def as_input(slices: np.ndarray) -> Tensor:
    """Standardise the slices, stretch them to one size, so that a wrong voxel size is no matter, and add their mask."""
    values, inside = torch.as_tensor(slices, dtype=torch.float32), torch.as_tensor(slices != 0)
    if inside.sum() > 1:
        tissue = values[inside].clamp(*percentiles(slices[slices != 0], 0.5, 99.5))
        values = ((values - tissue.mean()) / tissue.std().clamp(min=1e-12)).clamp(-6, 6) * inside
    return functional.interpolate(torch.stack([values, inside.float()], dim=1), (SIDE, SIDE), mode="bilinear")


@torch.no_grad()
def classify(brains: Sequence[np.ndarray]) -> np.ndarray:
    """Return the logarithm of each brain's probability of each of ``CLASSES``, from its :func:`brain_slices`."""
    return _trained()(torch.stack([as_input(slices) for slices in brains])).log_softmax(dim=1).numpy()


@cache
def _trained() -> SequenceClassifier:
    with torch.device("meta"):  # drawing weights would disturb the seeded run that this is part of
        network = SequenceClassifier()
    network.load_state_dict(read_tensors(WEIGHTS), assign=True)
    layers = network.eval().features
    for index in range(0, len(layers), 3):  # folding each batch norm into its convolution saves a third of the time
        layers[index], layers[index + 1] = fuse_conv_bn_eval(layers[index], layers[index + 1]), nn.Identity()  # type: ignore[arg-type, type-var]
    return network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
