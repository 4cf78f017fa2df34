"""A review and a correction from start to end, in Chromium and in Firefox."""

import nibabel as nib
import numpy as np
import pydicom
import pytest
from scipy import ndimage
from selenium.webdriver import Keys

from browser import FirefoxTab
from helpers import cases_of, mask_of, rows, voxels
from phantoms import SHAPE
from reviewing import ReviewPage

from .steps import AWKWARD, COMMENT, MAIN, OBLIQUE, VIOLET, YELLOW, at, centre_of, exactly, marks, near


def review_by_keyboard(page, server, out):
    """The main path, with no mouse."""
    page.open(server.address, "Ann")
    before = mask_of(out, "a")
    page.press("c", "t", COMMENT, Keys.ESCAPE, "b", *",,,,", "k", Keys.UP, Keys.ENTER)
    painted = page.voxel()
    assert centre_of(page, VIOLET)
    page.press("a", "/", "#1", Keys.ENTER).shown()
    assert page.text("#name") == AWKWARD
    page.press("r", "t", COMMENT, Keys.ESCAPE).saved()

    table = cases_of(out)
    said = {name: (row["review"], row["reviewers"], row["mask_source"]) for name, row in table.items() if row["review"]}
    assert said == {"a": ("accept", "Ann", "corrected"), f"'{AWKWARD}": ("reject", "Ann", "model")}
    assert table[f"'{AWKWARD}"]["review_comment"] == f"'{COMMENT}"
    assert np.array_equal(voxels(out / "a" / "a_cavity.nii.gz"), only := exactly([painted], SHAPE))
    assert np.array_equal(mask_of(out, "a"), before * ~only)
    assert np.array_equal(voxels(out / "a" / "a_model.nii.gz"), before)
    page.open(at(server.address, "a"))
    assert page.text("#progress") == "2 of 5 done" and not page.texts("#history b")
    now, commented = page.texts("#history li")
    assert now.startswith("Ann: accepted") and commented.startswith("Ann: to be corrected")
    assert COMMENT in commented and "another version" in commented


def paint_on_the_dicom_case(page, server, out):
    page.open(at(server.address, "P1"), "Ann")
    before, row = mask_of(out, "P1"), cases_of(out)["P1"]
    start, end = (near(page.middle(MAIN), right, 150) for right in (-40, 30))
    (x0, y, z), (x1, *_) = (page.click(point).voxel() for point in (start, end))
    assert before.shape == (88, 104, 20) and x1 - x0 > 8
    page.press("b").drag(start, end).saved()  # 5 mm wide, on voxels of 2 mm
    line = exactly(((x, y, z) for x in range(x0, x1 + 1)), before.shape)
    stroke = ndimage.binary_dilation(line, ndimage.generate_binary_structure(2, 1)[..., None])
    expected = np.where(stroke, 4, before)
    assert np.array_equal(mask_of(out, "P1"), expected) and (expected != before).sum() > 20
    assert np.allclose(nib.load(out / "P1" / "P1_seg.nii.gz").affine, OBLIQUE, atol=1e-3)

    seg, found = pydicom.dcmread(out / "P1" / "P1_seg.dcm"), np.zeros_like(stroke)
    (enhancing,) = (each.SegmentNumber for each in seg.SegmentSequence if each.SegmentLabel.lower().startswith("enh"))
    for frame, groups in zip(seg.pixel_array, seg.PerFrameFunctionalGroupsSequence, strict=True):
        if groups.SegmentIdentificationSequence[0].ReferencedSegmentNumber == enhancing:
            corner = np.multiply(groups.PlanePositionSequence[0].ImagePositionPatient, [-1, -1, 1])
            found[..., round(nib.affines.apply_affine(np.linalg.inv(OBLIQUE), corner)[2])] = frame.T
    assert np.array_equal(found, expected == 4)
    now, volume = cases_of(out)["P1"], 0.032 * (expected == 4).sum()
    assert float(now["et_ml"]) == pytest.approx(volume, abs=1e-3) and float(row["et_ml"]) < volume
    lesions = [float(each["et_ml"]) for each in rows(out / "lesions.csv") if each["case"] == "P1"]
    assert sum(lesions) == pytest.approx(volume, abs=1e-3) and f"{volume:.1f} mL" in page.text("#volumes")


def test_a_study_is_reviewed_by_keyboard_alone(page, server, out):
    review_by_keyboard(page, server, out)


def test_painted_voxels_of_an_oblique_thick_dicom_case_reach_the_mask_the_seg_and_the_tables(page, server, out):
    paint_on_the_dicom_case(page, server, out)


@pytest.mark.skipif(not FirefoxTab.PROGRAM, reason="Firefox is not installed")
def test_the_main_path_in_firefox(server, out, on_disk, tmp_path):
    page = ReviewPage(FirefoxTab(tmp_path / "profile"))
    try:
        review_by_keyboard(page, server, out)
        paint_on_the_dicom_case(page, server, out)
        page.open((on_disk / "review.html").as_uri(), "Ann").press("a")
        assert centre_of(page, YELLOW) and marks(page.open((on_disk / "review.html").as_uri())) == {"a": "accepted"}
    finally:
        page.tab.close()
