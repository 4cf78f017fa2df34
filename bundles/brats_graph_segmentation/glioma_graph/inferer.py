"""Sliding the window over the brain."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial

import torch
from monai.inferers import SlidingWindowInfererAdapt
from torch import Tensor

from glioma_common.images.box import Box
from glioma_common.prediction.inferer import SubsetInferer, brain_boxes
from glioma_common.sequences import SEQUENCES, Subset
from glioma_graph.network import GraphSegmenter


def predict_window(network: GraphSegmenter, subsets: Sequence[Subset], windows: Tensor) -> Tensor:
    """Return the logits ``(B, 3 * subsets, ...)``. Each sequence in use is encoded once, and the others never."""
    used = {sequence for subset in subsets for sequence in subset}
    encoded = {
        index: network.encoders[index](windows[:, index : index + 1])
        for index, sequence in enumerate(SEQUENCES)
        if sequence in used
    }
    stand_in = next(iter(encoded.values()))  # decode zeroes what is absent
    features = [encoded.get(index, stand_in) for index in range(len(SEQUENCES))]
    present = torch.tensor([[sequence in subset for sequence in SEQUENCES] for subset in subsets], device=windows.device)
    logits = [network.decode(features, row.expand(len(windows), -1)) for row in present]
    return torch.cat(logits, dim=1) if len(logits) > 1 else logits[0]


class GraphInferer(SubsetInferer):
    """Crops to the brain that a subset's sequences show, and blends the windows' logits.

    Args:
        window: the network's window. Smaller images are padded.
        overlap: the least share of a window that the next one covers too.
        mode: how windows are blended, ``gaussian`` or ``constant``.
        batch_size: windows in one pass.
    """

    def __init__(self, window: Sequence[int], overlap: float = 0.125, mode: str = "gaussian", batch_size: int = 2) -> None:
        # The adaptive form stitches on the CPU when the GPU's memory is short.
        self.slide = SlidingWindowInfererAdapt(tuple(window), batch_size, overlap, mode, cache_roi_weight_map=True)

    def predict(
        self, image: Tensor, network: GraphSegmenter, subsets: Sequence[Subset]
    ) -> Iterator[tuple[Subset, Tensor, Box]]:
        boxes = brain_boxes(image)
        by_crop = defaultdict(list)
        for subset in subsets:
            by_crop[Box.union(boxes[sequence] for sequence in subset)].append(subset)
        device = next(network.parameters()).device
        for box, group in by_crop.items():
            crop = image[None, :, *box.slices].to(device, torch.float32)
            logits = self.slide(crop, partial(predict_window, network, group))
            for subset, subset_logits in zip(group, logits[0].split(3), strict=True):  # type: ignore[index]
                yield subset, subset_logits.sigmoid(), box
