import shutil

import nibabel as nib
import numpy as np
import pytest
from glioma_common.core.case import Case, Source
from glioma_common.prepare import LoadCased, NormalizeSequencesd
from glioma_common.prepare.prepared import PreparedCase
from glioma_common.report.picture import COLOURS, SIDE, case_picture
from PIL import ImageColor
from selenium.webdriver.common.by import By

from browser import chromium
from helpers import cases_of, refused, run
from phantoms import AFFINE, phantom, write_phantom

AWKWARD = "=1+1 <b>"


@pytest.mark.parametrize("axes", ["LPS", "RAS", "SLA"])
def test_a_tumour_on_the_patients_left_is_drawn_by_the_l(tmp_path, axes, monkeypatch):
    flair = phantom(0)["flair"]
    world = nib.affines.apply_affine(AFFINE, np.moveaxis(np.indices(flair.shape), 0, -1))
    # In NIfTI's world, x runs to the patient's right, y to the front and z up.
    tumour = (np.linalg.norm(world - (-35, 30, 20), axis=-1) < 12).astype(np.uint8)
    turn = nib.orientations.ornt_transform(nib.io_orientation(AFFINE), nib.orientations.axcodes2ornt(axes))
    for name, values in (("flair", flair), ("seg", tumour)):
        nib.save(nib.Nifti1Image(values, AFFINE).as_reoriented(turn), tmp_path / f"p_{name}.nii")
    files = {"flair": tmp_path / "p_flair.nii", "label": tmp_path / "p_seg.nii"}
    drawn = Case("p", tmp_path, files={role: Source(path) for role, path in files.items()}, binary_kind="whole")
    marks = []
    monkeypatch.setattr("PIL.ImageDraw.ImageDraw.text", lambda _, at, text, *__, **___: marks.append((text, at[0])))
    case = PreparedCase.from_data(drawn, NormalizeSequencesd()(LoadCased(with_label=True)(drawn)))
    pixels = np.asarray(case_picture(case, case.truth.values))
    for panel, letter in enumerate("LLA"):
        y, x = np.nonzero(
            (pixels[:, panel * SIDE : (panel + 1) * SIDE] == ImageColor.getrgb(COLOURS["WT"])).all(axis=2)
        )
        letters = [mark for mark in marks[3 * panel : 3 * panel + 3] if len(mark[0]) == 1]
        assert min(letters, key=lambda mark: abs(mark[1] - x.mean()))[0] == letter
        assert y.mean() < SIDE / 2 - 15  # the front, and the top of the head, are up


@pytest.fixture(scope="module")
def output(graph_run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    for seed, name in enumerate([AWKWARD, "p9", "p10", "zz_broken"]):
        write_phantom(folder / "in" / name, 40 + seed, ("flair", "seg"))
    (folder / "in" / "zz_broken" / "zz_broken_flair.nii.gz").write_text("broken")
    with refused("1 of 4"):
        run("graph", "evaluation", dataset_dir=folder / "in", model_dir=graph_run, output_dir=folder / "out")
    return folder / "out"


@pytest.fixture(scope="module")
def page(output, tmp_path_factory):
    with chromium() as browser:
        browser.get(shutil.copy(output / "report.html", tmp_path_factory.mktemp("alone") / "report.html").as_uri())
        yield browser


def column(page, number):
    return [cell.text for cell in page.find_elements(By.CSS_SELECTOR, f"#cohort td:nth-child({number})")]


def test_the_table_starts_with_what_needs_attention_and_sorts(page):
    assert column(page, 2) == ["failed", "ok", "ok", "ok"]
    headings = page.find_elements(By.CSS_SELECTOR, "#cohort th button")
    headings[0].click()
    assert column(page, 1) == [AWKWARD, "p9", "p10", "zz_broken"]
    headings[3].click()
    volumes = [float(text) for text in column(page, 4)[1:]]
    assert volumes == sorted(volumes) and len(set(volumes)) == 3
    headings[3].click()
    assert [float(text) for text in column(page, 4)[:-1]] == volumes[::-1]


def test_the_page_needs_no_other_file_and_says_how_far_to_trust_it(page):
    assert page.execute_script("return performance.getEntriesByType('resource').length") == 0
    assert page.execute_script("return [...document.images].map(i => i.src.slice(0, 10))") == ["data:image"] * 12
    text = page.find_element(By.TAG_NAME, "body").get_attribute("textContent")
    for words in (
        "enhancing volume is only an estimate",
        "(n = 2)",
        "would help most",
        "1 of 4 cases failed",
        "not NIfTI",
    ):
        assert words in text
    assert len(page.find_elements(By.CSS_SELECTOR, "#subsets tbody tr")) == 16


def test_a_name_stays_text(page, output):
    assert AWKWARD in column(page, 1)
    assert not page.find_elements(By.TAG_NAME, "b")
    assert f"'{AWKWARD}" in cases_of(output)
    for table in output.glob("*.csv"):
        assert "\n=" not in table.read_text()
