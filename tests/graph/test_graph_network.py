from collections import Counter

import pytest
import torch
from glioma_common.core.labels import outlined_flags
from glioma_common.core.sequences import SUBSETS
from glioma_graph import GraphInferer, GraphSegmenter
from glioma_graph.loss import GraphLoss, step_loss
from glioma_graph.training import SequenceDropout, TrainingLogits, drop_sequences
from glioma_graph.unet import Decoder
from monai.losses import DiceFocalLoss

from helpers import description, mask_of, run
from phantoms import SHAPE

ALL_OUTLINED = torch.ones(1, 4, dtype=torch.bool)
SMALL = {"window": (16, 16, 16), "widths": (8, 8), "convolutions": (1, 2), "virtual_nodes": 2}
SMALL |= {"auxiliary_level": 0, "mirror_levels": [], "voxel_graph_levels": []}


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"graph": False},
        {"widths": (8, 8, 8), "convolutions": (1, 1, 1), "mirror_levels": [1], "voxel_graph_levels": [0, 1]},
        {"virtual_nodes": 0},
        {"dynamic_edges": False},
        {"shared_weights": True},
        {"layers": 2, "residual": False},
        {"stem_stride": 1, "norm": "instance", "concatenate_skips": True, "window": (8, 8, 8)},
    ],
)
def test_shapes(settings):
    network = GraphSegmenter(**SMALL | settings).eval()
    window = network.architecture["window"]
    assert network(torch.randn(2, 4, *window)).shape == (2, 3, *window)


@pytest.mark.parametrize("upscale", [1, 2])
def test_the_head_is_a_transposed_convolution(upscale):
    decoder = Decoder([5], 3, upscale=upscale, top_kernel=3, concatenate=False, norm="batch")
    torch.nn.init.normal_(decoder.head.bias)
    features, cube = torch.randn(2, 5, 3, 4, 6), [upscale] * 3
    kernel = decoder.head.weight.view(3, *cube, 5).movedim(-1, 0)
    bias = decoder.head.bias.view(3, *cube).repeat(1, 3, 4, 6)
    torch.testing.assert_close(decoder([features]), torch.conv_transpose3d(features, kernel, stride=upscale) + bias)


@pytest.mark.parametrize("settings", [{"window": (16, 16, 18)}, {"convolutions": (1,)}, {"norm": "x"}, {"heads": 0}])
def test_bad_arguments(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        GraphSegmenter(**SMALL | settings)


@torch.no_grad()
def test_skipping_encoders_equals_zero_channels_and_each_is_run_once():
    network, image = GraphSegmenter(**SMALL | {"voxel_graph_levels": [0]}).eval(), torch.randn(1, 4, 16, 16, 16)
    inferer, calls = GraphInferer((16, 16, 16)), Counter()
    for index, encoder in enumerate(network.encoders):
        encoder.register_forward_hook(lambda *_, index=index: calls.update([index]))
    together = inferer.predict_windows(network, SUBSETS, image)
    inferer.predict_windows(network, [("t1",)], image)
    assert calls == {0: 1, 1: 2, 2: 1, 3: 1}
    for subset, logits in zip(SUBSETS, together.chunk(15, dim=1), strict=True):
        keep = torch.tensor([name in subset for name in SUBSETS[-1]])[:, None, None, None]
        torch.testing.assert_close(logits, network(image * keep))


@torch.no_grad()
@pytest.mark.parametrize("second_look", [False, True])
def test_an_absent_sequence_has_no_say_in_the_crop_or_the_result(second_look):
    network, inferer = GraphSegmenter(**SMALL).eval(), GraphInferer((16, 16, 16), second_look=second_look)
    alone = torch.zeros(4, 30, 30, 12)
    alone[1, 3:25, 5:20, 2:9] = torch.randn(22, 15, 7)
    among_others = torch.randn_like(alone)
    among_others[1] = alone[1]
    ((_, expected, box),) = inferer.predict(alone, network, [("t1",)])
    found = {subset: rest for subset, *rest in inferer.predict(among_others, network, SUBSETS)}
    assert found["t1",][1] == box
    assert torch.equal(found["t1",][0], expected)


class Threshold(GraphInferer):
    """Sees tumour where the first channel is above 5, and leans towards the start of each window."""

    def predict_windows(self, network, subsets, windows):
        return (windows[:, :1] - 5 - torch.arange(16.0)[:, None, None] / 16).repeat(1, 3, 1, 1, 1)


@pytest.mark.parametrize(
    ("tumour", "view"), [(slice(18, 22), slice(12, 28)), (slice(37, 39), slice(24, 40)), (slice(0), None)]
)
def test_the_second_look_is_a_turned_window_on_the_tumour(tumour, view):
    image, network = torch.ones(4, 16, 40, 16), torch.nn.Linear(1, 1)
    image[0, 3:6, tumour, 4:8] = 9
    first, second = (Threshold((16, 16, 16), second_look=look)(image[None], network)[0, 0] for look in (False, True))
    expected = first.clone()
    if view:
        turned = image[0, :, view] - 5 - torch.arange(15.0, -1, -1)[:, None, None] / 16
        expected[:, view] = (first[:, view] + turned) / 2
    torch.testing.assert_close(second, expected)


@pytest.mark.parametrize(("length", "left_out"), [(12, 0), (13, 1), (16, 4), (17, 0), (28, 2)])
def test_a_narrow_second_look_leaves_out_only_tips_that_would_need_another_window(length, left_out):
    image, network = torch.ones(4, 16, 60, 16), torch.nn.Linear(1, 1)
    image[0, 3:6, 10 : 10 + length, 4:8] = 9
    once = Threshold((16, 16, 16))(image[None], network)[0, 0]
    for is_narrow in (False, True):
        twice = Threshold((16, 16, 16), second_look=True, narrow_second_look=is_narrow)(image[None], network)[0, 0]
        tips = left_out if is_narrow else 0
        seen_again = range(8 + tips // 2, 12 + length - (tips + 1) // 2)  # with a margin of 2
        assert (twice != once).any(dim=(0, 2)).nonzero().ravel().tolist() == list(seen_again)


def test_dropout_drops_0_to_n_minus_1_of_what_a_case_has():
    torch.manual_seed(0)
    kept = drop_sequences(torch.ones(4000, 4, dtype=torch.bool))
    assert len(kept.unique(dim=0)) == 15
    assert (kept.sum(dim=1).bincount() / 4000).tolist() == pytest.approx([0, 0.25, 0.25, 0.25, 0.25], abs=0.03)
    kept = drop_sequences(torch.tensor([[True, False, False, True]]).expand(200, 4))
    assert kept.unique(dim=0).int().tolist() == [[0, 0, 0, 1], [1, 0, 0, 0], [1, 0, 0, 1]]


def test_loss_is_equation_6():
    label = torch.randint(4, (1, 1, 4, 4, 4))
    truth = torch.cat([label >= 2, label >= 1, label >= 3], dim=1)
    fused, first, last = torch.randn(3, 1, 3, 4, 4, 4)

    def dice_loss(logits):
        pairs = zip(logits[0].sigmoid(), truth[0], strict=True)
        return sum(1 - (2 * (p * t).sum() + 1) / (p.sum() + t.sum() + 1) for p, t in pairs) / 3

    batch = {"label": label, "outlined": ALL_OUTLINED, "available": torch.tensor([[True, False, False, True]])}
    loss = GraphLoss()(TrainingLogits([fused], {0: first, 3: last}), batch)
    torch.testing.assert_close(loss, dice_loss(fused) + dice_loss(first) + dice_loss(last))


@pytest.mark.parametrize("loss", [GraphLoss(cross_entropy=1), step_loss(DiceFocalLoss(sigmoid=True, weight=[1, 1, 2]))])
@pytest.mark.parametrize(
    ("region", "value", "taught_inside", "taught_outside"),
    [("WT", 1, "WT", "TC WT ET"), ("TC", 2, "TC", "TC ET"), ("ET", 3, "ET", "ET")],
)
def test_an_outline_of_one_region_teaches_only_what_it_shows(loss, region, value, taught_inside, taught_outside):
    label = torch.zeros(1, 1, 4, 4, 4)
    label[..., :2] = value
    batch = {"label": label, "outlined": torch.tensor([outlined_flags([region])]), "available": ALL_OUTLINED}
    batch["simulated"] = torch.tensor([False])
    fused, single = (torch.randn(1, *shape, requires_grad=True) for shape in ([4, 4, 4, 4], [3, 2, 2, 2]))
    loss(TrainingLogits([fused], {0: single}), batch).backward()
    for logits in (fused, single):
        for index, name in enumerate(("TC", "WT", "ET", "RC")[: logits.shape[1]]):
            inside, outside = logits.grad[0, index, 0, 0, [0, -1]]
            assert (bool(inside), bool(outside)) == (name in taught_inside, name in taught_outside)


@pytest.mark.parametrize("is_simulated", [False, True])
def test_simulated_surgery_teaches_only_the_cavity_branch(is_simulated):
    network = GraphSegmenter(**SMALL, cavity=True)
    batch = {"image": torch.randn(1, 4, 16, 16, 16), "label": torch.randint(5, (1, 1, 16, 16, 16))}
    batch |= {"outlined": ALL_OUTLINED, "available": ALL_OUTLINED, "simulated": torch.tensor([is_simulated])}
    GraphLoss(cross_entropy=1)(SequenceDropout()(batch, network), batch).backward()
    taught = {name.split(".")[0] for name, value in network.named_parameters() if value.grad.any()}
    assert taught == {"cavity_branch"} if is_simulated else taught > {"cavity_branch", "encoders", "decoder"}


@pytest.mark.parametrize("outlined", [("ET",), ("WT", "TC", "ET")])
def test_a_case_that_may_have_a_cavity_with_no_outline_leaves_the_cavity_branch_alone(outlined):
    network = GraphSegmenter(**SMALL, cavity=True)
    batch = {"image": torch.randn(1, 4, 16, 16, 16), "label": torch.randint(4, (1, 1, 16, 16, 16))}
    batch |= {"outlined": torch.tensor([outlined_flags(outlined)]), "available": ALL_OUTLINED}
    GraphLoss(cross_entropy=1)(SequenceDropout()(batch, network), batch | {"simulated": [False]}).backward()
    taught = {name.split(".")[0] for name, value in network.named_parameters() if value.grad.any()}
    assert "decoder" in taught and "cavity_branch" not in taught


@torch.no_grad()
def test_every_subset_is_predicted_when_monai_stitches_in_buffers():
    network, image = GraphSegmenter(**SMALL).eval(), torch.randn(4, 36, 16, 16)
    plain, short_of_memory = GraphInferer((16, 16, 16)), GraphInferer((16, 16, 16))
    short_of_memory.slide.buffer_steps, short_of_memory.slide.buffer_dim = 1, 0
    short_of_memory.slide.device = "cpu"
    expected, found = (
        {subset: logits for subset, logits, _ in inferer.predict(image, network, SUBSETS[:3])}
        for inferer in (plain, short_of_memory)
    )
    torch.testing.assert_close(found, expected)


@pytest.mark.parametrize(
    ("length", "windows", "kept"), [(16, 1, 16), (19, 1, 16), (21, 2, 21), (32, 2, 30), (35, 3, 35)]
)
def test_a_row_of_windows_is_spared_if_only_the_tips_would_need_it(length, windows, kept):
    inferer, seen = GraphInferer((16, 16, 16), spare_voxels=4), []
    inferer.predict_windows = lambda _network, _subsets, batch: seen.append(len(batch)) or batch[:, :3]
    image = torch.arange(1.0, length + 1).view(-1, 1).expand(1, 4, 16, length, 16)
    logits, first = inferer(image, torch.nn.Linear(1, 1)), (length - kept) // 2 + 1
    assert sum(seen) == windows
    torch.testing.assert_close(logits, image[:, :3].clamp(first, first + kept - 1))


def test_a_small_window_trains_all_but_the_bottlenecks_graph_and_never_predicts():
    network, image = GraphSegmenter(**SMALL), torch.randn(2, 4, 8, 8, 8)
    network(image).sum().backward()
    assert network.graph_layer.virtual.grad is None and network.decoder.head.weight.grad.any()
    with pytest.raises(ValueError, match="one window size"):
        network.eval()(image)


def test_the_fill_in_loss_compares_dropped_sequences_with_their_real_features(monkeypatch):
    network = GraphSegmenter(**SMALL | {"voxel_graph_levels": [0]}).eval()
    available, kept = torch.tensor([[True, True, False, True]]), torch.tensor([[True, False, False, False]])
    batch = {"image": torch.randn(1, 4, 16, 16, 16), "label": torch.zeros(1, 1, 16, 16, 16), "available": available}
    batch["outlined"] = ALL_OUTLINED
    monkeypatch.setattr("glioma_graph.training.drop_sequences", lambda _: kept)
    logits = SequenceDropout()(batch, network)
    features = [encoder(batch["image"][:, [index]]) for index, encoder in enumerate(network.encoders)]
    errors = []
    for level, filled in enumerate(network.fill_in(features, kept)):
        real = torch.cat([features[1][level], features[3][level]])
        errors.append((filled[0].unflatten(0, (4, -1))[[1, 3]] - real).square().mean() / (real.var() + 1e-3))
    torch.testing.assert_close(GraphLoss(fill_in=2)(logits, batch) - GraphLoss()(logits, batch), sum(errors))


def test_only_the_sequences_that_cases_have_are_encoded_and_learn():
    network = GraphSegmenter(**SMALL)
    available = torch.tensor([[True, False, True, False], [True, False, False, False]])
    image = torch.randn(2, 4, 16, 16, 16).masked_fill(~available[:, :, None, None, None], torch.nan)
    batch = {"image": image, "label": torch.randint(4, (2, 1, 16, 16, 16)), "available": available}
    batch["outlined"] = ALL_OUTLINED.expand(2, -1)
    logits = SequenceDropout()(batch, network)
    GraphLoss()(logits, batch).backward()
    assert {index: len(single) for index, single in logits.single.items()} == {0: 2, 2: 1}
    gradients = [next(encoder.parameters()).grad for encoder in network.encoders]
    assert [gradient is not None and bool(gradient.abs().sum() > 0) for gradient in gradients] == available[0].tolist()


def test_virtual_nodes_differ_after_training(graph_run):
    virtual = torch.load(graph_run / "model.pt")["graph_layer.virtual"]
    assert min(torch.pdist(nodes).min() for nodes in virtual) > 1e-3


def test_the_paper_preset_takes_a_step_and_segments(few, tmp_path):
    settings = {"epochs": 1, "steps_per_epoch": 1, "num_workers": 0, "spacing": [2, 2, 2], "modalities": "flair"}
    run("graph", "training", overlays=["paper.yaml"], dataset_dir=few, output_dir=tmp_path / "run", **settings)
    run("graph", "inference", dataset_dir=few / "p0", model_dir=tmp_path / "run", output_dir=tmp_path / "out")
    weights = torch.load(tmp_path / "run" / "model.pt")
    assert weights["graph_layer.virtual"].shape == (4, 32, 8**3)
    assert weights["graph_layer.virtual"].any()
    assert description(tmp_path / "run")["architecture"]["widths"] == [8, 16, 32, 64, 128]
    assert mask_of(tmp_path / "out", "p0").shape == SHAPE
