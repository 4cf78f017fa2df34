"""An exam that comes into a study a second time: with fewer sequences, or under a new patient ID."""

import shutil

import pytest
from glioma_common.core.verdict import Verdict
from glioma_common.results.verdict_files import log_verdict
from glioma_common.workflows.study import report_study

from helpers import contents, rows, save
from phantom_dicom import mr_series, write_files
from phantoms import AFFINE, phantom, write_phantom

SERIES = {"flair": ("Ax FLAIR", 1), "t1c": ("T1 post", 2), "t2": ("Ax T2", 3)}


@pytest.fixture
def segment(add_to_study):
    def segment(dataset_dir, **settings):
        (row,) = add_to_study(dataset_dir, **settings).values()
        return row

    return segment


def export(folder, sequences, **tags):
    for sequence in sequences:
        write_files(folder, mr_series(phantom(0)[sequence], AFFINE, *SERIES[sequence], **tags))
    return folder


def visible_files(folder):
    return {path.name: content for path, content in contents(folder).items() if not path.name.startswith(".")}


def test_an_export_with_fewer_sequences_leaves_the_fuller_case(segment, out, tmp_path):
    full = segment(export(tmp_path / "full", ("flair", "t1c")))
    files = visible_files(out / "P1")
    row = segment(export(tmp_path / "part", ("flair",), StationName="B"))
    assert visible_files(out / "P1") == files and "fewer_sequences" in row["findings"]
    assert (row["modalities"], row["et_ml"], row["status"]) == ("flair+t1c", full["et_ml"], full["status"])
    row = segment(export(tmp_path / "part", ("t2",)))
    assert visible_files(out / "P1") == files and row["status"] == "warning" and "new T2" in row["message"]
    assert segment(tmp_path / "full") == full
    (t1c,) = [row["series_uid"] for row in rows(out / "series.csv") if row["role"] == "t1c"]
    (tmp_path / "roles.csv").write_text(f"series_uid,role\n{t1c},none\n")
    assert segment(tmp_path / "full", series_roles=tmp_path / "roles.csv")["modalities"] == "flair"


def test_a_sequence_is_given_up_only_on_request_and_may_be_renamed(segment, tmp_path):
    case = write_phantom(tmp_path / "a", 0, ("flair", "t1"))
    segment(case)
    (case / "a_t1.nii.gz").rename(case / "a_t2.nii.gz")
    assert segment(case)["modalities"] == "flair+t2"
    (case / "a_t2.nii.gz").unlink()
    row = segment(case)
    assert (row["modalities"], row["status"]) == ("flair+t2", "warning") and "has no T2" in row["message"]
    row = segment(case, modalities="flair")
    assert row["modalities"] == "flair" and "fewer_sequences" not in row["findings"]


@pytest.mark.parametrize("key", ["modalities", "series_roles"])
def test_a_fuller_case_is_not_kept_with_an_image_that_is_now_ruled_out(segment, out, tmp_path, key):
    segment(export(tmp_path / "full", ("flair", "t1c", "t2")))
    (t1c,) = [row["series_uid"] for row in rows(out / "series.csv") if row["role"] == "t1c"]
    (tmp_path / "roles.csv").write_text(f"series_uid,role\n{t1c},none\n")
    setting = {"modalities": "flair,t2", "series_roles": tmp_path / "roles.csv"}[key]
    row = segment(export(tmp_path / "part", ("flair", "t1c")), **{key: setting})
    assert row["modalities"] == "flair" and "fewer_sequences" not in row["findings"]


def test_an_old_patient_id_leaves_the_study_and_the_work_on_its_case_stays(segment, out, tmp_path):
    def showing_the_old_id():
        return {path.name for path, content in contents(out).items() if b"MRN0815" in content or "MRN0815" in path.name}

    old = export(tmp_path / "old", ("flair", "t1c"), PatientID="MRN0815")
    other = {"PatientID": "MRN0815", "Modality": "CT", "StudyDate": "20230101"}
    segment(write_files(old, mr_series(phantom(1)["t1"], AFFINE, "Head", **other)))
    shutil.copy(out / "MRN0815" / "MRN0815_seg.nii.gz", out / "MRN0815" / "accepted-m12ab-MRN0815_seg.nii.gz")
    save(out / "MRN0815" / "MRN0815_seg.nii.gz", phantom(3)["seg"])
    (result,) = report_study(out).results
    log_verdict(out, Verdict("MRN0815", "accept", "", result.mask_version, "2027-01-05T10:00:00.000Z", "Ann"))
    shutil.copy(out / "review_log.csv", out / "review.csv")  # a reviewer's own file, which no run changes

    row = segment(export(tmp_path / "new", ("flair",), PatientID="Q1"))
    assert (row["case"], row["patient"], row["modalities"]) == ("Q1", "Q1", "flair+t1c")
    assert showing_the_old_id() == {"review.csv", "Q1_seg.dcm"}  # the SEG refers to the old export's images
    row = segment(export(tmp_path / "new", ("t1c",), PatientID="Q1"))
    assert showing_the_old_id() == {"review.csv"} and (out / "Q1" / "accepted-m12ab-Q1_seg.nii.gz").exists()
    assert (row["mask_source"], row["review"]) == ("corrected", "accept")
    assert len(report_study(out).results[0].verdicts) == 1
