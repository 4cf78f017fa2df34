import hashlib
import importlib
import json
import os
import shutil
import subprocess
import sys

import nibabel as nib
import numpy as np
import pytest
import torch
from glioma_common.core.sequences import SUBSETS
from glioma_common.scoring.dice import dice

from helpers import (
    PHANTOM,
    cases_of,
    command,
    contents,
    description,
    mask_of,
    refused,
    rows,
    run,
    save,
    succeed,
    voxels,
)
from phantoms import AFFINE, phantom, write_phantom


def test_every_subset_is_segmented_with_no_dummy_files_and_scores_as_evaluation_says(bundle, trained, tmp_path):
    for subset in SUBSETS:
        write_phantom(tmp_path / "in" / f"p{SUBSETS.index(subset)}", 7, subset)
    run(bundle, "inference", dataset_dir=tmp_path / "in", model_dir=trained, output_dir=tmp_path / "out")
    run(
        bundle,
        "evaluation",
        dataset_dir=write_phantom(tmp_path / "all", 7),
        model_dir=trained,
        output_dir=tmp_path / "e",
    )
    scored = {(row["modalities"], row["region"]): float(row["dice"]) for row in rows(tmp_path / "e" / "metrics.csv")}
    assert len(scored) == 45
    cases, truth = cases_of(tmp_path / "out"), phantom(7)["seg"]
    for index, subset in enumerate(SUBSETS):
        row, mask = cases[f"p{index}"], mask_of(tmp_path / "out", f"p{index}")
        assert (row["status"], row["modalities"]) == ("ok", "+".join(subset))
        assert (
            ("no_t1c" in row["findings"])
            == (row["et_ml"] == "")
            == (row["et_ml_estimate"] != "")
            == ("t1c" not in subset)
        )
        for region, labels in {"WT": [1, 2, 4], "TC": [1, 4], "ET": [4]}.items():
            found = np.isin(mask, labels)
            assert float(row[f"{region.lower()}_ml"] or row["et_ml_estimate"]) == pytest.approx(found.sum() * 0.064)
            assert dice(found, np.isin(truth, labels)) == pytest.approx(scored[row["modalities"], region], abs=1e-4)
    assert scored["flair+t1+t1c+t2", "WT"] > 0.8


def test_an_absent_sequences_voxels_cannot_change_the_mask(segment, tmp_path):
    expected = mask_of(segment(modalities="flair,t2"), "a")
    save(tmp_path / "in" / "a" / "a_t1.nii.gz", np.random.default_rng(0).normal(size=(9, 9, 9)))
    (tmp_path / "in" / "a" / "a_t1c.nii.gz").write_text("not even an image")
    assert expected.any()
    assert np.array_equal(mask_of(segment(modalities=("flair", "t2")), "a"), expected)


def test_output_labels_probabilities_and_provenance(segment, graph_run, tmp_path):
    plain = mask_of(segment(), "a")
    output = segment(output_labels="decathlon", probabilities="true")
    assert np.array_equal(mask_of(output, "a"), np.array([0, 2, 1, 0, 3])[plain])
    probability = nib.load(output / "a" / "a_prob_et.nii.gz")
    assert np.array_equal(probability.affine, AFFINE)
    assert dice(probability.get_fdata() > 0.5, plain == 4) > 0.99
    assert voxels(output / "a" / "a_uncertainty.nii.gz")[abs(probability.get_fdata() - 0.5) < 0.1].min() > 0.97
    provenance = json.loads((output / "provenance.json").read_text())
    assert provenance["weights"]["sha256"] == hashlib.sha256((graph_run / "model.pt").read_bytes()).hexdigest()
    flair = provenance["inputs"]["a"]["flair"]
    assert flair["sha256"] == hashlib.sha256((tmp_path / "in" / "a" / "a_flair.nii.gz").read_bytes()).hexdigest()
    assert (provenance["settings"]["output_labels"], provenance["libraries"]["torch"]) == (
        "decathlon",
        torch.__version__,
    )
    assert [path.name for path in (segment(probabilities="false") / "a").glob("[!.]*")] == ["a_seg.nii.gz"]


def test_a_rerun_redoes_only_what_changed_and_leaves_no_mask_that_passes_for_current(segment, tmp_path):
    def written():
        return {path.parent.name: path.stat().st_mtime_ns for path in (tmp_path / "out").glob("*/?_seg.nii.gz")}

    segment()
    first, table = written(), cases_of(tmp_path / "out")
    assert cases_of(segment()) == table and written() == first
    write_phantom(tmp_path / "in" / "b", 5, ["t1"])
    segment()
    assert written()["a"] == first["a"] and written()["b"] != first["b"]
    segment(**{"inferer#overlap": 0.5})
    assert written()["a"] != first["a"]
    (tmp_path / "in" / "a" / "a_t2.nii.gz").write_bytes(b"")
    with refused("1 of 2 cases failed"):
        segment()
    assert not (tmp_path / "out" / "a" / "a_seg.nii.gz").exists()
    assert "a_t2.nii.gz is empty" in cases_of(tmp_path / "out")["a"]["message"]


def test_the_users_own_tables_and_a_namesakes_mask_are_never_lost(segment, graph_run, tmp_path):
    (tmp_path / "out").mkdir()
    for name in ("cases.csv", "metrics.csv"):
        (tmp_path / "out" / name).write_text("mine")
    first = (segment() / "a" / "a_seg.nii.gz").read_bytes()
    segment(dataset_dir=shutil.copytree(tmp_path / "in", tmp_path / "moved"), output_labels="brats2024")
    assert not list((tmp_path / "out" / "a").glob("kept-*"))
    segment()
    output = segment(dataset_dir=write_phantom(tmp_path / "elsewhere" / "a", 1))
    assert (output / "a" / "a_seg.nii.gz").read_bytes() == first and list(cases_of(output)) == ["a", "a_2", "b"]
    assert [path.read_text() for path in (*output.glob("kept-*"), output / "metrics.csv")] == ["mine", "mine"]


def test_outputs_are_never_inputs_and_inputs_are_never_overwritten(segment, tmp_path, capsys):
    before = contents(tmp_path / "in")
    for dataset in (tmp_path / "in", tmp_path / "in" / "a"):
        with refused("--output_dir"):
            segment(dataset_dir=dataset, output_dir=tmp_path / "in")
    assert contents(tmp_path / "in") == before
    for _ in range(2):
        assert list(cases_of(segment(output_dir=tmp_path / "in" / "results", probabilities=True))) == ["a", "b"]
    assert "Not used" not in capsys.readouterr().out


def test_no_tumour_is_an_answer(segment):
    row = cases_of(segment(**{"postprocessing#transforms#0#threshold": 1.0}))["a"]
    assert (row["status"], float(row["wt_ml"])) == ("ok", 0) and "no_tumour" in row["findings"]


@pytest.mark.parametrize("fault", ["missing", "cut off", "other values", "other shapes", "other bundle", "newer"])
def test_missing_or_mismatched_weights_are_an_error(segment, graph_run, tmp_path, fault):
    folder, model = shutil.copytree(graph_run, tmp_path / "model"), description(graph_run)
    weights = folder / "model.pt"
    if fault == "missing":
        weights.unlink()
    elif fault == "cut off":
        weights.write_bytes(weights.read_bytes()[:999])
    elif fault == "other values":
        torch.save({name: value + 1 for name, value in torch.load(weights).items()}, weights)
    model |= {
        "other shapes": {"architecture": model["architecture"] | {"heads": 5}},
        "other bundle": {"bundle": "brats_hypergraph_segmentation"},
        "newer": {"format_version": 99},
    }.get(fault, {})
    (folder / "model.json").write_text(json.dumps(model))
    with refused(folder / "model."):
        segment(model_dir=folder)
    assert not (tmp_path / "out").exists()


def test_a_misspelt_key_is_refused_and_a_key_of_ones_own_is_not(segment):
    with refused("Did you mean --modalities"):
        segment(modalites="flair")
    assert (
        cases_of(segment(run_name="mine", my_modalities="t2", modalities="@my_modalities"))["a"]["modalities"] == "t2"
    )


@pytest.mark.parametrize(
    ("name", "run_id", "given", "meant"),
    [
        ("graph", "training", "previous_dir", "pretrained_dir"),
        ("graph", "training", "model_dir", "pretrained_dir"),
        ("hypergraph", "training", "pretrained_dir", "previous_dir"),
        ("hypergraph", "inference", "previous_dir", "model_dir"),
    ],
)
def test_another_commands_key_for_weights_is_refused(name, run_id, given, meant, few, tmp_path):
    with refused(f"Did you mean --{meant}"):
        run(name, run_id, dataset_dir=few, output_dir=tmp_path / "out", **{given: tmp_path})


def test_check_prints_what_is_wrong_and_writes_nothing(bundle, tmp_path, capsys):
    write_phantom(tmp_path / "in" / "good", 0), write_phantom(tmp_path / "in" / "unlabelled", 1, ["t2"])
    run(bundle, "inference", check=True, dataset_dir=tmp_path / "in")
    assert "2 of 2 cases can be used" in capsys.readouterr().out
    with refused("1 of 2"):
        run(bundle, "training", check=True, dataset_dir=tmp_path / "in")
    printed = capsys.readouterr().out
    assert "good_t1c.nii.gz" in printed and "error: The case has no label map" in printed
    assert [path.name for path in tmp_path.iterdir()] == ["in"]


def test_the_command_line_is_brief_and_fails_for_a_failed_case(graph_run, tmp_path):
    write_phantom(tmp_path / "2024_01" / "good", 0)
    (write_phantom(tmp_path / "2024_01" / "bad", 1) / "bad_t1.nii.gz").write_text("x")
    arguments = command(
        "graph", "inference", dataset_dir="2024_01", output_dir="./1.10", model_dir=graph_run, engine="pytorch"
    )
    arguments.remove("inference")
    done = subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1
    assert "Traceback" not in done.stderr and "bad_t1.nii.gz" in done.stderr
    assert mask_of(tmp_path / "1.10", "good").any()


SPY = """
import os, sys
def spy(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.sendto", "urllib.Request"):
        print("NETWORK", event, arguments, flush=True)
        raise OSError("no network")
    unneeded = ("openvino_telemetry.", "SimpleITK", "itk._ITK", "deepbet", "highdicom")
    if event == "import" and arguments[0].startswith(unneeded):
        print("LOADED", arguments[0], flush=True)
sys.addaudithook(spy)
"""


def test_openvino_agrees_with_pytorch_and_touches_neither_the_network_nor_more_than_its_cache(
    bundle, trained, cohort, tmp_path
):
    assert importlib.metadata.version("openvino-telemetry")
    for name in ("home", "tmp", "spy"):
        (tmp_path / name).mkdir()
    (tmp_path / "spy" / "sitecustomize.py").write_text(SPY)
    # OpenVINO keeps quiet by itself where CI is set.
    environment = {key: value for key, value in os.environ.items() if key not in ("CI", "XDG_CACHE_HOME")}
    environment |= {
        "HOME": str(tmp_path / "home"),
        "TMPDIR": str(tmp_path / "tmp"),
        "PYTHONPATH": str(tmp_path / "spy"),
    }
    environment["MPLCONFIGDIR"] = str(tmp_path / "tmp")  # importing MONAI makes Matplotlib list its fonts
    folders = {"dataset_dir": cohort / "test", "model_dir": trained}
    printed = succeed(command(bundle, "inference", output_dir=tmp_path / "fast", **folders), env=environment)
    assert "NETWORK" not in printed and "LOADED" not in printed
    (cache,) = {path.parent for path in contents(tmp_path / "home")}
    assert cache.name == "glioma-bundles" and cache.stat().st_mode & 0o077 == 0
    assert json.loads((tmp_path / "fast" / "provenance.json").read_text())["settings"]["engine"] == "openvino"
    run(bundle, "inference", output_dir=tmp_path / "plain", **folders)
    for case in cases_of(tmp_path / "plain"):
        fast, plain = mask_of(tmp_path / "fast", case), mask_of(tmp_path / "plain", case)
        assert min(dice(fast == label, plain == label) for label in (1, 2, 4)) >= 0.999


@torch.no_grad()
def test_the_converted_model_follows_the_weights(tmp_path, monkeypatch):
    from glioma_common.prediction.openvino_runtime import OpenVinoModule

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    module, image = torch.nn.Conv2d(1, 3, 3).eval(), torch.randn(5, 1, 8, 8)
    for converted, step in ((1, 0), (1, 0), (2, 1)):
        module.weight += step
        torch.testing.assert_close(OpenVinoModule(module)(image), module(image))
        assert len(list(tmp_path.glob("*/*.xml"))) == converted


@torch.no_grad()
def test_the_converted_model_follows_the_code_that_its_module_calls(tmp_path, monkeypatch):
    from glioma_common.prediction.openvino_runtime import OpenVinoModule

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "own_network.py").write_text(
        "import torch, own_factor\n"
        "class Scaled(torch.nn.Conv2d):\n"
        "    def forward(self, image): return super().forward(image) * own_factor.FACTOR\n"
    )
    (tmp_path / "own_factor.py").touch()
    module, image = importlib.import_module("own_network").Scaled(1, 3, 3).eval(), torch.randn(2, 1, 8, 8)
    for factor in (2, 30):
        (tmp_path / "own_factor.py").write_text(f"FACTOR = {factor}")
        importlib.reload(sys.modules["own_factor"])
        converted = OpenVinoModule(module)
        assert converted(image[:0]).shape == (0, 3, 6, 6)  # as when it warms up
        torch.testing.assert_close(converted(image), module(image))


def test_the_python_call_gives_the_commands_mask(bundle, trained, tmp_path):
    case = write_phantom(tmp_path / "p", 4, ("flair", "t1c"))
    run(bundle, "inference", dataset_dir=case, model_dir=trained, output_dir=tmp_path / "out")
    segment = importlib.import_module(f"glioma_{bundle}").segment
    mask = segment(
        flair=case / "p_flair.nii.gz", t1c=str(case / "p_t1c.nii.gz"), model_dir=trained, engine="pytorch", **PHANTOM
    )
    assert np.array_equal(mask.affine, AFFINE) and np.array_equal(mask.dataobj, mask_of(tmp_path / "out", "p"))
    with pytest.raises(TypeError, match="Did you mean 't1c'"):
        segment(t1ce=case / "p_t1c.nii.gz")
