"""One study, one server and one browser for all the files of this package."""

import json
import shutil

import numpy as np
import pytest
from glioma_common.results.store import ResultStore
from glioma_common.workflows.study import write_study

from browser import ChromiumTab, chromium
from helpers import save
from phantom_dicom import mr_series, write_files
from phantoms import AFFINE, SHAPE, phantom
from reviewing import ReviewPage, Server, wait_for
from rule_network import run_by_rule

from .steps import AWKWARD, FAINT, OBLIQUE, ask

SHIFTED = np.array([12.0, -8.0, 8.0])  # how the head lay at the second visit


@pytest.fixture(scope="package")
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


@pytest.fixture(scope="package")
def server(segmented):
    server = Server(shutil.copytree(segmented, segmented.with_name("served")))
    yield server
    server.kill()


@pytest.fixture(scope="package")
def downloads(tmp_path_factory):
    return tmp_path_factory.mktemp("downloads")


@pytest.fixture(scope="package")
def browser(downloads):
    with chromium(downloads) as driver:
        yield driver


@pytest.fixture(scope="package")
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
    if server.process.poll() is not None:  # a test has stopped it
        server.start()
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
