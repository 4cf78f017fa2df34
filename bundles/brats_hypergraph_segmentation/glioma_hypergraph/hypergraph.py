"""The cross-patient hypergraph: V' = Dv^-1/2 · H · We · De^-1 · Hᵀ · Dv^-1/2 · V."""

import torch
from glioma_hypergraph.neighbours import incidence_lists, slice_incidence
from torch import Tensor, nn


class HypergraphLayer(nn.Module):
    """Mixes each pixel's features with those of the pixels most like it, and fuses the mix with the original.

    In training, one hypergraph joins the whole batch, and so several patients. In evaluation each slice has its own,
    so that a result depends on no other slice.

    Args:
        channels: of the input and the output.
        mirror: add a second group of hyperedges, each of a pixel and its mirror image in the other hemisphere.
            A pixel's nearest neighbours are almost itself, so alone they tell it little.
    """

    def __init__(self, channels: int, mirror: bool = False) -> None:
        super().__init__()
        self.mirror = mirror
        # The number of hyperedges changes with the batch, so each one's weight is a function of its centre.
        self.edge_weight = nn.Linear(channels, 1)
        nn.init.zeros_(self.edge_weight.weight)
        nn.init.zeros_(self.edge_weight.bias)
        self.fuse = nn.Conv2d((3 if mirror else 2) * channels, channels, 1)

    def forward(self, features: Tensor) -> Tensor:
        """Map ``(B, C, H, W)`` to the same shape."""
        vertices = features.flatten(2).transpose(1, 2).to(self.edge_weight.weight.dtype)
        if torch.jit.is_scripting():
            mixed = self.propagate_by_slice(vertices)
        else:
            with torch.autocast(features.device.type, enabled=False):  # distances have to be exact
                mixed = self.propagate(vertices.flatten(0, 1)) if self.training else self.propagate_by_slice(vertices)
        mixed = mixed.reshape(vertices.shape).transpose(1, 2).reshape(features.shape)
        groups = [features, mixed.to(features.dtype)]
        if self.mirror:
            groups.append((features + features.flip(2)) / 2)  # the equation, for disjoint pairs of weight 1
        return self.fuse(torch.cat(groups, dim=1))

    def edge_weights(self, vertices: Tensor) -> Tensor:
        """Return We: positive, and exactly 1 before training."""
        return 2 * self.edge_weight(vertices).sigmoid()

    def propagate(self, vertices: Tensor) -> Tensor:
        """Apply the equation to one hypergraph of ``(N, C)`` vertices, in memory that grows linearly with N."""
        edges, members = incidence_lists(vertices)
        vertex_scale = torch.bincount(members)[:, None].to(vertices.dtype).rsqrt()
        edge_scale = self.edge_weights(vertices) / torch.bincount(edges)[:, None]
        size = (len(vertices), len(vertices))
        pairs, scales = torch.stack([edges, members]), vertex_scale[members, 0]
        gather = torch.sparse_coo_tensor(pairs, scales, size, check_invariants=False)  # Hᵀ · Dv^-1/2
        return torch.sparse.mm(gather.t(), edge_scale * torch.sparse.mm(gather, vertices))

    def propagate_by_slice(self, vertices: Tensor) -> Tensor:
        """Apply the equation to each of ``(B, N, C)`` small hypergraphs."""
        incidence = slice_incidence(vertices).to(vertices.dtype)
        vertex_scale = incidence.sum(dim=1)[:, :, None].rsqrt()
        edge_scale = self.edge_weights(vertices) / incidence.sum(dim=2, keepdim=True)
        return vertex_scale * (incidence.transpose(1, 2) @ (edge_scale * (incidence @ (vertex_scale * vertices))))
