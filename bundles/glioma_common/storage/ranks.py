"""The processes of a ``torchrun`` launch. Without one, there is a single rank."""

import os
from collections.abc import Callable, Sequence
from datetime import timedelta
from functools import wraps
from typing import Any, TypeVar

from torch import distributed

Item = TypeVar("Item")


def launched_ranks() -> int:
    return int(os.environ.get("WORLD_SIZE", 1))


def join_ranks() -> None:
    """Join the other processes, if there are any, to share out cases. One rank's share may take days longer."""
    if launched_ranks() > 1 and not distributed.is_initialized():
        distributed.init_process_group("gloo", timeout=timedelta(days=7))


def rank() -> int:
    return distributed.get_rank() if distributed.is_initialized() else 0


def rank_count() -> int:
    return distributed.get_world_size() if distributed.is_initialized() else 1


def share_of(items: Sequence[Item]) -> Sequence[Item]:
    """Return this rank's items. Each item goes to exactly one rank, with no padding."""
    return items[rank() :: rank_count()]


def gather(value: Item) -> list[Item]:
    """Return every rank's ``value``, to every rank."""
    if not distributed.is_initialized():
        return [value]
    values: list[Any] = [None] * rank_count()
    distributed.all_gather_object(values, value)
    return values


def wait_for_all() -> None:
    if distributed.is_initialized():
        distributed.barrier()


def first_rank_only(write: Callable[..., None]) -> Callable[..., None]:
    """Let rank 0 alone do the writing, and the others go on once it is done."""

    @wraps(write)
    def on_first_rank(*args: Any, **kwargs: Any) -> None:
        if rank() == 0:
            write(*args, **kwargs)
        wait_for_all()

    return on_first_rank
