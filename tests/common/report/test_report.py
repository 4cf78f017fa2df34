import base64
import io
import shutil
from itertools import combinations
from urllib.parse import quote

import pytest
from glioma_common.core.finding import FindingCode
from glioma_common.core.study import StudyResults
from glioma_common.report.page import write_report
from glioma_common.report.review import describe_cases
from pypdf import PdfReader
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.wait import WebDriverWait

from browser import chromium
from helpers import cases_of, refused, run
from made_up_study import AWKWARD, COMMENT, DAYS, PROVENANCE, made_up_study, result, save_pictures
from phantoms import write_phantom

VISITS = [f"P1_{visit}" for visit in DAYS]
BY_URGENCY = ["broken", "argued", "refused", "p10", "p9", AWKWARD, *VISITS]
VISIBLE = "[...document.querySelectorAll(arguments[0])].filter(each => each.checkVisibility())"


class Page:
    def __init__(self, browser):
        self.browser = browser

    def open(self, path, address=""):
        self.browser.get("about:blank")
        self.browser.get(path.as_uri() + address)
        return self

    def of_each(self, selector, expression):
        return self.browser.execute_script(f"return {VISIBLE}.map(each => {expression})", selector)

    def texts(self, selector):
        return [" ".join(text.split()) for text in self.of_each(selector, "each.innerText ?? each.textContent")]

    def text(self, selector="body"):
        return " ".join(self.texts(selector))

    def column(self, heading):
        return self.texts(f"#cohort td:nth-child({self.texts('#cohort th').index(heading) + 1})")

    def find(self, selector):
        return self.browser.find_element(By.CSS_SELECTOR, selector)

    def follow(self, link):
        self.browser.execute_script("addEventListener('hashchange', () => window.arrived = true); arrived = false")
        self.browser.find_element(By.PARTIAL_LINK_TEXT, link).click()
        self.wait_for("arrived")

    def wait_for(self, expression):
        WebDriverWait(self.browser, 20, 0.02).until(lambda _: self.browser.execute_script(f"return {expression}"))

    def sort(self, heading):
        self.browser.find_element(By.XPATH, f"//th/button[.='{heading}']").click()

    def choose(self, name, value):
        self.find(f'select[name="{name}"] option[value="{value}"]').click()

    def case_at_top(self):
        """Return the heading that shows just below the page's header."""
        (below,) = self.of_each("#patients > header", "each.getBoundingClientRect().bottom")
        headings = self.of_each("article h2", "[each.innerText, each.getBoundingClientRect().top]")
        return next((text for text, top in headings if below <= top < below + 40), "")

    def picture_widths(self):
        self.wait_for("[...document.images].every(each => each.complete || !each.checkVisibility())")
        return self.of_each("img", "each.naturalWidth")

    def sheets(self):
        pdf = PdfReader(io.BytesIO(base64.b64decode(self.browser.print_page())))
        return [" ".join(sheet.extract_text().split()) for sheet in pdf.pages]


@pytest.fixture(scope="module")
def blank():
    with chromium() as browser:
        browser.set_window_size(1280, 720)
        yield Page(browser)
        assert not browser.get_log("browser")


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """The page, away from its study."""
    folder, study = tmp_path_factory.mktemp("study"), made_up_study()
    save_pictures(folder, study)
    write_report(folder, study)
    return shutil.copy(folder / "report.html", tmp_path_factory.mktemp("alone") / "report.html")


@pytest.fixture
def page(blank, report):
    return blank.open(report)


def test_the_list_starts_with_what_needs_attention_and_says_why(page):
    assert page.column("Case") == BY_URGENCY
    statuses, verdicts = page.column("Status"), page.column("Verdict")
    assert statuses[0] == "failed Images cannot be used" and statuses[3] == "warning Low confidence"
    assert verdicts[:4] == ["", "disputed Reader A, Reader B", "rejected Reader A", "not reviewed"]
    assert page.column("Response")[-2:] == ["partial response by diameters: stable", "progression"]
    (green,) = set(page.of_each(".accepted", "getComputedStyle(each).color"))
    assert green not in page.of_each("#cohort tr:nth-child(3) .badge", "getComputedStyle(each).color")
    assert page.texts("#readers td") == ["Reader A and Reader B", "2", "0", "1 (50%)", "0.00"]
    assert "1 case: weights graph-0123456789ab, min_lesion_ml=0, version 0.3.0" in page.text("#made-with")
    assert "Dice is the overlap" in page.text() and "Confidence is the Dice to expect" in page.text()


def test_the_list_sorts_with_missing_figures_last(page):
    page.sort("Case")
    assert page.column("Case")[-3:] == ["p9", "p10", "refused"]
    page.sort("Whole")
    volumes = ["5.0", "7.0", "9.0", "20.0", "40.0", "41.0", "64.0", "80.0", "100.0"]
    assert page.column("Whole") == [*volumes, "–"]
    page.sort("Whole")
    assert page.column("Whole") == [*volumes[::-1], "–"]


def test_search_and_filters_combine_and_outlast_a_reload_and_a_patient(page):
    for typed, found in (("VESSEL", ["refused"]), ("E#50%", [AWKWARD]), ("2024-01 p1", ["P1_preop", "P1_postop"])):
        page.find("[name=Search]").send_keys(Keys.CONTROL, "a", Keys.NULL, typed)
        assert page.column("Case") == found
    page.choose("Verdict", "accepted")
    page.browser.refresh()
    assert page.column("Case") == ["P1_preop"] and "1 of 10 cases" in page.text("#narrowed")
    page.follow("Show all")
    page.follow("2 warning")
    page.follow("p10")
    assert page.find("#previous").get_attribute("href") is None
    page.follow("Next")
    assert page.text("#patient-name") == "p9" and page.find("#next").get_attribute("href") is None
    page.follow("All cases")
    assert page.column("Case") == ["p10", "p9"] and page.browser.switch_to.active_element.text == "p9"


def test_a_link_and_a_reload_return_to_the_same_case(blank, report):
    page = blank.open(report, "#case=P1_month3")
    assert page.case_at_top().startswith("P1_month3")
    page.browser.refresh()
    assert page.case_at_top().startswith("P1_month3") and page.text("#patient-name") == "P1"
    for spelling in (
        quote(AWKWARD, safe=""),
        quote(AWKWARD, safe="+=").replace("%3C", "%3c"),
        quote(f"{AWKWARD}_old name"),
    ):
        assert page.open(report, f"#case={spelling}").case_at_top().startswith(AWKWARD)
    assert page.of_each("article a", "each.getAttribute('href')") == [f"review.html#case={quote(AWKWARD, safe='')}"]
    assert page.open(report, "#case=gone%").text("#unknown") == "This report has no case called gone%."
    assert page.column("Case") == BY_URGENCY


def test_a_patients_visits_timeline_and_lesions_are_together_in_one_file(page):
    page.follow("P1")
    assert [heading.split()[0] for heading in page.texts("article h2")] == VISITS
    assert page.texts(".endpoints dd")[0] == "2024-01-09"
    assert "P1_month15, after 455 days, by volume and diameters" in page.text(".endpoints")
    assert "93% removed. Enhancing tumour: 30.0 mL before, 2.0 mL remaining. RANO resect class 3A." in page.text("dd")
    assert page.texts(".timeline tr")[-1].startswith("P1_month15 2025-04-09 455 9.0 +350% / +1400% 64.0 600")
    assert page.texts(".lesions tbody tr")[:2] == [
        "1 left whole tumour 80.0 mL 55 × 41 mm yes",
        "enhancing nodule 1 track 7, target 30.0 mL 30 × 20 mm yes",
    ]
    assert "Whole tumour 41.0 to 20.0 mL (−51%)" in page.texts(".change")[1]
    assert page.texts(".series tbody tr") == [
        "5 MPRAGE <Gd> 176 T1c It has contrast.",
        "1 Localizer 3 not used It has too few slices.",
    ]
    assert page.texts(".verdicts tbody tr")[:2] == [
        "2026-03-02 09:03 Reader A to be corrected of another version of the mask Too large",
        "2026-03-02 09:04 Reader A accepted",
    ]
    assert page.picture_widths() == [1024, 256, *[1024, 256, 1024] * 3]
    assert page.browser.execute_script("return performance.getEntriesByType('resource').length") == 0


def test_no_two_of_the_charts_labels_touch(blank, report):
    page = blank.open(report, "#patient=P1")
    assert page.texts("svg .tick") == ["day −2", "day 0", "day 90", "day 455"]
    for a, b in combinations(page.of_each("svg text", "each.getBoundingClientRect().toJSON()"), 2):
        assert a["right"] < b["left"] or b["right"] < a["left"] or a["bottom"] < b["top"] or b["bottom"] < a["top"]


def test_a_finding_says_what_happened_to_the_mask_and_what_to_do(page):
    page.follow("broken")
    assert "Images cannot be used. broken.nii is not NIfTI. No mask was made. What to do: Repair" in page.text()
    page.follow("Next")
    assert "Made with weights graph-0123456789ab, min_lesion_ml=0" in page.text("article")
    page.follow("Next")
    assert "This mask was rejected" in page.text("article") and page.texts(".comment") == [COMMENT]
    page.follow("Next")
    advice = FindingCode.DOUBTFUL_MASK.advice
    assert (
        page.text(".finding") == f"Low confidence. The model doubts it. This may affect the mask. What to do: {advice}"
    )
    page.follow("Next")
    assert "disagree. The mask is not affected." in page.text(".finding")


def test_one_patient_prints_alone_with_name_key_and_notice_on_each_sheet(blank, report):
    sheets = blank.open(report, "#case=P1_month3").sheets()
    assert 2 < len(sheets) < 7 and all(name in " ".join(sheets) for name in VISITS)
    for sheet in sheets:
        assert "P1 Whole tumour Tumour core Enhancing tumour Resection cavity For research, not for diagnosis" in sheet
        assert not any(other in sheet for other in ("p10", "argued", "All cases"))


def test_the_printed_list_has_every_row_and_column(blank, tmp_path):
    finding = FindingCode.CORRECTION_SCHEME.finding("")
    names = [f"Study-Of-A-Hospital-{number:05}_followup" for number in range(60)]
    results = [result(name, name[:25], 100 + n, cavity_ml=3.0, findings=[finding]) for n, name in enumerate(names)]
    results[-1].region_confidence = {"WT": 0.97}
    write_report(tmp_path, StudyResults(results, provenance=PROVENANCE))
    page = blank.open(tmp_path / "report.html")
    sheets = page.sheets()
    assert "Made with weights graph-0123456789ab, version 0.3.0." in sheets[0] and "not all made" not in sheets[0]
    assert all(f"{100 + number}.0" in " ".join(sheets) for number in range(60)) and "0.97" in sheets[-1]
    assert len(sheets) > 1 and all("not for diagnosis" in sheet and "Cavity" in sheet for sheet in sheets)


@pytest.mark.parametrize("width", [360, 800, 1110])
def test_nothing_is_out_of_reach_in_a_narrow_window(page, width):
    size = {"width": width, "height": 640, "deviceScaleFactor": 1, "mobile": False}
    page.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
    try:
        for link in ("P1", "All cases"):
            page.follow(link)
            assert max(page.of_each("body *:not(.scroll *)", "each.getBoundingClientRect().right")) <= width
        assert "100.0" in page.text("#cohort") and len(page.texts("#cohort th")) == 10
    finally:
        page.browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})


def test_a_large_study_links_its_pictures_and_loads_only_those_shown(blank, tmp_path, monkeypatch):
    monkeypatch.setattr("glioma_common.report.page_pictures.EMBEDDED_MB", 0.05)
    study = made_up_study()
    save_pictures(tmp_path, study)
    write_report(tmp_path, study)
    assert "data:image" not in (tmp_path / "report.html").read_text(encoding="utf-8")
    page = blank.open(tmp_path / "report.html")
    assert "more than 0.05 MB, so they are not in this file" in page.text("#linked")
    assert page.browser.execute_script("return document.images.length") == 0
    page.follow(AWKWARD)
    assert page.picture_widths() == [1024, 256]
    page.follow("Next")
    assert page.picture_widths() == [1024, 256, *[1024, 256, 1024] * 3]


def test_an_evaluation_shows_its_scores_and_how_far_to_trust_them(blank, graph_run, tmp_path):
    awkward, output = "=1+1", tmp_path / "out"
    for seed, name in enumerate([awkward, "p9", "zz_broken"]):
        write_phantom(tmp_path / "in" / name, 40 + seed, ("flair", "seg"))
    (tmp_path / "in" / "zz_broken" / "zz_broken_flair.nii.gz").write_text("broken")
    with refused("1 of 3"):
        run("graph", "evaluation", dataset_dir=tmp_path / "in", model_dir=graph_run, output_dir=output)
    page = blank.open(shutil.copy(output / "report.html", tmp_path / "alone.html"))
    assert len(page.texts("#subsets tbody tr")) == 16 and "leave out 1 of 3 cases" in page.text()
    assert page.column("Case")[0] == "zz_broken" and page.column("Dice")[1:] == sorted(page.column("Dice")[1:])
    page.find("#worst summary").click()
    assert page.of_each("#worst img", "each.src.slice(0, 10)") == ["data:image"] * 4
    page.follow(awkward)
    for words in ("enhancing volume is only an estimate", "(n = 2)", "would help most", "HD95", "The reference"):
        assert words in page.text("article")
    assert len(page.picture_widths()) == 3 and all(page.picture_widths())
    assert f"'{awkward}" in cases_of(output)
    for table in output.glob("*.csv"):
        assert "\n=" not in table.read_text()


def test_the_review_begins_with_a_mask_that_has_no_confidence_at_all(tmp_path):
    study = StudyResults([result("a", confidence=0.4), result("b", confidence=0.0)])
    assert list(describe_cases(tmp_path, study)) == ["b", "a"]
