import math
from itertools import product

import pytest
import torch
from glioma_common.core.sequences import SEQUENCES, SUBSETS
from glioma_graph import VirtualNodeGraph
from glioma_graph.adjacency import dynamic_adjacency, full_adjacency
from glioma_graph.attention import HeterogeneousAttention

BASIC, VIRTUAL, FEATURES = 3, 2, 4


def presence(subset):
    return torch.tensor([[sequence in subset for sequence in SEQUENCES]])


def algorithm_1(subset, virtual):
    nodes = list(product(SEQUENCES, range(BASIC + virtual)))
    e = {}
    for a, b in product(nodes, nodes):
        (m, i), (n, j) = a, b
        if m == n:
            e[a, b] = e[b, a] = 1
        elif i < BASIC and j < BASIC:
            e[a, b] = e[b, a] = int(i == j)
        elif i < BASIC:
            e[a, b], e[b, a] = 1, 0
        elif j < BASIC:
            e[a, b], e[b, a] = 0, 1
        else:
            e[a, b] = e[b, a] = 0
    for node, missing in product(nodes, nodes):
        if missing[0] not in subset and missing[1] < BASIC:
            e[node, missing] = 0
    return [[bool(e[a, b]) for b in nodes] for a in nodes]


def equations_4_and_5(layer, nodes, edges):
    """One node, one head and one neighbour at a time."""
    sequences, per_sequence, _ = nodes.shape
    groups, heads = layer.projection.shape[:2]
    updates = torch.zeros_like(nodes)
    for m, i in product(range(sequences), range(per_sequence)):
        neighbours = [divmod(j, per_sequence) for j, joined in enumerate(edges[m * per_sequence + i]) if joined]
        for k in range(heads):
            a = torch.cat([layer.receiver_score[m % groups, k], layer.sender_score[m % groups, k]])
            own = layer.projection[m % groups, k] @ nodes[m, i]
            others = [layer.projection[n % groups, k] @ nodes[n, j] for n, j in neighbours]
            logits = [float(a @ torch.cat([own, other])) for other in others]
            scores = [math.exp(logit if logit > 0 else 0.2 * logit) for logit in logits]
            updates[m, i] += (
                sum(score / sum(scores) * other for score, other in zip(scores, others, strict=True)) / heads
            )
    return torch.where(updates > 0, updates, updates.expm1())


@pytest.mark.parametrize("virtual", [0, VIRTUAL])
@pytest.mark.parametrize("subset", SUBSETS, ids="+".join)
def test_adjacency_is_algorithm_1(subset, virtual):
    edges = dynamic_adjacency(full_adjacency(4, BASIC, virtual), presence(subset), BASIC)
    assert edges[0].tolist() == algorithm_1(subset, virtual)


@torch.no_grad()
@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize("subset", [("t1",), ("flair", "t2"), SEQUENCES], ids="+".join)
def test_attention_is_equations_4_and_5(subset, shared):
    torch.manual_seed(0)
    layer = HeterogeneousAttention(4, FEATURES, heads=3, shared_weights=shared).double().eval()
    nodes, edges = torch.randn(4, BASIC + VIRTUAL, FEATURES, dtype=torch.float64), algorithm_1(subset, VIRTUAL)
    assert len(layer.projection) == (1 if shared else 4)
    torch.testing.assert_close(layer(nodes[None], torch.tensor([edges]), 0)[0], equations_4_and_5(layer, nodes, edges))


@torch.no_grad()
@pytest.mark.parametrize(("dynamic", "residual"), [(True, True), (True, False), (False, True)])
def test_layer_zeroes_missing_nodes_and_returns_the_basic_ones(dynamic, residual):
    layer = VirtualNodeGraph(4, BASIC, FEATURES, virtual_nodes=VIRTUAL, dynamic_edges=dynamic, residual=residual)
    layer = layer.double().eval()
    assert not layer.virtual.any()
    layer.virtual.normal_()
    maps, subset = torch.randn(1, 4, BASIC, 2, 2, dtype=torch.float64), ("t1", "t2")
    nodes = torch.cat([maps[0].flatten(2) * presence(subset)[0, :, None, None], layer.virtual], dim=1)
    edges = algorithm_1(subset, VIRTUAL) if dynamic else [[True] * 20] * 20
    expected = equations_4_and_5(layer.layers[0], nodes, edges) + residual * nodes
    maps[0, 0] = torch.nan
    torch.testing.assert_close(layer(maps, presence(subset))[0].flatten(2), expected[:, :BASIC])


@torch.no_grad()
def test_with_an_identity_start_and_a_peer_bias_a_missing_map_starts_as_the_present_ones_mean():
    layer = VirtualNodeGraph(4, BASIC, FEATURES, virtual_nodes=VIRTUAL, identity_start=True, peer_bias=30).eval()
    layer.layers[0].sender_score.zero_()
    maps = torch.rand(1, 4, BASIC, FEATURES)
    torch.testing.assert_close(layer(maps, presence(("t1", "t2")))[0, 0], (maps[0, 1] + maps[0, 3]) / 2)


def test_half_precision_stays_finite():
    layer = VirtualNodeGraph(4, BASIC, FEATURES, layers=2).half().eval()
    assert layer(torch.randn(1, 4, BASIC, FEATURES).half(), presence(["t1"])).isfinite().all()


def test_another_window_size_is_refused():
    with pytest.raises(ValueError, match="one window size"):
        VirtualNodeGraph(2, 3, 4)(torch.zeros(1, 2, 3, 5), torch.ones(1, 2, dtype=torch.bool))
