"""The handler that takes one trainer through the stages."""

import copy
from collections.abc import Callable, Mapping
from statistics import fmean
from typing import Any

from ignite.engine import Events
from torch import Tensor

from glioma_common.core.labels import REGION_DEPTH
from glioma_common.core.sequences import Subset, subsets_of
from glioma_common.errors import InputError, at_least
from glioma_common.prediction.evaluator import CaseEvaluator
from glioma_common.scoring.dice import SubsetDice
from glioma_common.training.cache import CachedCases
from glioma_common.training.run_folder import RunFolder
from glioma_common.training.validation import describe_training
from glioma_hypergraph.forgetting import KEPT_SLICES, VOLUMES, Scores, dice_on_slices, table_rows, write_table
from glioma_hypergraph.inferer import fusion_weights
from glioma_hypergraph.memory import TRAINING, VALIDATION, ReplayMemory
from glioma_hypergraph.plan import StagePlan, logger
from glioma_hypergraph.slices import CaseSlices


class Stages:
    """Starts each stage, validates it on all learnt sequences, and ends it on its best weights.

    Args:
        plan: the stages.
        memory: the buffers.
        training: the training cases.
        validation_slices: the validation cases, prepared as the training cases are.
        evaluator: the validation engine.
        dice: its handler that scores.
        interval: epochs between validations; each stage's last epoch is validated too.
        run_folder: where the model and the table go.
        description: the fixed entries of ``model.json``.
        fusion_sharpness: the power of a sequence's Dice that is its fusion weight.
    """

    def __init__(
        self,
        plan: StagePlan,
        memory: ReplayMemory,
        training: CachedCases,
        validation_slices: CachedCases,
        evaluator: CaseEvaluator,
        dice: SubsetDice,
        interval: int,
        run_folder: RunFolder,
        description: Mapping[str, Any],
        fusion_sharpness: float,
    ) -> None:
        self.plan, self.memory, self.training, self.validation_slices = plan, memory, training, validation_slices
        self.evaluator, self.dice, self.run_folder = evaluator, dice, run_folder
        self.description, self.fusion_sharpness = description, fusion_sharpness
        self.interval = at_least("val_interval", interval)
        earlier = plan.previous.description if plan.previous else {}
        self.table: list[dict[str, Any]] = list(earlier.get("stage_dice", []))
        self.fusion: Scores = dict(earlier.get("fusion", {}))
        self.stage_start: dict[str, Tensor] = {}  # the previous model's weights
        self.best: dict[str, Any] = {}
        self._prepared = -1

    def attach(self, engine: Any) -> None:
        engine.add_event_handler(Events.STARTED, self._check)
        engine.add_event_handler(Events.EPOCH_STARTED, self._start_epoch)
        engine.add_event_handler(Events.EPOCH_COMPLETED, self._end_epoch)

    def state_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("table", "fusion", "stage_start", "best")}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        for name in self.state_dict():
            setattr(self, name, state[name])

    def _check(self) -> None:
        for sequence in self.plan.stages:
            for side, cases in (("training", self.training), ("validation", self.validation_slices)):
                if not any(sequence in scan.sequences for scan in cases.scans):
                    raise InputError(
                        f"No {side} case has {sequence}. Name the sequences to learn with --stages, "
                        "or give validation cases that have it with --val_dataset_dir."
                    )
        if self.plan.previous:
            self.memory.copy_forward(self.plan.previous.folder, len(self.plan.earlier))
            remembered = {buffer.sequence for buffer in self.memory.buffers(TRAINING, len(self.plan.earlier))}
            if lost := [name for name in self.plan.earlier if name not in {*remembered, *self.plan.stages}]:
                logger.warning(
                    "There is no replay buffer for %s, so the model will probably forget much of them. Validation "
                    "figures that cannot be measured again are dropped, and their fusion weights stay as they were.",
                    ", ".join(lost),
                )

    def _start_epoch(self, trainer: Any) -> None:
        stage, epoch = divmod(trainer.state.epoch - 1, self.plan.epochs)
        learnt, window = self.plan.learnt_by(stage), self.description["window"]
        if epoch == 0:
            self.stage_start, self.best = copy.deepcopy(trainer.network.state_dict()), {}
            trainer.optimizer.state.clear()
            self.memory.keep_validation(len(learnt), CaseSlices(self.validation_slices, learnt[-1], window))
        if self._prepared != stage:
            self._prepared = stage
            logger.info("Stage %d: %s", len(learnt), learnt[-1])
            batches = trainer.loader.batches
            batches.current = CaseSlices(self.training, learnt[-1], window)
            batches.buffers = self.memory.buffers(TRAINING, len(learnt) - 1)
            trainer.inferer.frozen = copy.deepcopy(trainer.network).eval().requires_grad_(False)
            trainer.inferer.frozen.load_state_dict(self.stage_start)

    def _end_epoch(self, trainer: Any) -> None:
        stage, epoch = divmod(trainer.state.epoch - 1, self.plan.epochs)
        learnt, last = self.plan.learnt_by(stage), epoch + 1 == self.plan.epochs
        trainer.state.metrics = {}
        if not last and (epoch + 1) % self.interval:
            return
        measured = self._measure(trainer.network, learnt)
        by_sequence = measured[KEPT_SLICES] | measured[VOLUMES]
        trainer.state.metrics = {f"val_{name}_dice": fmean(scores.values()) for name, scores in by_sequence.items()}
        score = fmean(trainer.state.metrics.values())
        if score >= self.best.get("score", -1):
            self.best = {"score": score, "measured": measured, "weights": copy.deepcopy(trainer.network.state_dict())}
        if last:
            trainer.network.load_state_dict(self.best["weights"])
            self._end_stage(trainer, stage)

    def _measure(self, network: Any, learnt: Subset) -> dict[str, Scores]:
        """Score each learnt sequence alone, on whole volumes where they are at hand, and on its kept slices."""
        equal = {sequence: dict.fromkeys(REGION_DEPTH, 1.0) for sequence in learnt}
        subsets = self._validate(equal, lambda usable: [(sequence,) for sequence in usable])["subsets"]
        return {
            VOLUMES: {name: {region: row[region] for region in REGION_DEPTH} for name, row in subsets.items()},
            KEPT_SLICES: dice_on_slices(network, self.memory.buffers(VALIDATION, len(learnt))),
        }

    def _validate(self, fusion: Scores, choose: Callable[[Subset], list[Subset]]) -> dict[str, Any]:
        self.evaluator.inferer.fusion = fusion  # type: ignore[attr-defined]
        self.evaluator.choose_subsets = lambda present: choose(tuple(name for name in present if name in fusion))
        return self.dice.validate(self.evaluator)

    def _end_stage(self, trainer: Any, stage: int) -> None:
        learnt, measured = self.plan.learnt_by(stage), self.best["measured"]
        # Weights compare sequences, so they come from one measure: the one that covers the most.
        scores = measured[KEPT_SLICES] | measured[VOLUMES] | max(measured.values(), key=len)
        self.fusion = self.fusion | fusion_weights(scores, self.fusion_sharpness)
        self.table = self.table + table_rows(self.table, learnt, measured)
        self.memory.keep_training(
            len(learnt), trainer.loader.batches.current, trainer.network, trainer.inferer.frozen, trainer.loss_function
        )
        description = {
            **self.description,
            "stages": learnt,
            "fusion": self.fusion,
            "stage_dice": self.table,
            "training": {"cases": len(self.training), "steps": trainer.state.iteration},
            "validation": self._validate(self.fusion, subsets_of),
            **describe_training(self.training, self.plan.previous, self.plan.stages[: stage + 1]),
        }
        self.run_folder.save_model(trainer.network.state_dict(), description)
        write_table(self.run_folder.path, self.table)
