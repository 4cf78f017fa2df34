"""Predicting each sequence's slices, and fusing the sequences."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from statistics import fmean
from typing import Any

import torch
from glioma_common.core.box import Box
from glioma_common.core.labels import TUMOUR, LabelSet
from glioma_common.core.sequences import Subset, channels_for
from glioma_common.prediction.inferer import SubsetInferer, brain_boxes
from glioma_common.prediction.runtime import Runtime
from glioma_hypergraph.fusion import UNMEASURED, FusionWeights, checked_rules
from glioma_hypergraph.network import path_of
from monai.inferers import SliceInferer
from scipy.special import logit
from torch import Tensor, nn
from torch.nn import functional as F

_CORE, _WHOLE = TUMOUR.channel("TC"), TUMOUR.channel("WT")
_SUSPECT = 0.3  # as a probability
_NEIGHBOURS_SHARE = 0.4


class FusingSliceInferer(SubsetInferer):
    """Slides over each sequence's axial slices, and takes a weighted mean of the probabilities.

    Args:
        window: the size of a slice's window. Smaller slices are padded.
        fusion: a weight for each learnt sequence and region. No other sequence is used.
        overlap: the least share of a window that the next one covers too.
        batch_size: slices in one pass, which does not change the result; by default 8, or 64 in OpenVINO.
        runtime: the engine; plain PyTorch by default.
        sequences: those that the images were prepared for, if more than ``fusion`` has.
        second_look: mirror every other slice, and average each with its neighbours, which evens out streaks.
        skip_slices: predict every third slice, and the others only beside one that may have tumour.
        fusion_rules: with ``core_within_tumour``, each sequence decides on the core only as far as it sees tumour:
            P(TC) = P(WT) · Σ w·P(TC) / Σ w·P(WT), with the core's weights. ``thresholds`` gives, by sequence and
            region, the probability that is to become 0.5. A subset takes the weighted mean of their logits.
    """

    model_settings = ("window", "fusion", "fusion_rules", "second_look", "skip_slices")

    def __init__(
        self,
        window: Sequence[int],
        fusion: FusionWeights,
        overlap: float = 0.25,
        batch_size: int | None = None,
        runtime: Runtime | None = None,
        sequences: Sequence[str] = (),
        second_look: bool = False,
        skip_slices: bool = False,
        fusion_rules: Mapping[str, Any] | None = None,
    ) -> None:
        self.fusion_rules = checked_rules(fusion_rules or {})
        self.run, self.second_look, self.skip_slices = runtime or Runtime(), second_look, skip_slices
        self.window = window
        self.fusion, self.channels = fusion, channels_for([*fusion, *sequences])
        batch_size = batch_size or (64 if self.run.name == "openvino" else 8)  # it holds only those that are running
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
            logits = probabilities.logit(eps=1e-7)
            for channel, region in enumerate(TUMOUR.regions):
                if offset := self._threshold_logit(region, list(learnt)):
                    logits[channel] -= offset
            yield subset, logits, box

    def _threshold_logit(self, region: str, sequences: list[str]) -> float:
        by_sequence = self.fusion_rules.get("thresholds", {})
        thresholds = [by_sequence.get(sequence, {}).get(region, 0.5) for sequence in sequences]
        return fmean(logit(thresholds), [self.fusion[sequence][region] for sequence in sequences])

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
        (rows, columns), (window_rows, window_columns) = slices.shape[1:], self.window
        if rows > window_rows or columns > window_columns:
            return self.slide(slices[None, None].contiguous(), partial(self.run, path))[0].float().sigmoid()
        # Most brains fit one window. There is nothing to blend then, which MONAI's inferer would take time for.
        top, left = (window_rows - rows) // 2, (window_columns - columns) // 2
        windows = F.pad(slices[:, None], (left, window_columns - columns - left, top, window_rows - rows - top))
        batches = (self.run(path, batch) for batch in windows.split(self.slide.sw_batch_size))
        logits = torch.cat([batch[..., top : top + rows, left : left + columns].float() for batch in batches])
        return logits.sigmoid_().transpose(0, 1)

    def _fuse(self, alone: dict[str, Tensor], boxes: dict[str, Box], image: Tensor) -> tuple[Tensor, Box]:
        box = Box.union(boxes[sequence] for sequence in alone)
        if len(alone) == 1:
            return next(iter(alone.values())), box
        regions = LabelSet.of_channels(len(next(iter(alone.values())))).regions
        # Slice after slice in memory, as the probabilities are, which makes the sums faster.
        total, weight = torch.zeros(2, len(regions), box.shape[2], *box.shape[:2]).movedim(2, -1)
        core_within_tumour = self.fusion_rules.get("core_within_tumour")
        tumour_seen = torch.zeros_like(total[_CORE])  # by the sequences that decide on the core
        for sequence, probabilities in alone.items():
            own = boxes[sequence]
            # A sequence that covers only part of the brain has no say in the rest.
            covers = torch.empty_like(probabilities[0]).copy_(image[self.channels.index(sequence)][own.slices] != 0)
            for channel, region in enumerate(regions):
                share = self.fusion[sequence].get(region, UNMEASURED)
                total[channel][own.within(box)].addcmul_(probabilities[channel], covers, value=share)
                weight[channel][own.within(box)].add_(covers, alpha=share)
            if core_within_tumour:
                seen = probabilities[_WHOLE].maximum(probabilities[_CORE])
                tumour_seen[own.within(box)].addcmul_(seen, covers, value=self.fusion[sequence]["TC"])
        total.div_(weight.clamp_(min=1e-30))
        if core_within_tumour:
            total[_CORE].mul_(total[_WHOLE]).div_(tumour_seen.div_(weight[_CORE]).clamp_(min=1e-4))
        return total.contiguous(), box
