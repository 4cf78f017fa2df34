import pytest

from helpers import cases_of
from rule_network import run_by_rule


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def add_to_study(graph_run, out, tmp_path):
    """Segment an input into ``out`` by a fixed rule, and return the rows of ``cases.csv``."""

    def add_to_study(dataset_dir=tmp_path / "in", **settings):
        run_by_rule("inference", graph_run, **{"dataset_dir": dataset_dir, "output_dir": out, **settings})
        return cases_of(out)

    return add_to_study
