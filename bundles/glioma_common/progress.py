"""Progress bars. They show only on a terminal, log lines pass above them, and they leave no trace."""

import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import contextmanager
from typing import TypeVar

from tqdm import tqdm
from tqdm.contrib.logging import logging_redirect_tqdm

Item = TypeVar("Item")


def progress(items: Iterable[Item], step: str, unit: str = "case", total: int | None = None) -> Iterator[Item]:
    """Yield ``items``, with a bar that is named ``step``."""
    with progress_bar(step, len(items) if isinstance(items, Sized) else total, unit) as advance:
        for item in items:
            yield item
            advance()


@contextmanager
def working_on(step: str) -> Iterator[None]:
    """Show a step that has nothing to count, with the time that it has taken so far."""
    with progress_bar(step, None, unit=""):
        yield


@contextmanager
def progress_bar(step: str, total: int | None, unit: str = "case", initial: int = 0) -> Iterator[Callable[[], object]]:
    """Yield a function that moves the bar on by one. Its clock runs meanwhile, since one case can take a while."""
    if total == 0 or not _is_watched():
        yield lambda: None
        return
    finished = threading.Event()

    def keep_time() -> None:
        while not finished.wait(1):
            bar.refresh()

    if total:
        layout = "{desc}: |{bar}| {n} of {total} {unit} [{elapsed}, {remaining} left]"
    else:
        layout = "{desc}: {n} {unit} [{elapsed}]" if unit else "{desc} [{elapsed}]"
    units = unit if total == 1 else f"{unit}s"
    with (
        logging_redirect_tqdm(),
        tqdm(None, step, total, unit=units, initial=initial, bar_format=layout, leave=False, dynamic_ncols=True) as bar,
    ):
        clock = threading.Thread(target=keep_time, daemon=True)
        clock.start()
        try:
            yield lambda: bar.update()
        finally:
            finished.set()
            clock.join()


def _is_watched() -> bool:
    """Work in the background, such as the review server's, and torchrun's further processes show no bars."""
    is_in_front = threading.current_thread() is threading.main_thread() and os.environ.get("RANK", "0") == "0"
    return is_in_front and sys.stderr is not None and sys.stderr.isatty()
