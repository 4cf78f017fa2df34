"""Exams as a clinic has them, with the shipped weights. GLIOMA_DATA names a folder with ``raw`` and ``tumour_free``."""

import random
import shutil
from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest
from deepbet import BrainExtraction
from glioma_common.cases import find_cases
from glioma_common.core.box import Box, move
from glioma_common.core.case import BRAIN_MASK
from glioma_common.core.grid import Grid
from glioma_common.core.volume import Volume
from glioma_common.formats.dicom.pixels import read_series
from glioma_common.formats.foreground import foreground
from glioma_common.formats.nifti import read_nifti
from glioma_common.prediction.runtime import choose_runtime
from glioma_common.prepare.align import best_score
from glioma_common.prepare.stripper import BrainFinder
from glioma_common.scoring.dice import dice
from glioma_graph import Segmenter
from nibabel.processing import resample_from_to
from scipy.spatial.transform import Rotation

from helpers import ALL_CHECKS, cases_of, refused, rows, run
from independent import complaints_about, convert_with_dcm2niix, read_with_dcmqi


@pytest.fixture(scope="module")
def segmenter():
    return Segmenter()


@pytest.fixture(scope="module")
def remind(real_data, tmp_path_factory):
    folder, files = tmp_path_factory.mktemp("remind"), sorted(real_data.glob("raw/dicom/ReMIND-022/**/*.dcm"))
    random.Random(0).shuffle(files)
    (folder / "in").mkdir()
    for number, path in enumerate(files):
        shutil.copyfile(path, folder / "in" / f"{number:X}")
    settings = {"engine": "auto", "segments": "Glioma=core", "all_subsets": False, **ALL_CHECKS}
    run("graph", "evaluation", dataset_dir=folder / "in", output_dir=folder / "out", **settings)
    return folder / "out"


def test_a_shuffled_export_gives_one_sound_case(remind):
    ((name, row),) = cases_of(remind).items()
    assert (name, row["status"], row["modalities"]) == ("ReMIND-022", "ok", "t1c+t2")
    assert [line["role"] for line in rows(remind / "series.csv")] == ["t1c", "t2", "label"]
    assert {line["region"]: float(line["dice"]) for line in rows(remind / "metrics.csv")}["TC"] > 0
    brain = nib.load(remind / name / f"{name}_brain.nii.gz")
    assert 1000 < np.count_nonzero(brain.dataobj) * np.prod(brain.header.get_zooms()) / 1000 < 1900


def test_its_seg_holds_the_mask_and_conforms(remind, tmp_path):
    mask, seg = nib.load(remind / "ReMIND-022" / "ReMIND-022_seg.nii.gz"), remind / "ReMIND-022" / "ReMIND-022_seg.dcm"
    assert np.any(mask.dataobj)
    assert np.array_equal(np.take([0, 1, 2, 4], read_with_dcmqi(seg, mask, tmp_path)), mask.dataobj)
    assert complaints_about(seg) == []


def test_dcm2niix_leads_to_the_same_mask(remind, real_data, segmenter, tmp_path):
    folders = sorted(real_data.glob("raw/dicom/ReMIND-022/*_MRI"))
    t1c, t2 = (convert_with_dcm2niix(folder, tmp_path / folder.name)[0] for folder in folders)
    ours = nib.load(remind / "ReMIND-022" / "ReMIND-022_seg.nii.gz")
    theirs = resample_from_to(segmenter(t1c=t1c, t2=t2).mask, ours, order=0, mode="grid-constant")
    assert dice(np.asarray(ours.dataobj) > 0, np.asarray(theirs.dataobj) > 0) >= 0.98


@pytest.mark.parametrize(
    "folder",
    [
        "ReMIND-022/3DAXT2SPACE_MRI",
        "siemens-enhanced",
        *(f"fragments/{name}" for name in ("ge", "hitachi", "philips", "siemens")),
    ],
)
def test_voxels_and_geometry_are_those_of_dcm2niix(real_data, tmp_path, folder):
    (case,) = find_cases(real_data / "raw" / "dicom" / folder)
    ours = read_series(case.series[0].series)
    theirs = read_nifti(*convert_with_dcm2niix(real_data / "raw" / "dicom" / folder, tmp_path / "nifti"))
    assert ours.grid.coincides(theirs.grid)
    np.testing.assert_allclose(ours.values(), theirs.values(), rtol=1e-5)


@pytest.mark.parametrize(
    "folder, cause",
    [("transfer-syntaxes", "mosaic"), ("fragments/uneven-slices", "CT"), ("fragments/ge", "only 4 slices")],
)
def test_what_cannot_be_segmented_says_why(real_data, folder, cause):
    with refused(cause):
        find_cases(real_data / "raw" / "dicom" / folder)[0].raise_problems()


def test_treated_heads_get_their_enhancing_tumour(real_data, segmenter):
    scores = []
    for result in segmenter.cohort(real_data / "raw" / "visits"):
        assert result.status == "ok" and 3 < result.volumes["WT"] < 250, result
        outline = nib.load(real_data / "raw" / "visit_outlines" / f"{result.name}_tumor_mask.nii.gz")
        scores.append(dice(np.asarray(result.mask.dataobj) == 4, np.asarray(outline.dataobj) > 0))
    assert len(scores) == 4 and np.mean(scores) >= 0.6


def test_the_brain_that_openvino_finds_is_deepbets_own(real_data):
    path = next((real_data / "raw" / "visits").rglob("*.nii.gz"))
    ours = BrainFinder(choose_runtime("openvino", "cpu"))(foreground(read_nifti(path)))
    own = read_nifti(path).values()
    box = Box.around(own != 0)
    theirs = BrainExtraction(no_gpu=True).run(nib.Nifti1Image(own[box.slices].astype(np.float32), np.eye(4)))[1]
    assert dice(move(ours.values, ours.box, box), theirs.get_fdata() > 0) > 0.999


def test_a_t2_head_is_registered_to_a_t1_head_from_near_and_far(real_data):
    folder = real_data / "tumour_free" / "ms-long12"
    (case,) = find_cases(folder)
    t1, t2 = (foreground(read_nifti(case.files[role].path)) for role in ("t1", "t2"))
    mask = read_nifti(case.files[BRAIN_MASK].path)
    brain = Volume(mask.path, mask.grid, Box.whole(mask.grid.shape), mask.values() > 0).cropped()
    middle = brain.grid.corners().mean(axis=0)
    for degrees, shift in ((0, (0, 0, 0)), (4, (3, -3, 4)), (15, (-9, 10, -9))):
        turn = Rotation.from_rotvec(np.radians(degrees) * np.array([2, -1, 2]) / 3).as_matrix()
        motion = nib.affines.from_matvec(turn, middle - turn @ middle + shift)
        moved = replace(t2, grid=Grid(t2.grid.shape, motion @ t2.grid.affine))
        # Its header alone, which is some millimetres off, scores 0.12.
        assert best_score(moved, True, t1, brain, enough=1) > 0.3


def test_thick_oblique_heads_register_without_an_alarm_and_have_no_tumour(real_data, segmenter):
    result = segmenter(
        **{
            role: source.path
            for role, source in find_cases(real_data / "tumour_free" / "ms-long12")[0].files.items()
            if role in ("flair", "t1", "t2")
        }
    )
    assert (result.status, result.modalities) == ("ok", "flair+t1+t2") and result.volumes["WT"] < 1
