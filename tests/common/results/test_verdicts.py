"""Reading verdicts as people and spreadsheets save them, whose they are, and the readers' agreement."""

import os
import random
from datetime import UTC, datetime

import numpy as np
import pytest
from glioma_common.core.result import CaseResult
from glioma_common.core.verdict import VERDICTS, Verdict
from glioma_common.results.reader_agreement import reader_agreement
from glioma_common.results.verdict_files import log_verdict, read_verdicts
from glioma_common.results.verdicts import apply_verdicts

from helpers import refused

HEADER = "case;verdict;comment;mask_version;reviewed_at"


def case(name, version="m1", **more):
    return CaseResult(name, name, ("t2",), [], mask_version=version, **more)


def said(reviewer, verdict, minute, comment="", name="a", version="m1", blind=False):
    return Verdict(name, verdict, comment, version, f"2027-01-05T10:{minute:02}:00.000Z", reviewer, blind)


def judged(verdicts, *results):
    results = results or [case("a")]
    apply_verdicts(results, verdicts)
    return [result.review for result in results]


def write(path, *lines, saved="2027-01-06"):
    path.write_text("\n".join(lines), encoding="utf-8")
    os.utime(path, (time := datetime.fromisoformat(saved).replace(tzinfo=UTC).timestamp(), time))


@pytest.mark.parametrize("name", ["Review.csv", "REVIEW.CSV", "review (2).csv", "Review_Ann.csv"])
@pytest.mark.parametrize(
    "time",
    [
        *("05.01.2027 10:00", "5.1.27 10:00", "05/01/2027 10:00", "1/5/2027 10:00 AM", "2027-01-05 10:00"),
        *("2027/01/05 10:00", "05-Jan-2027 10:00", "46392,41701", "2027-01-05T11:00:30+01:00"),
    ],
)
def test_a_verdict_counts_under_any_name_and_with_a_rewritten_date(tmp_path, name, time):
    write(tmp_path / "review_old.csv", HEADER, "a;accept;;m1;2027-01-04T09:00:00.000Z", saved="2027-02-01")
    write(tmp_path / name, HEADER, f"a;Rejected;;m1;{time}")
    verdicts = read_verdicts(tmp_path)
    assert judged(verdicts) == ["reject"] and verdicts[-1].reviewed_at.startswith("2027-01-05T10:00")


def test_a_spreadsheets_copy_of_a_row_is_that_row_unless_it_was_edited(tmp_path):
    rows = ["a;accept;;m1;2027-01-05T10:00:10.000Z", "a;reject;;m1;2027-01-05T10:00:40.000Z"]
    write(tmp_path / "review.csv", HEADER, *rows, "A note below the table")
    write(tmp_path / "review (1).csv", HEADER, "a;accept;;m1;05.01.2027 10:00")
    assert [row.verdict for row in read_verdicts(tmp_path)] == ["accept", "reject"]
    write(tmp_path / "review (1).csv", HEADER, "a;to be corrected;;m1;05.01.2027 10:00")
    assert judged(read_verdicts(tmp_path)) == ["correct"]
    write(tmp_path / "review (1).csv", HEADER, "a;acept;;m1;")
    with refused("review (1).csv, line 2", "Did you mean 'accept'"):
        read_verdicts(tmp_path)


def test_the_log_keeps_text_as_it_was_and_only_the_last_draft_of_a_comment(tmp_path):
    first, draft = said("Zoë", "reject", 0, blind=True), said("Zoë", "reject", 1, "=SU")
    whole = said("Zoë", "reject", 2, '=SUM(1); "so",\nand ü')
    for verdict, replaces in ((first, ""), (draft, ""), (whole, draft.reviewed_at), (whole, draft.reviewed_at)):
        log_verdict(tmp_path, verdict, replaces)
    assert read_verdicts(tmp_path) == [first, whole] and "'=SUM" in (tmp_path / "review_log.csv").read_text("utf-8")

    write(tmp_path / "review_log.csv", f"{HEADER};my notes", "b;accept;;m2;05.01.2027 09:00;mine")
    log_verdict(tmp_path, first)
    assert "mine" in (tmp_path / "review_log.csv").read_text() and len(read_verdicts(tmp_path)) == 2


def test_a_pasted_replacement_character_starts_no_new_log_but_another_encoding_does(tmp_path):
    draft, whole = said("Ann", "reject", 1, "5\ufffd"), said("Ann", "reject", 2, "5\ufffdm é")
    log_verdict(tmp_path, draft)
    log_verdict(tmp_path, whole, draft.reviewed_at)
    assert read_verdicts(tmp_path) == [whole]
    log = tmp_path / "review_log.csv"
    log.write_bytes(as_saved := log.read_text("utf-8-sig").encode("cp1252", "replace"))
    log_verdict(tmp_path, draft)
    assert log.read_bytes() == as_saved and (tmp_path / "review_log_2.csv").exists()


def test_each_reviewers_last_verdict_counts_and_two_who_differ_dispute():
    rows, result = [said("Ann", "reject", 0, "too large"), said("Ben", "", 1, "see slice 9")], case("a")
    assert judged(rows, result) == ["reject"] and result.reviewers == ("Ann",)
    assert result.review_comment == "Ann: too large | Ben: see slice 9"
    rows.append(said("Ben", "accept", 2))
    assert judged(rows, result) == ["disputed"] and result.reviewers == ("Ann", "Ben")
    assert judged([*rows, said("ann", "accept", 3)]) == judged([*rows, said("Ann", "", 3)]) == ["accept"]
    assert judged([said("", "reject", 0), said("Ann", "accept", 1)]) == ["accept"]
    assert judged([said("", "reject", 0), said("Ann", "", 1, "why?")]) == ["reject"]


def test_a_verdict_follows_its_case_and_is_not_shared_with_a_twin():
    assert judged([said("Ann", "reject", 0)], case("a"), case("b")) == ["reject", ""]
    assert judged([said("Ann", "reject", 0)], case("b"), case("c", former_names=["a"])) == ["", "reject"]
    assert judged([said("Ann", "reject", 0)], case("a", "m2"), case("c", former_names=["a"])) == ["", "reject"]
    assert judged([said("Ann", "reject", 0, name="7")], case("007"), case("b", "m2")) == ["reject", ""]
    assert judged([said("Ann", "reject", 0)], case("a", "m2"), case("b")) == ["", ""]

    rows = [said("Ann", "accept", 0, "fine")]
    corrected = case("c", "m2", former_names=["a"], former_versions=["m1"], mask_source="corrected")
    assert judged(rows, case("a", "m3"), corrected) == ["", ""] and corrected.verdicts == rows
    assert [finding.code for finding in corrected.findings] == ["review_outdated"]


def test_agreement_is_cohens_and_is_not_raised_by_settling_disputes():
    choose, results, rows, table = random.Random(0).choice, [], [], np.zeros((3, 3))
    for number in range(60):
        results.append(case(name := f"c{number}", name))
        first = choose(VERDICTS)
        second, own = choose([first, *VERDICTS]), {"name": name, "version": name}
        table[VERDICTS.index(first), VERDICTS.index(second)] += 1
        rows += [said("Ann", choose(VERDICTS), 0, **own), said("Ann", first, 1, **own)]
        rows += [said("Ben", choose(VERDICTS), 2, blind=True, **own), said("Ben", second, 3, blind=True, **own)]
        rows.append(said("Ann", second, 4, **own))
    assert "disputed" not in judged(rows, *results)
    (agreement,) = reader_agreement(results)
    observed, expected = table.trace() / 60, table.sum(axis=0) @ table.sum(axis=1) / 60**2
    assert (agreement.first, agreement.second, agreement.cases, agreement.blind) == ("Ann", "Ben", 60, 60)
    assert agreement.percent == pytest.approx(100 * observed)
    assert agreement.kappa == pytest.approx((observed - expected) / (1 - expected))

    judged([said("Ann", "accept", 0), said("Ben", "accept", 1)], only := case("a"))
    assert [(each.agreed, each.kappa, each.blind) for each in reader_agreement([only])] == [(1, None, 0)]
