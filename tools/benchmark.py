"""Measure speed and memory, each as a ratio to a baseline from the same run.

    python tools/benchmark.py CASES [PART ...]

CASES is a folder of a few labelled BraTS cases. Run it with .venv's Python, on an otherwise idle machine.
"""

import argparse
import os
import platform
from pathlib import Path

import torch

from benchmarks import commands, networks

PARTS = {
    "cases": commands.further_cases,
    "startup": commands.start_up,
    "scaling": commands.ten_times_the_cases,
    "waiting": commands.waiting_for_data,
    "steps": networks.training_steps,
    "subsets": networks.all_subsets,
    "paper": networks.paper_window,
    "hypergraph": networks.hypergraph_layer,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", type=Path, metavar="CASES")
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}; by default all")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"there is no part {unknown.pop()}")
    print(f"{platform.machine()}, {os.cpu_count()} cores, PyTorch {torch.__version__}")
    for part in arguments.parts or PARTS:
        print(f"\n{part}")
        for line in PARTS[part](arguments.cases.absolute()):
            print(f"  {line}", flush=True)


if __name__ == "__main__":
    main()
