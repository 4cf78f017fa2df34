"""The hyperedges: each vertex with its K nearest others, where K is its degree when every K is 1.

Background makes many vertices equal, so two rules keep the result the same in every engine. Distances are taken
between vertices rounded to whole numbers, which float32 adds exactly in any order. And of equally near vertices the
first is the one that follows soonest, counting on from the centre and round from the end, so duplicates form a ring
and not one huge hyperedge.
"""

import torch
from torch import Tensor

CANDIDATES = 16  # kept from the first search; only a vertex with a larger K is searched again
BLOCK_ELEMENTS = 2**20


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
    block = max(BLOCK_ELEMENTS // count, 64)

    def nearest(centres: Tensor, k: int) -> Tensor:
        # The centre's own length is the same along a row, so it cannot change the order.
        distances = torch.addmm(lengths, points[centres], points.T, alpha=-2).long()
        keys = distances.mul_(count).add_((everyone - centres[:, None]).remainder_(count))
        return keys.topk(k + 1, largest=False).indices  # the centre comes first

    kept = min(CANDIDATES, count - 1)
    candidates = torch.cat([nearest(centres, kept) for centres in everyone.split(block)])
    k = (1 + torch.bincount(candidates[:, 1], minlength=count)).clamp(max=count - 1)
    searches = [(everyone[k <= kept], candidates[k <= kept])]
    searches += [(hubs, nearest(hubs, int(k[hubs].max()))) for hubs in everyone[k > kept].split(block) if len(hubs)]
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
    index = torch.arange(count, device=vertices.device)
    offset = (index[None, :] - index[:, None]).float()
    own, earlier = (offset == 0).float(), (offset < 0).float()
    distances = points.square().sum(dim=2)[:, None, :] - 2 * points @ points.transpose(1, 2) + own * 2.0**30

    turn = offset + earlier * count
    nearest_turn = turn + (distances > distances.amin(dim=2, keepdim=True)).float() * count
    first = (nearest_turn == nearest_turn.amin(dim=2, keepdim=True)).float()
    k = (1 + first.sum(dim=1)).clamp(max=count - 1)[:, :, None]

    kth = distances.sort(dim=2)[0].gather(2, (k - 1).clamp(min=0).long())
    nearer, tied = (distances < kth).float(), (distances == kth).float()
    place = tied.cumsum(dim=2) - (tied * earlier).sum(dim=2, keepdim=True) + earlier * tied.sum(dim=2, keepdim=True)
    return (own + nearer + tied * (place <= k - nearer.sum(dim=2, keepdim=True)).float()).clamp(max=1)
