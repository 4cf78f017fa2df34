"""The one way from a prepared case to its result, which commands and Python calls share."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from statistics import fmean
from typing import Any, TypeVar

from glioma_common.core.case import Case
from glioma_common.core.finding import NOTE, WARNING, Finding, FindingCode
from glioma_common.core.labels import CAVITY_REGION
from glioma_common.core.result import CaseResult
from glioma_common.core.schemes import SCHEMES
from glioma_common.core.sequences import subset_name
from glioma_common.errors import one_of
from glioma_common.formats.nifti import image_like
from glioma_common.measure.case import add_measurements
from glioma_common.measure.volumes import volumes_ml
from glioma_common.prediction.evaluator import CaseEvaluator
from glioma_common.prediction.images import as_in_file, mask_images, probability_images
from glioma_common.prediction.predictor import Prediction
from glioma_common.prediction.trust import confidence_of, doubts, expectation
from glioma_common.prepare.dataset import failure
from glioma_common.prepare.prepared import FailedCase, PreparedCase
from glioma_common.scoring.agreement import region_volumes
from glioma_common.scoring.challenge import score_regions
from glioma_common.scoring.dice import scored_masks
from glioma_common.scoring.ready_made import ReadyMadeMasks

Outcome = TypeVar("Outcome")

TRAINED_ON = "The model was trained on this patient, so its mask is better than a new patient's would be."
VALIDATED_ON = "This patient helped to choose the model's best epoch, so the scores are a little high."


@dataclass(frozen=True)
class Segmented:
    """``mask`` is what the ``result`` measures. ``predicted`` is the model's own, also where it was corrected.

    ``model_result`` has the confidence and the doubts of the model's own mask.
    """

    result: CaseResult
    mask: Prediction
    predicted: Prediction | None
    model_result: CaseResult | None = None


class SegmentingEngine(CaseEvaluator):
    """Segments and measures each case. One with a truth is scored.

    It leaves in ``state.output`` a function that post-processes and measures the mask, so that a handler can call it in
    another thread while the next case is predicted.

    Args:
        output_labels: the label scheme of the masks.
        ready_made: masks that are measured in the place of predicted ones.
        arguments: see :class:`CaseEvaluator`.
    """

    def __init__(
        self, output_labels: object = "brats2018", ready_made: ReadyMadeMasks | None = None, **arguments: Any
    ) -> None:
        super().__init__(**arguments)
        self.scheme = ready_made.scheme if ready_made else one_of("output_labels", output_labels, SCHEMES)
        self.models = [] if ready_made else self.predictor.models
        # No member's figures hold for an ensemble.
        self._only_model = self.models[0] if len(self.models) == 1 else None

    def process(self, prepared: PreparedCase | FailedCase) -> Segmented | FailedCase:
        return self._iteration(self, prepared)()

    def _iteration(self, engine: Any, prepared: Any) -> Any:
        rest = prepared if isinstance(prepared, FailedCase) else _or_failure(prepared.case, self._begin, prepared)
        return (lambda: rest) if isinstance(rest, FailedCase) else partial(_or_failure, prepared.case, rest)

    def _begin(self, prepared: PreparedCase) -> Callable[[], Segmented]:
        """Do all that needs a network, and return the rest of the work."""
        case, scan = prepared.case, prepared.scan
        result = CaseResult(case.name, case.patient or case.name, scan.sequences, list(scan.findings), case.visit)
        result.given_as = scan.given_as
        if not self.models:
            return partial(self._measure_given, result, prepared)
        for subset, logits, box in self.predictor.run_networks(prepared, self.choose_subsets(scan.sequences)):
            prediction = cache(partial(self.predictor.to_prediction, prepared, subset, logits, box))
            if prepared.truth:
                self._score(result, prediction())
            if subset == scan.sequences:
                from_all_sequences = prediction
        return lambda: self._measure_predicted(result, from_all_sequences())

    def _measure_given(self, result: CaseResult, prepared: PreparedCase) -> Segmented:
        given, result.mask_source = Prediction.given(prepared), "given"
        assert given is not None
        if prepared.truth:
            self._score(result, given)
        add_measurements(result, given)
        return Segmented(result, given, None)

    def _measure_predicted(self, result: CaseResult, predicted: Prediction) -> Segmented:
        prepared, given = predicted.prepared, Prediction.given(predicted.prepared)
        mask, result.mask_source = (given, "corrected") if given else (predicted, "model")
        result.mask, result.cavity = mask_images(mask, self.scheme)
        result.make_probabilities = partial(probability_images, predicted.logits, predicted.regions, prepared.scan)
        if (brain := prepared.auxiliary.brain) is not None:
            result.brain_mask = image_like(as_in_file(brain, prepared.scan), prepared.scan.header)
        self._add_what_the_model_knows(result, mask)
        add_measurements(result, mask)
        result.findings += doubts(result, self._only_model)
        own = replace(result, findings=[])
        if mask is not predicted:
            own.region_confidence = confidence_of(predicted, self._only_model)
            own.cavity_ml = volumes_ml(predicted.labels, predicted.regions).get(CAVITY_REGION)
        own.findings += doubts(own, self._only_model)
        return Segmented(result, mask, predicted, own)

    def _score(self, result: CaseResult, prediction: Prediction) -> None:
        predicted, truth, regions = scored_masks(prediction)
        confidence = confidence_of(prediction, self._only_model)
        grid = prediction.prepared.scan.grid
        scores = score_regions(predicted, truth, grid.spacing, regions)
        for region in regions:
            scores[region] |= region_volumes(predicted, truth, region, grid.voxel_ml)
        result.subsets[subset_name(prediction.subset)] = {
            "scores": scores,
            "confidence": fmean(confidence.values()) if confidence else None,
        }

    def _add_what_the_model_knows(self, result: CaseResult, mask: Prediction) -> None:
        used = [member.model for member in self.predictor.members_for(mask.prepared) if member.model]
        result.region_confidence = confidence_of(mask, self._only_model)
        if self._only_model:
            result.expectation = expectation(self._only_model.description, result.sequences)
            result.is_calibrated = bool(self._only_model.calibration)
        result.trained_on = any(model.has_seen(mask.prepared.scan) for model in used)
        if len(used) < len(self.models):
            names = ", ".join(model.folder.name for model in used)
            message = f"It was predicted by {names} alone; the other runs used it."
            result.findings.append(FindingCode.HELD_OUT.finding(message))
        if result.trained_on:
            severity = WARNING if result.subsets else NOTE
            result.findings.append(FindingCode.TRAINED_ON.finding(TRAINED_ON, severity=severity))
        elif result.subsets and any(model.was_chosen_on(mask.prepared.scan) for model in used):
            result.findings.append(FindingCode.VALIDATED_ON.finding(VALIDATED_ON))


def _or_failure(case: Case, step: Callable[..., Outcome], *arguments: object) -> Outcome | FailedCase:
    try:
        return step(*arguments)
    except Exception as error:  # one bad case costs no other
        return FailedCase(case, failure(error))


def failed_result(case: Case, error: Finding) -> CaseResult:
    return CaseResult(case.name, case.patient or case.name, case.sequences, [error, *case.findings], case.visit)
