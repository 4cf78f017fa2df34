"""Dice by region, and its summary over patients and subsets."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

import numpy as np
from glioma_common.core.box import Box
from glioma_common.core.geometry import box_of, fill
from glioma_common.core.labels import (
    REGION_LABELS,
    REGION_NAMES,
    TUMOUR,
    TUMOUR_REGIONS,
    LabelSet,
    in_region,
    regions_in_order,
)
from glioma_common.core.sequences import channels_for, in_table_order, subset_name
from glioma_common.errors import InputError
from glioma_common.prediction.calibration import Outcome, calibrate
from glioma_common.prediction.evaluator import CaseEvaluator
from glioma_common.prediction.model import Model
from glioma_common.prediction.predictor import Prediction
from glioma_common.prediction.trust import expected_dice
from glioma_common.storage.ranks import gather, share_of
from ignite.engine import Engine, Events
from monai.engines import IterationEvents


def dice(prediction: np.ndarray, truth: np.ndarray) -> float:
    """Two empty masks score 1, as in the BraTS challenge."""
    total = np.count_nonzero(prediction) + np.count_nonzero(truth)
    return float(2 * np.count_nonzero(prediction & truth) / total) if total else 1.0


def absent_regions(labels: np.ndarray) -> tuple[str, ...]:
    return tuple(region for region in REGION_LABELS if not in_region(labels, region).any())


def scored_masks(prediction: Prediction) -> tuple[np.ndarray, np.ndarray, tuple[str, ...]]:
    """Return the predicted and the true labels in one box that holds both, and the regions that both know."""
    truth, grid = prediction.prepared.truth, prediction.prepared.scan.grid
    assert truth is not None
    regions = regions_in_order({*truth.outlined} & {*prediction.regions})
    if not {*regions} & {*TUMOUR_REGIONS}:
        outlined, predicted = (
            " and ".join(map(REGION_NAMES.__getitem__, each)) for each in (truth.outlined, prediction.regions)
        )
        raise InputError(f"The label map outlines {outlined}, but the mask only {predicted}, so it cannot be scored.")
    box = Box.union(box_of(labels, grid) for labels in (prediction.labels, truth.values))
    return fill(prediction.labels, grid, box)[0], fill(truth.values, grid, box)[0], regions


def summarise(outcomes: Sequence[Outcome]) -> dict[str, Any]:
    """Average each subset's cases, then the regions and subsets. This is ``validation`` in ``model.json``."""
    scored = in_table_order(outcome.subset for outcome in outcomes)
    scores = {subset: [outcome.dice for outcome in outcomes if outcome.subset == subset] for subset in scored}
    subsets = {subset_name(subset): {"n": len(scores[subset]), **mean_by_region(scores[subset])} for subset in scored}
    return {**with_means(subsets), "calibration": calibrate([outcome for outcome in outcomes if outcome.expected])}


def mean_by_region(scores: Sequence[Mapping[str, float]]) -> dict[str, float]:
    """Average each region over the cases in which it was outlined."""
    regions = regions_in_order({region for case in scores for region in case})
    return {region: round(fmean(case[region] for case in scores if region in case), 5) for region in regions}


def with_means(subsets: Mapping[str, Mapping[str, float]]) -> dict[str, Any]:
    """Return the subsets' Dice with its mean, and with that of all sequences together."""
    means = {name: fmean(row[region] for region in TUMOUR_REGIONS if region in row) for name, row in subsets.items()}
    full = means.get(subset_name(channels_for(sequence for name in subsets for sequence in name.split("+"))))
    return {
        "mean_dice": round(fmean(means.values()), 5) if means else None,
        "full_dice": full and round(full, 5),
        "subsets": subsets,
    }


def headline_figures(summary: Mapping[str, Any]) -> dict[str, float]:
    return {f"val_{name}": summary[name] for name in ("mean_dice", "full_dice") if summary[name] is not None}


class SubsetDice:
    """Validation's handler: Dice for each subset, on the input's own grid, and the calibration that this gives.

    Args:
        earlier: a model that the weights come from. Its training patients are left out of the calibration.
    """

    def __init__(self, earlier: Model | None = None) -> None:
        self.outcomes: list[Outcome] = []
        self.earlier = earlier
        self.labels = TUMOUR  # what the network has been seen to predict

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.STARTED, lambda: self.outcomes.clear())
        engine.add_event_handler(IterationEvents.MODEL_COMPLETED, self._score)
        engine.add_event_handler(Events.EPOCH_COMPLETED, self._publish)

    def validate(self, evaluator: CaseEvaluator) -> dict[str, Any]:
        """Run ``evaluator``, each rank on its share of the cases, and summarise them all."""
        self.outcomes.clear()
        evaluator.run_on(share_of(range(len(evaluator.cases.dataset))))
        return summarise(self.all_outcomes())

    def all_outcomes(self) -> list[Outcome]:
        return [outcome for share in gather(self.outcomes) for outcome in share]

    def _score(self, engine: Any) -> None:
        prediction: Prediction = engine.state.output
        case, expected = prediction.prepared.case, {}
        if prediction.logits is not None:
            self.labels = LabelSet.of_channels(len(prediction.logits))
            if not (self.earlier and self.earlier.has_seen(prediction.prepared.scan)):
                expected = expected_dice(prediction.logits)
        predicted, truth, regions = scored_masks(prediction)
        scores = {region: dice(in_region(predicted, region), in_region(truth, region)) for region in regions}
        patient = case.patient_key or case.name
        self.outcomes.append(Outcome(patient, prediction.subset, expected, scores, absent_regions(truth), case.name))

    def _publish(self, engine: Any) -> None:
        engine.state.metrics = headline_figures(summarise(self.outcomes))
