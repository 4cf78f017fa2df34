import csv
import json
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
import torch
from glioma_common.errors import input_error_behind
from monai.bundle import run as monai_run

from phantoms import AFFINE

ROOT = Path(__file__).parents[1]
BUNDLES = ("graph", "hypergraph")
CONFIGS = {"training": "train.json", "inference": "inference.json", "evaluation": "evaluate.json"}
# Where only the mechanics matter.
BRIEF = {"epochs": 1, "steps_per_epoch": 2}
# The classifier sees that a phantom is no brain. run, run_files and command skip it unless they are given ALL_CHECKS.
PHANTOM, ALL_CHECKS = {"skip_checks": "sequences"}, {"skip_checks": None}


def bundle_path(bundle):
    return ROOT / "bundles" / f"brats_{bundle}_segmentation"


def config_files(bundle, run_id, overlays=None):
    overlays = overlays if overlays is not None else ["debug.yaml"] if run_id == "training" else []
    return [str(bundle_path(bundle) / "configs" / name) for name in (CONFIGS[run_id], *overlays)]


def run(bundle, run_id, *, overlays=None, check=False, **settings):
    """Run a real config in this process. PyTorch is the engine unless a test asks, since converting takes seconds."""
    if run_id != "training":
        settings.setdefault("engine", "pytorch")
    run_files(config_files(bundle, run_id, overlays), "check" if check else run_id, **settings)


def run_files(files, run_id=None, **settings):
    settings = {key: str(value) if isinstance(value, Path) else value for key, value in (PHANTOM | settings).items()}
    monai_run(run_id, config_file=list(map(str, files)), **settings)


def command(bundle, run_id, *, overlays=None, launcher=(), **settings):
    options = [str(text) for key, value in (PHANTOM | settings).items() for text in (f"--{key}", value)]
    files = str(config_files(bundle, run_id, overlays))
    return [sys.executable, *launcher, "-m", "monai.bundle", "run", run_id, "--config_file", files, *options]


def succeed(arguments, **options):
    done = subprocess.run(list(map(str, arguments)), capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout


@contextmanager
def refused(*words):
    """Expect a message for the user that has all these words."""
    with pytest.raises(Exception) as caught:
        yield
    error = input_error_behind(caught.value)
    if error is None:
        raise caught.value
    for word in words:
        assert str(word) in str(error)


def rows(path):
    with path.open(encoding="utf-8", newline="") as stream:
        return list(csv.DictReader(stream))


def cases_of(output):
    return {row["case"]: row for row in rows(output / "cases.csv")}


def voxels(path):
    return np.asarray(nib.load(path).dataobj)


def mask_of(output, case):
    return voxels(output / case / f"{case}_seg.nii.gz")


def save(path, values, affine=AFFINE):
    path.parent.mkdir(parents=True, exist_ok=True)
    nib.save(nib.Nifti1Image(values, affine), path)
    return path


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


def description(folder):
    return json.loads((folder / "model.json").read_text())


def assert_same_weights(first, second):
    torch.testing.assert_close(first, second, rtol=0, atol=0)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
