"""Train a bundle and each of its ablations alike, with several seeds, and print the table of validation Dice.

Other options, such as ``--epochs 100``, go to every run. Repeat the command to resume.
"""

import argparse
import csv
import json
from pathlib import Path
from statistics import fmean

from demo import configs_of, run_bundle
from environment import install


def table_row(name: str, runs: list[Path]) -> str:
    """Give the mean over the runs, and each run's own figure."""
    scores = [json.loads((run / "model.json").read_text())["validation"] for run in runs]
    cells = [name]
    for figure in ("mean_dice", "full_dice"):
        values = [score[figure] for score in scores if score[figure] is not None]
        cells.append(f"{fmean(values):.3f} ({', '.join(f'{value:.3f}' for value in values)})" if values else "")
    epochs = [csv.DictReader((run / "history.csv").read_text().splitlines()) for run in runs]
    minutes = fmean(sum(float(epoch["seconds"]) for epoch in history) for history in epochs) / 60
    return f"| {' | '.join(cells)} | {minutes:.1f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("bundle", choices=("graph", "hypergraph"))
    parser.add_argument("train", type=Path, metavar="TRAIN", help="a folder or a list of cases")
    parser.add_argument("validation", type=Path, metavar="VALIDATION", help="likewise")
    parser.add_argument("runs", type=Path, metavar="RUNS", help="where the runs' folders go")
    parser.add_argument("--overlays", nargs="*", default=["short.yaml"], help="the budget; none is the compact preset")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1])
    arguments, options = parser.parse_known_args()
    install("requirements.txt")

    folders = {"dataset_dir": arguments.train.absolute(), "val_dataset_dir": arguments.validation.absolute()}
    ablations = sorted((configs_of(arguments.bundle) / "ablations").glob("*.yaml"))
    rows: dict[str, list[str]] = {"whole": []}
    rows |= {path.stem: [f"ablations/{path.name}"] for path in ablations}
    runs: dict[str, list[Path]] = {name: [] for name in rows}
    for seed in arguments.seeds:
        for name, ablation in rows.items():
            runs[name].append(arguments.runs.absolute() / f"{arguments.bundle}-{name}-{seed}")
            configs = ["train.json", *arguments.overlays, *ablation]
            run_bundle(arguments.bundle, "training", configs, *options, **folders, seed=seed, output_dir=runs[name][-1])

    print("\n| Network | Mean Dice (by seed) | Full Dice (by seed) | Minutes a run |\n|---|---|---|--:|")
    for name, folders_by_seed in runs.items():
        print(table_row(name, folders_by_seed))


if __name__ == "__main__":
    main()
