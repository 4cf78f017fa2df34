"""Sliding the window over the brain."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from typing import cast

import numpy as np
import torch
from glioma_common.core.box import Box
from glioma_common.core.sequences import SEQUENCES, Subset
from glioma_common.prediction.inferer import SubsetInferer, brain_boxes
from glioma_common.prediction.runtime import LARGE_WINDOW, Runtime
from glioma_graph.adapter import adapt
from monai.inferers import SlidingWindowInfererAdapt
from monai.networks import eval_mode
from torch import Tensor, nn
from torch.nn import functional as F

_AXIAL_PLANE = (2, 3)


class FusedDecoder(nn.Module):
    """The network from its encoders' maps on, with the flat arguments that other engines need."""

    def __init__(self, network: nn.Module, complete: bool) -> None:
        super().__init__()
        self.network, self.complete = adapt(network), complete

    def forward(self, present: Tensor, *maps: Tensor) -> Tensor:
        levels = len(maps) // len(SEQUENCES)
        features = [list(maps[start : start + levels]) for start in range(0, len(maps), levels)]
        return self.network.fuse(self.network.fill_in(features, present > 0, self.complete))


class GraphInferer(SubsetInferer):
    """Crops to the brain that a subset's sequences show, and blends the windows' logits.

    Args:
        window: the network's window. Smaller images are padded.
        overlap: the least share of a window that the next one covers too.
        mode: how windows are blended, ``gaussian`` or ``constant``.
        batch_size: windows in one pass; by default two, or one if they are large.
        runtime: the engine; plain PyTorch by default.
        second_look: average with a second prediction, of windows centred on the tumour and turned by half a circle.
        narrow_second_look: where the tumour is at most a quarter of a window too long for a row of windows, its two
            tips get no second look.
        spare_voxels: where a brain is at most this much too long for a row of windows, its two tips get the logits
            of their neighbours. Another row would take up to twice the time.
    """

    model_settings = ("window", "second_look", "narrow_second_look", "spare_voxels")

    def __init__(
        self,
        window: Sequence[int],
        overlap: float = 0.125,
        mode: str = "gaussian",
        batch_size: int | None = None,
        runtime: Runtime | None = None,
        second_look: bool = False,
        narrow_second_look: bool = False,
        spare_voxels: int = 0,
    ) -> None:
        self.narrow_second_look, self.spare_voxels = narrow_second_look, spare_voxels
        self.run, self.window, self.second_look = runtime or Runtime(), window, second_look
        self._decoders: dict[nn.Module, list[FusedDecoder]] = {}
        batch_size = batch_size or (1 if math.prod(window) > LARGE_WINDOW else 2)
        # The adaptive form stitches on the CPU when the GPU's memory is short.
        self.slide = SlidingWindowInfererAdapt(tuple(window), batch_size, overlap, mode, cache_roi_weight_map=True)

    def predict(
        self, image: Tensor, network: nn.Module, subsets: Sequence[Subset]
    ) -> Iterator[tuple[Subset, Tensor, Box]]:
        boxes = brain_boxes(image)
        by_crop = defaultdict(list)
        for subset in subsets:
            by_crop[Box.union(boxes[sequence] for sequence in subset)].append(subset)
        device = next(network.parameters()).device
        for box, group in by_crop.items():
            crop = image[None, :, *box.slices].to(device, torch.float32)
            for subset, logits in zip(group, self._slide_without_tips(crop, network, group), strict=True):
                if self.second_look:
                    self._look_again(crop, network, subset, logits)
                yield subset, logits[0], box

    def warm_up(self, network: nn.Module, subset: Subset) -> None:
        if self.run.name == "openvino":  # which compiles each part on first use
            with eval_mode(network):
                windows = torch.zeros(self.slide.sw_batch_size, len(SEQUENCES), *self.window)
                self.predict_windows(network, [subset], windows)

    def _slide_without_tips(self, image: Tensor, network: nn.Module, subsets: Sequence[Subset]) -> Iterator[Tensor]:
        """Yield each subset's logits. Of several it is a copy, so that keeping one does not keep all in memory."""
        whole = Box.whole(image.shape[2:])
        inner = self._without_tips(whole, self.spare_voxels)
        ends = np.c_[inner.start, np.subtract(whole.stop, inner.stop)][::-1].ravel().tolist()
        for logits in self._slide(image[inner.within(whole)], network, subsets).chunk(len(subsets), dim=1):
            yield F.pad(logits, ends, mode="replicate") if any(ends) or len(subsets) > 1 else logits

    def _without_tips(self, box: Box, spare_voxels: int | np.ndarray) -> Box:
        """Shorten the box at both ends of each axis along which that saves a row of windows."""
        steps = np.multiply(self.window, np.subtract(1, self.slide.overlap)).astype(int).clip(min=1)
        excess = np.subtract(box.shape, self.window).clip(min=0) % steps
        excess[excess > spare_voxels] = 0
        start, stop = box.start + excess // 2, box.stop - (excess - excess // 2)
        return Box(tuple(start.tolist()), tuple(stop.tolist()), box.grid_shape)

    def _slide(self, image: Tensor, network: nn.Module, subsets: Sequence[Subset]) -> Tensor:
        return cast(Tensor, self.slide(image, partial(self.predict_windows, network, subsets)))

    def _look_again(self, crop: Tensor, network: nn.Module, subset: Subset, logits: Tensor) -> None:
        tumour = Box.around((logits[0].amax(dim=0) > 0).cpu().numpy(), margin=2)
        if tumour is not None:
            spare_voxels = np.floor_divide(self.window, 4) if self.narrow_second_look else 0
            view = self._without_tips(tumour.grown_to(self.window), spare_voxels).within(Box.whole(tumour.grid_shape))
            turned = self._slide(crop[view].flip(_AXIAL_PLANE), network, [subset])
            logits[view].lerp_(turned.flip(_AXIAL_PLANE).to(logits.device), 0.5)

    def predict_windows(self, network: nn.Module, subsets: Sequence[Subset], windows: Tensor) -> Tensor:
        """Return the subsets' logits, joined along the channels. Each sequence in use is encoded once.

        They are one tensor, since MONAI keeps only the first of several outputs when the GPU's memory is short.
        """
        rows = windows.new_tensor([[sequence in subset for sequence in SEQUENCES] for subset in subsets])
        decoders = self._decoders.setdefault(network, [FusedDecoder(network, complete) for complete in (False, True)])
        calls = {
            sequence: (decoders[0].network.encoders[index], windows[:, index : index + 1])
            for index, sequence in enumerate(SEQUENCES)
            if any(sequence in subset for subset in subsets)
        }
        encoded = dict(zip(calls, self.run.side_by_side(calls.values()), strict=True))
        stand_in = next(iter(encoded.values()))  # the decoder zeroes what is absent
        maps = [level for sequence in SEQUENCES for level in encoded.get(sequence, stand_in)]
        logits = [self.run(decoders[bool(row.all())], row.expand(len(windows), -1), *maps).float() for row in rows]
        return torch.cat(logits, dim=1) if len(logits) > 1 else logits[0]
