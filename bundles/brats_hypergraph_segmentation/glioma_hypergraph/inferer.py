"""Predicting each sequence's slices, and fusing the sequences."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import torch
from glioma_common.core.box import Box
from glioma_common.core.labels import LabelSet
from glioma_common.core.sequences import Subset, channels_for
from glioma_common.prediction.inferer import SubsetInferer, brain_boxes
from glioma_common.prediction.runtime import Runtime
from glioma_hypergraph.fusion import UNMEASURED, FusionWeights
from glioma_hypergraph.network import path_of
from monai.inferers import SliceInferer
from torch import Tensor, nn
from torch.nn import functional as F

_SUSPECT = 0.3  # as a probability
_NEIGHBOURS_SHARE = 0.4


class FusingSliceInferer(SubsetInferer):
    """Slides over each sequence's axial slices, and takes a weighted mean of the probabilities.

    Args:
        window: the size of a slice's window. Smaller slices are padded.
        fusion: a weight for each learnt sequence and region. No other sequence is used.
        overlap: the least share of a window that the next one covers too.
        batch_size: slices in one pass; it does not change the result.
        runtime: the engine; plain PyTorch by default.
        sequences: those that the images were prepared for, if more than ``fusion`` has.
        second_look: mirror every other slice, and average each with its neighbours, which evens out streaks.
        skip_slices: predict every third slice, and the others only beside one that may have tumour.
    """

    model_settings = ("window", "fusion", "second_look", "skip_slices")

    def __init__(
        self,
        window: Sequence[int],
        fusion: FusionWeights,
        overlap: float = 0.25,
        batch_size: int = 8,
        runtime: Runtime | None = None,
        sequences: Sequence[str] = (),
        second_look: bool = False,
        skip_slices: bool = False,
    ) -> None:
        self.run, self.second_look, self.skip_slices = runtime or Runtime(), second_look, skip_slices
        self.fusion, self.channels = fusion, channels_for([*fusion, *sequences])
        self.slide = SliceInferer(
            roi_size=tuple(window), spatial_dim=0, sw_batch_size=batch_size, overlap=overlap, mode="gaussian"
        )

    def predict(self, image: Tensor, network: Any, subsets: Sequence[Subset]) -> Iterator[tuple[Subset, Tensor, Box]]:
        boxes = brain_boxes(image, self.channels)
        device = next(network.parameters()).device
        alone = {}
        for sequence in self.fusion.keys() & set().union(*subsets):
            slices = image[self.channels.index(sequence)][boxes[sequence].slices].permute(2, 0, 1)
            found = self._probabilities(slices.to(device, torch.float32), path_of(network, sequence))
            alone[sequence] = found.permute(0, 2, 3, 1).cpu()
        for subset in subsets:
            learnt = {sequence: alone[sequence] for sequence in subset if sequence in alone}
            if not learnt:
                raise ValueError(f"The model has learnt none of {', '.join(subset)}.")
            probabilities, box = self._fuse(learnt, boxes, image)
            yield subset, probabilities.logit(eps=1e-7), box

    def _probabilities(self, slices: Tensor, path: nn.Module) -> Tensor:
        """Map ``(Z, X, Y)`` to ``(regions, Z, X, Y)``."""
        segment = self._segment_near_tumour if self.skip_slices else self._segment
        if not self.second_look:
            return segment(slices, path)
        slices = slices.clone()
        slices[1::2] = slices[1::2].flip(1)
        found = segment(slices, path)
        found[:, 1::2] = found[:, 1::2].flip(2)
        padded = torch.cat([found[:, :1], found, found[:, -1:]], dim=1)
        return found.lerp_(padded[:, :-2].lerp(padded[:, 2:], 0.5), _NEIGHBOURS_SHARE)

    def _segment_near_tumour(self, slices: Tensor, path: nn.Module) -> Tensor:
        first = torch.arange(len(slices), device=slices.device) % 3 == min(len(slices) - 1, 1)
        sampled = self._segment(slices[first], path)
        found = slices.new_zeros(len(sampled), *slices.shape)
        found[:, first] = sampled
        nearby = F.max_pool1d(found.amax(dim=(0, 2, 3))[None], 5, stride=1, padding=2)[0]
        if (second := (nearby > _SUSPECT) & ~first).any():
            found[:, second] = self._segment(slices[second], path)
        return found

    def _segment(self, slices: Tensor, path: nn.Module) -> Tensor:
        return self.slide(slices[None, None].contiguous(), partial(self.run, path))[0].float().sigmoid()

    def _fuse(self, alone: dict[str, Tensor], boxes: dict[str, Box], image: Tensor) -> tuple[Tensor, Box]:
        box = Box.union(boxes[sequence] for sequence in alone)
        if len(alone) == 1:
            return next(iter(alone.values())), box
        regions = LabelSet.of_channels(len(next(iter(alone.values())))).regions
        total, weight = torch.zeros(2, len(regions), *box.shape)
        for sequence, probabilities in alone.items():
            own = boxes[sequence]
            # A sequence that covers only part of the brain has no say in the rest.
            covers = (image[self.channels.index(sequence)][own.slices] != 0).cpu().float()
            share = torch.tensor([self.fusion[sequence].get(name, UNMEASURED) for name in regions]).view(-1, 1, 1, 1)
            total[own.within(box)].addcmul_(probabilities, share * covers)
            weight[own.within(box)].addcmul_(share, covers)
        return total.div_(weight.clamp_(min=1e-30)), box
