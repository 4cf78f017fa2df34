"""Train a bundle's shipped weights: ``python tools/recipe.py graph|hypergraph DATA RUNS``.

DATA holds ``train`` and ``validation``. A recipe is one or more runs, each from the weights of the one before; the last
folder in RUNS has the result. Repeat the command to resume. It sets the number of threads, since results repeat only
with the same number.
"""

import argparse
import os
from pathlib import Path
from typing import Any

from demo import run_bundle
from environment import install

Phase = tuple[list[str], dict[str, Any]]  # the overlays and the settings
# All sequences are at hand, so every slice is replayed, and no frozen model need hold the earlier ones.
_FULL_REPLAY = {"replay_share": 1, "val_replay_share": 0, "num_workers": 0}
_LAST_STAGE = {"epochs": 130, "val_interval": 45, "tac": False, "train#batches#replayed": 0.625}
RECIPES: dict[str, list[Phase]] = {
    "graph": [([], {"cleanup#min_certainty": {"TC": 0.6, "ET": 0.7}})],  # a short run is too unsure for this rule
    "hypergraph": [
        (["ablations/same_slice_tac.yaml"], {"stages": "t1,t2,flair", "epochs": 5, **_FULL_REPLAY}),
        ([], {"stages": "t1c", **_LAST_STAGE, **_FULL_REPLAY}),
    ],
}
THREADS = {"graph": 2, "hypergraph": 1}
START_KEYS = {"graph": "pretrained_dir", "hypergraph": "previous_dir"}


def follow_recipe(bundle: str, data: Path, runs: Path) -> None:
    shared = {"dataset_dir": data / "train", "val_dataset_dir": data / "validation", "device": "cpu"}
    for number, (overlays, settings) in enumerate(RECIPES[bundle], start=1):
        output = runs / f"{bundle}-{number}"
        run_bundle(bundle, "training", ["train.json", *overlays], **shared, **settings, output_dir=output)
        shared[START_KEYS[bundle]] = output


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", choices=RECIPES)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("runs", type=Path, metavar="RUNS")
    arguments = parser.parse_args()
    install("requirements.txt")
    os.environ["OMP_NUM_THREADS"] = str(THREADS[arguments.bundle])
    follow_recipe(arguments.bundle, arguments.data.absolute(), arguments.runs.absolute())


if __name__ == "__main__":
    main()
