"""A MONAI user's changes to the real configs."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from glioma_common.scoring.dice import dice
from glioma_common.training import RunFolder
from torch.optim.optimizer import register_optimizer_step_pre_hook

from helpers import (
    BRIEF,
    assert_same_weights,
    bundle_path,
    cases_of,
    description,
    mask_of,
    refused,
    rows,
    run,
    run_files,
)
from phantoms import phantom, write_phantom

SPATIAL = {
    "orientation": {"_target_": "Orientationd", "axcodes": "LPS"},
    "swapped axes": {"_target_": "Orientationd", "axcodes": "ARS"},
    "pad": {"_target_": "SpatialPadd", "spatial_size": [70, 80, 75]},
    "crop": {"_target_": "SpatialCropd", "roi_start": [1, 2, 1], "roi_end": [999, 999, 999]},
    "flip": {"_target_": "Flipd", "spatial_axis": 0},
    "spacing": {"_target_": "Spacingd", "pixdim": [3.5, 3.5, 3.5], "mode": "nearest"},
    "turn": {"_target_": "Rotated", "angle": [0, 0, 0.3], "keep_size": False, "mode": "nearest"},
}
UNET = {"_target_": "BasicUNet", "in_channels": 4, "out_channels": 3, "features": [8, 8, 8, 8, 8, 8], "norm": "batch"}


def overlay(folder, content):
    (folder / "overlay.json").write_text(json.dumps(content))
    return [folder / "overlay.json"]


def whole_tumour_dice(output, seed=70):
    assert cases_of(output)["p"]["status"] == "ok"
    return dice(mask_of(output, "p") > 0, phantom(seed)["seg"] > 0)


@pytest.fixture
def case(tmp_path):
    return write_phantom(tmp_path / "p", 70)


@pytest.mark.parametrize("name", SPATIAL)
@pytest.mark.parametrize("position", [1, 3])
def test_the_mask_is_in_its_place_after_a_spatial_transform(bundle, trained, case, tmp_path, name, position):
    steps = json.loads((bundle_path(bundle) / "configs/inference.json").read_text())["preprocessing"]["transforms"]
    steps.insert(position, {**SPATIAL[name], "keys": "image"})
    overlays = overlay(tmp_path, {"preprocessing#transforms": steps})
    run(bundle, "inference", overlays=overlays, dataset_dir=case, model_dir=trained, output_dir=tmp_path / "out")
    assert whole_tumour_dice(tmp_path / "out") > 0.8


def test_scores_and_training_targets_follow_a_spatial_transform(graph_run, cohort, case, tmp_path):
    turn = {**SPATIAL["orientation"], "keys": ["image", "label"]}
    overlays = overlay(tmp_path, {"+preprocessing#transforms": [turn]})
    settings = {"dataset_dir": case, "model_dir": graph_run, "output_dir": tmp_path / "out", "all_subsets": False}
    run("graph", "evaluation", overlays=overlays, **settings)
    assert float(rows(tmp_path / "out" / "metrics.csv")[0]["dice"]) == pytest.approx(
        whole_tumour_dice(tmp_path / "out"), abs=1e-4
    )
    overlays = ["debug.yaml", *overlay(tmp_path, {"+prepare_labelled": [{**turn, "keys": "image"}]})]
    settings = {"dataset_dir": cohort / "train", "output_dir": tmp_path / "run", "epochs": 1, "modalities": "flair"}
    run("graph", "training", overlays=overlays, **settings)
    assert description(tmp_path / "run")["validation"]["subsets"]["flair"]["WT"] > 0.7


def test_a_config_that_was_edited_in_place_is_noticed(graph_run, few, case, tmp_path):
    configs = shutil.copytree(bundle_path("graph") / "configs", tmp_path / "bundle" / "configs")

    def edit(name, old, new):
        (configs / name).write_text((configs / name).read_text().replace(old, new))

    settings = {"bundle_root": configs.parent, "dataset_dir": case, "model_dir": graph_run, "engine": "pytorch"}
    for name in ("inference", "evaluate"):
        run_files([configs / f"{name}.json"], output_dir=tmp_path / name, **settings)
        assert mask_of(tmp_path / name, "p").any()
    edit("inference.json", '"min_lesion_ml": 0.5', '"min_lesion_ml": 5000')
    for name in ("inference", "evaluate"):
        run_files([configs / f"{name}.json"], output_dir=tmp_path / name, **settings)
        assert not mask_of(tmp_path / name, "p").any()

    settings = {"bundle_root": configs.parent, "dataset_dir": few, "output_dir": tmp_path / "run", **BRIEF}
    run_files([configs / "train.json", configs / "debug.yaml"], modalities="t2", **settings)
    edit("train.json", '"weight_decay": 0.05', '"weight_decay": 0.5')
    with refused("optimizer#weight_decay was 0.05, and is now 0.5"):
        run_files([configs / "train.json", configs / "debug.yaml"], modalities="t2", **settings)


@pytest.mark.parametrize(
    ("name", "run_id", "key", "nearest"),
    [
        ("graph", "training", "k_folds", "--folds"),
        ("graph", "inference", "tta_flips", "--modalities"),
        ("graph", "evaluation", "tta_flips", "--all_subsets"),
        ("graph", "training", "stages", "--seed"),
        ("hypergraph", "training", "virtual_nodes", "--stages"),
        ("graph", "inference", "all_subsets", "--output_dir"),
        ("graph", "inference", "inferer#overlp", "Did you mean --inferer#overlap?"),
        (
            "graph",
            "evaluation",
            "postprocessing#transforms#1#minml",
            "Did you mean --postprocessing#transforms#1#min_ml?",
        ),
        ("graph", "training", "train#handler", "Did you mean --train#handlers?"),
    ],
)
def test_a_key_that_nothing_reads_is_refused_before_any_work(name, run_id, key, nearest, few, tmp_path):
    with refused(f"no key --{key}", nearest):
        run(name, run_id, dataset_dir=few, output_dir=tmp_path / "out", **{key: 1})
    assert not (tmp_path / "out").exists()


def test_a_handler_sets_the_rate_and_resumes(bundle, few, tmp_path, monkeypatch):
    scheduler = {"_target_": "torch.optim.lr_scheduler.StepLR", "optimizer": "@optimizer", "step_size": 2, "gamma": 0.1}
    handler = {"_target_": "LrScheduleHandler", "lr_scheduler": scheduler}
    settings = {"overlays": ["debug.yaml", *overlay(tmp_path, {"+train#handlers": [handler]})], "dataset_dir": few}
    settings |= {"output_dir": tmp_path / "run", "epochs": 3, "steps_per_epoch": 1, "modalities": "t2"}
    rates = []

    def note_rate(optimizer, *_):
        rates.append(optimizer.param_groups[0]["lr"])

    save = RunFolder.save_checkpoint

    def save_and_stop(*arguments):
        save(*arguments)
        raise KeyboardInterrupt

    with register_optimizer_step_pre_hook(note_rate):
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(RunFolder, "save_checkpoint", save_and_stop)
            run(bundle, "training", **settings)
        run(bundle, "training", **settings)
    steps = rates[:: len(rates) // 3]  # Muon's step calls AdamW's, and the hook sees both
    assert steps == pytest.approx([0.02, 0.02, 0.002])


def test_monais_network_loss_inferer_and_normalisation_train_and_segment(cohort, case, tmp_path):
    normalise = {"_target_": "NormalizeIntensityd", "keys": "image", "nonzero": True, "channel_wise": True}
    inferer = {"_target_": "SlidingWindowInferer", "roi_size": [32, 32, 32], "overlap": 0.1}
    parts = {"network_def": UNET, "loss": {"_target_": "DiceLoss", "sigmoid": True}, "validate#inferer": inferer}
    overlays = ["debug.yaml", *overlay(tmp_path, {**parts, "prepare_labelled#1": normalise})]
    settings = {"epochs": 1, "steps_per_epoch": 150, "subsets_per_step": 1, "modalities": "flair,t1c"}
    run("graph", "training", overlays=overlays, dataset_dir=cohort / "train", output_dir=tmp_path / "run", **settings)
    assert description(tmp_path / "run")["validation"]["subsets"]["flair+t1c"]["WT"] > 0.7

    settings = {"dataset_dir": case, "model_dir": tmp_path / "run", "modalities": "flair,t1c"}
    run("graph", "inference", output_dir=tmp_path / "ours", engine="openvino", **settings)
    overlays = overlay(tmp_path, {"inferer": inferer, "preprocessing#transforms#1": normalise})
    for run_id in ("inference", "evaluation"):
        run("graph", run_id, overlays=overlays, output_dir=tmp_path / run_id, **settings)
    assert min(whole_tumour_dice(tmp_path / name) for name in ("ours", "inference", "evaluation")) > 0.7


@pytest.mark.parametrize("name", ["graph", "hypergraph"])
def test_a_loss_that_expects_probabilities_gets_them(name, few, tmp_path):
    settings = {"dataset_dir": few, "modalities": "t2", **BRIEF}
    for sigmoid in (False, True):
        loss = {"_target_": "DiceLoss", "sigmoid": sigmoid}
        run(name, "training", output_dir=tmp_path / str(sigmoid), loss=loss, **settings)
    assert_same_weights(*(torch.load(tmp_path / str(sigmoid) / "model.pt") for sigmoid in (False, True)))
    with refused("softmax"):
        run(name, "training", output_dir=tmp_path / "x", loss={"_target_": "DiceLoss", "softmax": True}, **settings)


def test_the_hypergraph_bundle_takes_a_2d_network_of_monais(few, case, tmp_path):
    network = UNET | {"spatial_dims": 2, "in_channels": 1}
    settings = {"dataset_dir": few, "output_dir": tmp_path / "run", "stages": "t2,flair", "epochs": 1}
    run("hypergraph", "training", network_def=network, loss={"_target_": "DiceLoss"}, steps_per_epoch=80, **settings)
    run("hypergraph", "inference", dataset_dir=case, model_dir=tmp_path / "run", output_dir=tmp_path / "out")
    assert dice(mask_of(tmp_path / "out", "p") > 0, phantom(70)["seg"] > 0) > 0.6


def test_monais_postprocessing_gives_the_same_mask(graph_run, case, tmp_path):
    steps = [
        {"_target_": "Activationsd", "keys": "pred", "sigmoid": True},
        {"_target_": "AsDiscreted", "keys": "pred", "threshold": 0.5},
    ]
    settings = {"dataset_dir": case, "model_dir": graph_run}
    run("graph", "inference", output_dir=tmp_path / "monai", **settings, **{"postprocessing#transforms": steps})
    run("graph", "inference", output_dir=tmp_path / "ours", **settings, **{"postprocessing#transforms#1#min_ml": 0})
    assert np.array_equal(mask_of(tmp_path / "monai", "p"), mask_of(tmp_path / "ours", "p"))


def test_a_model_folder_cannot_have_just_anything_called(graph_run, case, tmp_path):
    folder = shutil.copytree(graph_run, tmp_path / "model")
    architecture = {"class": "os.mkdir", "arguments": {"path": str(tmp_path / "made")}}
    (folder / "model.json").write_text(json.dumps(description(folder) | {"architecture": architecture}))
    with refused("os.mkdir", "not an installed network class"):
        run("graph", "inference", dataset_dir=case, model_dir=folder, output_dir=tmp_path / "out")
    assert not (tmp_path / "made").exists()


def test_provenance_has_the_versions_that_were_imported(graph_run, case, tmp_path, monkeypatch):
    other_copy = Path(tmp_path, "site", "nibabel-0.0.1.dist-info")
    other_copy.mkdir(parents=True)
    (other_copy / "METADATA").write_text("Name: nibabel\nVersion: 0.0.1\n")
    monkeypatch.setattr("sys.path", [*sys.path, str(other_copy.parent)])
    run("graph", "inference", dataset_dir=case, model_dir=graph_run, output_dir=tmp_path / "out")
    libraries = json.loads((tmp_path / "out" / "provenance.json").read_text())["libraries"]
    for package, module in {"nibabel": "nibabel", "monai": "monai", "pytorch-ignite": "ignite"}.items():
        assert libraries[package] == sys.modules[module].__version__
