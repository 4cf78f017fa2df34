"""The resection cavity, and doubtful masks, from the network to every output."""

import nibabel as nib
import numpy as np
import pydicom
import pytest
from glioma_common.core.labels import TUMOUR_AND_CAVITY
from glioma_common.prediction.model import Model, save_model
from glioma_common.workflows.study import report_study
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

from browser import chromium
from helpers import cases_of, description, mask_of, rows, run, save, voxels
from independent import complaints_about, read_with_dcmqi
from phantom_dicom import mr_series, write_files
from phantoms import AFFINE, phantom
from rule_network import run_by_rule

VOXEL_ML = 0.064
BEFORE = phantom(20)
CAVITY = BEFORE["seg"] == 1
AFTER = {name: np.where(CAVITY, 10, BEFORE[name]).astype(np.int16) for name in ("flair", "t1c")}
VIOLET_PIXELS = """
const canvas = document.querySelector("canvas");
const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
return data.filter((red, i) => i % 4 === 0 && red > data[i + 1] + 40 && data[i + 2] > data[i + 1] + 60).length;
"""


@pytest.fixture
def segment(graph_run, tmp_path):
    model = Model(graph_run, "brats_graph_segmentation")
    with_cavity = {"labels": TUMOUR_AND_CAVITY.to_json(), "trained_regions": TUMOUR_AND_CAVITY.regions}
    save_model(tmp_path / "model", model.weights, model.description | with_cavity)
    for name, values in AFTER.items():
        save(tmp_path / "in" / "p" / f"p_{name}.nii.gz", values)

    def segment(run_id="inference", output="out", **settings):
        folders = {"dataset_dir": tmp_path / "in", "output_dir": tmp_path / output}
        run_by_rule(run_id, tmp_path / "model", **folders | settings)
        return tmp_path / output

    return segment


def test_the_cavity_is_no_tumour_and_has_a_file_a_volume_and_an_outline(segment):
    output = segment()
    row, mask = cases_of(output)["p"], mask_of(output, "p")
    assert np.array_equal(voxels(output / "p" / "p_cavity.nii.gz"), CAVITY) and not mask[CAVITY].any()
    assert float(row["cavity_ml"]) == pytest.approx(VOXEL_ML * CAVITY.sum(), abs=0.01)
    assert float(row["wt_ml"]) == pytest.approx(VOXEL_ML * np.count_nonzero(mask), abs=0.01)
    assert rows(output / "lesions.csv")[0]["wt_ml"] == row["wt_ml"]
    assert row["status"] == "ok" and "not calibrated after surgery" in row["message"]
    volume = f"{VOXEL_ML * CAVITY.sum():.1f} mL"
    with chromium() as page:
        page.get((output / "review.html").as_uri())
        WebDriverWait(page, 20).until(lambda _: page.find_elements(By.TAG_NAME, "canvas"))
        page.find_element(By.ID, "reader-cancel").click()
        assert f"Resection cavity {volume}" in page.find_element(By.ID, "volumes").text
        page.find_element(By.CSS_SELECTOR, "#lesions li:last-child button").click()
        assert WebDriverWait(page, 20).until(lambda _: page.execute_script(VIOLET_PIXELS))
        page.get((output / "report.html").as_uri() + "#case=p")
        assert f"Resection cavity {volume}" in page.find_element(By.CSS_SELECTOR, "article table").text

    segment(output_labels="brats2024")
    assert np.array_equal(mask_of(output, "p") == 4, CAVITY) and not list(output.glob("p/*cavity*"))
    assert '4 229 143 255 1 1 1 "resection_cavity"' in (output / "labels_itksnap.txt").read_text()


def test_a_cavity_that_was_edited_is_a_correction_which_stays(segment):
    output = segment()
    mask, path = output / "p" / "p_seg.nii.gz", output / "p" / "p_cavity.nii.gz"
    save(path, CAVITY.astype(np.int16))
    assert cases_of(segment())["p"]["mask_source"] == "model"

    smaller = CAVITY & (np.cumsum(CAVITY).reshape(CAVITY.shape) <= 20)
    saved = mask.read_bytes(), save(path, smaller.astype(np.uint8)).read_bytes()
    for settings in ({}, {"probabilities": True}):
        row = cases_of(segment(**settings))["p"]
        assert (row["mask_source"], float(row["cavity_ml"])) == ("corrected", pytest.approx(20 * VOXEL_ML))
        assert (mask.read_bytes(), path.read_bytes()) == saved
    assert np.array_equal(voxels(output / "p" / "p_model_cavity.nii.gz"), CAVITY)
    scores = rows(segment("evaluation", "scores", review_dir=output, all_subsets=False) / "metrics.csv")
    expected = {"WT": 1, "TC": 1, "ET": 1, "RC": 2 * 20 / (20 + CAVITY.sum())}
    assert {row["region"]: float(row["dice"]) for row in scores} == pytest.approx(expected, abs=1e-3)


def test_a_corrected_mask_keeps_the_cavity_except_where_it_paints_tumour(segment):
    output = segment()
    painted = np.where(CAVITY & (np.cumsum(CAVITY).reshape(CAVITY.shape) <= 20), np.uint8(1), mask_of(output, "p"))
    save(output / "p" / "p_seg.nii.gz", painted)
    for settings in ({}, {"probabilities": True}):
        row = cases_of(segment(**settings))["p"]
        assert float(row["cavity_ml"]) == pytest.approx(VOXEL_ML * (CAVITY.sum() - 20), abs=0.01)
    assert not list(output.glob("p/kept-*"))


def test_a_visit_before_surgery_has_core_in_the_place_of_a_cavity(segment, tmp_path):
    listed, dates = tmp_path / "list.csv", tmp_path / "dates.csv"
    listed.write_text("patient,date,flair,t1c\np,2024-01-10,in/p/p_flair.nii.gz,in/p/p_t1c.nii.gz")
    dates.write_text("patient,surgery_date\np,2024-01-09")
    assert float(cases_of(segment(dataset_dir=listed, patient_dates=dates))["p"]["cavity_ml"]) > 0
    dates.write_text("patient,surgery_date\np,2024-01-11")
    output = segment(dataset_dir=listed, patient_dates=dates)
    assert float(cases_of(output)["p"]["cavity_ml"]) == 0 and not list(output.glob("p/*cavity*"))
    assert (mask_of(output, "p")[CAVITY] == 1).all()


@pytest.mark.parametrize("visit_date", ["2024-01-10", ""], ids=["dated", "dated later"])
def test_a_later_date_of_surgery_changes_only_masks_that_nobody_has_accepted(segment, tmp_path, visit_date):
    listed, dates = tmp_path / "list.csv", tmp_path / "dates.csv"
    row = "patient,date,flair,t1c\np,{},in/p/p_flair.nii.gz,in/p/p_t1c.nii.gz"
    listed.write_text(row.format(visit_date))
    dates.write_text("patient,surgery_date\np,2024-01-11")
    output = segment(dataset_dir=listed)
    version = cases_of(output)["p"]["mask_version"]
    assert report_study(output, dates).results[0].has_finding("new_surgery_date") == bool(visit_date)

    (output / "review.csv").write_text(f"case,verdict,mask_version\np,accept,{version}\n")
    listed.write_text(row.format("2024-01-10"))
    case = cases_of(segment(dataset_dir=listed))["p"]
    assert (case["mask_version"], case["review"]) == (version, "accept") and "new_surgery_date" not in case["findings"]

    (output / "review.csv").unlink()
    assert report_study(output).results[0].has_finding("new_surgery_date")
    case = cases_of(segment(dataset_dir=listed))["p"]
    assert float(case["cavity_ml"]) == 0 and "new_surgery_date" not in case["findings"]


def test_an_accepted_mask_that_other_settings_replace_is_made_with_the_date_of_surgery(segment, tmp_path):
    listed, dates = tmp_path / "list.csv", tmp_path / "dates.csv"
    listed.write_text("patient,date,flair,t1c\np,2024-01-10,in/p/p_flair.nii.gz,in/p/p_t1c.nii.gz")
    dates.write_text("patient,surgery_date\np,2024-01-11")
    output = segment(dataset_dir=listed)
    (output / "review.csv").write_text(f"case,verdict,mask_version\np,accept,{cases_of(output)['p']['mask_version']}")
    assert float(cases_of(segment(dataset_dir=listed, patient_dates=dates, min_lesion_ml=0.4))["p"]["cavity_ml"]) == 0


def test_a_real_cavity_label_is_scored_apart_from_the_mean(segment, tmp_path):
    truth = np.select([CAVITY, BEFORE["seg"] == 4], [4, 3], BEFORE["seg"].astype(int)).astype(np.uint8)
    truth[CAVITY & (np.cumsum(CAVITY).reshape(CAVITY.shape) > 20)] = 0
    save(tmp_path / "in" / "p" / "p_seg.nii.gz", truth)
    mean = rows(segment("evaluation", labels="brats2024", all_subsets=False) / "table.csv")[-1]
    assert float(mean["dice_RC"]) == pytest.approx(2 * 20 / (20 + CAVITY.sum()), abs=1e-3)
    assert float(mean["dice_mean"]) == pytest.approx(
        np.mean([float(mean[f"dice_{x}"]) for x in ("WT", "TC", "ET")]), abs=1e-3
    )


def test_the_seg_has_the_cavity(segment, tmp_path):
    for number, (name, text) in enumerate({"flair": "FLAIR", "t1c": "T1 post"}.items(), start=1):
        write_files(tmp_path / "export", mr_series(AFTER[name], AFFINE, text, number))
    output = segment(dataset_dir=tmp_path / "export")
    path, mask = output / "P1" / "P1_seg.dcm", nib.load(output / "P1" / "P1_seg.nii.gz")
    assert pydicom.dcmread(path).SegmentSequence[3].SegmentLabel == "Resection cavity"
    assert np.array_equal(read_with_dcmqi(path, mask, tmp_path) == 4, CAVITY) and complaints_about(path) == []


def test_the_seg_of_a_model_of_the_whole_tumour_names_that(graph_run, tmp_path):
    model = Model(graph_run, "brats_graph_segmentation")
    save_model(tmp_path / "model", model.weights, model.description | {"trained_regions": ["WT"]})
    write_files(tmp_path / "export", mr_series(BEFORE["flair"], AFFINE, "FLAIR", 1))
    run_by_rule("inference", tmp_path / "model", dataset_dir=tmp_path / "export", output_dir=tmp_path / "out")
    seg = pydicom.dcmread(tmp_path / "out" / "P1" / "P1_seg.dcm")
    (segment,) = seg.SegmentSequence
    assert (segment.SegmentLabel, segment.SegmentedPropertyTypeCodeSequence[0].CodeValue) == (
        "Whole tumour",
        "108369006",
    )
    assert seg.pixel_array.sum() == np.count_nonzero(mask_of(tmp_path / "out", "P1")) > 0


def test_a_doubtful_mask_is_not_ok_until_it_is_corrected(segment):
    output = segment(sharpness=0.5)
    row = cases_of(output)["p"]
    assert row["status"] == "warning" and "doubtful_mask" in row["findings"]
    save(output / "p" / "p_seg.nii.gz", BEFORE["seg"])
    assert cases_of(segment(sharpness=0.5))["p"]["status"] == "ok"


def test_a_model_without_the_cavity_gives_no_volume_of_it(hypergraph_run, segment, tmp_path):
    run("hypergraph", "inference", model_dir=hypergraph_run, dataset_dir=tmp_path / "in", output_dir=tmp_path / "out")
    assert cases_of(tmp_path / "out")["p"]["cavity_ml"] == ""


def test_resections_are_simulated_in_small_and_then_full_windows(few, tmp_path):
    settings = {"epochs": 1, "steps_per_epoch": 8, "small_window": [16, 16, 16], "simulated_resections": 1.0}
    run("graph", "training", dataset_dir=few, output_dir=tmp_path, cavity=True, small_window_share=0.5, **settings)
    assert description(tmp_path)["labels"] == TUMOUR_AND_CAVITY.to_json()
    assert description(tmp_path)["trained_regions"] == ["WT", "TC", "ET", "RC"]


def test_a_run_that_learns_only_the_cavity_from_real_outlines_is_kept(graph_run, tmp_path):
    for seed in range(3):
        images = phantom(seed)
        cavity, labels = images["seg"] == 1, images["seg"].astype(int)
        save(tmp_path / "in" / f"p{seed}" / "t1c.nii.gz", np.where(cavity, 10, images["t1c"]).astype(np.int16))
        save(tmp_path / "in" / f"p{seed}" / "seg.nii.gz", np.select([cavity, labels == 4], [4, 3], labels).astype("u1"))
    settings = {"dataset_dir": tmp_path / "in", "labels": "brats2024", "epochs": 1, "simulated_resections": 0}
    settings |= {"overlays": ["debug.yaml", "after_surgery.yaml"], "small_window_share": 0}
    settings |= {"learning_rate": 0.03, "validate#cavities#min_certainty": 0.5}  # for so short a run
    run("graph", "training", pretrained_dir=graph_run, output_dir=tmp_path / "start", steps_per_epoch=1, **settings)
    run("graph", "training", pretrained_dir=tmp_path / "start", output_dir=tmp_path / "run", **settings)
    before, after = (description(tmp_path / name)["validation"]["subsets"]["t1c"] for name in ("start", "run"))
    outcome = description(tmp_path / "run")["fine_tuning"]
    assert outcome["best_epoch"] == 1 and after["RC"] > before["RC"] + 0.2
    for key, scores in (("start_dice", before), ("best_dice", after)):
        assert outcome[key] == pytest.approx(np.mean([scores[name] for name in TUMOUR_AND_CAVITY.regions]), abs=1e-4)
