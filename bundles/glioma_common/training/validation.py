"""Validating now and then, and keeping the best weights."""

import logging
from collections.abc import Mapping
from statistics import fmean
from typing import Any, cast

from glioma_common.core.finding import FindingCode
from glioma_common.core.labels import CAVITY_REGION, REGION_LABELS, regions_in_order
from glioma_common.core.sequences import in_order
from glioma_common.errors import at_least
from glioma_common.prediction.evaluator import CaseEvaluator
from glioma_common.prediction.model import Model
from glioma_common.scoring.dice import SubsetDice, headline_figures
from glioma_common.training.augment import known_regions
from glioma_common.training.cache import CachedCases
from glioma_common.training.run_folder import RunFolder
from ignite.engine import Events

logger = logging.getLogger(__name__)


def describe_training(training: CachedCases, earlier: Model | None, used: tuple[str, ...] | None = None) -> dict:
    """Return the entries of ``model.json`` that say what the weights have seen, with what ``earlier`` had seen."""
    seen = {
        (sequence, fingerprint)
        for scan in training.scans
        for sequence, fingerprint in scan.fingerprints.items()
        if used is None or sequence in used
    }
    regions = {region for scan in training.scans for region in known_regions(scan)}
    before = earlier.description if earlier else {}
    model_labelled = sum(
        any(each.code == FindingCode.MODEL_LABELLED for each in scan.findings) for scan in training.scans
    )
    return {
        **({"model_labelled_cases": model_labelled} if model_labelled else {}),
        "sequences": in_order([*(sequence for sequence, _ in seen), *before.get("sequences", [])]),
        "trained_regions": regions_in_order(regions.union(earlier.regions if earlier else ())),
        "trained_on": sorted({fingerprint for _, fingerprint in seen}.union(before.get("trained_on", []))),
    }


def describe_validation(validation: CachedCases) -> dict[str, list[str]]:
    return {"validated_on": sorted({each for scan in validation.scans for each in scan.fingerprints.values()})}


def describe_fine_tuning(training: CachedCases, start: float, best: float, epoch: int) -> dict[str, Any]:
    outcome: dict[str, Any] = {"start_dice": round(start, 5), "best_dice": round(best, 5), "best_epoch": epoch}
    if epoch == 0:  # these weights never saw the cases, but cross-validation must know that they are another fold's
        outcome["tried_on"] = describe_training(training, None)["trained_on"]
    return {"fine_tuning": outcome}


def compare_with_start(start: float, best: float, epoch: int) -> str:
    if epoch == 0:
        return f"No epoch beat the starting weights (validation Dice {start:.3f}), so those are kept."
    return f"Epoch {epoch} beat the starting weights: validation Dice rose from {start:.3f} to {best:.3f}."


def _score_for_choosing(summary: Mapping[str, Any]) -> float:
    """Unlike ``mean_dice``, this counts the cavity where it is outlined, so that learning it is a gain."""
    rows = summary["subsets"].values()
    if not any(CAVITY_REGION in row for row in rows):
        return summary["mean_dice"]
    score = fmean(fmean(row[region] for region in REGION_LABELS if region in row) for row in rows)
    logger.info("With the cavity, the validation Dice is %.3f. The best weights are chosen by this.", score)
    return score


class KeepBestModel:
    """Validates every ``interval`` epochs and after the last, and writes the best weights with their description.

    Weights that the run starts from are validated first, and stay the best until an epoch beats them. That
    does not hold for weights with no cavity in a run that is to learn it.

    Args:
        evaluator: the validation engine.
        dice: its handler that scores.
        interval: epochs between validations.
        description: the fixed entries of ``model.json``.
        pretrained: the model that training started from, if any.
    """

    checkpoint_key = "KeepBestModel"  # stays if the class is renamed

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
        self.best, self.best_epoch = -1.0, 0
        self.start: float | None = None  # the starting weights' Dice

    def attach(self, engine: Any) -> None:
        engine.add_event_handler(Events.COMPLETED, self._warn_of_unlearnt_cavities)
        if self.pretrained:
            engine.add_event_handler(Events.EPOCH_STARTED, self._validate_start, self.pretrained)
        engine.add_event_handler(Events.EPOCH_COMPLETED, self._validate)
        engine.add_event_handler(Events.COMPLETED, self.log_best_against_start)

    def state_dict(self) -> dict[str, Any]:
        return {"best": self.best, "best_epoch": self.best_epoch, "start": self.start}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.best, self.best_epoch, self.start = state["best"], state.get("best_epoch", 0), state.get("start")

    def log_best_against_start(self, trainer: Any) -> bool:
        """Say how the weights in the run's folder compare with those that it started from, if it did from any."""
        if self.start is not None:
            logger.info(compare_with_start(self.start, self.best, self.best_epoch))
        return self.start is not None

    def _warn_of_unlearnt_cavities(self) -> None:
        if not self.dice.labels.has_cavity and any(CAVITY_REGION in scan.outlined for scan in self.training.scans):
            logger.warning("The labels' resection cavities counted as background. To learn them, give --cavity true.")

    def _validate_start(self, trainer: Any, pretrained: Model) -> None:
        is_to_learn_cavity = self.description["architecture"].get("cavity") and not pretrained.labels.has_cavity
        if trainer.state.iteration or is_to_learn_cavity:
            return
        summary = self.dice.validate(self.evaluator)
        logger.info("The starting weights have a mean validation Dice of %.3f.", summary["mean_dice"])
        score = _score_for_choosing(summary)

        def keep() -> None:
            self.start = self.best = score
            self.run_folder.save_model(pretrained.weights, pretrained.description | self._how_chosen())

        # The folder is this run's only after a step.
        trainer.add_event_handler(Events.ITERATION_COMPLETED(once=1), keep)

    def _validate(self, trainer: Any) -> None:
        state = trainer.state
        state.metrics = {}
        if state.epoch % self.interval and state.epoch != state.max_epochs:
            return
        summary = self.dice.validate(self.evaluator)
        state.metrics = headline_figures(summary)
        score = _score_for_choosing(summary)
        if score >= self.best and score != self.start:
            self.best, self.best_epoch = score, state.epoch
            description = {
                **self.description,
                "labels": self.dice.labels.to_json(),
                "training": {"cases": len(self.training), "steps": state.iteration},
                "validation": summary,
                **self._how_chosen(),
                **describe_training(self.training, self.pretrained),
            }
            self.run_folder.save_model(trainer.network.state_dict(), description)

    def _how_chosen(self) -> dict[str, Any]:
        entries: dict[str, Any] = describe_validation(cast(CachedCases, self.evaluator.cases.dataset))
        if self.start is not None:
            entries |= describe_fine_tuning(self.training, self.start, self.best, self.best_epoch)
        return entries
