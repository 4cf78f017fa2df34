import pytest
import torch
from glioma_hypergraph import CHSNet, HypergraphLayer
from glioma_hypergraph.neighbours import incidence_lists, quantise, slice_incidence


def plain_incidence(points):
    """H[vertex, hyperedge], by two searches with sorted lists."""
    count, distances = len(points), (points[:, None].double() - points[None].double()).square().sum(dim=2).tolist()

    def search(ks):
        incidence = torch.eye(count, dtype=torch.float64)
        for centre, k in enumerate(ks):
            others = sorted(set(range(count)) - {centre}, key=lambda j: (distances[centre][j], (j - centre) % count))
            incidence[others[:k], centre] = 1
        return incidence

    return search(search([1] * count).sum(dim=1).int().tolist())


def plain_equation(layer, vertices):
    h = plain_incidence(quantise(vertices))
    dv, de, we = h.sum(dim=1).pow(-0.5).diag(), h.sum(dim=0).pow(-1).diag(), layer.edge_weights(vertices)[:, 0].diag()
    return dv @ h @ we @ de @ h.T @ dv @ vertices


def make_vertices(kind):
    torch.manual_seed(0)
    vertices = torch.randn(60, 48, dtype=torch.float64)
    if kind == "background":
        vertices[torch.rand(60) < 0.6] = vertices[0].clone()
    elif kind == "hub":  # nearest to nearly every other vertex
        vertices[7] = 0
    elif kind == "blank":
        vertices.zero_()
    return vertices[: {"one": 1, "two": 2}.get(kind)]


KINDS = ["noise", "background", "hub", "blank", "one", "two"]


@pytest.mark.parametrize("form", ["across the batch", "by slice"])
@pytest.mark.parametrize("kind", KINDS)
def test_values_and_gradients_are_the_equations(kind, form):
    vertices, layer = make_vertices(kind).requires_grad_(), HypergraphLayer(48).double()
    torch.nn.init.normal_(layer.edge_weight.weight, std=0.2)
    found = layer.propagate(vertices) if form == "across the batch" else layer.propagate_by_slice(vertices[None])[0]
    expected, direction = plain_equation(layer, vertices), torch.randn_like(vertices)
    torch.testing.assert_close(found, expected)
    inputs = [vertices, *layer.edge_weight.parameters()]
    torch.testing.assert_close(*(torch.autograd.grad(output, inputs, direction) for output in (found, expected)))


def test_mirror_edges_are_the_equation_on_pairs_of_pixels():
    layer, features = HypergraphLayer(5, mirror=True), torch.randn(1, 5, 4, 3)
    layer.fuse = torch.nn.Identity()
    h = torch.zeros(4, 3, 2, 3)  # a pixel, and a hyperedge for each pixel of one hemisphere
    for x in range(4):
        h[x, :, min(x, 3 - x)] = torch.eye(3)
    h = h.reshape(12, 6)
    dv, de = h.sum(dim=1).pow(-0.5).diag(), h.sum(dim=0).pow(-1).diag()
    torch.testing.assert_close(layer(features)[0, 10:].flatten(1).T, dv @ h @ de @ h.T @ dv @ features[0].flatten(1).T)


def test_rounding_swaps_only_neighbours_that_are_nearly_as_near():
    vertices = make_vertices("noise")
    inside, distances = slice_incidence(vertices[None])[0].bool(), torch.cdist(vertices, vertices)
    farthest_member = distances.masked_fill(~inside, 0).amax(dim=1)
    nearest_other = distances.masked_fill(inside, torch.inf).amin(dim=1)
    assert (farthest_member < 1.002 * nearest_other).all()


def test_near_ties_give_the_hyperedges_of_ties():
    vertices = make_vertices("background")
    jittered = vertices + 1e-7 * torch.randn_like(vertices)
    assert torch.equal(slice_incidence(vertices[None]), slice_incidence(jittered[None]))


def test_duplicates_make_small_hyperedges_in_every_block():
    vertices = torch.randn(3000, 8)
    vertices[100:] = 0
    edges, members = incidence_lists(vertices)
    assert len(edges) == 3 * 3000
    assert edges.bincount().max() < 10
    dense = torch.zeros(3000, 3000).index_put_((edges, members), torch.tensor(1.0))
    assert torch.equal(dense, slice_incidence(vertices[None])[0])


def test_hyperedge_weights_start_at_exactly_one():
    assert (HypergraphLayer(5).edge_weights(torch.randn(9, 5)) == 1).all()


def test_patients_are_joined_in_training_only():
    torch.manual_seed(0)
    layer, batch = HypergraphLayer(4), torch.randn(3, 4, 5, 5)
    assert not torch.allclose(layer.train()(batch)[0], layer(batch[:1])[0], atol=1e-3)
    torch.testing.assert_close(layer.eval()(batch)[0], layer(batch[:1])[0])


@pytest.mark.parametrize(
    ("settings", "levels"),
    [({}, [3, 4]), ({"hypergraph": False}, []), ({"stem_stride": 1, "light_decoder": False}, [3, 4])],
)
def test_network_shapes(settings, levels):
    network = CHSNet(**settings)
    assert network(torch.randn(2, 1, 64, 96)).shape == (2, 3, 64, 96)
    assert [i for i, level in enumerate(network.encoder) if isinstance(level.hypergraph, HypergraphLayer)] == levels


def test_bad_arguments():
    with pytest.raises(ValueError, match="five levels"):
        CHSNet(widths=(8, 8))
    with pytest.raises(ValueError, match="multiples of 32"):
        CHSNet()(torch.zeros(1, 1, 64, 70))
