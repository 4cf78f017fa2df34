"""``glioma-bundles segment``."""

import subprocess
import sys

import numpy as np
import pytest
from glioma_common.commands import cli

from helpers import cases_of, mask_of, run
from phantoms import write_phantom


@pytest.fixture
def type_in(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("glioma_common.commands.segment.keep_freed_memory", lambda: None)

    def type_in(*words):
        monkeypatch.setattr("sys.argv", ["glioma-bundles", *map(str, words)])
        cli.main()

    return type_in


def test_it_is_the_inference_run_id_with_any_key(bundle, trained, type_in, tmp_path):
    case = write_phantom(tmp_path / "2024_01" / "p", 4)
    options = ["--engine=pytorch", "--modalities", "flair,t2", "--inferer#overlap", "0.5", "--probabilities"]
    type_in(
        "segment",
        "2024_01",
        "a#1,b",
        "--bundle",
        bundle,
        "--skip_checks",
        "sequences",
        "--model-dir",
        trained,
        *options,
    )
    settings = {"modalities": "flair,t2", "inferer#overlap": 0.5}
    run(bundle, "inference", dataset_dir=case, model_dir=trained, output_dir=tmp_path / "runner", **settings)
    assert cases_of(tmp_path / "a#1,b") == cases_of(tmp_path / "runner")
    assert np.array_equal(mask_of(tmp_path / "a#1,b", "p"), mask_of(tmp_path / "runner", "p"))
    assert (tmp_path / "a#1,b" / "p" / "p_uncertainty.nii.gz").exists()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["scan", "out"], "Did you mean 'scans'"),
        (["scans", "out", "--modalites", "t2"], "Did you mean --modalities"),
        (["scans", "out", "--nothing#here", "1"], "names no part"),
        (["scans", "my", "results"], "Quote a path"),
        (["scans", "out", "--probabilities", "maybe"], "true or false"),
    ],
)
def test_a_mistake_gets_one_line(type_in, tmp_path, words, message):
    write_phantom(tmp_path / "scans" / "p", 4)
    with pytest.raises(SystemExit, match=message):
        type_in("segment", *words)
    assert [path.name for path in tmp_path.iterdir()] == ["scans"]


@pytest.mark.parametrize(
    "words",
    [
        *("--help", "segment --help", "segment nowhere out", "segment . out --model_dir .,nowhere"),
        *("compare . nowhere", "calibrate nowhere . out", "export out --model_dir nowhere"),
    ],
)
def test_help_and_a_mistyped_path_do_not_wait_for_pytorch(words, tmp_path):
    script = "import sys; sys.modules['torch'] = None; from glioma_common.commands.cli import main; main()"
    done = subprocess.run([sys.executable, "-c", script, *words.split()], cwd=tmp_path, capture_output=True, text=True)
    assert "Traceback" not in done.stderr
    assert "segment" in done.stdout if "--help" in words else "nowhere does not exist" in done.stderr
