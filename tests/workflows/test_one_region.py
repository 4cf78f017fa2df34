"""Outlines of one region, through training, segmenting, scoring and comparing."""

import numpy as np
import pytest
from glioma_common.workflows.compare import compare_evaluations

from helpers import cases_of, description, mask_of, refused, rows, run, save
from phantoms import phantom, write_phantom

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
