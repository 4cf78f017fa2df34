"""Train a bundle's shipped weights: ``python tools/recipe.py graph|hypergraph PATIENTS RUNS [--start MODEL]``.

PATIENTS is a CSV list with a ``split`` and a ``labels`` column. A recipe is one or more runs, each from the weights of
the one before; RUNS/graph or RUNS/hypergraph gets the calibrated result. Repeat the command to resume. It uses one
thread, since results repeat only with the same number.
"""

import argparse
import os
from pathlib import Path
from typing import Any

from demo import run_bundle
from environment import install, run

Phase = tuple[list[str], dict[str, Any]]  # the overlays and the settings
# All sequences are at hand, so every slice is replayed, and no frozen model need hold the earlier ones.
_FULL_REPLAY = {"replay_share": 1, "val_replay_share": 0, "num_workers": 0}
_LAST_STAGE = {"stages": "t1c", "tac": False, "train#batches#replayed": 0.625, **_FULL_REPLAY}
_GENTLER = {"learning_rate": 0.005, "optimizer#weight_decay": 0.02}
# On new patients the hypergraph network finds too little core and enhancing tumour, above all without T1c.
_THRESHOLDS = {"t1c": {"TC": 0.3}} | {sequence: {"TC": 0.2, "ET": 0.3} for sequence in ("flair", "t1", "t2")}
_FUSION = {"fusion_rules": {"core_within_tumour": True, "thresholds": _THRESHOLDS}}
RECIPES: dict[str, list[Phase]] = {
    # A short run is too unsure for the rule on certainty, so it is no default.
    "graph": [([], {"cavity": False, "cleanup#min_certainty": {"TC": 0.6, "ET": 0.7}}), (["after_surgery.yaml"], {})],
    "hypergraph": [
        (["ablations/same_slice_tac.yaml"], {"stages": "t1,t2,flair", "epochs": 5, **_FULL_REPLAY}),
        ([], {"epochs": 130, "val_interval": 45, **_LAST_STAGE}),
        ([], {"epochs": 170, "val_interval": 34, "seed": 1, **_GENTLER, **_LAST_STAGE, **_FUSION}),
    ],
}


def going_on(bundle: str, first: Path, latest: Path) -> dict[str, Any]:
    """Take the weights from the ``latest`` run, and any earlier stages and their buffers from the ``first``."""
    if bundle == "graph":
        return {"pretrained_dir": latest}
    model = {"_target_": "glioma_common.prediction.model.Model", "model_dir": str(latest), "bundle": "@bundle_name"}
    return {"previous_dir": first, "starting_network#earlier": model, "training_job#earlier": model}


def follow_recipe(bundle: str, patients: Path, runs: Path, start: Path | None = None) -> None:
    shared = {"dataset_dir": patients, "cache_dir": runs / "cache", "device": "cpu"}
    first = start or runs / f"{bundle}-1"
    for number, (overlays, settings) in enumerate(RECIPES[bundle], start=1):
        output = first if number == 1 else runs / f"{bundle}-{number}"
        if output != start:
            run_bundle(bundle, "training", ["train.json", *overlays], **shared, **settings, output_dir=output)
        shared |= going_on(bundle, first, output)
    if not (runs / bundle / "model.json").exists():
        run("-c", "from glioma_common.commands.cli import main; main()", "calibrate", output, patients, runs / bundle)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", choices=RECIPES)
    parser.add_argument("patients", type=Path, metavar="PATIENTS")
    parser.add_argument("runs", type=Path, metavar="RUNS")
    parser.add_argument("--start", type=Path, metavar="MODEL", help="a model that takes the place of the first run")
    arguments = parser.parse_args()
    install("requirements.txt")
    os.environ["OMP_NUM_THREADS"] = "1"
    start = arguments.start and arguments.start.absolute()
    follow_recipe(arguments.bundle, arguments.patients.absolute(), arguments.runs.absolute(), start)


if __name__ == "__main__":
    main()
