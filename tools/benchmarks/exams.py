"""Benchmarks of what comes before the network: sorting DICOM, stripping, aligning and checking."""

import io
import logging
import tempfile
import time
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
from glioma_common.cases import find_cases
from glioma_common.commands.process import tune_process
from glioma_common.prepare import LoadCased
from monai.bundle import run

from benchmarks.commands import zoo_baseline
from benchmarks.measure import COMMAND, config, in_new_process, run_python, seconds
from benchmarks.networks import parsed
from phantom_dicom import mr_series

SLICES = 100
_INFERENCE = config("graph", "inference.json")


def raw_exam(exam: Path) -> Iterator[str]:
    baseline, memory = zoo_baseline()
    yield f"the zoo's network alone, on a prepared case: {baseline:.1f} s, {memory:.1f} GB"
    commands = {
        "glioma-bundles segment": (*COMMAND, "segment", exam),
        "monai.bundle run": (
            "-m",
            "monai.bundle",
            "run",
            "--config_file",
            _INFERENCE,
            "--dataset_dir",
            exam,
            "--output_dir",
        ),
    }
    for name, words in commands.items():
        runs = []
        for _ in range(4):  # the first converts the model
            with tempfile.TemporaryDirectory() as folder:
                runs.append(run_python(*words, folder))
        taken, memory = map(median, zip(*runs[1:], strict=True))
        yield f"{name}, from DICOM to SEG: {taken:.1f} s, {baseline / taken:.2f}×, {memory:.2f} GB"
    again = in_new_process(time_exam_again, exam)
    yield f"the same without starting Python and importing: {again:.1f} s, {baseline / again:.2f}×"


def time_exam_again(exam: Path) -> float:
    def segment() -> None:
        with tempfile.TemporaryDirectory() as folder:
            run(config_file=_INFERENCE, dataset_dir=str(exam), output_dir=folder)

    tune_process()
    logging.disable(logging.INFO)
    warnings.simplefilter("ignore")
    return seconds(segment, repeats=2)


def time_loading(cases: Path) -> np.ndarray:
    checked, unchecked = parsed("graph", "inference.json")("load"), LoadCased()
    times = [[seconds(partial(load, case)) for load in (checked, unchecked)] for case in find_cases(cases)]
    return np.mean(times, axis=0)


def checks(cases: Path) -> Iterator[str]:
    with_checks, without = in_new_process(time_loading, cases)
    yield f"loading a sound case: {without:.2f} s; with checks {with_checks:.2f} s, {with_checks - without:.2f} s more"


def sorting(_: Path) -> Iterator[str]:
    templates = []
    for file in mr_series(np.ones((8, 8, SLICES)), np.diag([30, 30, 1.5, 1]), "T2", PatientID="P-00000"):
        file.save_as(stream := io.BytesIO(), enforce_file_format=True)
        templates.append(stream.getvalue())
    with tempfile.TemporaryDirectory() as folder:
        written = 0
        for count in (10_000, 100_000):
            for number in range(written, count):
                patient = b"P-%05d" % (number // SLICES)
                (Path(folder) / f"{number:X}").write_bytes(templates[number % SLICES].replace(b"P-00000", patient))
            written, start = count, time.perf_counter()
            found, taken = len(find_cases(folder)), time.perf_counter() - start
            yield f"{count:,} files to {found} cases: {taken:.1f} s, {1000 * taken / count:.2f} ms a file"


def finding(_: Path) -> Iterator[str]:
    times = []
    with tempfile.TemporaryDirectory() as folder:
        for count in (1000, 10_000):
            for number in range(count):
                visit = Path(folder) / f"P{number // 2}" / ("primary", "recurrence")[number % 2]
                visit.mkdir(parents=True, exist_ok=True)
                for part in ("flair", "t1ce", "seg"):
                    (visit / f"{part}.nii.gz").touch()
            times.append(seconds(partial(find_cases, folder), repeats=1))
    yield f"1,000 cases: {times[0]:.2f} s; 10,000 cases: {times[1]:.2f} s, {times[1] / times[0]:.1f} times as long"
