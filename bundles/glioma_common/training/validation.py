"""Validating now and then, and keeping the best weights."""

from collections.abc import Mapping
from typing import Any

from ignite.engine import Events

from glioma_common.core.sequences import (
    in_order,
)
from glioma_common.errors import at_least
from glioma_common.prediction.evaluator import CaseEvaluator
from glioma_common.prediction.model import Model
from glioma_common.scoring.dice import SubsetDice, headline_figures
from glioma_common.training.cache import CachedCases
from glioma_common.training.run_folder import RunFolder


def describe_training(training: CachedCases, earlier: Model | None, used: tuple[str, ...] | None = None) -> dict:
    """Return the entries of ``model.json`` that say what the weights have seen, with what ``earlier`` had seen."""
    seen = {
        (sequence, fingerprint)
        for scan in training.scans
        for sequence, fingerprint in scan.fingerprints.items()
        if used is None or sequence in used
    }
    before = earlier.description if earlier else {}
    model_labelled = sum(any(each.code == "model_labelled" for each in scan.findings) for scan in training.scans)
    return {
        **({"model_labelled_cases": model_labelled} if model_labelled else {}),
        "sequences": in_order([*(sequence for sequence, _ in seen), *before.get("sequences", [])]),
        "trained_on": sorted({fingerprint for _, fingerprint in seen}.union(before.get("trained_on", []))),
    }


def compare_with_start(start: float, best: float, epoch: int) -> str:
    if epoch == 0:
        return f"No epoch beat the starting weights (validation Dice {start:.3f}), so those are kept."
    return f"Epoch {epoch} beat the starting weights: validation Dice rose from {start:.3f} to {best:.3f}."


class KeepBestModel:
    """Validates every ``interval`` epochs and after the last, and writes the best weights with their description.

    Args:
        evaluator: the validation engine.
        dice: its handler that scores.
        interval: epochs between validations.
        run_folder: where ``model.pt`` and ``model.json`` go.
        training: the training cases.
        description: the fixed entries of ``model.json``.
        pretrained: the model that training started from, if any.
    """

    def __init__(
        self,
        evaluator: CaseEvaluator,
        dice: SubsetDice,
        interval: int,
        run_folder: RunFolder,
        training: CachedCases,
        description: Mapping[str, Any],
        pretrained: Model | None = None,
    ) -> None:
        self.evaluator, self.dice, self.run_folder = evaluator, dice, run_folder
        self.training, self.description, self.pretrained = training, description, pretrained
        self.interval = at_least("val_interval", interval)
        self.best = -1.0

    def attach(self, engine: Any) -> None:
        engine.add_event_handler(Events.EPOCH_COMPLETED, self._validate)

    def state_dict(self) -> dict[str, float]:
        return {"best": self.best}

    def load_state_dict(self, state: Mapping[str, float]) -> None:
        self.best = state["best"]

    def _validate(self, trainer: Any) -> None:
        state = trainer.state
        state.metrics = {}
        if state.epoch % self.interval and state.epoch != state.max_epochs:
            return
        summary = self.dice.validate(self.evaluator)
        state.metrics = headline_figures(summary)
        if state.metrics["val_mean_dice"] >= self.best:
            self.best = state.metrics["val_mean_dice"]
            description = {
                **self.description,
                "training": {"cases": len(self.training), "steps": state.iteration},
                "validation": summary,
                **describe_training(self.training, self.pretrained),
            }
            self.run_folder.save_model(trainer.network.state_dict(), description)
