"""The review page in real browsers, against the real server and from disk. All tests share one study and one server."""

import http.client
import json
import shutil
import socket
import zipfile
from urllib.parse import quote, urlsplit

import nibabel as nib
import numpy as np
import pydicom
import pytest
from glioma_common.results.store import ResultStore
from glioma_common.results.verdict_files import read_verdicts
from glioma_common.workflows.study import write_study
from scipy import ndimage
from scipy.spatial.transform import Rotation
from selenium.webdriver import Keys

from browser import ChromiumTab, FirefoxTab, chromium
from helpers import ROOT, cases_of, mask_of, rows, save, voxels
from phantom_dicom import mr_series, write_files
from phantoms import AFFINE, SHAPE, phantom
from reviewing import ReviewPage, Server, wait_for
from rule_network import run_by_rule

AWKWARD = "=a#1+ &amp;%ü"
COMMENT = '=SUM(1) "so", </script><b>ü'
MAIN, COMMENT_BOX = "#panes figure:first-child", "#comment"
SHIFTED = np.array([12.0, -8.0, 8.0])  # how the head lay at the second visit
FAINT = np.array([31, 24, 18])  # the voxel at the centre of a second lesion, which fades into the brain
OBLIQUE = nib.affines.from_matvec(
    Rotation.from_euler("xz", [18, 9], degrees=True).as_matrix() @ np.diag([-2, -2, 8]), [70, 100, -50]
)
PIXELS = """((canvas, [red, green, blue]) => {
  const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height), found = [];
  for (let i = 0; i < data.length; i += 4)
    if (Math.hypot(data[i] - red, data[i + 1] - green, data[i + 2] - blue) < 70)
      found.push([(i / 4) %% canvas.width / canvas.width, Math.floor(i / 4 / canvas.width) / canvas.height]);
  return found.length ? [0, 1].map((axis) => found.reduce((sum, each) => sum + each[axis], 0) / found.length) : null;
})(document.querySelectorAll("canvas")[%d], %s)"""
HIDE = "void Object.defineProperty(document, 'hidden', { value: true })"  # the page then asks for no news
YELLOW, VIOLET = [240, 228, 66], [229, 143, 255]


@pytest.fixture(scope="module")
def segmented(graph_run, tmp_path_factory):
    """The cases a, which has a warning; AWKWARD, with two lesions; the visits v1 and v2; and P1, from DICOM."""
    root, lines = tmp_path_factory.mktemp("review"), ["case,patient,date,flair,t1c,t1"]
    faint = np.exp(-np.square(np.indices(SHAPE).T - FAINT).sum(axis=-1).T / 18)
    listed = [("a", "a", "", 60), (AWKWARD, "b", "", 2), ("v1", "v", "2024-01-01", 62), ("v2", "v", "2024-04-01", 62)]
    for number, (name, patient, date, seed) in enumerate(listed):
        volumes, affine = phantom(seed), AFFINE.copy()
        affine[:3, 3] += SHIFTED * (name == "v2")
        volumes["flair"] = volumes["flair"] + (name == AWKWARD) * 70 * faint * (volumes["flair"] > 0)
        paths = [save(root / f"{number}_{each}.nii.gz", volumes[each], affine) for each in ("flair", "t1c")]
        empty = save(root / "empty.nii.gz", np.zeros((9, 9, 9))) if name == "a" else ""
        lines.append(",".join(map(str, [name, patient, date, *paths, empty])))
    (root / "cases.csv").write_text("\n".join(lines), encoding="utf-8")
    for number, (sequence, description) in enumerate({"t1c": "T1 post", "flair": "FLAIR"}.items(), start=1):
        thick = phantom(0)[sequence].repeat(2, axis=0).repeat(2, axis=1)[..., ::2]
        write_files(root / "export", mr_series(thick, OBLIQUE, description, number))
    settings = {"sharpness": 12.0, "output_dir": root / "out", "probabilities": True, "skull_strip": "never"}
    for dataset in (root / "cases.csv", root / "export"):
        run_by_rule("inference", graph_run, dataset_dir=dataset, **settings)
    return root / "out"


@pytest.fixture(scope="module")
def server(segmented):
    server = Server(shutil.copytree(segmented, segmented.with_name("served")))
    yield server
    server.kill()


@pytest.fixture(scope="module")
def downloads(tmp_path_factory):
    return tmp_path_factory.mktemp("downloads")


@pytest.fixture(scope="module")
def browser(downloads):
    with chromium(downloads) as driver:
        yield driver


@pytest.fixture(scope="module")
def tabs(browser):
    return [ReviewPage(ChromiumTab(browser)) for _ in range(2)]


@pytest.fixture
def page(tabs, browser):
    """A tab, which must have no script's error and ask nothing of another machine."""
    yield tabs[0]
    for each in tabs:
        each.tab.go("about:blank")
    errors = [entry for entry in browser.get_log("browser") if entry["level"] == "SEVERE"]
    assert [entry for entry in errors if entry["source"] != "network"] == []
    events = [json.loads(entry["message"])["message"] for entry in browser.get_log("performance")]
    urls = [event["params"]["request"]["url"] for event in events if event["method"] == "Network.requestWillBeSent"]
    assert urls and all(url.startswith(("http://127.0.0.1:", "file:", "data:", "blob:", "chrome")) for url in urls)


@pytest.fixture
def out(server, segmented):
    """The served folder, with no verdicts and the model's masks."""
    with (store := ResultStore(server.folder)).changing_cases():
        for path in server.folder.glob("review*.csv"):
            path.unlink()
        for folder in server.folder.glob("[!.]*/"):
            own = {path.name: path.read_bytes() for path in (segmented / folder.name).glob("*_seg.nii.gz")}
            paths = [*folder.glob("*_seg.nii.gz"), *folder.glob("*_cavity.nii.gz")]
            if {path.name: path.read_bytes() for path in paths} != own:
                for path in paths:
                    path.unlink()
    wait_for(lambda: not json.loads(ask(server, "api/news?case=a")[1])["is_busy"])
    write_study(store)
    return server.folder


@pytest.fixture
def on_disk(segmented, tmp_path):
    return shutil.copytree(segmented, tmp_path / "study")


@pytest.fixture(params=["served", "on disk"])
def address(request):
    if request.param == "on disk":
        return (request.getfixturevalue("on_disk") / "review.html").as_uri()
    request.getfixturevalue("out")
    return request.getfixturevalue("server").address


def at(address, case):
    return f"{address}#case={quote(case, safe='')}"


def marks(page):
    listed = page.tab.evaluate(
        "[...document.querySelectorAll('#cases li')].map((e) => [e.textContent, e.dataset.mark])"
    )
    return {name: mark for name, mark in listed if mark not in (None, "", "warning")}


def picture(page, pane=0):
    return page.shown().tab.evaluate(f"document.querySelectorAll('canvas')[{pane}].toDataURL()")


def centre_of(page, colour, pane=0):
    """Return where the outline of this colour lies in a pane, as shares of its width and height."""
    return page.shown().tab.evaluate(PIXELS % (pane, colour))


def near(point, right, below):
    return point[0] + right, point[1] + below


def exactly(indices, shape):
    marked = np.zeros(shape, bool)
    marked[tuple(np.transpose(list(indices)))] = True
    return marked


# Viewing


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


# Reviewing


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


def test_a_study_is_reviewed_by_keyboard_alone(page, server, out):
    review_by_keyboard(page, server, out)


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


def test_two_reviewers_at_once_one_of_them_blind(page, tabs, server, out):
    ann, ben = page.open(at(server.address, "a"), "Ann"), tabs[1].open(at(server.address, "a"))
    ben.sign("Ben", blind=True)
    ann.press("r", "t", "too large", Keys.ESCAPE).saved()
    ben.open(at(server.address, "a"))
    assert marks(ben) == {} and not ben.texts("#history li") and "Ann" not in ben.get("body", "innerText")
    ben.press("a").saved()
    wait_for(lambda: marks(ann) == {"a": "disputed"})
    row = cases_of(out)["a"]
    assert (row["review"], row["reviewers"], row["review_comment"]) == ("disputed", "Ann; Ben", "Ann: too large")
    assert [(each.reviewer, each.blind) for each in read_verdicts(out)] == [("Ann", False)] * 2 + [("Ben", True)]
    assert marks(ben) == {"a": "accepted"}
    ben.sign("Ben")
    assert marks(ben) == {"a": "disputed"} and "too large" in ben.text("#history")


def test_a_blind_reader_sees_no_verdict_in_the_list_or_the_report_until_they_stop(page, tabs, on_disk):
    address = (on_disk / "review.html").as_uri()
    page.open(at(address, "a"), "Ann").press("r")
    page.tab.evaluate("filter.value = 'reject', filter.onchange()")
    assert page.texts("#cases li:not([hidden])") == ["a"]
    page.sign("Ben", blind=True)
    assert page.texts("#cases li:not([hidden])") == []

    report = tabs[1]
    report.tab.go(address.replace("review.html", "report.html"))
    report.tab.evaluate("sessionStorage.clear()")  # as in a new tab
    for place in ("", "#case=a"):
        report.tab.go(address.replace("review.html", "report.html") + place)
        assert "Ben is reviewing blind" in report.get("body", "innerText") and not report.texts("article")
        assert not report.get("#cohort", "checkVisibility()")
    assert report.click("#blind button").get("article", "checkVisibility()")
    wait_for(lambda: page.text("#reader") == "Ben")  # so that no later verdict of his counts as blind


def test_a_comment_in_a_tab_that_was_hidden_keeps_the_verdict_given_in_another(page, tabs, server, out):
    page.open(at(server.address, "a"), "Ann").tab.evaluate(HIDE)
    tabs[1].open(at(server.address, "a"), "Ann").press("r")
    wait_for(lambda: "Saving" not in tabs[1].text("#saving") and read_verdicts(out))
    page.press("t", "x", Keys.ESCAPE)
    assert wait_for(lambda: [each.verdict for each in read_verdicts(out) if each.comment]) == ["reject"]


def test_a_letter_typed_in_a_menu_is_no_verdict(page, on_disk):
    page.open((on_disk / "review.html").as_uri(), "Ann").press("/", Keys.TAB, "r")
    assert (page.get("#filter", "value"), marks(page)) == ("reject", {})


def test_the_report_and_its_pictures_are_served_and_linked(page, server, out):
    page.open(at(server.address, AWKWARD), "Ann")
    assert page.get("#report", "href") == at(server.address.replace("review.html", "report.html"), AWKWARD)
    root = urlsplit(server.address).path.removesuffix("review.html")
    for path in (out / "report.html", *ResultStore(out)[AWKWARD].pictures().values()):
        assert ask(server, root + quote(path.relative_to(out).as_posix())) == (200, path.read_bytes())


# What went wrong in the page of release 0.2


def test_the_mouse_does_not_turn_a_comment_into_shortcuts(page, address):
    middle = page.open(at(address, "a"), "Ann").middle(MAIN)
    page.press("r", "t", "too l").drag(middle, near(middle, 30, 20)).press("arge ")
    page.click("#sequences button").press("at ").click("#level").shown().press("a corner")
    assert (page.get(COMMENT_BOX, "value"), marks(page)) == ("too large at a corner", {"a": "rejected"})


def test_a_second_reviewers_comment_leaves_the_rejection(page, address):
    page.open(at(address, "a"), "Ann").press("r").sign("Ben")
    page.press("t", "why?", Keys.ESCAPE)
    wait_for(lambda: "Saving" not in page.text("#saving"))
    page.open(at(address, "a"))
    assert marks(page) == {"a": "rejected"} and page.text("#standing") == "rejected · Ann"
    assert page.get(COMMENT_BOX, "value") == "why?" and len(page.texts("#history li")) == 2


def test_two_tabs_keep_each_others_verdicts(page, tabs, address):
    first, second = page.open(at(address, "a"), "Ann"), tabs[1].open(at(address, "v1"), "Ann")
    first.press("a")
    second.press("r")
    for each in (first, second):
        wait_for(lambda each=each: marks(each) == {"a": "accepted", "v1": "rejected"})
    assert marks(first.open(address)) == {"a": "accepted", "v1": "rejected"}


def test_a_double_click_accepts_and_space_does_not_accept_the_next_case(page, on_disk):
    page.open((on_disk / "review.html").as_uri(), "Ann").click("#verdicts [value=accept]", times=2)
    assert marks(page) == {"a": "accepted"}
    assert marks(page.press(Keys.RIGHT).shown().press(" ")) == {"a": "accepted"}
    second = page.text("#name")
    page.get("#verdicts [value=reject]", "focus()")  # as the Tab key does
    assert marks(page.press(" ", Keys.RIGHT).shown().press(" ", Keys.ENTER)) == {"a": "accepted", second: "rejected"}
    assert marks(page.press(Keys.LEFT).shown().press("w")) == {"a": "accepted"}


def test_an_arrow_key_on_a_slider_moves_the_slider(page, on_disk):
    level = float(page.open((on_disk / "review.html").as_uri(), "Ann").click("#level").get("#level", "value"))
    page.press(Keys.RIGHT).shown()
    assert page.text("#name") == "a" and float(page.get("#level", "value")) == pytest.approx(level + 0.01)


def test_a_case_to_be_corrected_is_not_done(page, on_disk):
    page.open((on_disk / "review.html").as_uri(), "Ann").press("c")
    assert (marks(page), page.text("#progress")) == ({"a": "to be corrected"}, "0 of 5 done")


def test_the_notice_says_what_has_reached_the_tables(page, on_disk, downloads):
    address = at((on_disk / "review.html").as_uri(), AWKWARD)
    page.open(address, "Ann").press("a", "t", COMMENT, Keys.ESCAPE)
    assert "only in this browser" in page.text("#saving") and "only in this browser" in page.open(address).text(
        "#saving"
    )
    page.press("s")
    wait_for((downloads / "review.csv").exists)
    # Until the file is in the folder, nothing tells this from a download that was cancelled.
    assert "not in the tables yet" in page.text("#saving") and "not in the tables yet" in page.open(address).text(
        "#saving"
    )
    (downloads / "review.csv").rename(on_disk / "review.csv")
    write_study(ResultStore(on_disk))
    row = cases_of(on_disk)[f"'{AWKWARD}"]
    assert (row["review"], row["review_comment"], row["reviewers"]) == ("accept", f"'{COMMENT}", "Ann")
    assert page.open(address).text("#saving") == "Every verdict is in the study's tables."
    page.tab.evaluate("localStorage.clear()")
    assert page.open(address).get(COMMENT_BOX, "value") == COMMENT and marks(page) == {AWKWARD: "accepted"}


def test_a_link_and_an_unsaved_verdict_follow_a_case_whose_old_name_is_hidden(page, on_disk):
    link = at((on_disk / "review.html").as_uri(), AWKWARD)
    page.open(link, "Ann").press("r")
    (on_disk / AWKWARD).rename(on_disk / "Q7")
    write_study(ResultStore(on_disk))
    page.tab.go("about:blank")
    assert marks(page.open(link)) == {"Q7": "rejected"} and page.tab.evaluate("location.hash") == "#case=Q7"


def test_a_copy_of_the_folder_has_its_own_verdicts(page, on_disk):
    copy = shutil.copytree(on_disk, on_disk.with_name("study 2"))
    assert marks(page.open((on_disk / "review.html").as_uri(), "Ann").press("a")) == {"a": "accepted"}
    assert marks(page.open((copy / "review.html").as_uri())) == {}


# Correcting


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


def test_painted_voxels_of_an_oblique_thick_dicom_case_reach_the_mask_the_seg_and_the_tables(page, server, out):
    paint_on_the_dicom_case(page, server, out)


def test_pieces_are_relabelled_removed_and_erased_and_all_is_undone(page, server, out):
    def mask_after(*keys):
        page.press(*keys)
        wait_for(lambda: "Saving" not in page.text("#saving"))
        return mask_of(out, AWKWARD)

    model, cavity = mask_of(out, AWKWARD), out / AWKWARD / f"{AWKWARD}_cavity.nii.gz"
    page.open(at(server.address, AWKWARD), "Ann")
    cores, lesions = (ndimage.label(each, np.ones((3, 3, 3)))[0] for each in (model == 1, model))
    core, faint = cores == cores[page.voxel()], lesions == lesions[tuple(FAINT)]
    assert model[page.voxel()] == 1
    assert np.array_equal(mask_after("f", "k", Keys.ENTER), model * ~core) and np.array_equal(voxels(cavity), core)
    removed = model * ~core * ~faint
    assert np.array_equal(mask_after("l", "d", Keys.ENTER), removed)
    erased = mask_after("l", "e", "k", *"." * 25, Keys.ENTER, "k", "k", Keys.ENTER)  # oedema, and then enhancing
    changed = np.argwhere(erased != removed)
    assert len(changed) and set(changed[:, 2]) == {page.voxel()[2]} and np.array_equal(voxels(cavity), core)
    assert (np.linalg.norm(changed - page.voxel(), axis=1) <= 15 / 4).all() and not erased[erased != removed].any()

    page.press("v", "v", "v", "v").shown()
    assert page.texts("figcaption") == ["The model's mask\nT1c", "This mask\nT1c"]
    assert centre_of(page, VIOLET, 1) and not centre_of(page, VIOLET, 0)
    page.saved()
    assert np.array_equal(mask_after(*[Keys.CONTROL + "z"] * 4), model) and not cavity.exists()
    page.saved()
    assert cases_of(out)[f"'{AWKWARD}"]["mask_source"] == "model" and not list(out.glob("*/kept-*"))
    assert np.array_equal(mask_after(*[Keys.CONTROL + "y"] * 4), erased)
    page.click("#back-to-model")
    assert np.array_equal(mask_after(), model)
    assert np.array_equal(voxels(next(out.glob("*/kept-*_seg.nii.gz"))), erased)


def test_the_slider_moves_one_lesion_by_the_models_probabilities_and_spares_the_brushs_work(page, server, out):
    def mask_after(*keys):
        page.press(*keys)
        wait_for(lambda: "Saving" not in page.text("#saving"))
        return mask_of(out, AWKWARD)

    def around_faint(mask, by_corners=True):
        pieces = ndimage.label(mask, np.ones((3, 3, 3)) if by_corners else None)[0]
        return pieces == pieces[tuple(FAINT)]

    model, probability = mask_of(out, AWKWARD), voxels(out / AWKWARD / f"{AWKWARD}_prob_wt.nii.gz")
    own = around_faint(model)
    page.open(at(server.address, AWKWARD), "Ann").press("l", "g", "k")
    wait_for(lambda: page.text("#resize-text") == "Lesion 2, probability 50%")
    for keys, threshold in (("....", 0.168), (",,,,,,,,", 0.832)):
        mask = mask_after(keys)
        assert page.text("#resize-text") == f"Lesion 2, probability {threshold:.0%}"
        least, most = (
            around_faint(probability > threshold + 0.005, False),
            around_faint(probability > threshold - 0.005),
        )
        added, taken = (mask > 0) & (model == 0), (mask == 0) & (model > 0)
        assert mask[least].all() and most[added].all() and own[taken].all() and (added | taken).sum() > 5
        assert (probability[taken] < threshold + 0.005).all() and (mask == model)[~added & ~taken].all()
    assert np.array_equal(mask_after("...."), model)

    page.press("e", ",,,,", Keys.ENTER, "g")
    wait_for(lambda: not page.get("#resize", "disabled"))
    grown = mask_after("..")
    assert grown[page.voxel()] == 0 and np.count_nonzero(grown) > np.count_nonzero(model)


def test_a_double_click_removes_one_lesion_and_undo_shows_it_however_far_from_the_brain(page, server, out):
    def lesions():
        wait_for(lambda: "Saving" not in page.text("#saving") and not page.get("#lesions", "inert"))
        return [text.split(" mL")[0][1:] for text in page.shown().texts("#lesions li")]

    drawn = mask_of(out, AWKWARD)
    drawn[:9, :9, :9] = 2
    save(out / AWKWARD / f"{AWKWARD}_seg.nii.gz", drawn)
    page.open(at(server.address, AWKWARD), "Ann").saved()
    (_, far, faint), remove = lesions(), "#lesions li:first-child button:last-child"
    page.click(remove, times=2, pause_ms=350)
    assert lesions() == [far, faint] and far == "46.7"
    page.click(remove).press(Keys.LEFT).shown().press(Keys.RIGHT).shown().press(Keys.CONTROL + "z")
    assert lesions() == [far, faint] and mask_of(out, AWKWARD)[:9, :9, :9].all()


def test_a_second_finger_paints_nothing(page, server, out):
    def finger(name, x, y):
        move, press = {"type": "pointerMove", "y": round(y), "duration": 0}, {"button": 0}
        actions = [move | {"x": round(x)}, press | {"type": "pointerDown"}, move | {"x": round(x) + 20}]
        actions.append(press | {"type": "pointerUp"})
        return {"type": "pointer", "id": name, "parameters": {"pointerType": "touch"}, "actions": actions}

    before, middle = mask_of(out, "a"), page.open(at(server.address, "a"), "Ann").middle(MAIN)
    page.press("b", "k", ",,,,").tab.perform([finger("first", *middle), finger("second", *near(middle, 0, 150))])
    cavity = wait_for(lambda: "Saving" not in page.text("#saving") and list(out.glob("a/*_cavity.nii.gz")))
    assert 0 < voxels(cavity[0]).sum() < 5 and (mask_of(out, "a") != before).sum() < 5


def test_an_edit_that_was_made_elsewhere_is_shown_and_never_overwritten(page, server, out):
    page.open(at(server.address, "a"), "Ann").press("b")
    version, path = cases_of(out)["a"]["mask_version"], out / "a" / "a_seg.nii.gz"
    theirs = save(path, phantom(3)["seg"].astype(np.int16)).read_bytes()
    edit = {"case": "a", "version": version, "runs": [[20, 20, 20, 1, 0, 4]]}
    assert ask(server, "api/edits", edit)[0] == 409 and path.read_bytes() == theirs
    wait_for(lambda: "changed elsewhere" in page.text("#alert"))
    assert f"{0.064 * np.count_nonzero(phantom(3)['seg']):.1f} mL" in page.shown().text("#volumes")
    page.saved()

    page.tab.evaluate(HIDE)
    theirs = save(path, phantom(4)["seg"]).read_bytes()
    page.press("k", Keys.ENTER, Keys.UP, Keys.ENTER)
    wait_for(lambda: "was not saved" in page.text("#alert") and page.get("#undo", "disabled"))
    assert path.read_bytes() == theirs and not (out / "a" / "a_cavity.nii.gz").exists()
    page.shown().press(Keys.ENTER)
    wait_for(lambda: "Saving" not in page.text("#saving"))
    assert np.array_equal(mask_of(out, "a"), phantom(4)["seg"] * ~exactly([page.voxel()], SHAPE))


def test_a_killed_server_loses_nothing_and_an_open_page_goes_on_with_the_next(page, tabs, server, out):
    page.open(at(server.address, "v1"), "Ann").press("b", "k", Keys.ENTER, "c")
    painted, before = [page.voxel()], server.address
    wait_for(lambda: "Saving" not in page.text("#saving") and marks(page))
    server.kill()
    assert np.array_equal(voxels(out / "v1" / "v1_cavity.nii.gz"), exactly(painted, SHAPE))
    assert [each.verdict for each in read_verdicts(out)] == ["correct"]
    painted.append(page.press(Keys.UP, Keys.ENTER, "a").voxel())
    wait_for(lambda: "not saved" in page.text("#saving"))

    server.start()
    assert float(cases_of(out)["v1"]["cavity_ml"]) == pytest.approx(0.064)
    assert ask(server, urlsplit(before).path)[0] == 403
    tabs[1].open(server.address)
    page.saved()
    assert np.array_equal(voxels(out / "v1" / "v1_cavity.nii.gz"), exactly(painted, SHAPE))
    assert (cases_of(out)["v1"]["review"], cases_of(out)["v1"]["cavity_ml"]) == ("accept", "0.128")


# Requests


def ask(server, path, body=None, **headers):
    """Return the status and the content. A path with no leading slash follows the token."""
    path = path if path.startswith("/") else urlsplit(server.address).path.replace("review.html", path)
    connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=60)
    headers = {"Content-Type": "application/json"} | {key.replace("_", "-"): value for key, value in headers.items()}
    content = body if body is None or isinstance(body, str) else json.dumps(body)
    connection.request("GET" if body is None else "POST", path, content, headers)
    with connection.getresponse() as response:
        return response.status, response.read()


def test_requests_are_refused(server, out):
    version = cases_of(out)["a"]["mask_version"]
    verdict = {"case": "a", "verdict": "accept", "comment": "", "mask_version": version, "reviewer": "Ann"}
    verdict["reviewed_at"] = "2027-01-05T10:00:00.000Z"
    assert ask(server, "review.html")[0] == ask(server, "review.html", Host="localhost:9000")[0] == 200
    for path in ("/", "/review.html", "/cases.csv", f"/{'0' * 40}/review.html", "/%C3%BC/api/mask?case=a"):
        assert ask(server, path)[0] == 403
    assert ask(server, "/api/verdicts", verdict)[0] == 403
    assert ask(server, "review.html", Host=f"localhost.example.org:{server.port}")[0] == 403
    for origin in ("https://example.org", "null", f"http://127.0.0.1:{server.port + 1}"):
        assert ask(server, "api/verdicts", verdict, Origin=origin)[0] == 403

    (out.parent / "private.csv").write_text("private")
    (out / "link.csv").symlink_to(out.parent / "private.csv")
    outside = ("../private.csv", "%2e%2e/private.csv", "a/..%2f..%2fprivate.csv", "link.csv", "a%00.csv", "a")
    assert {ask(server, path)[0] for path in outside} == {404}
    assert ask(server, "api/view?case=..")[0] == ask(server, "api/mask?case=../out/a")[0] == 400
    assert ask(server, "api/edits", "", Content_Length=str(2**25))[0] == 413
    assert ask(server, "api/verdicts", verdict, Content_Type="text/plain")[0] == 415

    wrong = [{"verdict": "fine"}, {"reviewer": " "}, {"case": "z"}, {"comment": "x" * 5001}, {"reviewed_at": "now"}]
    assert {ask(server, "api/verdicts", body)[0] for body in ["{", [], *(verdict | each for each in wrong)]} == {400}
    for runs in (
        [],
        [[1, 2]],
        [[44, 0, 0, 1, 0, 1]],
        [[0, 0, 39, 2, 0, 1]],
        [[-1, 0, 0, 1, 0, 1]],
        [[0, 0, 0, 1, 0, 9]],
    ):
        assert ask(server, "api/edits", {"case": "a", "version": version, "runs": runs})[0] == 400
    assert not read_verdicts(out) and json.loads(ask(server, "api/mask?case=a")[1])["version"] == version
    with pytest.raises(ConnectionError), socket.create_connection(("127.0.0.2", server.port), timeout=5):
        pass  # it listens on that one address alone


def test_an_edit_whose_answer_was_lost_can_be_sent_again(server, out):
    edit = {"case": "a", "version": cases_of(out)["a"]["mask_version"], "runs": [[1, 2, 3, 2, 0, 1]]}
    before, first = mask_of(out, "a"), ask(server, "api/edits", edit)
    assert first[0] == 200 and ask(server, "api/edits", edit) == first
    assert np.argwhere(mask_of(out, "a") != before).tolist() == [[42, 49, 3], [42, 49, 4]]


def test_an_open_page_says_when_the_study_has_a_case_that_it_does_not_list(page, server, out):
    page.open(at(server.address, "a"), "Ann")
    (out / "P1").rename(out / "Q1")
    try:
        page.press("a")
        assert "new cases" in wait_for(lambda: page.text("#alert-text"))
    finally:
        page.saved()
        (out / "Q1").rename(out / "P1")


def test_stopping_the_server_brings_the_tables_up_to_date(server, out):
    edit = {"case": "a", "version": cases_of(out)["a"]["mask_version"], "runs": [[1, 2, 3, 1, 0, 1]]}
    version = json.loads(ask(server, "api/edits", edit)[1])["version"]
    server.process.terminate()
    assert server.process.wait(60) == 0 and cases_of(out)["a"]["mask_version"] == version
