import pytest
import torch
from glioma_common.cases import find_cases
from glioma_common.commands.export.pack import export_bundles
from glioma_common.core.sequences import SEQUENCES, SUBSETS
from glioma_graph import GraphInferer
from glioma_graph.training import SequenceDropout
from monai.networks.nets import SegResNet

from ablate import table_row
from helpers import BRIEF, bundle_path, description, mask_of, refused, run
from phantoms import SHAPE
from split import PARTS, write_lists

CHANGES = {
    "graph": {
        "no_virtual_nodes": ("virtual_nodes", 0),
        "static_graph": ("dynamic_edges", False),
        "shared_weights": ("shared_weights", True),
        "no_graph": ("graph", False),
        "segresnet": ("class", "monai.networks.nets.segresnet.SegResNet"),
    },
    "hypergraph": {"no_hypergraph": ("hypergraph", False), "published_hypergraph": ("mirror_edges", False)},
}


@pytest.mark.parametrize(
    ("bundle", "name"),
    [
        (bundle, path.stem)
        for bundle in CHANGES
        for path in sorted(bundle_path(bundle).glob("configs/ablations/*"))
        if "tac" not in path.stem  # those change the loss, and tests/hypergraph runs them
    ],
)
def test_each_overlay_trains_its_network_and_the_run_segments(bundle, name, few, tmp_path):
    overlays, folder = ["short.yaml", "debug.yaml", f"ablations/{name}.yaml"], tmp_path / "run"
    run(bundle, "training", overlays=overlays, dataset_dir=few, output_dir=folder, modalities="t2", **BRIEF)
    key, value = CHANGES[bundle][name]
    assert description(folder)["architecture"][key] == value
    run(bundle, "inference", dataset_dir=few / "p0", model_dir=folder, output_dir=tmp_path / "out")
    assert mask_of(tmp_path / "out", "p0").shape == SHAPE
    if key == "class":
        assert torch.load(folder / "model.pt")["conv_final.2.conv.bias"].tolist() == pytest.approx([-3] * 3, abs=0.1)
        with refused("SegResNet", "model card"):
            export_bundles(tmp_path / "export", model_dir=folder)


@torch.no_grad()
def test_the_baseline_sees_only_the_subset():
    network, image, seen = SegResNet(in_channels=4, out_channels=3).eval(), torch.randn(1, 4, 16, 16, 16), []
    network.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0][0].flatten(1).any(dim=1).tolist()))
    GraphInferer((16, 16, 16)).predict_windows(network, SUBSETS, image)
    assert seen == [[name in subset for name in SEQUENCES] for subset in SUBSETS]
    seen.clear()
    torch.manual_seed(0)
    SequenceDropout(30)({"image": image, "available": torch.tensor([[True, False, False, True]])}, network)
    assert set(map(tuple, seen)) == {(1, 0, 0, 0), (0, 0, 0, 1), (1, 0, 0, 1)}


def test_the_table_gives_the_mean_and_each_seed(tmp_path):
    for seed, dice in enumerate((0.5, 0.6)):
        (tmp_path / str(seed)).mkdir()
        (tmp_path / str(seed) / "model.json").write_text(
            f'{{"validation": {{"mean_dice": {dice}, "full_dice": null}}}}'
        )
        (tmp_path / str(seed) / "history.csv").write_text(f"epoch,seconds\n1,60\n2,{60 * seed}\n")
    assert table_row("x", [tmp_path / "0", tmp_path / "1"]) == "| x | 0.550 (0.500, 0.600) |  | 1.5 |"


def test_the_lists_share_out_every_case_with_its_own_files(cohort, tmp_path):
    write_lists(cohort / "train", tmp_path / "lists", [5, 1, 2])
    parts = [find_cases(tmp_path / "lists" / f"{part}.csv") for part in PARTS]
    assert list(map(len, parts)) == [5, 1, 2]
    listed = {case.name: (case.files, case.scheme) for part in parts for case in part}
    assert listed == {case.name: (case.files, case.scheme) for case in find_cases(cohort / "train")}
    with refused("8 patients"):
        write_lists(cohort / "train", tmp_path / "other", [199, 29, 57])
