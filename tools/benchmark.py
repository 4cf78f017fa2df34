"""Measure speed and memory, each as a ratio to a baseline from the same run.

    python tools/benchmark.py CASES [PART ...] [--heads HEADS] [--exam EXAM]

CASES is a folder of a few labelled BraTS cases. HEADS is a folder of cases that have the skull, for the part ``heads``,
and EXAM the DICOM files of one visit, for the part ``raw``.
Run it with .venv's Python, on an otherwise idle machine.
"""

import argparse
import platform
from pathlib import Path

import torch

from benchmarks import commands, exams, networks, report, review, study

PARTS = {
    "cases": commands.further_cases,
    "heads": commands.further_heads,
    "checks": exams.checks,
    "raw": exams.raw_exam,
    "sorting": exams.sorting,
    "finding": exams.finding,
    "startup": commands.start_up,
    "scaling": commands.ten_times_the_cases,
    "study": study.growing_study,
    "report": report.large_report,
    "review": review.large_review,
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
    parser.add_argument("--heads", type=Path, metavar="HEADS")
    parser.add_argument("--exam", type=Path, metavar="EXAM")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"there is no part {unknown.pop()}")
    inputs = dict.fromkeys(PARTS, arguments.cases) | {"heads": arguments.heads, "raw": arguments.exam}
    if not all(inputs[part] for part in arguments.parts):
        parser.error("the part heads needs --heads, and the part raw needs --exam")
    print(f"{platform.machine()}, {torch.get_num_threads()} threads, PyTorch {torch.__version__}")
    for part in arguments.parts or [part for part in PARTS if inputs[part]]:
        print(f"\n{part}")
        for line in PARTS[part](inputs[part].absolute()):
            print(f"  {line}", flush=True)


if __name__ == "__main__":
    main()
