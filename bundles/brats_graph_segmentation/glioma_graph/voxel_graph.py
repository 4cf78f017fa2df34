"""The graph's attention voxel by voxel, for the skip connections, where the detail is."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class VoxelGraph(nn.Module):
    """Fills in the features of missing sequences from those of the present ones at the same voxel.

    At each voxel, a sequence's channels are one node. A missing node attends, as in equations 4 and 5 of Tao et al., to
    the present nodes and to its own virtual node. Its sequence's own matrix then turns the message into its features.

    Args:
        sequences: the number of inputs that may be missing.
        channels: the channels of each sequence's feature map.
    """

    def __init__(self, sequences: int, channels: int) -> None:
        super().__init__()
        # As in the bottleneck's graph, each matrix is the identity plus a scaled, learnt part.
        self.send = nn.Parameter(torch.zeros(sequences, channels, channels))
        self.receive = nn.Parameter(torch.zeros(sequences, channels, channels))
        self.virtual = nn.Parameter(torch.zeros(sequences, channels))
        self.score = nn.Parameter(torch.zeros(sequences, channels))

    def forward(self, maps: Tensor, present: Tensor) -> Tensor:
        """Fill in ``maps``, ``(sequences, B, voxels, C)``, where ``present``, ``(B, sequences)``, is false."""
        channels = maps.shape[-1]
        scale, identity = channels**-0.5, torch.eye(channels, device=maps.device)
        known = present.T[:, :, None, None]
        sent = (maps.flatten(1, 2) @ (identity + scale * self.send)).reshape(maps.shape)
        # A missing node is zero, so its own half of the score is too.
        logits = F.leaky_relu(sent @ (scale * self.score.T), 0.2).masked_fill(~known, -1e4)
        own = F.leaky_relu(scale * (self.virtual * self.score).sum(dim=1), 0.2).to(logits.dtype)
        weights = torch.cat([logits, own.expand_as(logits[:1])]).softmax(dim=0)
        messages = weights[:-1].permute(1, 2, 3, 0) @ sent.permute(1, 2, 0, 3) + weights[-1, ..., None] * self.virtual
        filled = messages.permute(2, 0, 1, 3).flatten(1, 2) @ (identity + scale * self.receive)
        return torch.where(known, maps, F.elu(filled).reshape(maps.shape).to(maps.dtype))
