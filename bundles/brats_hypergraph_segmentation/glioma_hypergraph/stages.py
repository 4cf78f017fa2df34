"""The handler that takes one trainer through the stages."""

import copy
from collections.abc import Mapping
from itertools import compress
from statistics import fmean
from typing import Any

from glioma_common.core.labels import CAVITY, REGION_LABELS, TUMOUR, TUMOUR_REGIONS
from glioma_common.core.sequences import SEQUENCES, Subset, subset_name
from glioma_common.errors import InputError, at_least, nearest
from glioma_common.prediction.evaluator import CaseEvaluator
from glioma_common.scoring.dice import SubsetDice
from glioma_common.training.cache import CachedCases
from glioma_common.training.run_folder import RunFolder
from glioma_common.training.validation import (
    compare_with_start,
    describe_fine_tuning,
    describe_training,
    describe_validation,
)
from glioma_hypergraph.forgetting import (
    KEPT_SLICES,
    VOLUMES,
    dice_by_sequence,
    outcomes_on_slices,
    table_rows,
    write_table,
)
from glioma_hypergraph.memory import TRAINING, VALIDATION, ReplayMemory
from glioma_hypergraph.network import CHSNet, own_paths, path_of, predicted_labels
from glioma_hypergraph.paths import start_new_path, without_idle_paths
from glioma_hypergraph.plan import StagePlan, logger
from glioma_hypergraph.slices import CaseSlices, Slices
from glioma_hypergraph.validation import StageValidation
from ignite.engine import Events
from torch import Tensor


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

    checkpoint_key = "Stages"  # stays if the class is renamed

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
        self.validation = StageValidation(plan, evaluator, dice, fusion_sharpness)
        self.run_folder, self.description = run_folder, description
        self.interval = at_least("val_interval", interval)
        earlier = plan.previous.description if plan.previous else {}
        self.table: list[dict[str, Any]] = list(earlier.get("stage_dice", []))
        self.stage_start: dict[str, Tensor] = {}  # the previous model's weights
        self.best: dict[str, Any] = {}
        self.idle_stages: list[int] = []  # those that ended on the weights that they started from
        self.labels, self._prepared = TUMOUR, -1

    def attach(self, engine: Any) -> None:
        engine.add_event_handler(Events.STARTED, self._check)
        engine.add_event_handler(Events.EPOCH_STARTED, self._start_epoch)
        engine.add_event_handler(Events.EPOCH_COMPLETED, self._end_epoch)

    def state_dict(self) -> dict[str, Any]:
        own = {name: getattr(self, name) for name in ("table", "stage_start", "best", "idle_stages")}
        return own | {"fusion": self.validation.fusion}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        for name, value in state.items():
            setattr(self.validation if name == "fusion" else self, name, value)

    def log_best_against_start(self, trainer: Any) -> bool:
        """End a stage that has diverged on its best weights, if it started from a learnt sequence."""
        stage = (trainer.state.epoch - 1) // self.plan.epochs
        if self.best.get("start") is None:
            return False
        self._end_stage(trainer, stage)
        if later := self.plan.stages[stage + 1 :]:
            logger.warning("The stages after it were not run: %s.", ", ".join(later))
        return True

    def _check(self, trainer: Any) -> None:
        self.labels = predicted_labels(trainer.network, self.description["window"])
        for sequence in self.plan.stages:
            for side, cases in (("training", self.training), ("validation", self.validation_slices)):
                if not any(sequence in scan.sequences for scan in cases.scans):
                    hint = "" if sequence in SEQUENCES else nearest(sequence, SEQUENCES)
                    raise InputError(
                        f"No {side} case has {sequence}.{hint} Name the sequences to learn with --stages, "
                        "or give validation cases that have it with --val_dataset_dir."
                    )
        label_maps = (self.training.read(index)["label"] for index in range(len(self.training)))
        if not self.labels.has_cavity and any(CAVITY in labels for labels in label_maps):
            logger.warning("The labels' resection cavities count as background. To learn them, give --cavity true.")
        if not trainer.state.iteration:
            self.memory.discard_leftovers()
        if self.plan.previous:
            self.memory.copy_forward(self.plan.previous.folder, len(self.plan.earlier))

    def _start_epoch(self, trainer: Any) -> None:
        stage, epoch = divmod(trainer.state.epoch - 1, self.plan.epochs)
        learnt, window, network = self.plan.learnt_by(stage), self.description["window"], trainer.network
        *before, sequence = learnt
        if epoch == 0:
            if sequence in own_paths(network) and sequence not in before:
                start_new_path(network, sequence)
            self.stage_start, self.best = copy.deepcopy(network.state_dict()), {}
            trainer.optimizer.state.clear()
            self.memory.keep_validation(len(learnt), CaseSlices(self.validation_slices, sequence, window))
            if sequence in before:
                self._keep_if_best(network, learnt, epoch=0)
        if self._prepared != stage:
            self._prepared = stage
            peers = _on_one_path(network, learnt)
            batches, trainer.inferer.sequence = trainer.loader.batches, sequence
            batches.current = CaseSlices(self.training, sequence, window)
            batches.buffers = self._slices_to_replay(learnt, peers)
            own = ", in a separate part of the network. The other sequences stay exactly as they are"
            logger.info("Stage %d: %s%s.", len(learnt), sequence, own if sequence in own_paths(network) else "")
            if lost := peers - {sequence} - {buffer.sequence for buffer in batches.buffers}:
                logger.warning(
                    "There is no replay buffer for %s, so the model will forget much of it.", subset_name(lost)
                )
            outlined = set(compress(REGION_LABELS, batches.current.outlined.any(dim=0)))
            trainer.inferer.holds_regions = sequence in before and not outlined.issuperset(TUMOUR_REGIONS)
            if trainer.loss_function.needs_frozen_model or trainer.inferer.holds_regions:
                frozen = copy.deepcopy(network).eval().requires_grad_(False)
                frozen.load_state_dict(self.stage_start)
                trainer.inferer.frozen = path_of(frozen, sequence)

    def _slices_to_replay(self, learnt: Subset, peers: set[str]) -> list[Slices]:
        """Open the buffers of ``peers``. One that has none is replayed from the training cases, if they have it."""
        kept = [each for each in self.memory.buffers(TRAINING, len(learnt) - 1) if each.sequence in peers]
        window = self.description["window"]
        return kept + [CaseSlices(self.training, sequence, window) for sequence in self._unbuffered(learnt, peers)]

    def _unbuffered(self, learnt: Subset, peers: set[str]) -> list[str]:
        """Return those of ``peers`` that the stage replays from the training cases."""
        buffered = {buffer.sequence for buffer in self.memory.buffers(TRAINING, len(learnt) - 1)}
        at_hand = {sequence for scan in self.training.scans for sequence in scan.sequences}
        return sorted((peers & at_hand) - {learnt[-1]} - buffered) if self.memory.share else []

    def _end_epoch(self, trainer: Any) -> None:
        stage, epoch = divmod(trainer.state.epoch - 1, self.plan.epochs)
        last = epoch + 1 == self.plan.epochs
        trainer.state.metrics = {}
        if last or (epoch + 1) % self.interval == 0:
            trainer.state.metrics = self._keep_if_best(trainer.network, self.plan.learnt_by(stage), epoch + 1)
        if last:
            self._end_stage(trainer, stage)

    def _keep_if_best(self, network: Any, learnt: Subset, epoch: int) -> dict[str, float]:
        """Score each learnt sequence alone, on whole volumes where available, and on its kept slices."""
        on_slices = outcomes_on_slices(network, self.memory.buffers(VALIDATION, len(learnt)))
        outcomes = {VOLUMES: self.validation.of_each_alone(learnt), KEPT_SLICES: list(on_slices)}
        measured = {on: dice_by_sequence(found) for on, found in outcomes.items()}
        by_sequence = measured[KEPT_SLICES] | measured[VOLUMES]
        metrics = {f"val_{name}_dice": fmean(scores.values()) for name, scores in by_sequence.items()}
        score, best = fmean(metrics.values()), self.best.get("score", -1)
        if score > best or (score == best and self.best.get("epoch")):  # the starting weights have to be beaten
            weights = copy.deepcopy(network.state_dict())
            start = score if epoch == 0 else self.best.get("start")
            self.best = {"score": score, "start": start, "epoch": epoch, "measured": measured, "weights": weights}
            # Finding nothing scores 1 where there is nothing, which must not raise the fusion weight.
            self.best["skill"] = {on: dice_by_sequence(found, where_present=True) for on, found in outcomes.items()}
        return metrics

    def _end_stage(self, trainer: Any, stage: int) -> None:
        learnt, measured, network = self.plan.learnt_by(stage), self.best["measured"], trainer.network
        network.load_state_dict(self.best["weights"])
        outcome = None if self.best.get("start") is None else [self.best[key] for key in ("start", "score", "epoch")]
        if outcome:
            logger.info(compare_with_start(*outcome))
        self.idle_stages += [stage] if self.best.get("epoch") == 0 else []
        gains = [self.plan.learnt_by(done) for done in range(stage + 1) if done not in self.idle_stages]
        improved = tuple(each[-1] for each in gains)
        replayed = tuple(name for each in gains for name in self._unbuffered(each, _on_one_path(network, each)))
        changed = set() if stage in self.idle_stages else _on_one_path(network, learnt)
        self.validation.update_fusion_weights(changed, self.best, self.labels.regions)
        self.table = self.table + table_rows(self.table, learnt, measured)
        batches, path = trainer.loader.batches, path_of(network, learnt[-1])
        self.memory.keep_training(
            len(learnt), batches.current, batches.buffers, path, trainer.inferer.frozen, trainer.loss_function
        )
        validation = self.validation.of_all_subsets(learnt, is_changed=bool(changed))
        changed_in_run = set().union(*(_on_one_path(network, (*self.plan.earlier, name)) for name in improved))
        description = {
            **self.description,
            "labels": self.labels.to_json(),
            "stages": learnt,
            "series_descriptions": self.plan.extras.descriptions,
            "fusion": self.validation.fusion,
            "stage_dice": self.table,
            "training": {"cases": len(self.training), "steps": trainer.state.iteration},
            "validation": self.validation.with_earlier_figures(validation, changed_in_run),
            **(describe_fine_tuning(self.training, *outcome) if outcome else {}),
            **describe_training(self.training, self.plan.previous, improved + replayed),
            **describe_validation(self.validation_slices),
        }
        if isinstance(network := without_idle_paths(network), CHSNet):
            description["architecture"] = network.architecture
        self.run_folder.save_model(network.state_dict(), description)
        write_table(self.run_folder.path, self.table)


def _on_one_path(network: Any, learnt: Subset) -> set[str]:
    """Return the sequences that the last one's stage trains the path of."""
    return {sequence for sequence in learnt if path_of(network, sequence) is path_of(network, learnt[-1])}
