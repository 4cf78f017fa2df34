"""MONAI's configs cannot include one another, so what they share is copied. These tests hold the copies equal."""

import json

import pytest
from glioma_common.commands.configs import leaves

from helpers import BUNDLES, bundle_path, mask_of, run, run_files
from phantoms import write_phantom

# What each bundle has of its own.
OWN = {
    "evaluate.json": "bundle_root",
    "inference.json": """bundle_name bundle_root network_def#network_class evaluator#members#network_class inferer
        cavities postprocessing#transforms#0#cavities""",
    "train.json": """bundle_name bundle_root epochs val_interval batch_size learning_rate spacing window network_def
        network loss cavity cleanup description#architecture load_labelled#modalities train#dataset#data#cases
        train#augmentation train#batches train#inferer train#handlers#0 train#trainer#max_epochs
        train#trainer#loss_function train#trainer#max_gradient_norm train#trainer#train_handlers
        validate#dataset#data#cases validate#inferer validate#dice#earlier training_job#earlier check_job#cases
        optimizer#weight_decay""",
}


def config(bundle, name):
    return json.loads((bundle_path(bundle) / "configs" / name).read_text())


@pytest.mark.parametrize("name", OWN)
def test_the_bundles_configs_agree(name):
    first, second = (dict(leaves(config(bundle, name))) for bundle in BUNDLES)
    own = tuple(f"{key}#" for key in OWN[name].split())
    shared = list(first.keys() & second.keys() if name == "train.json" else first | second)
    assert [key for key in shared if not f"{key}#".startswith(own) and first.get(key) != second.get(key)] == []


@pytest.mark.parametrize("name", ["logging.conf", "multi_gpu_train.yaml"])
def test_the_bundles_other_files_agree(name):
    assert len({(bundle_path(bundle) / "configs" / name).read_text() for bundle in BUNDLES}) == 1


def test_training_reads_a_case_as_inference_does(bundle):
    training, inference = config(bundle, "train.json"), config(bundle, "inference.json")
    for key in ("align", "exam_steps", "registration", "device", "torch_device", "min_lesion_ml"):
        assert training[key] == inference[key]
    assert training["validate"].get("cavities") == inference.get("cavities")
    from_model = {"trim_faded_edge": "$@model.trim_faded_edge"}
    assert training["prepare_labelled"][1] | from_model == inference["preprocessing"]["transforms"][1]


def test_evaluate_json_has_a_place_for_each_transform(bundle):
    overlay, base = config(bundle, "evaluate.json"), config(bundle, "inference.json")
    for key in ("preprocessing", "postprocessing"):
        assert overlay[key]["transforms"] == [{}] * len(base[key]["transforms"])


@pytest.mark.parametrize("before", [[], ["inference.json"], ["train.json"]])
def test_evaluate_json_runs_alone_or_as_an_overlay_and_takes_overrides(graph_run, tmp_path, before):
    files = [bundle_path("graph") / "configs" / name for name in (*before, "evaluate.json")]
    settings = {"dataset_dir": write_phantom(tmp_path / "p", 4, ("t2", "seg")), "model_dir": graph_run}
    for key, min_ml in (("min_lesion_ml", 5000), ("min_lesion_ml", 0), ("postprocessing#transforms#1#min_ml", 5000)):
        override = {key: min_ml, "inferer#overlap": 0.5, "engine": "pytorch"}
        run_files(files, output_dir=tmp_path / "out", **settings, **override)
        assert mask_of(tmp_path / "out", "p").any() == (min_ml == 0) and (tmp_path / "out" / "table.md").exists()


def test_evaluate_json_checks_the_label_maps(bundle, few, capsys):
    run(bundle, "evaluation", check=True, dataset_dir=few)
    assert "3 of 3 cases can be used" in capsys.readouterr().out
