"""How long the report of a large study takes to write, and to open in Chromium."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from glioma_common.cases import find_cases
from glioma_common.core.finding import FindingCode
from glioma_common.core.study import StudyResults
from glioma_common.core.verdict import ACCEPT, Verdict
from glioma_common.prepare import LoadCased, NormalizeSequencesd
from glioma_common.prepare.prepared import PreparedCase
from glioma_common.report.page import write_report
from glioma_common.report.picture import case_picture
from glioma_common.results.verdicts import apply_verdicts
from PIL import Image

from benchmarks.measure import seconds
from browser import chromium
from made_up_study import DAYS, PROVENANCE, SERIES, followed_patient, save_pictures

SIZES = (440, 2000)  # the first is about the largest whose pictures are in the page
_THEN_DRAWN = "requestAnimationFrame(() => setTimeout(arguments[0]))"
_SEARCH = "const box = document.querySelector('[name=Search]'); box.value = box.value ? '' : 'patient7'"


def large_report(cases: Path) -> Iterator[str]:
    picture = _picture_of(cases)
    for count in SIZES:
        with tempfile.TemporaryDirectory() as temporary:
            folder, study = Path(temporary), _study(count)
            save_pictures(folder, study, picture)
            writing = seconds(partial(write_report, folder, study))
            page = folder / "report.html"
            yield f"{count} cases: {page.stat().st_size / 1e6:.0f} MB, written in {writing:.2f} s"
            yield from _in_browser(page, [each.patient for each in study.patients])


def _in_browser(page: Path, patients: list[str]) -> Iterator[str]:
    with chromium() as browser:

        def load(address: str) -> None:
            browser.get("about:blank")
            browser.get(page.as_uri() + address)
            browser.execute_async_script(_THEN_DRAWN)

        def run(script: str) -> None:
            browser.execute_async_script(f"{script}; {_THEN_DRAWN}")

        yield f"  the list opens in {seconds(lambda: load('')):.2f} s"
        searching = seconds(lambda: run(f"{_SEARCH}; box.form.dispatchEvent(new Event('input'))"))
        yield f"  a search, or its removal, takes {searching:.2f} s"
        yield f"  a link to a patient opens in {seconds(lambda: load(f'#patient={patients[0]}')):.2f} s"
        turning = seconds(lambda: run("document.getElementById('next').click()"))
        yield f"  the next patient shows in {turning:.2f} s"


def _picture_of(cases: Path) -> Image.Image:
    case = find_cases(cases)[0]
    prepared = PreparedCase.from_data(case, NormalizeSequencesd()(LoadCased(with_label=True)(case)))
    assert prepared.truth
    return case_picture(prepared, prepared.truth.values)


def _study(count: int) -> StudyResults:
    """Each patient has four DICOM visits, and each of those ten series, two findings and two verdicts."""
    study = StudyResults([], provenance=PROVENANCE)
    for number in range(count // len(DAYS)):
        own = followed_patient(f"patient{number}")
        study.results += own.results
        study.changes += own.changes
        study.timeline += own.timeline
        study.patients += own.patients
    verdicts = []
    for result in study.results:
        result.series = 5 * SERIES
        result.findings = [code.finding(code.headline) for code in (FindingCode.SKULL_STRIPPED, FindingCode.MOVED)]
        verdicts += [Verdict(result.name, ACCEPT, "", result.mask_version, "2026-03-02T09:00", who) for who in "AB"]
    apply_verdicts(study.results, verdicts)
    return study
