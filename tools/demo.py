"""Install, then segment FOLDER with the shipped weights; with no FOLDER, take both bundles through made-up cases."""

import argparse
from pathlib import Path

from environment import ROOT, install, run

DEMO = ROOT / "demo"


def configs_of(bundle: str) -> Path:
    return ROOT / "bundles" / f"brats_{bundle}_segmentation" / "configs"


def run_bundle(bundle: str, run_id: str, configs: list[str], *options: object, **settings: object) -> None:
    files = [str(configs_of(bundle) / name) for name in configs]
    options += tuple(text for key, value in settings.items() for text in (f"--{key}", value))
    print(f"\n=== {bundle}: {run_id} ===", flush=True)
    run("-m", "monai.bundle", "run", run_id, "--config_file", files if len(files) > 1 else files[0], *options)


def run_on_phantoms() -> None:
    data = DEMO / "phantoms"
    run(ROOT / "tools" / "phantoms.py", data)
    skip = "--skip_checks", "sequences"  # which would find that a phantom is no brain
    for bundle in ("graph", "hypergraph"):
        model, masks, scores = (DEMO / bundle / name for name in ("run", "masks", "scores"))
        run_bundle(
            bundle, "training", ["train.json", "debug.yaml"], *skip, dataset_dir=data / "train", output_dir=model
        )
        for run_id, config, output in (("inference", "inference.json", masks), ("evaluation", "evaluate.json", scores)):
            run_bundle(bundle, run_id, [config], *skip, dataset_dir=data / "test", model_dir=model, output_dir=output)
    print(f"\nDone. Open {DEMO / 'graph' / 'scores' / 'report.html'}. These tiny models know only phantoms.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, metavar="FOLDER", help="a folder of cases, or one case's")
    parser.add_argument("--output_dir", type=Path, default=DEMO / "masks", help="where FOLDER's masks go")
    arguments = parser.parse_args()
    install("requirements.txt")
    print("MONAI will warn that a config file can run code. The ones used here are this project's own.", flush=True)
    if arguments.folder is None:
        run_on_phantoms()
    else:
        folder, output = arguments.folder.absolute(), arguments.output_dir.absolute()
        run_bundle("graph", "inference", ["inference.json"], dataset_dir=folder, output_dir=output)


if __name__ == "__main__":
    main()
