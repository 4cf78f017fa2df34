"""The study while it is being reviewed: what has changed since a page last asked, and keeping the tables up to date."""

import os
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from glioma_common.core.verdict import Verdict
from glioma_common.errors import InputError
from glioma_common.report.review import describe_cases, render_review
from glioma_common.results.store import ResultStore
from glioma_common.results.verdict_files import log_verdict, read_verdicts, verdict_stamps
from glioma_common.results.verdicts import verdicts_by_case
from glioma_common.server.background import Background
from glioma_common.server.masks import LiveMask, MaskFiles
from glioma_common.storage.files import content_hash
from glioma_common.workflows.study import write_study


class Feed:
    """A value for each case, with the time when it last changed."""

    def __init__(self) -> None:
        self.values: dict[str, Any] = {}
        self._times: dict[str, int] = {}

    def update(self, values: Mapping[str, Any], now: int) -> None:
        self._times |= {name: now for name, value in values.items() if value != self.values.get(name)}
        self.values = dict(values)

    def since(self, then: int) -> dict[str, Any]:
        return {name: value for name, value in self.values.items() if self._times[name] > then}


class LiveStudy:
    """Saves each change at once. ``background`` then measures the masks and updates the tables."""

    def __init__(self, store: ResultStore) -> None:
        self.store, self.masks, self.background = store, MaskFiles(store), Background(self._write_tables)
        self._lock = threading.Lock()  # of the feeds
        self._cases, self._verdicts, self._time = Feed(), Feed(), 0
        self._verdict_files: object = None
        self._noticed: dict[str, str] = {}  # each mask's version when an update was last asked for
        self._write_tables()  # which also catches up with a server that was killed

    def page(self) -> str:
        if not self.background.is_busy and self._stamp() != self._own_stamp:  # another command has changed the study
            self.background.run_now()
        with self._lock:
            self._read_verdicts()
            facts = {"id": content_hash(self.store.path.resolve()), "folder": f"{self.store.path.absolute()}{os.sep}"}
            return render_review(self._cases.values, self._verdicts.values, served=facts | {"time": self._time})

    def known_case(self, name: str) -> str:
        if name not in self._cases.values:
            raise InputError(f"The study no longer has a case called {name}. Reload the page.")
        return name

    def mask(self, name: str) -> LiveMask:
        """Read the mask from its files. If another program has changed them, have the tables updated."""
        mask = self.masks.read(name)
        if mask.version != self._noticed.get(name):
            self._noticed[name] = mask.version
            self.background.ask()
        return mask

    def edit(self, name: str, version: str, runs: np.ndarray, keeps_copy: bool) -> str:
        self._noticed[name] = version = self.masks.edit(name, version, runs, keeps_copy)
        self.background.ask()
        return version

    def add_verdict(self, verdict: Verdict, replaces: str) -> None:
        log_verdict(self.store.path, verdict, replaces)
        self.background.ask()

    def news(self, name: str, since: int) -> dict[str, Any]:
        """Return what has changed, and the version of the mask of the case that the page shows."""
        version, was_busy = None, self.background.is_busy
        with suppress(InputError):  # it has no mask, or an editor is still writing it
            version = self.mask(name).version if self.store.case(self.known_case(name)).result.volumes else None
        with self._lock:
            trouble = self._read_verdicts() or self.background.trouble
            verdicts = {name: list(map(vars, rows)) for name, rows in self._verdicts.since(since).items()}
            changed = {"cases": self._cases.since(since), "verdicts": verdicts, "time": self._time}
        return changed | {"version": version, "is_busy": was_busy or self.background.is_busy, "trouble": trouble}

    def _write_tables(self) -> None:
        files = verdict_stamps(self.store.path)
        study = write_study(self.store)
        self._own_stamp, described = self._stamp(), describe_cases(self.store.path, study)
        self.masks.forget()
        with self._lock:
            self._results, self._tabled_files, self._verdict_files = study.results, files, None
            self._noticed = {result.name: result.mask_version for result in study.results}
            self._cases.update(described, self._tick())

    def _read_verdicts(self) -> str:
        """Read the files again if any has changed, and return what is wrong with them."""
        files = verdict_stamps(self.store.path)
        if files != self._verdict_files:
            try:
                by_case = verdicts_by_case(self._results, read_verdicts(self.store.path))
            except InputError as error:
                return str(error)
            self._verdicts.update({name: [] for name in self._cases.values} | by_case, self._tick())
            self._verdict_files = files
            if files != self._tabled_files:
                self.background.ask()
        return ""

    def _stamp(self) -> int | None:
        page = self.store.path / "review.html"
        return page.stat().st_mtime_ns if page.exists() else None

    def _tick(self) -> int:
        """Return milliseconds that always rise, also from one server to the next."""
        self._time = max(self._time + 1, time.time_ns() // 1_000_000)
        return self._time
