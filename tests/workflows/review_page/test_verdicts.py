"""Verdicts and comments: of several readers, in several tabs, and on their way to the tables."""

import shutil

from glioma_common.results.store import ResultStore
from glioma_common.results.verdict_files import read_verdicts
from glioma_common.workflows.study import write_study
from selenium.webdriver import Keys

from helpers import cases_of
from reviewing import wait_for

from .steps import AWKWARD, COMMENT, COMMENT_BOX, HIDE, at, marks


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
