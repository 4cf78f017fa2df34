"""Using several cores for work in which NumPy, SciPy or ITK lets go of Python's lock."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import torch

Item = TypeVar("Item")
Result = TypeVar("Result")

MOST_THREADS = 4  # each may hold copies of a whole image


def in_parallel(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Map in as many threads as PyTorch may use, so that ``OMP_NUM_THREADS`` limits both."""
    with ThreadPoolExecutor(min(torch.get_num_threads(), MOST_THREADS)) as pool:
        return list(pool.map(function, items))
