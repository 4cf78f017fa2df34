"""Runs slow work in a thread after a change. Changes in quick succession share one run."""

import logging
import math
import threading
import time
from collections.abc import Callable

from glioma_common.errors import InputError

logger = logging.getLogger(__name__)

QUIET_SECONDS = 1.0  # the work starts after a pause in the changes of this length
LONGEST_WAIT_SECONDS = 20.0  # or after this time, if there is no such pause
RETRY_SECONDS = 10.0


class Background:
    """``trouble`` says why the last run failed, if it did. A failed run is tried again."""

    def __init__(self, work: Callable[[], None]) -> None:
        self.trouble = ""
        self._work, self._working, self._closed = work, threading.Lock(), threading.Event()
        self._first_asked = math.inf  # since the work last started
        self._last_asked = self._rested_at = 0.0
        self._thread = threading.Thread(target=self._follow, daemon=True)
        self._thread.start()

    @property
    def is_busy(self) -> bool:
        return self._first_asked < math.inf or self._working.locked()

    def ask(self) -> None:
        self._last_asked = time.monotonic()
        self._first_asked = min(self._first_asked, self._last_asked)

    def run_now(self) -> None:
        with self._working:
            self._first_asked, start = math.inf, time.monotonic()
            try:
                self._work()
            except Exception as error:  # what was saved is safe, and the review goes on
                if str(error) != self.trouble:
                    is_expected = isinstance(error, InputError | OSError)
                    logger.error("The tables could not be updated: %s", error, exc_info=not is_expected)
                self.trouble, rest = str(error), RETRY_SECONDS
                self.ask()
            else:
                self.trouble, rest = "", 0.0
            # In a large study, the work takes at most half of the time.
            self._rested_at = time.monotonic() + max(rest, time.monotonic() - start - QUIET_SECONDS)

    def close(self) -> None:
        """Stop the thread, and do any work that is still waiting."""
        self._closed.set()
        self._thread.join()
        if self.is_busy:
            self.run_now()

    def _follow(self) -> None:
        while not self._closed.wait(0.1):
            due = min(self._last_asked + QUIET_SECONDS, self._first_asked + LONGEST_WAIT_SECONDS)
            if self._first_asked < math.inf and time.monotonic() >= max(due, self._rested_at):
                self.run_now()
