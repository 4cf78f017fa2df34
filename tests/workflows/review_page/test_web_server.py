"""The server's answers, and its end. This file comes last, since its last test stops the server."""

import json
import socket
from urllib.parse import urlsplit

import numpy as np
import pytest
from glioma_common.results.verdict_files import read_verdicts
from selenium.webdriver import Keys

from helpers import cases_of, mask_of, voxels
from phantoms import SHAPE
from reviewing import wait_for

from .steps import ask, at, exactly, marks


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


def test_the_server_listens_on_one_address_alone(server):
    with pytest.raises(ConnectionError), socket.create_connection(("127.0.0.2", server.port), timeout=5):
        pass


def test_an_edit_whose_answer_was_lost_can_be_sent_again(server, out):
    edit = {"case": "a", "version": cases_of(out)["a"]["mask_version"], "runs": [[1, 2, 3, 2, 0, 1]]}
    before, first = mask_of(out, "a"), ask(server, "api/edits", edit)
    assert first[0] == 200 and ask(server, "api/edits", edit) == first
    assert np.argwhere(mask_of(out, "a") != before).tolist() == [[42, 49, 3], [42, 49, 4]]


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
