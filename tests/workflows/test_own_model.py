"""Fine-tuning that cannot make things worse, folds, and ensembles."""

import hashlib
import json
import shutil

import numpy as np
import pytest
import torch
from glioma_common.cases import find_cases, split_cases
from glioma_common.workflows.compare import compare_evaluations
from glioma_graph import Segmenter

from helpers import BRIEF, PHANTOM, assert_same_weights, cases_of, description, mask_of, refused, rows, run
from phantoms import write_phantom

START = {"graph": "pretrained_dir", "hypergraph": "previous_dir"}


@pytest.mark.parametrize("rate", [3.0, 1e12])
def test_a_ruinous_rate_returns_the_starting_weights(bundle, trained, few, tmp_path, capsys, rate):
    start = shutil.copytree(trained, tmp_path / "start", ignore=shutil.ignore_patterns("replay", "checkpoint*"))
    settings = {
        START[bundle]: start,
        **({"stages": "flair" if rate < 10 else "flair,t1c"} if bundle == "hypergraph" else {}),
    }
    folders = {"dataset_dir": few, "output_dir": tmp_path / "run"}
    run(bundle, "training", learning_rate=rate, epochs=1, steps_per_epoch=4, **folders, **settings)
    assert_same_weights(torch.load(tmp_path / "run" / "model.pt"), torch.load(start / "model.pt"))
    said = capsys.readouterr().out
    assert "No epoch beat the starting weights" in said and "Training has finished, with no gain." in said
    model = description(tmp_path / "run")
    assert model["fine_tuning"]["best_epoch"] == 0 and model["trained_on"] == description(start)["trained_on"]
    assert len(model["validated_on"]) == 4  # the sequences of this run's one validation patient


def test_an_epoch_that_is_better_wins_and_a_seen_patient_is_warned_of(few, tmp_path, capsys):
    run("graph", "training", dataset_dir=few, output_dir=tmp_path / "start", **BRIEF)
    start = {"pretrained_dir": tmp_path / "start", "seed": 2, "val_fraction": 0.6, "epochs": 1}
    run("graph", "training", dataset_dir=few, output_dir=tmp_path / "run", **start)
    outcome, said = description(tmp_path / "run")["fine_tuning"], capsys.readouterr().out
    assert outcome["best_epoch"] == 1 and outcome["best_dice"] > outcome["start_dice"]
    assert "no gain" not in said and "No validation mask was corrected" not in said
    assert "Epoch 1 beat the starting weights" in said and "The starting weights were trained on p" in said


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study") / "in"
    for seed, visit in enumerate(("a/visit1", "a/visit2", "b/visit1", "c/visit1", "d/visit1")):
        write_phantom(folder / visit, 30 + seed, ("flair", "t1c", "seg"))
    return folder


@pytest.fixture(scope="module")
def folds(study):
    for fold in range(2):
        settings = {"folds": 2, "fold": fold, "epochs": 1, "steps_per_epoch": 25}
        run("graph", "training", dataset_dir=study, output_dir=study.parent / f"fold{fold}", **settings)
    return [study.parent / f"fold{fold}" for fold in range(2)]


def test_two_folds_leave_each_patient_out_exactly_once(study, folds):
    patient_of = {case.name: case.patient for case in find_cases(study)}
    splits = [json.loads((folder / "split.json").read_text()) for folder in folds]
    sides = [{side: {patient_of[name] for name in names} for side, names in split.items()} for split in splits]
    for own in sides:
        assert sorted([*own["training"], *own["validation"], *own["test"]]) == ["a", "b", "c", "d"]
        assert (len(own["validation"]), len(own["test"])) == (1, 2)
    assert sides[0]["test"].isdisjoint(sides[1]["test"])


def test_a_run_that_began_by_validating_on_its_fold_goes_on_so(study, tmp_path):
    today = split_cases(study, folds=2, fold=0)
    fold = [case.name for case in today.test]
    others = [case.name for case in today.training + today.validation]
    (tmp_path / "split.json").write_text(json.dumps({"training": others, "validation": fold}))
    resumed = split_cases(study, folds=2, fold=0, output_dir=tmp_path)
    assert ([case.name for case in resumed.validation], resumed.test) == (fold, [])


def test_with_too_few_patients_the_fold_validates(few, caplog):
    splits = [split_cases(few, folds=2, fold=fold) for fold in range(2)]
    assert [(len(split.validation), len(split.test)) for split in splits] == [(2, 0), (1, 0)]
    assert "the fold is also used for validation" in caplog.text


def test_folds_depend_on_the_seed_and_the_patients_alone(study, tmp_path):
    def dealt(folder, seed):
        splits = (split_cases(folder, folds=4, fold=fold, seed=seed) for fold in range(4))
        return "".join(split.test[0].patient for split in splits)

    by_hash = "".join(sorted("abcd", key=lambda name: hashlib.sha256(f'[0, "{name}"]'.encode()).digest()))
    assert dealt(study, 0) == dealt(shutil.copytree(study, tmp_path / "moved"), 0) == by_hash != dealt(study, 1)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"fold": 1}, "together"),
        ({"folds": 2}, "together"),
        ({"folds": 2, "fold": 2}, "counts from 0"),
        ({"folds": 5, "fold": 0}, "only 4 patients"),
        ({"folds": 2, "fold": 0, "val_dataset_dir": "."}, "Leave --val_dataset_dir out"),
    ],
)
def test_folds_that_cannot_be_are_refused(study, settings, words):
    with refused(words):
        split_cases(study, **settings)


def test_an_ensemble_scores_each_case_by_the_fold_that_did_not_see_it(study, folds, tmp_path):
    settings = {"dataset_dir": study, "all_subsets": False}
    run("graph", "evaluation", model_dir=",".join(map(str, folds)), output_dir=tmp_path / "both", **settings)
    assert {row["trained_on"] for row in rows(tmp_path / "both" / "confidence.csv")} == {"False"}
    for folder in folds:
        run("graph", "evaluation", model_dir=folder, output_dir=tmp_path / folder.name, **settings)
        for name in json.loads((folder / "split.json").read_text())["test"]:
            assert np.array_equal(mask_of(tmp_path / "both", name), mask_of(tmp_path / folder.name, name))
            assert "held_out" in cases_of(tmp_path / "both")[name]["findings"]
        chose = {name for name, row in cases_of(tmp_path / folder.name).items() if "validated_on" in row["findings"]}
        assert chose == set(json.loads((folder / "split.json").read_text())["validation"])
    assert "chosen on" not in (tmp_path / "both" / "table.md").read_text(encoding="utf-8")
    summary = compare_evaluations(tmp_path / "both", tmp_path / "fold0", tmp_path)
    assert "B's weights were chosen on" in summary and "A's weights" not in summary
    assert len(json.loads((tmp_path / "both" / "provenance.json").read_text())["weights"]["members"]) == 2


def test_a_fold_that_kept_its_starting_weights_scores_only_its_own_patients(study, graph_run, tmp_path):
    runs, settings = [tmp_path / "0", tmp_path / "1"], {"dataset_dir": study, "learning_rate": 3.0, "folds": 2, **BRIEF}
    for fold, folder in enumerate(runs):
        run("graph", "training", pretrained_dir=graph_run, output_dir=folder, fold=fold, **settings)
        assert description(folder)["fine_tuning"]["best_epoch"] == 0
    run(
        "graph",
        "evaluation",
        dataset_dir=study,
        model_dir=list(map(str, runs)),
        output_dir=tmp_path / "e",
        all_subsets=False,
    )
    for folder in runs:
        for name in json.loads((folder / "split.json").read_text())["test"]:
            assert f"predicted by {folder.name} alone" in cases_of(tmp_path / "e")[name]["message"]


def test_an_ensemble_averages_its_members_probabilities(study, folds):
    def whole_tumour(models):
        result = Segmenter(models, engine="pytorch", **PHANTOM)(flair=next(study.glob("a/visit1/*flair*")))
        return result.probabilities["WT"].get_fdata()

    first, second = map(whole_tumour, folds)
    assert np.abs(first - second).max() > 0.1
    np.testing.assert_allclose(whole_tumour(folds), (first + second) / 2, atol=1e-4)


def test_a_hypergraph_model_twice_gives_its_own_mask(hypergraph_run, few, tmp_path):
    for name, models in {"one": hypergraph_run, "two": [str(hypergraph_run)] * 2}.items():
        run("hypergraph", "inference", dataset_dir=few / "p0", model_dir=models, output_dir=tmp_path / name)
    assert np.array_equal(mask_of(tmp_path / "one", "p0"), mask_of(tmp_path / "two", "p0"))


def test_models_that_do_not_fit_together_are_refused(folds, graph_run, hypergraph_run, tmp_path):
    for other, words in ((hypergraph_run, "not of brats_graph"), (graph_run, "must agree"), (tmp_path / "x", "exist")):
        with refused(other, words):
            Segmenter([folds[0], other])
