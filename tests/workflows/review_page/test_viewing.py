"""The images, outlines and lists that the page shows."""

import zipfile
from urllib.parse import quote, urlsplit

import nibabel as nib
import numpy as np
import pytest
from glioma_common.results.store import ResultStore
from glioma_common.workflows.study import write_study
from selenium.webdriver import Keys

from helpers import ROOT, cases_of, mask_of, rows
from phantoms import AFFINE

from .steps import AWKWARD, FAINT, MAIN, YELLOW, ask, at, centre_of, marks, near


def picture(page, pane=0):
    return page.shown().tab.evaluate(f"document.querySelectorAll('canvas')[{pane}].toDataURL()")


def test_three_planes_show_the_masks_own_voxels_with_their_sides(page, on_disk):
    page.open((on_disk / "review.html").as_uri(), "Ann")
    mask = mask_of(on_disk, "a")
    assert page.text("#name") == "a" and "is all zero" in page.text("#findings")
    assert "".join(page.texts(".side")) == "RLAP" + "RLSI" + "APSI"
    *_, flair, t1c, named = page.texts("#files dd")
    assert flair.endswith("0_flair.nii.gz") and t1c.endswith("0_t1c.nii.gz")
    assert named == "a_seg.nii.gz" and page.get("#tools", "offsetParent") is None
    right, anterior, superior = nib.affines.apply_affine(AFFINE, np.argwhere(mask == 4).mean(axis=0)) > 0
    sides = [np.less(centre_of(page, YELLOW, pane), 0.5).tolist() for pane in range(3)]
    assert sides == [[right, anterior], [right, superior], [anterior, superior]]

    names = {0: "background", 1: "non-enhancing core", 2: "oedema", 4: "enhancing"}
    start, seen = page.voxel(), set()
    for _ in range(9):
        x, y, z = page.press(Keys.SHIFT + Keys.RIGHT).voxel()
        seen.add(label := mask[x, y, z])
        assert page.text("#position").endswith(f": {names[label]}")
    assert len(seen) > 2 and page.voxel() == (start[0] + 9, *start[1:])  # the file's x runs to the patient's left
    captions = [f"Axial {z + 1} of 40", f"Coronal {y + 1} of 52", f"Sagittal {x + 1} of 44"]
    assert page.shown().texts("figure output") == captions
    coronal = picture(page, 1)
    page.click(near(page.middle(MAIN), 40, 90))
    assert picture(page, 1) != coronal and page.voxel()[2] == z


def test_the_window_sequence_and_slice_stay_and_a_trackpad_scrolls_calmly(page, on_disk):
    page.open(at((on_disk / "review.html").as_uri(), "a"), "Ann")
    middle, z = page.middle(MAIN), page.voxel()[2]
    assert page.scroll(middle, *[-5] * 17).shown().voxel()[2] == z + 2
    assert page.scroll(middle, 120).shown().voxel()[2] == z + 1
    pictures = [picture(page), picture(page.press("1")), picture(page.drag(middle, near(middle, 40, 30)))]
    pictures += [picture(page.press("+")), picture(page.drag(middle, near(middle, 30, 0), button=2))]
    assert len({*pictures, picture(page.press("o"))}) == 6
    level = page.get("#level", "value")
    assert picture(page.press("o", "2", "1", "p", "p", "p")) == pictures[-1]
    page.press(Keys.RIGHT).shown()
    assert page.text("#name") != "a" and (page.text("figcaption"), page.get("#level", "value")) == ("FLAIR", level)
    assert picture(page.press(Keys.LEFT)) == pictures[-1]
    assert page.press("v", "v").shown().texts("figcaption") == ["FLAIR", "T1c"]


def test_the_list_of_lesions_is_the_tables_and_jumps_to_each(page, on_disk):
    page.open(at((on_disk / "review.html").as_uri(), AWKWARD), "Ann")
    table = [row for row in rows(on_disk / "lesions.csv") if row["case"] == f"'{AWKWARD}"]
    assert page.text("#name") == AWKWARD and len(table) == 2
    for text, row in zip(page.texts("#lesions li"), table, strict=True):
        assert f"{float(row['wt_ml']):.1f} mL · " in text and f"{float(row['long_mm']):.0f}" == text.split()[-4]
    assert np.abs(page.click("#lesions li:last-child button").voxel() - FAINT).max() <= 1
    assert mask_of(on_disk, AWKWARD)[page.press("l").voxel()] in (1, 4)


def test_visits_lie_side_by_side_at_the_same_anatomy(page, address):
    page.open(at(address, "v2"), "Ann").press("v", "v", "v").shown()
    assert page.texts("figcaption") == ["2024-01-01\nT1c", "2024-04-01, under review\nT1c"]
    assert centre_of(page, YELLOW, 0) == pytest.approx(centre_of(page, YELLOW, 1), abs=0.005)
    voxel = page.press(Keys.UP, Keys.SHIFT + Keys.LEFT).voxel()
    page.click("#visits li:first-child button").shown()
    assert (page.text("#name"), page.voxel()) == ("v1", voxel)  # the head moved, and its voxels did not
    assert centre_of(page, YELLOW, 0) == pytest.approx(centre_of(page, YELLOW, 1), abs=0.005)


def test_a_folder_of_release_0_2_opens_with_its_images_correction_and_verdicts(page, tmp_path):
    with zipfile.ZipFile(ROOT / "tests" / "data" / "release_0.2.0.zip") as archive:
        archive.extractall(tmp_path)
    (folder,) = tmp_path.glob("**/graph/masks")
    before, view = cases_of(folder), (folder / "p0" / ".view.js").read_bytes()
    write_study(ResultStore(folder))
    page.open(at((folder / "review.html").as_uri(), "p1"), "Ann")
    assert page.text("#facts").startswith("A corrected mask") and mask_of(folder, "p1")[page.voxel()]
    assert {name: f"{row['review']}ed" for name, row in before.items() if row["review"]}.items() <= marks(page).items()
    (folder / "p0" / ".view.js").write_bytes(view)  # as that of a case with no tumour stays
    page.open(at((folder / "review.html").as_uri(), "p0"))
    assert page.text("#trouble") == "" and picture(page) != picture(page.press("o"))


def test_the_report_and_its_pictures_are_served_and_linked(page, server, out):
    page.open(at(server.address, AWKWARD), "Ann")
    assert page.get("#report", "href") == at(server.address.replace("review.html", "report.html"), AWKWARD)
    root = urlsplit(server.address).path.removesuffix("review.html")
    for path in (out / "report.html", *ResultStore(out)[AWKWARD].pictures().values()):
        assert ask(server, root + quote(path.relative_to(out).as_posix())) == (200, path.read_bytes())
