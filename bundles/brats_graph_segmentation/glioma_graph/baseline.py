"""The baseline of the ablations: MONAI's SegResNet, given zeros for what is missing."""

from collections.abc import Sequence
from typing import Any

from glioma_common.core.labels import TUMOUR
from glioma_common.core.sequences import SEQUENCES
from glioma_graph.network import GraphSegmenter
from monai.networks.nets import SegResNet
from torch import nn


class SegResNetBaseline(SegResNet):
    """A SegResNet with the batch norm and the starting prior that help the graph network in short runs.

    Args:
        window: the window that it is trained on.
        filters: the channels of the first level. 8 is MONAI's default; the zoo's BraTS bundle has 16.
    """

    def __init__(self, *, window: Sequence[int], filters: int = 8) -> None:
        super().__init__(init_filters=filters, in_channels=len(SEQUENCES), out_channels=len(TUMOUR), norm="batch")
        if len(window) != 3 or any(side < 8 or side % 8 for side in window):
            raise ValueError(f"window must be three multiples of 8, not {window}.")
        self.architecture = {"baseline": "SegResNet", "window": window, "filters": filters}
        nn.init.constant_(self.conv_final[-1].conv.bias, -3.0)


def described_network(baseline: str | None = None, **architecture: Any) -> nn.Module:
    """Build the network that the ``architecture`` of a ``model.json`` describes."""
    return SegResNetBaseline(**architecture) if baseline else GraphSegmenter(**architecture)
