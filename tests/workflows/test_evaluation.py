import json

import nibabel as nib
import numpy as np
import pytest
from glioma_common.commands.calibrate import calibrate_model

from helpers import PHANTOM, cases_of, contents, description, refused, rows, run, save
from phantoms import AFFINE, phantom, write_phantom


def test_evaluation_repeats_the_figures_in_model_json(bundle, trained, cohort, tmp_path):
    for name in json.loads((trained / "split.json").read_text())["validation"]:
        write_phantom(tmp_path / "in" / name, int(name[-1]))
    run(bundle, "evaluation", dataset_dir=tmp_path / "in", model_dir=trained, output_dir=tmp_path / "out")
    *subsets, mean = rows(tmp_path / "out" / "table.csv")
    stored = description(trained)["validation"]
    assert float(mean["dice_mean"]) == pytest.approx(stored["mean_dice"], abs=1e-4)
    assert float(subsets[-1]["dice_mean"]) == pytest.approx(stored["full_dice"], abs=1e-4)
    assert {row["status"] for row in cases_of(tmp_path / "out").values()} == {"ok"}


def test_a_training_patient_is_flagged_by_voxels_not_by_name(graph_run, tmp_path):
    name = json.loads((graph_run / "split.json").read_text())["training"][0]
    write_phantom(tmp_path / "in" / name, 300, ("t2", "seg"))
    for part in ("t2", "seg"):
        image = nib.as_closest_canonical(nib.Nifti1Image(phantom(int(name[-1]))[part].astype(np.float32), AFFINE))
        save(tmp_path / "in" / "renamed" / f"x_{part}.nii", image.get_fdata(), image.affine)
    run("graph", "evaluation", dataset_dir=tmp_path / "in", model_dir=graph_run, output_dir=tmp_path / "out")
    cases = cases_of(tmp_path / "out")
    assert cases[name]["status"] == "ok" and "trained on this patient" in cases["renamed"]["message"]
    assert "trained on 1 of 2 cases here" in (tmp_path / "out" / "table.md").read_text()


def test_another_tools_masks_are_scored_and_missing_ones_reported(bundle, tmp_path):
    for seed, name in enumerate(("p1", "p10", "p2", "p3")):
        write_phantom(tmp_path / "in" / name, seed, ("flair", "t2", "seg"))
    as_2023 = np.array([0, 1, 2, 0, 3], np.uint8)
    save(tmp_path / "masks" / "p1.nii.gz", as_2023[phantom(0)["seg"]])
    save(tmp_path / "masks" / "p10" / "prediction.nii.gz", 2 * (phantom(1)["seg"] > 0).astype(np.uint8))
    save(tmp_path / "masks" / "p3_seg.nii.gz", as_2023[phantom(3)["seg"]], np.eye(4))
    save(tmp_path / "masks" / "p2" / "p7_seg.nii.gz", as_2023[phantom(2)["seg"]])
    folders = {"dataset_dir": tmp_path / "in", "prediction_dir": tmp_path / "masks", "output_dir": tmp_path / "out"}
    with refused("2 of 4 cases failed"):
        run(bundle, "evaluation", output_labels="brats2023", **folders)
    scores = [(row["case"], row["modalities"], float(row["dice"])) for row in rows(tmp_path / "out" / "metrics.csv")]
    assert scores == [("p1", "flair+t2", 1)] * 3 + [("p10", "flair+t2", value) for value in (1, 0, 0)]
    cases = cases_of(tmp_path / "out")
    assert "mask is missing" in cases["p2"]["message"] and "another grid" in cases["p3"]["message"]
    assert "leave out 2 of 4 cases" in (tmp_path / "out" / "table.md").read_text()
    with refused("p1.nii.gz holds the value 3", "--output_labels"):
        run(bundle, "evaluation", **folders)
    assert cases_of(tmp_path / "out") == cases  # p10 fits the wrong scheme, and was not read in it


def test_scoring_its_own_output_gives_the_same_figures_and_spares_the_masks(graph_run, cohort, tmp_path, capfd):
    data, masks = cohort / "test", tmp_path / "masks"
    run(
        "graph",
        "evaluation",
        dataset_dir=data,
        model_dir=graph_run,
        output_dir=masks,
        all_subsets=False,
        probabilities=True,
    )
    before = contents(masks)
    run("graph", "evaluation", dataset_dir=data, prediction_dir=masks, output_dir=tmp_path / "again")
    assert rows(tmp_path / "again" / "metrics.csv") == rows(masks / "metrics.csv")
    assert "Not used" not in "".join(capfd.readouterr())
    with refused("written in the scheme brats2018"):
        run(
            "graph",
            "evaluation",
            dataset_dir=data,
            prediction_dir=masks,
            output_dir=tmp_path / "x",
            output_labels="decathlon",
        )
    with refused("an evaluation's scores"):
        run("graph", "inference", dataset_dir=data, model_dir=graph_run, output_dir=masks)
    with refused("earlier run's masks"):
        run("graph", "evaluation", dataset_dir=data, prediction_dir=masks, output_dir=masks)
    assert contents(masks) == before


def test_calibrating_a_model_on_new_patients(graph_run, cohort, tmp_path):
    for seed in range(5):
        write_phantom(tmp_path / "in" / f"p{seed}", 30 + seed, ("flair", "t1c", "seg"))
    with refused("5 labelled patients that the model was not trained on"):
        calibrate_model(
            graph_run, cohort / "train", tmp_path / "model", {**PHANTOM, "engine": "pytorch", "modalities": "t2"}
        )
    calibrate_model(graph_run, tmp_path / "in", tmp_path / "model", {**PHANTOM, "engine": "pytorch"})
    for model, is_calibrated in ((graph_run, False), (tmp_path / "model", True)):
        run("graph", "evaluation", dataset_dir=tmp_path / "in", model_dir=model, output_dir=tmp_path / "out")
        assert ("not_calibrated" in cases_of(tmp_path / "out")["p0"]["findings"]) != is_calibrated
        assert {row["calibrated"] for row in rows(tmp_path / "out" / "confidence.csv")} == {str(is_calibrated)}
    scores = [float(row["dice"]) for row in rows(tmp_path / "out" / "metrics.csv") if row["modalities"] == "flair+t1c"]
    confidence = [float(row["confidence"]) for row in rows(tmp_path / "out" / "confidence.csv")]
    assert np.mean(confidence) == pytest.approx(np.mean(scores), abs=0.03)


def test_a_mixed_cohort_is_scored_in_the_regions_that_each_case_outlines(tmp_path, capfd):
    for seed, name in enumerate(("full", "outline")):
        write_phantom(tmp_path / "in" / name, seed, ("flair", "seg"))
        save(tmp_path / "masks" / f"{name}.nii.gz", phantom(seed)["seg"])
    save(tmp_path / "in" / "outline" / "outline_seg.nii.gz", (phantom(1)["seg"] == 4).astype(np.uint8))
    folders = {"dataset_dir": tmp_path / "in", "prediction_dir": tmp_path / "masks", "output_dir": tmp_path / "out"}
    with refused("1 of 2 cases failed", "--labels whole, core or enhancing"):
        run("graph", "evaluation", **folders)
    run("graph", "evaluation", labels="enhancing", **folders)
    scores = [(row["case"], row["region"], float(row["dice"])) for row in rows(tmp_path / "out" / "metrics.csv")]
    assert scores == [("full", "WT", 1), ("full", "TC", 1), ("full", "ET", 1), ("outline", "ET", 1)]

    save(tmp_path / "in" / "outline" / "outline_seg.nii.gz", np.minimum(phantom(1)["seg"], 3))
    with refused("2 of 2 cases failed the check"):
        run("graph", "evaluation", check=True, dataset_dir=tmp_path / "in")
    assert "outline_seg.nii.gz holds the value 3" in capfd.readouterr().out
