"""The hyperedges: each vertex with its K nearest others, where K is its degree when every K is 1.

Background makes many vertices equal, so two rules keep the result the same in every engine. Distances are taken
between vertices rounded to whole numbers, which float32 adds exactly in any order. And of equally near vertices the
first is the one that follows soonest, counting on from the centre and round from the end, so duplicates form a ring
and not one huge hyperedge.
"""

from itertools import combinations_with_replacement

import torch
from torch import Tensor

CANDIDATES = 16  # kept from the first search; only a vertex with a larger K is searched again
BLOCK = 512


def quantise(vertices: Tensor) -> Tensor:
    """Round ``(..., N, C)`` to whole numbers, so scaled that no squared distance passes 2²⁴."""
    vertices = vertices.detach().float()
    longest = vertices.square().sum(dim=-1, keepdim=True).amax(dim=-2, keepdim=True).sqrt().clamp(min=1e-12)
    # A power of two, so that a last-digit change in one vertex does not move every other's rounding.
    return (vertices * torch.pow(2.0, torch.log2(2000 / longest).floor())).round()


def incidence_lists(vertices: Tensor) -> tuple[Tensor, Tensor]:
    """Return ``(edges, members)``: vertex ``members[k]`` is in the hyperedge of vertex ``edges[k]``.

    There are at most 3N entries for ``(N, C)`` vertices, and no N×N matrix is held.
    """
    points, count = quantise(vertices), len(vertices)
    everyone = torch.arange(count, device=vertices.device)
    if count == 1:
        return everyone, everyone
    lengths = points.square().sum(dim=1)
    turns = everyone.repeat(2).unfold(0, count, 1)  # a view: row count - i counts on from vertex i

    def distances(centres: Tensor | slice, others: slice) -> Tensor:
        """Return squared distances times N, which leaves room to add the turn that breaks ties."""
        squares = torch.addmm(lengths[centres, None] + lengths[others], points[centres], points[others].T, alpha=-2)
        return squares.long().mul_(count)

    def nearest(centres: Tensor, k: int) -> Tensor:
        keys = distances(centres, slice(None)).add_(turns[count - centres])
        return keys.topk(k + 1, largest=False).indices  # the centre comes first

    kept = min(CANDIDATES, count - 1)
    best = everyone.new_full((count, kept + 1), 2**62)
    # Distances are symmetric, so each pair of blocks is multiplied once and serves both.
    for rows, columns in combinations_with_replacement([slice(i, i + BLOCK) for i in range(0, count, BLOCK)], 2):
        apart = distances(rows, columns)
        for own, others, keys in [(rows, columns, apart), (columns, rows, apart.T)][: 1 + (rows != columns)]:
            keys = turns[:, others].index_select(0, count - everyone[own]).add_(keys)
            best[own] = torch.cat([best[own], keys], dim=1).topk(kept + 1, largest=False).values
    candidates = (everyone[:, None] + best) % count
    k = (1 + torch.bincount(candidates[:, 1], minlength=count)).clamp(max=count - 1)
    searches = [(everyone[k <= kept], candidates[k <= kept])]
    searches += [(hubs, nearest(hubs, int(k[hubs].max()))) for hubs in everyone[k > kept].split(64) if len(hubs)]
    edges, members = [], []
    for centres, found in searches:
        inside = torch.arange(found.shape[1], device=vertices.device) <= k[centres, None]
        edges.append(centres[:, None].expand_as(found)[inside])
        members.append(found[inside])
    return torch.cat(edges), torch.cat(members)


def slice_incidence(vertices: Tensor) -> Tensor:
    """Return the same hyperedges for each of ``(B, N, C)`` small graphs, as ``[b, edge, member]`` zeros and ones.

    Its shapes do not depend on the values, so it exports to TorchScript and ONNX.
    """
    points, count = quantise(vertices), vertices.shape[1]
    # Until the end, a column is an edge: OpenVINO sorts columns six times faster than rows.
    index = torch.arange(count, device=vertices.device)
    offset = (index[:, None] - index[None, :]).float()
    own, earlier = (offset == 0).float(), (offset < 0).float()
    distances = points.square().sum(dim=2, keepdim=True) - 2 * points @ points.transpose(1, 2) + own * 2.0**30

    turn = offset + earlier * count
    nearest_turn = turn + (distances > distances.amin(dim=1, keepdim=True)).float() * count
    first = (nearest_turn == nearest_turn.amin(dim=1, keepdim=True)).float()
    k = (1 + first.sum(dim=2)).clamp(max=count - 1)[:, None, :]

    kth = distances.sort(dim=1)[0].gather(1, (k - 1).clamp(min=0).long())
    nearer, tied = (distances < kth).float(), (distances == kth).float()
    place = tied.cumsum(dim=1) - (tied * earlier).sum(dim=1, keepdim=True) + earlier * tied.sum(dim=1, keepdim=True)
    return (own + nearer + tied * (place <= k - nearer.sum(dim=1, keepdim=True)).float()).clamp(max=1).transpose(1, 2)
