"""The graph layer, which fits between the encoders and the decoder of any network."""

import torch
from glioma_graph.adjacency import dynamic_adjacency, full_adjacency, peers
from glioma_graph.attention import HeterogeneousAttention
from torch import Tensor, nn


class VirtualNodeGraph(nn.Module):
    """Pass messages between the feature maps of several sequences, and fill in those of missing ones.

    Each channel of each sequence is a node. From Tao, Pan, Guo and Yao, "Virtual Nodes Guided Dynamic Graph Neural
    Network for Brain Tumor Segmentation with Missing Modalities".

    Args:
        sequences: the number of inputs that may be missing.
        channels: the channels C of each sequence's feature map.
        features: the voxels (or pixels) F of each feature map.
        virtual_nodes: learnable nodes for each sequence; 0 is the paper's first ablation.
        dynamic_edges: false gives the paper's second ablation, a static graph that joins every pair.
        shared_weights: true gives the paper's third ablation, one ``W`` and ``a`` for all sequences.
        heads: attention heads.
        layers: rounds of attention.
        residual: add each update to its node, instead of replacing the node.
        dropout: attention dropout. Virtual nodes start at zero with equal edges, and only this makes them differ.
        identity_start: start ``W`` at the identity. It acts on positions, so a random one scrambles where things are.
        peer_bias: added to the attention logit between a channel and the same channel of each sequence. Without it,
            a missing node's few real senders start outvoted by all the virtual ones.
    """

    adjacency: Tensor
    edge_bias: Tensor

    def __init__(
        self,
        sequences: int,
        channels: int,
        features: int,
        *,
        virtual_nodes: int = 32,
        dynamic_edges: bool = True,
        shared_weights: bool = False,
        heads: int = 4,
        layers: int = 1,
        residual: bool = True,
        dropout: float = 0.1,
        identity_start: bool = False,
        peer_bias: float = 0.0,
    ) -> None:
        super().__init__()
        if virtual_nodes < 0:
            raise ValueError(f"virtual_nodes must be 0 or more, not {virtual_nodes}.")
        self.node_shape = [sequences, channels, features]
        self.dynamic_edges = dynamic_edges
        self.residual = residual
        self.virtual = nn.Parameter(torch.zeros(sequences, virtual_nodes, features))
        self.layers = nn.ModuleList(
            HeterogeneousAttention(
                sequences,
                features,
                heads=heads,
                shared_weights=shared_weights,
                dropout=dropout,
                identity_start=identity_start,
            )
            for _ in range(layers)
        )
        adjacency = full_adjacency(sequences, channels, virtual_nodes)
        self.register_buffer("adjacency", adjacency if dynamic_edges else torch.ones_like(adjacency), persistent=False)
        self.register_buffer("edge_bias", peer_bias * peers(sequences, channels, virtual_nodes), persistent=False)

    def is_larger_than(self, maps: Tensor) -> bool:
        return maps.shape[2] * maps.shape[3] * maps.shape[4] < self.node_shape[2]

    def forward(self, maps: Tensor, present: Tensor) -> Tensor:
        """Update ``maps`` of shape ``(B, sequences, C, *spatial)``; ``present`` is ``(B, sequences)`` booleans."""
        basic = maps.flatten(3)
        if not torch.jit.is_tracing() and list(basic.shape[1:]) != self.node_shape:
            raise ValueError(
                f"The graph was built for (sequences, channels, voxels) = {self.node_shape}, not {basic.shape[1:]}. "
                "Its weights fit one window size only."
            )
        channels = self.node_shape[1]
        basic = basic.masked_fill(~present[:, :, None, None], 0.0)
        nodes = torch.cat([basic, self.virtual.to(basic.dtype).expand(basic.shape[0], -1, -1, -1)], dim=2)
        adjacency = dynamic_adjacency(self.adjacency, present, channels) if self.dynamic_edges else self.adjacency[None]
        for layer in self.layers:
            update = layer(nodes, adjacency, self.edge_bias)
            nodes = nodes + update if self.residual else update
        return nodes[:, :, :channels].reshape(maps.shape)
