"""Train a bundle's shipped weights: ``python tools/recipe.py graph|hypergraph DATA RUN``.

DATA holds ``train`` and ``validation``. The recipe is the bundle's ``train.json`` as it stands, on one thread: results
repeat only with the same number of threads.
"""

import argparse
import os
from pathlib import Path

from demo import run_bundle
from environment import install


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", choices=("graph", "hypergraph"))
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("run", type=Path, metavar="RUN")
    arguments = parser.parse_args()
    install("requirements.txt")
    os.environ["OMP_NUM_THREADS"] = "1"
    data = arguments.data.absolute()
    folders = {"dataset_dir": data / "train", "val_dataset_dir": data / "validation"}
    run_bundle(
        arguments.bundle, "training", ["train.json"], **folders, output_dir=arguments.run.absolute(), device="cpu"
    )


if __name__ == "__main__":
    main()
