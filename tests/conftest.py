import os
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # before MONAI imports ONNX Runtime

import pytest
from filelock import FileLock

from helpers import BUNDLES, run
from phantoms import write_cohort, write_phantom


def pytest_collection_modifyitems(items):
    """Give each file's tests to one worker, and likewise each package's, so that their fixtures are made once."""
    for item in items:
        group = item.getparent(pytest.Package) or item.getparent(pytest.Module)
        item.add_marker(pytest.mark.xdist_group(group.nodeid))


@pytest.fixture(scope="session")
def cohort(tmp_path_factory):
    folder = tmp_path_factory.mktemp("phantoms")
    write_cohort(folder)
    return folder


@pytest.fixture(scope="session")
def few(tmp_path_factory):
    folder = tmp_path_factory.mktemp("few")
    for seed in range(3):
        write_phantom(folder / f"p{seed}", 20 + seed)
    return folder


def train(bundle, cohort, tmp_path_factory):
    """Train once for all of pytest's workers."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / f"{bundle}_run"
    with FileLock(folder.with_suffix(".lock")):
        if not (folder / "model.json").exists():
            run(bundle, "training", dataset_dir=cohort / "train", output_dir=folder)
    return folder


@pytest.fixture(scope="session")
def graph_run(cohort, tmp_path_factory):
    return train("graph", cohort, tmp_path_factory)


@pytest.fixture(scope="session")
def hypergraph_run(cohort, tmp_path_factory):
    return train("hypergraph", cohort, tmp_path_factory)


@pytest.fixture(params=BUNDLES)
def bundle(request):
    return request.param


@pytest.fixture
def trained(bundle, request):
    return request.getfixturevalue(f"{bundle}_run")


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("GLIOMA_DATA"):
        pytest.skip("GLIOMA_DATA does not name the real patients' folder")
    return Path(os.environ["GLIOMA_DATA"])


@pytest.fixture
def segment(graph_run, tmp_path):
    """Segment ``tmp_path/in``, which starts with the cases a and b, into ``tmp_path/out``."""
    for seed, name in enumerate("ab"):
        write_phantom(tmp_path / "in" / name, 60 + seed)

    def segment(**settings):
        settings = {"dataset_dir": tmp_path / "in", "output_dir": tmp_path / "out", "model_dir": graph_run, **settings}
        run("graph", "inference", **settings)
        return settings["output_dir"]

    return segment
