"""Showing a run's progress: a line for each epoch, ``history.csv`` and ``curves.png``."""

import logging
import time
from collections.abc import Mapping
from statistics import fmean
from typing import Any

from glioma_common.storage.files import atomic
from glioma_common.storage.ranks import rank
from glioma_common.storage.tables import write_csv
from glioma_common.training.run_folder import RunFolder
from ignite.engine import Events

logger = logging.getLogger(__name__)


class History:
    """Records each epoch's loss, time and validation figures. It belongs after the handler that validates."""

    checkpoint_key = "History"  # stays if the class is renamed

    def __init__(self, run_folder: RunFolder) -> None:
        self.run_folder = run_folder
        self.rows: list[dict[str, float]] = []
        self._losses: list[float] = []
        self._started = self._step_ended = self._waited = 0.0

    def attach(self, engine: Any) -> None:
        if rank():
            return
        engine.add_event_handler(Events.EPOCH_STARTED, self._start_epoch)
        engine.add_event_handler(Events.ITERATION_STARTED, self._start_step)
        engine.add_event_handler(Events.ITERATION_COMPLETED, self._end_step)
        engine.add_event_handler(Events.EPOCH_COMPLETED, self._end_epoch)

    def state_dict(self) -> dict[str, Any]:
        return {"rows": self.rows}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.rows = list(state["rows"])

    def _start_epoch(self) -> None:
        self._losses, self._waited = [], 0.0
        self._started = self._step_ended = time.perf_counter()

    def _start_step(self) -> None:
        self._waited += time.perf_counter() - self._step_ended

    def _end_step(self, engine: Any) -> None:
        self._losses.append(engine.state.output["loss"].item())
        self._step_ended = time.perf_counter()

    def _end_epoch(self, engine: Any) -> None:
        state = engine.state
        figures = {"loss": fmean(self._losses), **state.metrics}
        times = {"seconds": time.perf_counter() - self._started, "data_wait_seconds": self._waited}
        self.rows.append({"epoch": state.epoch, **times, **figures})
        summary = ", ".join(f"{_in_words(name)} {value:.3f}" for name, value in figures.items())
        logger.info("Epoch %d of %d: %s (%.0f s)", state.epoch, state.max_epochs, summary, times["seconds"])
        columns = list(dict.fromkeys(name for row in self.rows for name in row))
        write_csv(self.run_folder.path / "history.csv", columns, self.rows)
        self._draw([name for name in columns if name.startswith("val_")])

    def _draw(self, validation_figures: list[str]) -> None:
        from matplotlib.figure import Figure  # slow to import, and inference never needs it

        figure = Figure(figsize=(9, 3.4), layout="constrained")
        loss, dice = figure.subplots(1, 2, sharex=True)
        loss.plot([row["epoch"] for row in self.rows], [row["loss"] for row in self.rows])
        loss.set(title="Training loss", xlabel="Epoch")
        dice.set(title="Validation Dice", xlabel="Epoch", ylim=(0, 1))
        for name in validation_figures:
            points = [(row["epoch"], row[name]) for row in self.rows if name in row]
            dice.plot(*zip(*points, strict=True), marker="o", label=name.removeprefix("val_").removesuffix("_dice"))
            dice.legend(loc="lower right")
        with atomic(self.run_folder.path / "curves.png") as partial:
            figure.savefig(partial, dpi=100)


def _in_words(column: str) -> str:
    return column.replace("val_", "validation ").replace("_", " ").replace("dice", "Dice")
