"""Verdicts, corrections, and training on both."""

import numpy as np
import pydicom
import pytest
from glioma_common.cases import split_cases

from helpers import BRIEF, cases_of, description, mask_of, refused, rows, run, save, voxels
from phantom_dicom import mr_series, write_files
from phantoms import AFFINE, phantom, write_phantom


def give_verdicts(output, **verdicts):
    lines = [f"{name};{verdict};{cases_of(output)[name]['mask_version']}" for name, verdict in verdicts.items()]
    (output / "review (1).csv").write_text("\n".join(["Case;Verdict;Mask version", *lines]))


def test_a_verdict_belongs_to_one_version_of_a_mask(segment):
    give_verdicts(output := segment(), a="Accepted")
    assert cases_of(segment(probabilities=True))["a"]["review"] == "accept"
    row = cases_of(segment(modalities="t2"))["a"]
    assert row["review"] == "" and "review_outdated" in row["findings"]
    give_verdicts(output, a="acept")
    with refused("review (1).csv, line 2", "Did you mean 'accept'"):
        segment()


def test_a_correction_stays_and_is_what_the_tables_measure(segment, hypergraph_run, tmp_path):
    output, corrected = segment(), phantom(3)["seg"]
    own, path = mask_of(output, "a"), save(output / "a" / "a_seg.nii.gz", corrected)
    saved = path.read_bytes()
    segment()
    assert np.array_equal(voxels(output / "a" / "a_model.nii.gz"), own)
    run(
        "hypergraph",
        "inference",
        dataset_dir=tmp_path / "in",
        model_dir=hypergraph_run,
        output_dir=output,
        output_labels="decathlon",
    )
    row, (lesion,) = cases_of(output)["a"], [row for row in rows(output / "lesions.csv") if row["case"] == "a"]
    assert path.read_bytes() == saved and not list(output.glob("*/kept-*")) and row["mask_source"] == "corrected"
    assert float(row["et_ml"]) == float(lesion["et_ml"]) == pytest.approx(0.064 * (corrected == 4).sum())
    assert '3 240 228 66 1 1 1 "enhancing_tumour"' in (output / "labels_itksnap.txt").read_text()
    assert "correction_scheme" in row["findings"]
    assert "1 oedema 86 180 233 255" in (output / "labels_slicer.ctbl").read_text()
    path.unlink()
    assert cases_of(segment())["a"]["mask_source"] == "model" and np.array_equal(mask_of(output, "a"), own)


def test_a_correction_outlasts_a_failure_and_is_not_put_on_other_images(segment, tmp_path):
    path = save(segment() / "a" / "a_seg.nii.gz", 3 * np.sign(phantom(3)["seg"]))
    with refused("a_seg.nii.gz holds the value 3"):
        segment()
    saved = save(path, phantom(3)["seg"]).read_bytes()
    assert cases_of(segment())["a"]["mask_source"] == "corrected"
    write_phantom(tmp_path / "in" / "a", 4)
    table = cases_of(segment())
    assert [table[name]["mask_source"] for name in ("a", "a_2")] == ["corrected", "model"]
    assert path.read_bytes() == saved


def test_the_seg_is_remade_from_a_correction(segment, tmp_path):
    export = write_files(tmp_path / "export", mr_series(phantom(0)["t1c"], AFFINE, "T1 post"))
    save(segment(dataset_dir=export) / "P1" / "P1_seg.nii.gz", phantom(3)["seg"])
    seg = pydicom.dcmread(segment(dataset_dir=export) / "P1" / "P1_seg.dcm")
    assert seg.pixel_array.sum() == np.count_nonzero(phantom(3)["seg"])
    assert seg.SegmentSequence[0].SegmentAlgorithmType == "SEMIAUTOMATIC"


def test_training_takes_the_accepted_and_the_corrected_cases(segment, tmp_path):
    for seed, name in enumerate("cde"):
        write_phantom(tmp_path / "in" / name, 70 + seed, ["t2"])
    give_verdicts(output := segment(), a="accept", b="reject", c="correct", d="accept")
    save(output / "c" / "c_seg.nii.gz", phantom(70)["seg"])
    split = split_cases(tmp_path / "in", review_dir=output)
    assert {case.files["label"].path for case in split.cases} == {
        output / name / f"{name}_seg.nii.gz" for name in "acd"
    }
    run("graph", "training", dataset_dir=tmp_path / "in", review_dir=output, output_dir=tmp_path / "run", **BRIEF)
    assert description(tmp_path / "run")["model_labelled_cases"] == sum(case.name != "c" for case in split.training)


def test_training_says_when_every_validation_mask_was_only_accepted(segment, tmp_path, capsys):
    give_verdicts(output := segment(), a="accept", b="accept")
    run("graph", "training", dataset_dir=tmp_path / "in", review_dir=output, output_dir=tmp_path / "run", **BRIEF)
    said = capsys.readouterr()
    assert "No validation mask was corrected" in said.out + said.err


def test_a_correction_and_its_verdict_follow_a_case_that_a_new_visit_renames(segment, tmp_path):
    export = write_files(tmp_path / "export", mr_series(phantom(0)["t1c"], AFFINE, "T1 post"))
    write_files(export, mr_series(phantom(0)["t2"], AFFINE, "T2", 2))
    saved = save(segment(dataset_dir=export) / "P1" / "P1_seg.nii.gz", phantom(3)["seg"]).read_bytes()
    give_verdicts(output := segment(dataset_dir=export), P1="accept")
    write_files(export, mr_series(phantom(0)["t1c"], AFFINE, "T1 post", StudyDate="20240601"))
    table = cases_of(segment(dataset_dir=export))
    assert [(row["mask_source"], row["review"]) for row in table.values()] == [("corrected", "accept"), ("model", "")]
    assert (output / "P1_20240115" / "P1_20240115_seg.nii.gz").read_bytes() == saved
    (change,) = rows(output / "changes.csv")
    assert (change["days"], change["wt_change_pct"]) == ("138", "") and "on more sequences" in change["message"]


def test_saving_again_is_no_correction_and_a_misnamed_one_is_reported(segment):
    output = segment()
    save(output / "a" / "a_seg.nii.gz", mask_of(output, "a").astype(np.int16))
    save(output / "b" / "b_seg_corrected.nii.gz", phantom(3)["seg"])
    (output / "reviewers.csv").write_text("name\nAnn\n")
    first, second = cases_of(segment()).values()
    assert first["mask_source"] == second["mask_source"] == "model" and "unused_file" in second["findings"]
