"""What a study must withstand from the people who use it: slips, renamings, copies and changed settings."""

import json
import shutil

import nibabel as nib
import numpy as np
import pytest
from glioma_common.cases import find_cases, split_cases
from glioma_common.formats import read_source
from glioma_common.results.record import RECORD_NAME
from glioma_common.results.store import ResultStore
from glioma_common.server.masks import MaskFiles
from glioma_common.workflows.study import report_study

from helpers import cases_of, contents, mask_of, refused, rows, save, voxels
from phantom_dicom import mr_series, write_files
from phantoms import AFFINE, phantom, write_phantom
from rule_network import run_by_rule


@pytest.fixture
def segment(add_to_study):
    return add_to_study


@pytest.fixture
def add(tmp_path):
    def add(name, seed, sequences=("flair",)):
        shutil.rmtree(tmp_path / "in" / name, ignore_errors=True)
        return write_phantom(tmp_path / "in" / name, seed, sequences)

    return add


@pytest.fixture
def dates(tmp_path):
    def dates(*lines):
        (tmp_path / "dates.csv").write_text("\n".join(lines))
        return tmp_path / "dates.csv"

    return dates


def correct(out, name, seed=3):
    save(out / name / f"{name}_seg.nii.gz", phantom(seed)["seg"])


def dates_in(study):
    return {case.name: (str(case.surgery_date), str(case.baseline_date)) for case in find_cases(study)}


def test_scores_are_not_written_into_a_study(segment, add, graph_run, out, tmp_path):
    segment(add("a", 0, ("flair", "seg")))
    before = contents(out)
    with refused("holds a study"):
        run_by_rule("evaluation", graph_run, dataset_dir=tmp_path / "in", output_dir=out)
    assert contents(out) == before


def test_an_accepted_mask_that_a_rerun_replaces_is_kept_and_can_be_put_back(segment, add, out):
    version = segment(add("a", 0))["a"]["mask_version"]
    (out / "review.csv").write_text(f"case,verdict,mask_version\na,accept,{version}\n")
    row = segment(min_lesion_ml=1000)["a"]
    assert (row["review"], float(row["wt_ml"])) == ("", 0) and "unused_file" not in row["findings"]
    shutil.copy(out / "a" / f"accepted-{version}-a_seg.nii.gz", out / "a" / "a_seg.nii.gz")
    assert report_study(out).results[0].review == "accept"


def test_a_correction_still_counts_when_a_damaged_scan_takes_its_inputs_place(segment, add, out):
    case = add("a", 0)
    segment()
    correct(out, "a")
    (case / "a_flair.nii.gz").write_text("cut off")
    with refused("1 of 1 case failed"):
        segment()
    row = cases_of(out)["a"]
    assert (row["mask_source"], row["status"]) == ("corrected", "warning") and "rerun_failed" in row["findings"]


def test_dates_are_changed_by_column_and_go_into_a_new_study(segment, add, dates, out, tmp_path, capsys):
    segment(add("a", 0), patient_dates=dates("patient,surgery_date", "a,2024-02-01"))
    report_study(out, dates("patient,baseline_date", "a,2024-03-01"))
    segment(out, output_dir=tmp_path / "other")
    assert dates_in(out) == dates_in(tmp_path / "other") == {"a": ("2024-02-01", "2024-03-01")}
    segment(add("b", 1))
    assert "no dates of these new patients: b." in "".join(capsys.readouterr())
    report_study(out, dates("patient,surgery_date,baseline_date", "a,,"))
    assert dates_in(out)["a"] == ("None", "None")


def test_dates_follow_a_renamed_patient_and_are_asked_for_if_names_are_swapped(segment, add, dates, out):
    add("a", 0), add("b", 1)
    segment(patient_dates=dates("patient,surgery_date", "a,2024-02-01"))
    shutil.rmtree(add("a", 0)), add("c", 0)
    segment()
    assert dates_in(out) == {"b": ("None", "None"), "c": ("2024-02-01", "None")}
    add("b", 0), add("c", 1)
    with refused("Give --patient_dates again"):
        segment()
    segment(patient_dates=dates("patient,surgery_date", "b,2024-02-01"))
    assert dates_in(out) == {"b": ("2024-02-01", "None"), "c": ("None", "None")}


def test_a_backup_is_no_case_when_its_original_is_renamed_and_no_folder_blocks_a_name(segment, add, out):
    segment(add("a", 0))
    backup = contents(shutil.copytree(out / "a", out / "c"))
    (out / "b").mkdir()
    (out / "b" / ".partial-1-b_seg.nii.gz").touch()  # of a run that was killed
    assert list(segment(add("b", 0))) == ["b"]
    assert list(segment(add("c", 1))) == ["b", "c_2"] and contents(out / "c") == backup


def test_a_case_is_known_when_it_is_renamed_packed_anew_and_given_a_t1c_at_once(segment, out, tmp_path):
    write_files(tmp_path / "first", mr_series(phantom(0)["flair"], AFFINE, "Ax FLAIR"))
    segment(tmp_path / "first")
    correct(out, "P1")
    for number, (sequence, description) in enumerate((("flair", "Ax FLAIR"), ("t1c", "T1 post")), start=1):
        write_files(tmp_path / "in", mr_series(phantom(0)[sequence], AFFINE, description, number, StationName="B"))
    write_files(tmp_path / "in", mr_series(phantom(1)["flair"], AFFINE, "Ax FLAIR", StudyDate="20240601"))
    sources = {name: row["mask_source"] for name, row in segment().items()}
    assert sources == {"P1_20240115": "corrected", "P1_20240601": "model"}


def test_a_chosen_series_is_known_in_an_export_that_was_anonymised_anew(segment, out, tmp_path):
    def export(folder, patient, seed=0):
        for number in (1, 2):
            write_files(folder, mr_series(phantom(seed)["flair"] * number, AFFINE, "FLAIR", number, PatientID=patient))
        return folder

    def used(name):
        return [row["series"] for row in rows(out / "series.csv") if row["role"] and row["case"] == name]

    first = mr_series(phantom(0)["flair"], AFFINE, "FLAIR", 1, PatientID="MRN0815")[0].SeriesInstanceUID
    (tmp_path / "roles.csv").write_text(f"series_uid,role\n{first},flair\n")
    segment(export(tmp_path / "first", "MRN0815"), series_roles=tmp_path / "roles.csv")
    assert list(segment(export(export(tmp_path / "in", "Q1"), "Q2", seed=1))) == ["Q1", "Q2"]
    assert (used("Q1"), used("Q2")) == (["1"], ["2"])
    assert not any(b"MRN0815" in (out / page).read_bytes() for page in ("report.html", "review.html"))


def test_two_heads_under_one_name_are_two_patients(segment, add, monkeypatch):
    def same_head(_, first, second):
        return np.array_equal(*(voxels(case.files["flair"].path) > 0 for case in (first, second)))

    monkeypatch.setattr("glioma_common.checks.HeadMatcher.__call__", same_head)
    images = [phantom(0)["flair"], np.roll(phantom(1)["flair"], 1, axis=0)]
    for values in (*images, images[1] + (images[1] > 0), images[1]):
        save(add("scan", 0) / "scan_flair.nii.gz", values)
        table = segment(save_images="always")
    patients = {name: row["patient"] for name, row in table.items()}
    assert patients == {"scan": "scan", "scan_2": "scan_2", "scan_3": "scan_2"}


def test_a_study_whose_input_has_moved_trains_and_validates(segment, add, few, out, tmp_path):
    segment(add("a", 0).parent)
    correct(out, "a")
    segment((tmp_path / "in").rename(tmp_path / "moved"))
    image = tmp_path / "moved" / "a" / "a_flair.nii.gz"
    assert json.loads((out / "provenance.json").read_text())["inputs"]["a"]["flair"]["path"] == str(image)
    study = out.rename(tmp_path / "study")
    (case,) = split_cases(few, study).validation
    files = {role: source.path for role, source in case.files.items()}
    assert files == {"flair": image, "label": study / "a" / "a_seg.nii.gz"} and not case.problems


def test_a_correction_moves_with_its_image_when_a_new_sequence_gives_the_case_another_grid(segment, add, few, out):
    case = add("a", 0)
    segment()
    correct(out, "a", seed=0)
    moved = nib.affines.from_matvec(np.eye(3), (6, 0, 0)) @ AFFINE
    save(case / "a_t1c.nii.gz", phantom(0)["t1c"], moved)
    segment(registration="always")
    label = split_cases(few, out).validation[0].files["label"]
    assert np.allclose(read_source(label).file_grid.affine, moved)
    assert np.mean((voxels(label.path) > 0) == (mask_of(out, "a") > 0)) > 0.998

    drawn, masks = (out / "a" / "a_seg.nii.gz").read_bytes(), MaskFiles(ResultStore(out))
    for x in (3, 4):  # the review page paints on the moved copy
        masks.edit("a", masks.read("a").version, np.array([[x, 4, 5, 1, 0, 3]]))
    assert [kept.read_bytes() for kept in (out / "a").glob("kept-*")] == [drawn]
    assert np.count_nonzero(mask_of(out, "a") != voxels(label.path)) == 2


def test_a_damaged_record_is_reported_and_not_written_over(segment, add, out):
    segment(add("a", 0))
    (out / "a" / RECORD_NAME).write_text("{")
    (result,) = report_study(out).results
    assert result.status == "failed" and RECORD_NAME in result.findings[0].message
    (out / RECORD_NAME).write_text("{")
    with refused(out / RECORD_NAME, "cannot be read"):
        segment(add("b", 1))


def test_the_folders_of_masks_that_are_measured_on_an_export_stay_unnamed(segment, out, tmp_path):
    write_files(tmp_path / "Mueller" / "dicom", mr_series(phantom(0)["flair"], AFFINE, "Ax FLAIR"))
    masks = save(tmp_path / "Mueller" / "masks" / "P1.nii.gz", phantom(0)["seg"]).parent
    assert segment(tmp_path / "Mueller" / "dicom", prediction_dir=masks)["P1"]["mask_source"] == "given"
    assert not [path.name for path, content in contents(out).items() if b"Mueller" in content]
