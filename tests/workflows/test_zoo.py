"""Exported bundles, in MONAI's own tools."""

import functools
import http.server
import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import threading
import tomllib
import venv
from importlib import metadata
from urllib.request import urlopen

import monai.bundle
import numpy as np
import onnxruntime
import pytest
import torch
import yaml
from glioma_common import __version__
from glioma_common.commands.export.pack import export_bundles
from glioma_common.core.sequences import SEQUENCES, SUBSETS
from glioma_common.prediction.model import Model
from glioma_common.storage.files import file_hash
from ignite.engine import Events
from monai.apps import download_url
from monai.fl.client import MonaiAlgo
from monai.fl.utils.exchange_object import ExchangeObject
from packaging.requirements import Requirement

from helpers import (
    BRIEF,
    BUNDLES,
    PHANTOM,
    ROOT,
    assert_same_weights,
    bundle_path,
    cases_of,
    description,
    refused,
    run,
    succeed,
)
from phantom_dicom import mr_series, write_files
from phantoms import AFFINE, phantom, write_phantom


@pytest.fixture(scope="module")
def exports(tmp_path_factory):
    folder = tmp_path_factory.mktemp("exports")
    export_bundles(folder)
    return folder


@pytest.fixture
def exported(exports, bundle):
    return exports / bundle_path(bundle).name


def metadata_of(folder):
    return json.loads((folder / "configs" / "metadata.json").read_text())


def config_arguments(folder):
    return {"config_file": str(folder / "configs/inference.json"), "meta_file": str(folder / "configs/metadata.json")}


def test_the_files_and_metadata_follow_the_zoos_rules(exported):
    for name in ("LICENSE", "models/model.pt", "docs/README.md", "docs/data_license.txt"):
        assert 0 < (exported / name).stat().st_size < 25e6
    meta, model = metadata_of(exported), description(exported / "models")
    required = "schema monai_version pytorch_version numpy_version name task description authors copyright data_source"
    assert all(meta[key] for key in (*required.split(), "intended_use", "references"))
    assert meta["version"] == __version__ and "\n" not in meta["changelog"][__version__]
    assert meta["eval_metrics"] == {key: model["validation"][key] for key in ("mean_dice", "full_dice")}
    inferer = json.loads((exported / "configs" / "inference.json").read_text())["inferer"]
    window = {
        "size": model["window"],
        "overlap": inferer["overlap"],
        "blending": "gaussian",
        "spacing_mm": model["spacing"],
    }
    assert meta["sliding_window"] == window
    pins = (ROOT / "requirements.txt").read_text()
    assert all(f"{name}=={version}" in pins for name, version in meta["required_packages_version"].items())


@pytest.mark.parametrize(("kind", "config"), [("train", "train.json"), ("inference", "inference.json")])
def test_no_property_is_missing(exported, kind, config):
    workflow = monai.bundle.ConfigWorkflow(str(exported / "configs" / config), workflow_type=kind)
    workflow.initialize()
    assert workflow.check_properties() == []
    workflow.network_def.load_state_dict(torch.load(exported / "models" / "model.pt"))


@torch.no_grad()
def test_torchscript_and_onnx_match_pytorch_on_images_with_background(bundle, exported, tmp_path):
    arguments = {"net_id": "network_def", **config_arguments(exported)}
    monai.bundle.verify_net_in_out(**arguments)
    arguments["ckpt_file"] = str(exported / "models" / "model.pt")
    monai.bundle.ckpt_export(filepath=str(tmp_path / "model.ts"), **arguments)
    monai.bundle.onnx_export(filepath=str(tmp_path / "model.onnx"), use_trace=True, **arguments)
    eager = monai.bundle.load(exported.name, bundle_dir=exported.parent).eval()
    script, onnx = torch.jit.load(tmp_path / "model.ts"), onnxruntime.InferenceSession(tmp_path / "model.onnx")

    shape = metadata_of(exported)["network_data_format"]["inputs"]["image"]
    torch.manual_seed(0)
    image = torch.randn(1, shape["num_channels"], *shape["spatial_shape"])
    image[:, :, :50] = 0
    if bundle == "graph":
        images = [image * torch.tensor([name in subset for name in SEQUENCES]).view(4, 1, 1, 1) for subset in SUBSETS]
    else:
        images = [image, image.flip(2), 0 * image]
    for image in images:
        expected = eager(image)
        torch.testing.assert_close(script(image), expected, atol=1e-3, rtol=1e-3)
        (found,) = onnx.run(None, {onnx.get_inputs()[0].name: image.numpy()})
        np.testing.assert_allclose(found, expected, atol=1e-3, rtol=1e-3)


def needed_distributions(names):
    found, waiting = {}, list(names)
    while waiting:
        distribution = metadata.distribution(waiting.pop())
        if found.setdefault(distribution.name, distribution) is distribution:
            needs = map(Requirement, distribution.requires or [])
            waiting += [need.name for need in needs if not need.marker or need.marker.evaluate({"extra": ""})]
    return found.values()


def bare_python(folder, names):
    """Make an environment that has links to these packages and what they need, and nothing else."""
    venv.create(folder, symlinks=True)
    packages = folder / os.path.relpath(sysconfig.get_path("purelib"), sys.prefix)
    for distribution in needed_distributions(names):
        for top in {path.parts[0] for path in distribution.files} - {"..", "__pycache__"}:
            if not (packages / top).exists():
                (packages / top).symlink_to(distribution.locate_file(top))
    return folder / "bin" / "python"


def named_packages():
    return ["monai", "torch", "numpy", *metadata_of(bundle_path("graph"))["required_packages_version"]]


DOWNLOAD_AND_RUN = """
import importlib.util, sys, monai.bundle, torch
assert importlib.util.find_spec("glioma_common") is None
url, case, *names = sys.argv[1:]
for name in names:
    monai.bundle.download(name=name, url=f"{url}/{name}_v0.1.0.zip", bundle_dir="zoo", progress=False)
    monai.bundle.run(config_file=f"zoo/{name}/configs/inference.json", dataset_dir=case, output_dir=name,
                     skip_checks="sequences")
    torch.save(monai.bundle.load(name, bundle_dir="zoo").state_dict(), f"{name}.pt")
"""


def test_both_download_run_and_load_in_one_process_with_only_the_named_packages(tmp_path):
    archives = export_bundles(tmp_path / "served", as_zip=True)
    names = [bundle_path(bundle).name for bundle in BUNDLES]
    assert [path.name for path in archives] == [f"{name}_v{__version__}.zip" for name in names]
    python, case = bare_python(tmp_path / "env", named_packages()), write_phantom(tmp_path / "p", 0, ["flair"])
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "served")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            script, url = DOWNLOAD_AND_RUN.replace("0.1.0", __version__), f"http://127.0.0.1:{server.server_port}"
            succeed([python, "-c", script, url, case, *names], cwd=tmp_path)
        finally:
            server.shutdown()
    for name in names:
        assert float(cases_of(tmp_path / name)["p"]["wt_ml"]) > 0
        assert_same_weights(
            torch.load(tmp_path / f"{name}.pt"), torch.load(ROOT / "bundles" / name / "models/model.pt")
        )


def test_a_users_run_is_packed_with_its_own_figures_and_nothing_private(bundle, trained, cohort, tmp_path):
    (folder,) = export_bundles(tmp_path, model_dir=trained)
    model = description(trained)
    assert_same_weights(
        monai.bundle.load(folder.name, bundle_dir=tmp_path).state_dict(), torch.load(trained / "model.pt")
    )
    monai.bundle.verify_net_in_out(net_id="network_def", model_dir=str(folder / "models"), **config_arguments(folder))
    assert metadata_of(folder)["eval_metrics"]["mean_dice"] == model["validation"]["mean_dice"]
    card = (folder / "docs" / "README.md").read_text()
    assert f"Mean Dice is {model['validation']['mean_dice']:.3f}" in card and "validation patients below" not in card
    files = [path for path in folder.rglob("*") if path.is_file()]
    assert [path.name for path in files if path.suffix in (".pt", ".gz", ".csv", ".png")] == ["model.pt"]
    for private in ("phantom0", str(trained), str(cohort), str(ROOT)):
        assert not [path for path in files if private.encode() in path.read_bytes()]
    with refused("exists already"):
        export_bundles(tmp_path, model_dir=trained)


def test_a_pull_requests_folder_has_no_large_file_and_lists_the_weights(tmp_path):
    export_bundles(tmp_path, weights_url="https://example.org/weights/")
    for name in (bundle_path(bundle).name for bundle in BUNDLES):
        assert max(path.stat().st_size for path in (tmp_path / name).rglob("*")) <= 1024 * 1024
        (entry,) = yaml.safe_load((tmp_path / name / "large_files.yml").read_text())["large_files"]
        hosted = tmp_path / f"{name}_v{__version__}.pt"
        assert entry.pop("url") == f"https://example.org/weights/{hosted.name}"
        # As the zoo's CI fetches it.
        download_url(hosted.as_uri(), tmp_path / name / entry.pop("path"), progress=False, **entry)
        assert Model(tmp_path / name / "models", name).weights


def test_an_export_passes_the_zoos_format_checks(exports):
    for path in (
        path for path in exports.rglob("*") if path.suffix not in (".pt", ".weights", ".pyc") and path.is_file()
    ):
        text = path.read_text()
        assert text == "".join(f"{line.rstrip()}\n" for line in text.rstrip().split("\n")), path
        assert path.suffix != ".json" or text == json.dumps(json.loads(text), indent=4) + "\n"
    packages = [exports / "brats_graph_segmentation", exports / "brats_hypergraph_segmentation" / "glioma_hypergraph"]
    for check in (
        "black --check --quiet --diff --line-length 120 --skip-magic-trailing-comma",
        "isort --check --diff --profile black --line-length 120",
        "flake8 --isolated --select B,C,E,F,N,P,T4,W,B9 --max-line-length 120 --per-file-ignores __init__.py:F401 "
        "--ignore E203,E501,E741,W503,W504,C408,N812,B023,B905,B028,B907,C419",
    ):
        succeed([sys.executable, "-m", *check.split(), *packages], cwd=exports)


def test_two_federated_rounds_between_sites_with_different_sequences(tmp_path):
    sites = []
    for site, sequence in enumerate(("flair", "t1c")):
        for seed in range(2):
            write_phantom(tmp_path / sequence / f"p{seed}", 10 * site + seed, (sequence, "seg"))
        settings = {"dataset_dir": str(tmp_path / sequence), "output_dir": str(tmp_path / f"run{site}"), **BRIEF}
        # A finished run in the folder must not be resumed over the global weights.
        run("graph", "training", **settings)
        client = MonaiAlgo(
            str(bundle_path("graph")),
            config_train_filename=["configs/train.json", "configs/debug.yaml"],
            config_evaluate_filename=["configs/train.json", "configs/evaluate.json", "configs/debug.yaml"],
            train_kwargs=settings | PHANTOM,
            eval_kwargs=settings | PHANTOM,
            send_weight_diff=False,
        )
        client.initialize({})
        sites.append(client)

    def copy(weights):
        return {name: value.clone() for name, value in weights.items()}

    starts = []
    for client in sites:
        client.trainer.add_event_handler(
            Events.EPOCH_STARTED, lambda engine: starts.append(copy(engine.network.state_dict()))
        )
    weights, own = copy(sites[0].get_weights().weights), "encoders.{}.levels.0.entry.0.weight".format
    for _ in range(2):
        updates = []
        for client, has, lacks in zip(sites, (0, 2), (2, 0), strict=True):
            client.train(ExchangeObject(weights=copy(weights)))
            assert_same_weights(starts[-1], weights)
            updates.append(copy(client.get_weights().weights))
            assert not torch.equal(updates[-1][own(has)], weights[own(has)])
            assert torch.equal(updates[-1][own(lacks)], weights[own(lacks)])
        weights = {name: ((updates[0][name] + updates[1][name]) / 2).to(value.dtype) for name, value in weights.items()}
    assert len(starts) == 4
    for client in sites:
        assert 0 <= client.evaluate(ExchangeObject(weights=weights)).metrics["val_mean_dice"] <= 1
        assert_same_weights(client.evaluator.network.state_dict(), weights)
        client.finalize()


def installed(source, folder):
    """Install a copy of the project beside only the packages that it declares, and return its command."""
    project = folder / "project"
    shutil.copytree(ROOT / "bundles", project / "bundles", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, project)
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    python = bare_python(folder / "env", [*(Requirement(line).name for line in declared), "pip", "hatchling"])
    offline = ["--no-deps", "--no-build-isolation", "--no-index", "--quiet"]
    if source == "wheel":
        succeed([python, "-m", "pip", "wheel", *offline, "-w", folder, project])
        target = next(folder.glob("*.whl"))
    else:
        for step in ("init", "add .", "-c user.name=test -c user.email=test@example.org commit -m test"):
            succeed(["git", *step.split()], cwd=project)
        target = f"git+{project.as_uri()}"
    succeed([python, "-m", "pip", "install", *offline, target])
    shutil.rmtree(project)
    return python.with_name("glioma-bundles")


@pytest.fixture(scope="module")
def from_wheel(tmp_path_factory):
    return installed("wheel", tmp_path_factory.mktemp("wheel"))


def files_in(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    return {path.relative_to(folder): file_hash(path) for path in files}


def assert_is_whole(command):
    (packages,) = command.parents[1].glob("lib/*/site-packages")
    assert files_in(packages / "glioma_common") == files_in(ROOT / "bundles" / "glioma_common")
    for bundle in BUNDLES:
        name = f"glioma_{bundle}"
        wanted = {
            path.relative_to(name) if path.is_relative_to(name) else "bundle" / path: digest
            for path, digest in files_in(bundle_path(bundle)).items()
        }
        assert files_in(packages / name) == wanted


def assert_serves_its_review(command, output, case):
    words = [command, "review", output, "--port", "0", "--open_browser", "false"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True, cwd=output) as server:
        try:
            with urlopen(server.stdout.readline().split()[-1]) as page:
                assert f'"{case}"' in page.read().decode()
        finally:
            server.terminate()
    assert server.returncode == 0


def test_a_wheel_exports_both_bundles_whole(from_wheel, tmp_path):
    assert_is_whole(from_wheel)
    succeed([from_wheel, "export", "zoo"], cwd=tmp_path)
    python, case = from_wheel.with_name("python"), write_phantom(tmp_path / "p", 0, ["flair"])
    for name in (bundle_path(bundle).name for bundle in BUNDLES):
        options = ["--config_file", f"zoo/{name}/configs/inference.json", "--dataset_dir", case, "--output_dir", name]
        succeed([python, "-m", "monai.bundle", "run", *options, "--skip_checks", "sequences"], cwd=tmp_path)
        assert float(cases_of(tmp_path / name)["p"]["wt_ml"]) > 0
        assert (tmp_path / name / "report.html").exists()


def test_an_install_from_git_segments_and_reviews_and_imports_nothing_unused(tmp_path):
    command = installed("git", tmp_path)
    assert_is_whole(command)
    write_files(tmp_path / "in", mr_series(phantom(0)["flair"], AFFINE, "Ax FLAIR", PatientID="P0"))
    words = [command, "segment", "in", "out", "--skip_checks", "sequences", "--engine", "pytorch"]
    done = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True, env=os.environ | {"PYTHONVERBOSE": "1"})
    assert done.returncode == 0 and (tmp_path / "out" / "P0" / "P0_seg.dcm").exists(), done.stderr[-3000:]
    imported = set(re.findall(r"^import '(.+?)'", done.stderr, re.MULTILINE))
    unused = {"itk", "matplotlib", "pandas", "scipy.signal", "scipy.stats", "tensorboard", "glioma_common.training"}
    assert "highdicom" in imported and imported.isdisjoint(unused)
    assert_serves_its_review(command, tmp_path / "out", "P0")


@pytest.mark.parametrize("source", ["wheel", "export"])
def test_outside_the_checkout_it_segments_a_raw_exam(source, exports, real_data, tmp_path, request):
    exam, output = real_data / "raw" / "dicom" / "ReMIND-022", tmp_path / "out"
    if source == "export":
        config = exports / "brats_graph_segmentation" / "configs" / "inference.json"
        options = ["--config_file", config, "--dataset_dir", exam, "--output_dir", output]
        succeed([bare_python(tmp_path / "env", named_packages()), "-m", "monai.bundle", "run", *options], cwd=tmp_path)
    else:
        command = request.getfixturevalue("from_wheel")
        succeed([command, "segment", exam, output], cwd=tmp_path)
        assert_serves_its_review(command, output, "ReMIND-022")
    (row,) = cases_of(output).values()
    assert (row["status"], row["modalities"]) == ("ok", "t1c+t2") and 5 < float(row["wt_ml"]) < 100
    assert (output / "ReMIND-022" / "ReMIND-022_seg.dcm").exists()
