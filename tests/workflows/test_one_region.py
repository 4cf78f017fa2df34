"""Outlines of one region, through training, segmenting, scoring and comparing."""

import numpy as np
import pytest
from glioma_common.commands.calibrate import validation_config
from glioma_common.commands.cli import main
from glioma_common.core.labels import TUMOUR_AND_CAVITY
from glioma_common.core.sequences import SEQUENCES
from glioma_common.prediction.model import save_model
from glioma_common.workflows.compare import compare_evaluations

from helpers import cases_of, description, mask_of, refused, rows, run, save
from phantom_dicom import mr_series, write_files
from phantoms import AFFINE, phantom, write_phantom
from rule_network import RuleNetwork

KINDS = {"whole": ("WT", [1, 2, 4]), "core": ("TC", [1, 4]), "enhancing": ("ET", [4])}


def write_list(folder, kinds):
    lines = ["case,flair,t1c,label,labels"]
    for seed, kind in enumerate(kinds):
        name, labels = f"p{seed}", phantom(seed)["seg"]
        write_phantom(folder / name, seed, ("flair", "t1c"))
        save(
            folder / name / "outline.nii.gz",
            np.isin(labels, KINDS[kind][1]).astype(np.uint8) if kind in KINDS else labels,
        )
        lines.append(f"{name},{name}/{name}_flair.nii.gz,{name}/{name}_t1c.nii.gz,{name}/outline.nii.gz,{kind}")
    (folder / "list.csv").write_text("\n".join(lines))
    return folder / "list.csv"


def test_a_right_mask_scores_1_in_the_regions_that_each_case_outlines(tmp_path):
    listed = write_list(tmp_path / "in", [*KINDS, "brats2018"])
    for folder, shift in (("right", 0), ("shifted", 1)):
        for seed in range(4):
            save(tmp_path / folder / f"p{seed}.nii.gz", np.roll(phantom(seed)["seg"], shift * seed, axis=0))
        run(
            "graph",
            "evaluation",
            dataset_dir=listed,
            prediction_dir=tmp_path / folder,
            output_dir=tmp_path / f"{folder}_out",
        )
    scores = {(row["case"], row["region"]): float(row["dice"]) for row in rows(tmp_path / "right_out" / "metrics.csv")}
    assert scores == dict.fromkeys(
        [("p0", "WT"), ("p1", "TC"), ("p2", "ET"), ("p3", "WT"), ("p3", "TC"), ("p3", "ET")], 1
    )

    shifted, mean = rows(tmp_path / "shifted_out" / "metrics.csv"), rows(tmp_path / "shifted_out" / "table.csv")[-1]
    expected = {
        name: np.mean([float(row["dice"]) for row in shifted if row["region"] == name]) for name, _ in KINDS.values()
    }
    assert {name: float(mean[f"dice_{name}"]) for name in expected} == pytest.approx(expected, abs=1e-3)
    assert float(mean["dice_mean"]) == pytest.approx(np.mean([*expected.values()]), abs=1e-3)
    assert (mean["n"], mean["n_WT"], mean["n_ET"]) == ("4", "2", "2")

    compare_evaluations(tmp_path / "right_out", tmp_path / "shifted_out", tmp_path / "comparison")
    compared = rows(tmp_path / "comparison" / "comparison.csv")
    dice = {row["region"]: row for row in compared if (row["modalities"], row["metric"]) == ("mean", "dice")}
    assert {name: row["n"] for name, row in dice.items()} == {"WT": "2", "TC": "2", "ET": "2", "mean": "4"}
    assert float(dice["ET"]["difference"]) == pytest.approx(expected["ET"] - 1, abs=1e-3)


def test_a_model_that_saw_only_enhancing_outlines_says_nothing_of_the_rest(tmp_path):
    listed, model, output = write_list(tmp_path / "in", ["enhancing"] * 5), tmp_path / "run", tmp_path / "out"
    run("graph", "training", dataset_dir=listed, output_dir=model, epochs=1, steps_per_epoch=50)
    validation = description(model)["validation"]["subsets"]["t1c"]
    assert (
        description(model)["trained_regions"] == ["ET"] and validation.keys() == {"n", "ET"} and validation["ET"] > 0.6
    )
    run("graph", "inference", dataset_dir=listed, model_dir=model, output_dir=output)
    row = cases_of(output)["p0"]
    assert set(np.unique(mask_of(output, "p0"))) == {0, 4}
    assert float(row["et_ml"]) > 0 and row["wt_ml"] == row["tc_ml"] == row["cavity_ml"] == ""


def test_another_tools_binary_masks_need_their_region_named(tmp_path):
    write_phantom(tmp_path / "in" / "p", 0, ("t1c", "seg"))
    save(tmp_path / "masks" / "p.nii.gz", (phantom(0)["seg"] == 4).astype(np.uint8))
    folders = {"dataset_dir": tmp_path / "in", "prediction_dir": tmp_path / "masks", "output_dir": tmp_path / "out"}
    with refused("value 1 only", "--output_labels whole, core or enhancing"):
        run("graph", "evaluation", **folders)
    run("graph", "evaluation", output_labels="enhancing", **folders)
    assert [(row["region"], float(row["dice"])) for row in rows(tmp_path / "out" / "metrics.csv")] == [("ET", 1)]
    assert cases_of(tmp_path / "out")["p"]["wt_ml"] == ""


def rule_model(folder, regions):
    """Write a model whose masks follow thresholds, and which says that it has learnt ``regions``."""
    architecture = {"class": "rule_network.RuleNetwork", "arguments": {}}
    fixed = {"bundle": "brats_graph_segmentation", "spacing": [4.0] * 3, "window": [16] * 3, "sequences": SEQUENCES}
    learnt = {"labels": TUMOUR_AND_CAVITY.to_json(), "trained_regions": regions}
    save_model(folder, RuleNetwork().state_dict(), {"architecture": architecture, **fixed, **learnt})
    return folder


@pytest.fixture
def run_on_one_case(tmp_path):
    write_phantom(tmp_path / "in" / "p", 20, ("flair", "t1c"))

    def run_on_one_case(run_id, output, **settings):
        settings |= {"dataset_dir": tmp_path / "in", "output_dir": tmp_path / output}
        run("graph", run_id, inferer={"_target_": "SimpleInferer"}, **settings)
        return cases_of(tmp_path / output)["p"]

    return run_on_one_case


def test_a_mask_of_one_region_gains_no_other_when_it_is_read_again(run_on_one_case, tmp_path):
    def regions(row):
        return [column for column in ("wt_ml", "tc_ml", "et_ml") if row[column]]

    model, path = rule_model(tmp_path / "core", ["TC"]), tmp_path / "out" / "p" / "p_seg.nii.gz"
    assert regions(run_on_one_case("inference", "out", model_dir=model)) == ["tc_ml"]
    assert regions(run_on_one_case("inference", "measured", prediction_dir=tmp_path / "out")) == ["tc_ml"]

    mask = np.roll(mask_of(tmp_path / "out", "p"), 1, axis=0)
    save(path, mask)
    for each in (model, rule_model(tmp_path / "all", ["WT", "TC", "ET"])):
        row = run_on_one_case("inference", "out", model_dir=each)
        assert (row["mask_source"], regions(row)) == ("corrected", ["tc_ml"])
    run_on_one_case("evaluation", "scores", model_dir=each, review_dir=tmp_path / "out", all_subsets=False)
    assert [row["region"] for row in rows(tmp_path / "scores" / "metrics.csv")] == ["TC"]

    save(path, np.where((mask == 0) & (phantom(20)["seg"] > 0), np.uint8(2), mask))
    assert regions(run_on_one_case("inference", "out", model_dir=model)) == ["wt_ml", "tc_ml"]


def test_a_member_of_an_ensemble_counts_only_in_the_regions_that_it_has_learnt(run_on_one_case, tmp_path):
    full = rule_model(tmp_path / "all", ["WT", "TC", "ET"])
    unsure = [rule_model(tmp_path / f"whole{index}", ["WT"]) for index in range(2)]
    for folder in unsure:  # every logit is the opposite of the full model's
        save_model(folder, RuleNetwork(-50.0).state_dict(), description(folder))
    alone = run_on_one_case("inference", "alone", model_dir=full)
    together = run_on_one_case("inference", "together", model_dir=list(map(str, [full, *unsure])))
    assert float(alone["et_ml"]) > 0 and (together["tc_ml"], together["et_ml"]) == (alone["tc_ml"], alone["et_ml"])


def test_provenance_does_not_name_a_table_that_lies_in_a_patients_export(tmp_path):
    export = tmp_path / "Doe_Jane"
    write_files(export, mr_series(phantom(20)["flair"].astype(np.int16), AFFINE, "FLAIR", 1))
    (export / "dates.csv").write_text("patient,surgery_date\nP1,2024-01-09")
    folders = {"dataset_dir": export, "patient_dates": export / "dates.csv", "output_dir": tmp_path / "out"}
    run("graph", "inference", model_dir=rule_model(tmp_path / "model", ["WT"]), **folders)
    assert "Doe_Jane" not in (tmp_path / "out" / "provenance.json").read_text()


def test_calibrating_on_outlines_of_one_region(tmp_path, monkeypatch, capsys):
    listed, model = write_list(tmp_path / "in", ["whole"] * 5), rule_model(tmp_path / "model", ["WT", "TC", "ET"])
    options = ["--engine", "pytorch", "--skip_checks", "sequences", "--modalities", "flair"]
    monkeypatch.setattr("sys.argv", list(map(str, ["", "calibrate", model, listed, tmp_path / "new", *options])))
    main()
    assert "WT: mean confidence" in capsys.readouterr().out
    assert description(tmp_path / "new")["validation"]["calibration"].keys() == {"patients", "WT", "doubtful_below"}
    assert validation_config(model, listed, {"trust_inputs": "false"})["trust_inputs"] is False
