"""Benchmarks of the real commands."""

import csv
import tempfile
from collections.abc import Iterator
from functools import cache
from itertools import cycle, islice
from operator import truediv
from pathlib import Path
from statistics import median

import torch
from glioma_common.cases import find_cases
from monai.networks.nets import SegResNet

from benchmarks.measure import COMMAND, config, in_new_process, peak_gb, run_python, seconds

BUNDLES = ("graph", "hypergraph")
TURNS = 3
QUICK_ANSWERS = ("--help", "segment --help", "segmnet . out", "segment nowhere out", "segment . out --modalites t2")


@cache
def zoo_baseline() -> tuple[float, float]:
    return in_new_process(zoo_network)


@torch.no_grad()
def zoo_network(repeats: int = 2) -> tuple[float, float]:
    """Time the network of the zoo's brats_mri_segmentation on one case, with no reading or writing."""
    network = SegResNet(blocks_down=(1, 2, 2, 4), blocks_up=(1, 1, 1), init_filters=16, in_channels=4, out_channels=3)
    image = torch.randn(1, 4, 240, 240, 160)
    return seconds(lambda: network.eval()(image), repeats), peak_gb()


def segment(bundle: str, cases: Path, count: int) -> tuple[float, float]:
    """Run inference on ``count`` cases, going round those in ``cases``."""
    with tempfile.TemporaryDirectory() as folder:
        for number, case in enumerate(islice(cycle(find_cases(cases)), count)):
            (Path(folder) / "in" / str(number)).mkdir(parents=True)
            for sequence in case.sequences:
                source = case.files[sequence].path
                (Path(folder) / "in" / str(number) / source.name).symlink_to(source)
        options = ["--dataset_dir", f"{folder}/in", "--output_dir", f"{folder}/out"]
        return run_python("-m", "monai.bundle", "run", "--config_file", config(bundle, "inference.json"), *options)


def one_and_further(bundle: str, cases: Path) -> tuple[float, float, float]:
    """Return the seconds of a run on one case, those of each further case, and the peak GB."""
    segment(bundle, cases, 1)  # converts the model, the first time
    one = median(segment(bundle, cases, 1)[0] for _ in range(3))
    further = 2 * len(find_cases(cases))  # whole rounds, so that each case counts alike
    many, memory = segment(bundle, cases, 1 + further)
    return one, (many - one) / further, memory


def further_cases(cases: Path) -> Iterator[str]:
    """The baseline and the bundles take turns, since a shared machine's speed changes from minute to minute."""
    count = 2 * len(find_cases(cases))
    times: dict[str, list[tuple[float, float]]] = {name: [] for name in ("zoo", *BUNDLES)}
    for bundle in BUNDLES:
        segment(bundle, cases, 1)  # converts the model, the first time
    for _ in range(TURNS):
        times["zoo"].append(in_new_process(zoo_network, 1))
        for bundle in BUNDLES:
            (one, _), (many, memory) = (segment(bundle, cases, number) for number in (1, 1 + count))
            times[bundle].append(((many - one) / count, memory))
    baselines, memories = zip(*times.pop("zoo"), strict=True)
    yield f"the zoo's network alone: {median(baselines):.1f} s a case, {max(memories):.1f} GB"
    for bundle, turns in times.items():
        each, memories = zip(*turns, strict=True)
        ratios = sorted(map(truediv, baselines, each))
        ratio = f"{median(ratios):.1f}× (from {ratios[0]:.1f} to {ratios[-1]:.1f})"
        yield f"{bundle}, files to mask and report: {median(each):.2f} s a case, {ratio}, {max(memories):.2f} GB"


def further_heads(heads: Path) -> Iterator[str]:
    baseline, memory = zoo_baseline()
    yield f"the zoo's network alone, on a prepared case: {baseline:.1f} s, {memory:.1f} GB"
    _, each, memory = one_and_further("graph", heads)
    yield f"graph, with stripping: {each:.2f} s a head, {baseline / each:.1f}×, {memory:.2f} GB"


def start_up(cases: Path) -> Iterator[str]:
    baseline = median(run_python("-c", "import monai.bundle")[0] for _ in range(3))
    yield f"importing MONAI: {baseline:.1f} s"
    quick = "from glioma_common.commands.startup import quick_imports\nwith quick_imports(): pass"
    yield f"the same, as the short commands do it: {median(run_python('-c', quick)[0] for _ in range(3)):.1f} s"
    for typed in QUICK_ANSWERS:
        taken = median(run_python(*COMMAND, *typed.split(), may_fail=True)[0] for _ in range(3))
        yield f"glioma-bundles {typed}: {taken:.2f} s"
    for bundle in BUNDLES:
        one, each, _ = one_and_further(bundle, cases)
        yield f"{bundle}: one case takes {one:.1f} s, of which {one - each - baseline:.1f} s is further start-up"


def ten_times_the_cases(cases: Path) -> Iterator[str]:
    segment("graph", cases, 1)
    (one, _), (few, few_gb), (many, many_gb) = (segment("graph", cases, count) for count in (1, 40, 400))
    yield f"40 cases: {few:.1f} s, {(few - one) / 39:.2f} s for each further one, {few_gb:.2f} GB"
    yield f"400 cases: {many:.1f} s, {(many - one) / 399:.2f} s for each further one, {many_gb:.2f} GB"


def waiting_for_data(cases: Path) -> Iterator[str]:
    for bundle, brief in (("graph", ("--steps_per_epoch", "30")), ("hypergraph", ("--stages", "t2"))):
        with tempfile.TemporaryDirectory() as folder:
            options = [*brief, "--dataset_dir", cases, "--output_dir", folder, "--epochs", 2, "--val_fraction", 0.01]
            _, memory = run_python("-m", "monai.bundle", "run", "--config_file", config(bundle, "train.json"), *options)
            with (Path(folder) / "history.csv").open() as history:
                first = next(csv.DictReader(history))  # which has no validation
        share = float(first["data_wait_seconds"]) / float(first["seconds"])
        yield f"{bundle}: {share:.1%} of an epoch is spent waiting for data; {memory:.2f} GB"
