"""The heterogeneous graph attention of Tao et al., equations 4 and 5."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class HeterogeneousAttention(nn.Module):
    """Multi-head graph attention with one ``W`` and one ``a`` for each sequence.

    Args:
        sequences: the number of groups of nodes.
        features: the length F of a node.
        heads: the number of heads, which are averaged.
        shared_weights: one ``W`` and ``a`` for all sequences, as in a plain graph attention network.
        dropout: the share of attention weights dropped in training.
        identity_start: ``W`` is the identity plus a learnt part that starts at 0, instead of starting at random.
    """

    def __init__(
        self,
        sequences: int,
        features: int,
        *,
        heads: int = 4,
        shared_weights: bool = False,
        dropout: float = 0.1,
        identity_start: bool = False,
    ) -> None:
        super().__init__()
        if heads < 1:
            raise ValueError(f"heads must be 1 or more, not {heads}.")
        groups = 1 if shared_weights else sequences
        self.identity_start = identity_start
        start = torch.zeros if identity_start else torch.randn
        self.projection = nn.Parameter(start(groups, heads, features, features) * features**-0.5)
        self.receiver_score = nn.Parameter(torch.randn(groups, heads, features) * features**-0.5)
        self.sender_score = nn.Parameter(torch.randn(groups, heads, features) * features**-0.5)
        self.dropout = nn.Dropout(dropout)

    def matrices(self) -> Tensor:
        """Return ``W`` for each sequence and head."""
        if not self.identity_start:
            return self.projection
        # Scaled, or the optimiser's noise in F × F entries would drown the identity.
        features = self.projection.shape[-1]
        return torch.eye(features, device=self.projection.device) + self.projection * features**-0.5

    def forward(self, nodes: Tensor, adjacency: Tensor, bias: Tensor) -> Tensor:
        """Map nodes ``(B, sequences, P, F)`` to their updates.

        The edges are ``(B, sequences * P, sequences * P)``, and ``bias`` is added to the logits of each.
        """
        sequences = nodes.shape[1]
        projected = torch.einsum("bmpf,mkgf->bkmpg", nodes, self.matrices().expand(sequences, -1, -1, -1))
        senders = projected.flatten(2, 3)
        # a·[x ‖ y] = a₁·x + a₂·y, so no nodes × nodes × F tensor is needed. Both halves are the receiver's.
        as_receiver = torch.einsum("bkmpg,mkg->bkmp", projected, self.receiver_score.expand(sequences, -1, -1))
        as_sender = torch.einsum("bkng,mkg->bkmn", senders, self.sender_score.expand(sequences, -1, -1))
        logits = F.leaky_relu(as_receiver[:, :, :, :, None] + as_sender[:, :, :, None, :], 0.2).flatten(2, 3)
        # The cut edges' logit is finite in half precision.
        weights = (logits + bias).masked_fill(~adjacency[:, None], -1e4).softmax(dim=-1)
        return F.elu((self.dropout(weights) @ senders).mean(dim=1)).reshape(nodes.shape)
