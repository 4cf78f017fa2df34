"""Timing, and peak memory. Each measurement has a new process, so that none inherits another's memory or threads."""

import multiprocessing
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import median
from typing import Any

BUNDLES = Path(__file__).resolve().parents[2] / "bundles"
COMMAND = ("-c", "from glioma_common.commands.cli import main; main()")
_BYTES_PER_UNIT = 1 if sys.platform == "darwin" else 1024


def config(bundle: str, name: str) -> str:
    return str(BUNDLES / f"brats_{bundle}_segmentation" / "configs" / name)


def seconds(work: Callable[[], object], repeats: int = 3) -> float:
    """Return the median time, after one run that warms up."""
    times = []
    for _ in range(repeats + 1):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return median(times[1:])


def peak_gb() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * _BYTES_PER_UNIT / 1e9


def in_new_process(function: Callable, *arguments: object) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def run_python(*arguments: object, may_fail: bool = False) -> tuple[float, float]:
    """Return the seconds and the peak GB of a Python process. It keeps its bytecode, as an installed package has it."""
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    with tempfile.TemporaryFile("w+") as log:
        start = time.perf_counter()
        process = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=log, stderr=log, env=environment)
        _, status, usage = os.wait4(process.pid, 0)
        if status and not may_fail:
            log.seek(0)
            sys.exit(log.read())
    return time.perf_counter() - start, usage.ru_maxrss * _BYTES_PER_UNIT / 1e9
