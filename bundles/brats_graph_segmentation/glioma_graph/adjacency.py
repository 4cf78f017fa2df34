"""Who receives from whom: Algorithm 1 of Tao et al."""

import torch
from torch import Tensor


def full_adjacency(sequences: int, basic_nodes: int, virtual_nodes: int) -> Tensor:
    """Return the edges when no sequence is missing: ``[i, j]`` is true if node i receives from node j.

    Nodes are ordered by sequence, and within a sequence the basic nodes come before the virtual ones.
    """
    per_sequence = basic_nodes + virtual_nodes
    node = torch.arange(sequences * per_sequence)
    sequence, position = node // per_sequence, node % per_sequence
    basic = position < basic_nodes
    same_sequence = sequence[:, None] == sequence[None, :]
    same_position = position[:, None] == position[None, :]
    return same_sequence | (basic[:, None] & (same_position | ~basic[None, :]))


def peers(sequences: int, basic_nodes: int, virtual_nodes: int) -> Tensor:
    """Return which pairs of nodes are the same basic node of their sequences, ordered as in :func:`full_adjacency`."""
    position = torch.arange(basic_nodes + virtual_nodes).repeat(sequences)
    return (position[:, None] == position[None, :]) & (position < basic_nodes)


def dynamic_adjacency(adjacency: Tensor, present: Tensor, basic_nodes: int) -> Tensor:
    """Cut every edge that leaves a basic node of a missing sequence.

    ``adjacency`` is ``(N, N)``, from :func:`full_adjacency`. ``present`` is ``(B, sequences)`` booleans, and the result
    ``(B, N, N)``.
    """
    virtual = torch.arange(adjacency.shape[0] // present.shape[1], device=present.device) >= basic_nodes
    sends = (present[:, :, None] | virtual).flatten(1)
    return adjacency & sends[:, None, :]
