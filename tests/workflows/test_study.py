"""An output folder that grows, and what people did in it."""

import errno
import json
import shutil
from pathlib import Path

import nibabel as nib
import numpy as np
import pydicom
import pytest
import SimpleITK
from glioma_common.cases import find_cases
from glioma_common.workflows import case_files
from glioma_common.workflows.study import report_study

from helpers import cases_of, contents, mask_of, refused, rows, save, voxels
from phantom_dicom import mr_series, write_files
from phantoms import AFFINE, phantom, write_phantom
from rule_network import run_by_rule

VOXEL_ML = 0.064


@pytest.fixture
def segment(add_to_study):
    return add_to_study


def export(folder, seed=0, **tags):
    for number, (sequence, description) in enumerate((("flair", "Ax FLAIR"), ("t1c", "T1 post")), start=1):
        write_files(folder, mr_series(phantom(seed)[sequence], AFFINE, description, number, **tags))
    return folder


def correct(out, name):
    """Erase a part of the tumour, and return the millilitres that are left."""
    mask = mask_of(out, name).copy()
    mask[..., : int(np.argwhere(mask)[:, 2].mean())] = 0
    save(out / name / f"{name}_seg.nii.gz", mask, nib.load(out / name / f"{name}_seg.nii.gz").affine)
    return pytest.approx(VOXEL_ML * np.count_nonzero(mask))


def accept(out, name, file="review.csv"):
    (out / file).write_text(f"case,verdict,mask_version\n{name},accept,{cases_of(out)[name]['mask_version']}\n")


def test_the_tables_cover_every_export_until_a_cases_folder_is_deleted(segment, out, tmp_path, capsys):
    january = segment(export(tmp_path / "january", 0, PatientID="A"))
    shutil.rmtree(tmp_path / "january")
    table = segment(export(tmp_path / "march", 1, PatientID="B"), min_lesion_ml=2)
    assert list(table) == ["A", "B"] and table["A"] == january["A"]
    assert "has 2 cases, of which 1 came from this input" in capsys.readouterr().out
    assert ["min_lesion_ml=2" in row["settings"] for row in table.values()] == [False, True]
    assert [row["case"] for row in rows(out / "series.csv")] == ["A", "A", "B", "B"]
    assert list(json.loads((out / "provenance.json").read_text())["inputs"]) == ["A", "B"]
    shutil.copytree(out / "B", out / "B - Copy")
    shutil.rmtree(out / "A")
    assert [result.name for result in report_study(out).results] == list(cases_of(out)) == ["B"]
    assert (out / "B - Copy" / "B_seg.nii.gz").exists()


@pytest.mark.parametrize("patient_id", ["P1", "Müller_0042"])
def test_a_follow_up_in_an_export_of_its_own_joins_its_patient(segment, out, tmp_path, patient_id):
    (first,) = segment(export(tmp_path / "january", PatientID=patient_id))
    left = correct(out, first)
    shutil.rmtree(tmp_path / "january")
    for number, (sequence, description) in enumerate((("flair", "Ax FLAIR"), ("t1c", "T1 post")), start=1):
        values = phantom(0)[sequence] + (phantom(0)[sequence] > 0)
        write_files(
            tmp_path / "march",
            mr_series(values, AFFINE, description, number, PatientID=patient_id, StudyDate="20240315"),
        )
    table = segment(tmp_path / "march")
    assert list(table) == [first, f"{first}_20240315"] and {row["patient"] for row in table.values()} == {first}
    assert (table[first]["mask_source"], float(table[first]["wt_ml"])) == ("corrected", left)
    (change,) = rows(out / "changes.csv")
    assert (change["days"], float(change["from_wt_ml"])) == ("60", left) and float(change["wt_change_pct"]) > 30
    assert segment(tmp_path / "march") == table and not list(out.rglob("kept-*"))


def test_a_correction_and_a_verdict_follow_the_images_through_renaming_swapping_and_repacking(segment, out, tmp_path):
    def rename(old, new):
        for path in (folder := old.rename(new)).iterdir():
            path.rename(folder / f"{new.name}_{path.name.rpartition('_')[2]}")

    def work(name):
        return table[name]["mask_source"], table[name]["review"], float(table[name]["wt_ml"])

    for seed, name in enumerate("ab"):
        write_phantom(tmp_path / "in" / name, seed, ("flair", "t1c"))
    segment(tmp_path / "in")
    left = correct(out, "a")
    report_study(out)
    accept(out, "a")
    moved = (tmp_path / "in").rename(tmp_path / "moved")
    for old, new in ("ac", "ba", "cb"):
        rename(moved / old, moved / new)
    write_phantom(moved / "d", 2, ("flair",))
    table = segment(moved)
    assert (
        list(table) == ["a", "b", "d"] and work("b") == ("corrected", "accept", left) and work("a")[:2] == ("model", "")
    )
    (tmp_path / "again" / "e").mkdir(parents=True)
    for sequence in ("flair", "t1c"):
        nib.save(nib.load(moved / "b" / f"b_{sequence}.nii.gz"), tmp_path / "again" / "e" / f"{sequence}.nii")
    table = segment(tmp_path / "again")
    assert list(table) == ["a", "d", "e"] and work("e") == ("corrected", "accept", left)
    (out / "e").rename(out / "by hand")
    report_study(out)
    table = cases_of(out)
    assert work("by hand") == ("corrected", "accept", left) and not list(out.rglob("kept-*"))


def test_twins_stay_two_cases_and_a_blank_file_makes_no_two_cases_one(segment, out, tmp_path):
    for name in "ab":
        write_phantom(tmp_path / "in" / name, 0, ("flair",))
    save(tmp_path / "in" / "a" / "a_t2.nii.gz", np.zeros_like(phantom(0)["t2"]))
    segment(tmp_path / "in")
    left = correct(out, "b")
    write_phantom(tmp_path / "in" / "a", 1, ("flair",))
    table = segment(tmp_path / "in")
    assert {name: row["mask_source"] for name, row in table.items()} == {"a": "model", "a_2": "model", "b": "corrected"}
    assert float(table["b"]["wt_ml"]) == left


def test_chosen_series_and_dates_are_remembered_and_can_be_withdrawn(segment, out, tmp_path):
    def roles():
        return {row["series"]: row["role"] for row in rows(out / "series.csv")}

    folder = write_files(tmp_path / "export", mr_series(phantom(0)["flair"], AFFINE, "Ax FLAIR", 1))
    write_files(folder, mr_series(phantom(0)["flair"] * 2, AFFINE, "Ax FLAIR", 2))
    segment(folder)
    automatic, (unused,) = roles(), [row for row in rows(out / "series.csv") if not row["role"]]
    left = correct(out, "P1")
    (tmp_path / "roles.csv").write_text(f"series_uid,role\n{unused['series_uid']},flair\n")
    (tmp_path / "dates.csv").write_text("patient,surgery_date\nP1,2024-02-01\n")
    segment(folder, series_roles=tmp_path / "roles.csv", patient_dates=tmp_path / "dates.csv")
    chosen, written = roles(), contents(out / "P1")
    assert chosen[unused["series"]] == "flair" and chosen != automatic
    table = segment(folder)
    assert roles() == chosen and contents(out / "P1") == written and float(table["P1"]["wt_ml"]) == left
    assert find_cases(out)[0].is_before_surgery
    (tmp_path / "roles.csv").write_text(f"series_uid,role\n{unused['series_uid']},Auto\n")
    segment(folder, series_roles=tmp_path / "roles.csv")
    assert roles() == automatic


def test_saved_images_lie_on_the_mask_in_the_scanners_own_intensities(segment, out, tmp_path):
    segment(export(tmp_path / "export"))
    mask = SimpleITK.ReadImage(out / "P1" / "P1_seg.nii.gz")
    for sequence in ("flair", "t1c"):
        image = SimpleITK.ReadImage(out / "P1" / f"P1_{sequence}.nii.gz")
        assert image.IsSameImageGeometryAs(mask)
        assert np.array_equal(SimpleITK.GetArrayFromImage(image).T, phantom(0)[sequence])
    case = write_phantom(tmp_path / "in" / "a", 1, ("flair",))
    for setting, is_saved in (("auto", False), ("always", True), ("never", False)):
        segment(case, save_images=setting)
        assert (out / "a" / "a_flair.nii.gz").exists() == is_saved


def test_a_correction_reaches_the_seg_and_the_tables_with_no_input_as_a_rerun_would(segment, out, tmp_path):
    def tables():
        return [rows(out / name) for name in ("cases.csv", "lesions.csv", "confidence.csv")]

    segment(export(tmp_path / "export"))
    before, own = tables(), mask_of(out, "P1")
    (tmp_path / "export").rename(tmp_path / "away")
    correct(out, "P1")
    report_study(out)
    seg = pydicom.dcmread(out / "P1" / "P1_seg.dcm")
    assert seg.pixel_array.sum() == np.count_nonzero(mask_of(out, "P1")) < np.count_nonzero(own)
    assert np.array_equal(voxels(out / "P1" / "P1_model.nii.gz"), own)
    corrected = tables()
    (out / "P1" / "P1_brain.nii.gz").unlink(missing_ok=True)
    (out / "P1" / "P1_flair.nii.gz").unlink()  # so that it is done again
    segment(tmp_path / "away")
    assert tables() == corrected != before
    (out / "P1" / "P1_seg.nii.gz").unlink()
    report_study(out)
    assert tables() == before and np.array_equal(mask_of(out, "P1"), own) and not list(out.rglob("kept-*"))


def test_a_faulty_correction_fails_its_case_until_it_is_repaired(segment, out, tmp_path):
    segment(write_phantom(tmp_path / "in" / "a", 0, ("flair",)))
    save(out / "a" / "a_seg.nii.gz", 3 * np.sign(phantom(0)["seg"]))
    (result,) = report_study(out).results
    assert result.status == "failed" and "a_seg.nii.gz holds the value 3" in result.findings[0].message
    save(out / "a" / "a_seg.nii.gz", phantom(1)["seg"])
    assert report_study(out).results[0].volumes["WT"] == pytest.approx(VOXEL_ML * np.count_nonzero(phantom(1)["seg"]))


def test_a_mask_that_is_saved_while_its_case_is_being_segmented_stays(segment, out, tmp_path, monkeypatch):
    from glioma_common.workflows import writer

    case, left = write_phantom(tmp_path / "in" / "a", 0, ("flair",)), []
    segment(case)
    draw = writer.picture_files
    monkeypatch.setattr(writer, "picture_files", lambda *given: left.append(correct(out, "a")) or draw(*given))
    row = segment(case, min_lesion_ml=1)["a"]
    assert (row["mask_source"], [float(row["wt_ml"])]) == ("corrected", left) and not list(out.rglob("kept-*"))


def test_a_correction_that_is_undone_during_a_run_does_not_make_the_models_mask_a_persons(
    segment, out, tmp_path, monkeypatch
):
    from glioma_common.results.store import ResultStore
    from glioma_common.workflows import stored, writer

    def undo_and_draw(*given):
        (out / "a" / "a_seg.nii.gz").unlink()
        stored.refresh(ResultStore(out), "a")  # as the review page's "Revert all" does
        return stored.picture_files(*given)

    case = write_phantom(tmp_path / "in" / "a", 0, ("flair",))
    before = segment(case)["a"]
    correct(out, "a")
    report_study(out)
    monkeypatch.setattr(writer, "picture_files", undo_and_draw)
    with refused("correction was undone"):
        segment(case, min_lesion_ml=1)
    row = cases_of(out)["a"]
    assert (row["mask_source"], row["mask_version"]) == ("model", before["mask_version"])


def test_a_table_that_is_open_in_excel_costs_nothing_else(segment, out, tmp_path, monkeypatch):
    segment(write_phantom(tmp_path / "in" / "a", 0, ("flair",)).parent)
    write_phantom(tmp_path / "in" / "b", 1, ("flair",))

    def as_on_windows(method):
        def guarded(*paths, **options):
            if out / "lesions.csv" in paths:
                raise PermissionError(errno.EACCES, "The file is being used by another process")
            return method(*paths, **options)

        return guarded

    with monkeypatch.context() as patch, refused(out / "lesions.csv", "could not be replaced", "glioma-bundles report"):
        for name in ("replace", "unlink"):
            patch.setattr(Path, name, as_on_windows(getattr(Path, name)))
        segment(tmp_path / "in")
    assert list(cases_of(out)) == ["a", "b"] and (out / "report.html").exists()
    report_study(out)
    assert {row["case"] for row in rows(out / "lesions.csv")} == {"a", "b"} and not list(out.glob("kept-*"))


def test_a_failed_write_leaves_good_masks_as_they_are(segment, out, tmp_path, monkeypatch):
    case = write_phantom(tmp_path / "in" / "a", 0, ("flair",))
    before, mask = segment(case)["a"], (out / "a" / "a_seg.nii.gz").read_bytes()

    def fail(*_):
        raise OSError(errno.EIO, "Input/output error")

    with monkeypatch.context() as patch, refused("1 of 1 case failed"):
        patch.setattr(case_files, "save_nifti", fail)
        segment(case, min_lesion_ml=1)
    row = cases_of(out)["a"]
    assert (out / "a" / "a_seg.nii.gz").read_bytes() == mask and "rerun_failed" in row["findings"]
    assert (row["wt_ml"], row["settings"]) == (before["wt_ml"], before["settings"])


def test_a_case_that_only_ever_failed_leaves_with_its_input(segment, out, tmp_path):
    write_phantom(tmp_path / "in" / "a", 0, ("flair",))
    (write_phantom(tmp_path / "in" / "b", 1, ("flair",)) / "b_flair.nii.gz").write_text("x")
    with refused("1 of 2 cases failed"):
        segment(tmp_path / "in")
    assert [result.status for result in report_study(out).results][1] == "failed"
    shutil.rmtree(tmp_path / "in" / "b")
    assert list(segment(tmp_path / "in")) == ["a"]


def test_an_evaluation_scores_only_its_latest_input(graph_run, out, tmp_path):
    for seed, name in enumerate("ab"):
        write_phantom(tmp_path / "in" / name, seed, ("flair", "seg"))
    run_by_rule("evaluation", graph_run, dataset_dir=tmp_path / "in", output_dir=out)
    shutil.rmtree(tmp_path / "in" / "b")
    write_phantom(tmp_path / "in" / "a", 2, ("flair", "seg"))
    run_by_rule("evaluation", graph_run, dataset_dir=tmp_path / "in", output_dir=out)
    assert [name for name, row in cases_of(out).items() if row["status"] == "outdated"] == ["a_2", "b"]
    assert {row["case"] for row in rows(out / "metrics.csv")} == {"a"}
