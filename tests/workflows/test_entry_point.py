"""What every run id does with the user's settings before it builds anything."""

import gc
import json
import shutil

import pytest
import torch
from fire.parser import DefaultParseValue
from glioma_common.commands.configs import apply_overlay, overlay_between
from glioma_common.commands.keys import read_flags, read_paths
from glioma_common.storage.paths import as_path
from glioma_common.training import History, RunFolder
from ignite.engine import Events
from monai.bundle import ConfigParser, ConfigWorkflow

from helpers import (
    BRIEF,
    PHANTOM,
    assert_same_weights,
    bundle_path,
    config_files,
    description,
    refused,
    rows,
    run,
    run_files,
)


def backwards(config):
    if isinstance(config, dict):
        return {key: backwards(config[key]) for key in reversed(config)}
    return [backwards(item) for item in config] if isinstance(config, list) else config


def copy_of_configs(bundle, tmp_path, edit):
    configs = shutil.copytree(bundle_path(bundle) / "configs", tmp_path / "bundle" / "configs")
    for name in ("train.json", "inference.json", "evaluate.json"):
        (configs / name).write_text(edit((configs / name).read_text()))
    return configs


def test_false_is_false_in_the_argument_of_a_part_too():
    parser = ConfigParser({"name": "false", "optimizer": {"fused": True}, "transforms": [{"lazy": False}]})
    parser.update({"optimizer#fused": "false", "optimizer#orthogonal": "false", "transforms#0#lazy": "true"})
    read_flags(parser, {"name": ""})
    expected = {"name": "false", "optimizer": {"fused": False, "orthogonal": False}, "transforms": [{"lazy": True}]}
    assert parser.get().items() >= expected.items()


def test_the_order_of_a_configs_keys_does_not_matter(bundle, few, tmp_path):
    configs = copy_of_configs(bundle, tmp_path, lambda text: json.dumps(backwards(json.loads(text))))
    settings = {"dataset_dir": few, "modalities": "t2", "trust_inputs": "false"}
    for name, folder in (("usual", bundle_path(bundle) / "configs"), ("backwards", configs)):
        own = {**settings, "bundle_root": folder.parent}
        run_files([folder / "train.json", folder / "debug.yaml"], output_dir=tmp_path / name, **own, **BRIEF)
        own |= {"model_dir": tmp_path / name, "engine": "pytorch"}
        run_files([folder / "evaluate.json"], output_dir=tmp_path / f"{name}_scores", **own)
    assert_same_weights(*(torch.load(tmp_path / name / "model.pt") for name in ("usual", "backwards")))
    assert rows(tmp_path / "usual_scores" / "metrics.csv") == rows(tmp_path / "backwards_scores" / "metrics.csv")
    first, second = (json.loads((tmp_path / name / "run.json").read_text()) for name in ("usual", "backwards"))
    assert first == second and first["recipe"]["trust_inputs"] is False
    for name in ("train.json", "inference.json", "evaluate.json"):
        with refused("Did you mean --modalities"):  # and not the missing folder, which building would meet first
            run_files([configs / name], bundle_root=configs.parent, dataset_dir=tmp_path / "none", modalites="t2")


def test_a_workflow_runs_its_own_parts_among_other_workflows(graph_run, few, tmp_path):
    settings = {"dataset_dir": str(few / "p0"), "model_dir": str(graph_run), "engine": "pytorch", **PHANTOM}
    first, second = (
        ConfigWorkflow(
            config_files("graph", "inference"), workflow_type="infer", output_dir=str(tmp_path / name), **settings
        )
        for name in "ab"
    )
    seen = []
    for workflow in (first, second):
        workflow.initialize()
        workflow.evaluator.add_event_handler(Events.ITERATION_COMPLETED, lambda engine: seen.append(engine))
    gc.freeze()
    second.run()
    assert seen == [second.evaluator] and [path.name for path in tmp_path.iterdir()] == ["b"]


@pytest.mark.parametrize(
    "overlay",
    [
        {"seed": 3, "window": [8, 8, 8], "cleanup": {}},
        {"optimizer#weight_decay": 0.5, "network_def#heads": 4, "mine": {"_target_": "Identity"}},
        {"loss": {"_target_": "DiceLoss"}, "prepare_labelled#1": "@mine", "+train#handlers": ["@mine"]},
        {"train#augmentation#transforms": [{"_target_": "Identity"}]},
    ],
)
def test_the_users_changes_are_found_as_the_overlay_that_made_them(overlay):
    defaults, changed = (ConfigParser.load_config_files(config_files("graph", "training", [])) for _ in range(2))
    apply_overlay(ConfigParser(changed), overlay)
    assert overlay_between(defaults, changed) == overlay


def as_read(typed):
    parser = ConfigParser({"dataset_dir": DefaultParseValue(typed)})
    parser.parse()
    read_paths(parser, {"dataset_dir": None}, from_command_line=True)
    return as_path("dataset_dir", parser.get_parsed_content("dataset_dir")).name


@pytest.mark.parametrize("typed", ["batch#2", "1.10", "2024", "2024_01", "a,b", "plain"])
def test_a_folder_is_the_one_that_was_typed(typed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert as_read(f"./{typed}") == typed
    (tmp_path / typed).mkdir()
    assert as_read(typed) == typed


def test_a_name_that_the_runner_has_made_ambiguous_is_refused(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with refused("202401", "Put ./ before it"):
        as_read("2024_01")
    for name in ("batch", "batch#2"):
        (tmp_path / name).mkdir()
    with refused("./batch or ./batch#2"):
        as_read("batch#2")


@pytest.fixture
def stopped(few, tmp_path, monkeypatch):
    """The settings of a run that was stopped after the first of its two epochs."""
    settings = {"dataset_dir": few, "output_dir": tmp_path / "run", "modalities": "t2", **BRIEF, "epochs": 2}
    settings["validate#inferer#overlap"] = 0.25
    save = RunFolder.save_checkpoint

    def save_and_stop(*arguments):
        save(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(RunFolder, "save_checkpoint", save_and_stop)
        run("graph", "training", **settings)
    return settings


def test_a_run_resumes_after_a_class_has_moved_and_with_no_other_settings(stopped, tmp_path, monkeypatch):
    stored = (tmp_path / "run" / "run.json").read_text()
    assert json.loads(stored)["format_version"] == 3 and "glioma_" not in stored and "@" not in stored
    with refused("validate#inferer#overlap was 0.25, and is now the default"):
        run("graph", "training", **{key: value for key, value in stopped.items() if "#" not in key})
    with refused("(--train#augmentation#transforms#0#warp was"):
        run("graph", "training", **stopped, **{"train#augmentation#transforms#0#warp": 0.1})
    configs = copy_of_configs("graph", tmp_path, lambda text: text.replace("graph.GraphSeg", "graph.network.GraphSeg"))
    monkeypatch.setattr("glioma_common.training.History", type("Curves", (History,), {}))
    run_files([configs / "train.json", configs / "debug.yaml"], bundle_root=configs.parent, **stopped)
    assert len(rows(tmp_path / "run" / "history.csv")) == 2


def test_a_later_release_with_other_defaults_resumes_with_the_stored_recipe(stopped, tmp_path, monkeypatch):
    run("graph", "training", **stopped | {"output_dir": tmp_path / "unbroken"})
    later = {"batch_size": 1, "optimizer#weight_decay": 0.9, "train#augmentation#transforms#2#prob": 1.0}

    def with_other_defaults(text):
        parser = ConfigParser(json.loads(text))
        parser.update(later if "train" in parser else {})
        return json.dumps(parser.get())

    configs = copy_of_configs("graph", tmp_path, with_other_defaults)
    for module in ("commands.recipes", "training.run_folder"):
        monkeypatch.setattr(f"glioma_common.{module}.__version__", "9.0.0")
    files, settings = [configs / "train.json", configs / "debug.yaml"], {**stopped, "bundle_root": configs.parent}
    with refused("seed was 0, and is now 1"):
        run_files(files, seed=1, **settings)
    run_files(files, **settings)
    assert_same_weights(*(torch.load(tmp_path / name / "checkpoint.pt")["network"] for name in ("run", "unbroken")))


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"second_look": "false", "cleanup": {}}, (False, False, False, False)),
        ({"second_look": "false", "skip_slices": "true", "trim_faded_edge": "false"}, (False, True, False, True)),
        ({"skip_slices": "no", "cleanup": {}, "trim_faded_edge": "yes"}, (True, False, True, False)),
    ],
)
def test_each_way_of_a_model_has_its_own_key(few, tmp_path, settings, expected):
    run("hypergraph", "training", dataset_dir=few, output_dir=tmp_path, stages="t2", **settings, **BRIEF)
    model = description(tmp_path)
    assert (model["second_look"], model["skip_slices"], model["trim_faded_edge"], bool(model["cleanup"])) == expected


@pytest.mark.parametrize(
    ("settings", "words"), [({"min_lesion_ml": "0,5"}, "--min_lesion_ml must be"), ({"cleanup#minml": {}}, "'min_ml'")]
)
def test_a_mistyped_clean_up_is_refused(few, tmp_path, settings, words):
    with refused(words):
        run("graph", "training", dataset_dir=few, output_dir=tmp_path / "run", **settings)


def test_each_member_of_an_ensemble_has_its_own_network_and_settings_and_the_users_options(graph_run, few, tmp_path):
    other = {"window": [16, 32, 32], "second_look": False, "modalities": "flair,t1,t1c,t2", **BRIEF}
    run("graph", "training", dataset_dir=few, output_dir=tmp_path, **other)
    parser = ConfigParser(ConfigParser.load_config_files(config_files("graph", "inference")))
    parser.update({"model_dir": [graph_run, tmp_path], "engine": "pytorch", "inferer#overlap": 0.4})
    members = parser.get_parsed_content("evaluator#members")
    found = [(each.inferer.window, each.inferer.second_look, each.inferer.slide.overlap) for each in members]
    assert found == [([32, 32, 32], True, 0.4), ([16, 32, 32], False, 0.4)]
    for member, folder in zip(members, (graph_run, tmp_path), strict=True):
        assert_same_weights(member.network.state_dict(), torch.load(folder / "model.pt"))
