"""Any network that maps four channels to three, in the place of the graph network."""

import torch
from glioma_common.core.sequences import SEQUENCES
from glioma_graph.network import GraphSegmenter
from torch import Tensor, nn


class _Unencoded(nn.Module):
    def forward(self, image: Tensor) -> list[Tensor]:
        return [image]


class PlainNetwork(nn.Module):
    """Gives ``network`` the parts of :class:`GraphSegmenter` that training and inference use.

    A sequence's only feature map is its image, and a missing one's is zero.
    """

    auxiliary_decoder = None

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network
        self.encoders = nn.ModuleList(_Unencoded() for _ in SEQUENCES)

    def fill_in(self, features: list[list[Tensor]], present: Tensor, complete: bool = False) -> list[Tensor]:
        return [torch.cat([image for (image,) in features], dim=1) * present[:, :, None, None, None]]

    def fuse(self, filled: list[Tensor]) -> Tensor:
        return self.network(filled[0])

    def graph_levels(self) -> list[int]:
        return []


def adapt(network: nn.Module) -> GraphSegmenter | PlainNetwork:
    return network if isinstance(network, GraphSegmenter) else PlainNetwork(network)
