"""The short commands."""

import shutil
import sys

import numpy as np
import pytest
from glioma_common import __version__
from glioma_common.commands import cli
from glioma_common.storage.files import write_json
from glioma_common.storage.paths import as_path

from helpers import bundle_path, cases_of, description, mask_of, rows, run, save, succeed, touch
from phantom_dicom import mr_series, write_files
from phantoms import AFFINE, phantom, write_phantom


@pytest.fixture
def type_in(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("glioma_common.commands.short.tune_process", lambda: None)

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


def test_a_study_is_trained_on_and_scored_when_its_export_has_gone(graph_run, type_in, tmp_path, capsys):
    common = ["--skip_checks", "sequences"]
    inference = [*common, "--engine", "pytorch", "--model_dir", graph_run]
    for seed in range(3):
        write_files(tmp_path / "export", mr_series(phantom(seed)["flair"], AFFINE, "Ax FLAIR", PatientID=f"P{seed}"))
    type_in("check", "export", *common)
    assert "3 of 3 cases can be used" in capsys.readouterr().out
    type_in("segment", "export", "study", *inference)
    (tmp_path / "export").rename(tmp_path / "away")
    for seed in range(2):
        save(tmp_path / "study" / f"P{seed}" / f"P{seed}_seg.nii.gz", phantom(seed)["seg"])
    type_in("report", "study")
    assert [row["mask_source"] for row in cases_of(tmp_path / "study").values()] == ["corrected", "corrected", "model"]
    type_in("train", "study", "run", "--overlay", "debug.yaml", "--epochs", 1, "--steps_per_epoch", 2, *common)
    assert description(tmp_path / "run")["training"]["cases"] == 1
    type_in("evaluate", "study", "scores", *inference)
    assert {row["case"] for row in rows(tmp_path / "scores" / "metrics.csv")} == {"P0", "P1"}
    type_in("segment", "away", "again", *common, "--engine", "pytorch", "--model_dir", "run")
    assert sum(row["trained_on"] == "True" for row in rows(tmp_path / "again" / "confidence.csv")) == 1
    type_in("measure", "away", shutil.copytree(tmp_path / "study", tmp_path / "masks"), "measured", *common)
    volumes = [[row["wt_ml"] for row in cases_of(tmp_path / name).values()] for name in ("study", "measured")]
    assert volumes[0] == volumes[1]


def test_fine_tuning_starts_from_the_shipped_weights(bundle, type_in, tmp_path, monkeypatch):
    def run_job(parser, *_):
        started.append(parser.get_parsed_content("pretrained" if bundle == "graph" else "previous").folder)

    started = []
    monkeypatch.setattr("glioma_common.commands.runner.run_job", run_job)
    type_in("train", ".", "run", "--fine_tune", "--bundle", bundle)
    assert started == [bundle_path(bundle) / "models"]


def test_the_hypergraph_is_fine_tuned_on_the_sequences_that_the_cases_have(type_in, tmp_path, monkeypatch):
    def run_job(parser, *_):
        stages.append(parser.get_parsed_content("plan").stages)

    stages = []
    monkeypatch.setattr("glioma_common.commands.runner.run_job", run_job)
    for seed in range(2):
        write_phantom(tmp_path / "in" / f"p{seed}", seed, ("flair", "t1c", "seg"))
    for options in ([], ["--modalities", "t1c,t2"]):
        type_in("train", "in", "run", "--fine_tune", "true", "--bundle", "hypergraph", *options)
    assert stages == [("flair", "t1c"), ("t1c",)]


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


def test_messages_count_one_case_and_name_the_folders_as_they_were_typed(type_in, graph_run, tmp_path, capsys):
    write_files(tmp_path / "export" / "p", mr_series(phantom(4)["flair"], AFFINE, "Ax FLAIR", PatientID="p"))
    options = "--model_dir", graph_run, "--skip_checks", "sequences", "--engine", "pytorch"
    type_in("segment", "export", "out", *options)
    printed = capsys.readouterr().out
    assert "Found 1 case of 1 patient.\n" in printed and "has 1 case, of which 1 came" in printed
    (tmp_path / "tests").mkdir()
    before = sorted((tmp_path / "export").rglob("*"))
    for words, message in (
        (["segment", "out", "export", *options], "^Error: OUT: .* Did you swap the two folders"),
        (["segment", "tests", "out", *options], "^Error: IN: no cases"),
        (["review", "results"], r"^Error: OUT: .* does not exist\.$"),
    ):
        with pytest.raises(SystemExit, match=message):
            type_in(*words)
    assert sorted((tmp_path / "export").rglob("*")) == before


def test_options_may_come_before_the_folders(type_in, tmp_path, monkeypatch):
    parsers = []
    monkeypatch.setattr("glioma_common.commands.runner.run_job", lambda parser, *_: parsers.append(parser))
    (tmp_path / "my scans").mkdir()
    (tmp_path / "own.yaml").write_text("min_lesion_ml: '@smallest'")
    type_in("segment", "--engine", "pytorch", "my scans", "--smallest=2", "out", "--overlay", "own.yaml", "--amp")
    found = [
        parsers[0].get_parsed_content(key) for key in ("dataset_dir", "output_dir", "engine", "min_lesion_ml", "amp")
    ]
    assert found == [tmp_path / "my scans", tmp_path / "out", "pytorch", 2, True]


@pytest.mark.parametrize("typed", ["batch#2", "1.10", "2024_01"])
def test_every_path_and_overlay_is_taken_as_it_was_typed(type_in, tmp_path, monkeypatch, typed):
    parsers = []
    monkeypatch.setattr("glioma_common.commands.runner.run_job", lambda parser, *_: parsers.append(parser))
    for name in ("batch", typed):
        (tmp_path / name).mkdir()
    (tmp_path / "a.yaml").write_text("min_lesion_ml: 2")
    (tmp_path / "b.yaml").write_text("engine: pytorch")
    type_in("evaluate", ".", "out", "--review_dir", typed, "--overlay", "a.yaml", "--overlay", "b.yaml")
    assert as_path("review_dir", parsers[0].get_parsed_content("review_dir")) == tmp_path / typed
    assert (parsers[0]["min_lesion_ml"], parsers[0]["engine"]) == (2, "pytorch")


COMMANDS = ("segment", "check", "measure", "train", "evaluate", "report", "review", "calibrate", "compare", "export")
QUICK_ANSWERS = {
    **dict.fromkeys(("", "--help"), "To start: glioma-bundles segment"),
    **{f"{name} --help": f"usage: glioma-bundles {name}" for name in COMMANDS},
    "--version": __version__,
    "segmnet . out": "Did you mean 'segment'?",
    **dict.fromkeys(
        (
            *("segment nowhere out", "segment . out --model_dir .,nowhere", "train . run --val_dataset_dir nowhere"),
            *("report nowhere", "review nowhere", "measure . nowhere out"),
            *("compare . nowhere", "calibrate nowhere . out", "export out --model_dir nowhere"),
        ),
        "nowhere does not exist",
    ),
    "segment --modalites t2 . out": "Did you mean --modalities?",
    "evaluate . out --al_subsets false": "Did you mean --all_subsets?",
    "train . run --fine_tune true --epoch 3": "Did you mean --epochs?",
    "segment . out --fine_tune true": "no key --fine_tune",
    "calibrate models . out --engin pytorch": "Did you mean --engine?",
    "segment . out --output_dir other": "--output_dir is the same as OUT",
    "review . --port 70000": "--port must be a number",
    "review . --prot 0": "Did you mean '--port'?",
}
WITHOUT_PYTORCH = """
import sys
sys.modules["torch"] = sys.modules["numpy"] = None
from glioma_common.commands.cli import main
for typed in sys.argv[1:]:
    sys.argv, sys.stderr = ["glioma-bundles", *typed.split()], sys.stdout
    try:
        main()
    except SystemExit as end:
        print(end.code, end="\\0")
"""


def test_help_and_mistakes_do_not_wait_for_pytorch(tmp_path):
    (tmp_path / "models").symlink_to(bundle_path("graph") / "models")
    printed = succeed([sys.executable, "-c", WITHOUT_PYTORCH, *QUICK_ANSWERS], cwd=tmp_path)
    for (typed, wanted), answer in zip(QUICK_ANSWERS.items(), printed.split("\0")[:-1], strict=True):
        assert wanted in answer, typed


@pytest.mark.parametrize(
    ("words", "is_whole"),
    [
        (["segment", "--inferer#overlap", "0.5", "--model_dir", "me@home"], False),
        (["segment", "--+handlers", "[{'_target_': 'TensorBoardStatsHandler'}]"], True),
        (["segment", "--inferer#_target_", "SimpleInferer"], True),
        (["segment", "--load", "$monai.data.ITKReader()"], True),
        (["segment", "--overlay", "own.yaml"], True),
        (["segment", "--model_dir", "me@home,other"], True),
        (["train"], True),
    ],
)
def test_monai_keeps_its_optional_packages_for_the_users_own_parts(type_in, tmp_path, monkeypatch, words, is_whole):
    def quick_imports(whole_monai):
        sys.exit(whole_monai)

    monkeypatch.setattr("glioma_common.commands.short.quick_imports", quick_imports)
    touch(tmp_path, "own.yaml")
    for name, architecture in (("me@home", {}), ("other", {"class": "monai.networks.nets.DiNTS"})):
        write_json(tmp_path / name / "model.json", {"architecture": architecture})
    with pytest.raises(SystemExit) as end:
        type_in(words[0], ".", "out", *words[1:])
    assert end.value.code is is_whole
