"""The one way from a prepared case to its result, which commands and Python calls share."""

from collections.abc import Mapping
from functools import partial
from statistics import fmean
from typing import Any

from monai.data import MetaTensor
from nibabel import Nifti1Image

from glioma_common.core.case import Case
from glioma_common.core.finding import NOTE, WARNING, Finding, note
from glioma_common.core.geometry import fill, grid_of, resample, resample_depths
from glioma_common.core.labels import REGION_DEPTH, REGIONS, SCHEMES
from glioma_common.core.result import CaseResult
from glioma_common.core.scan import Scan
from glioma_common.core.sequences import subset_name
from glioma_common.errors import one_of
from glioma_common.formats.nifti import image_like
from glioma_common.measure.volumes import volumes_ml
from glioma_common.prediction.calibration import calibrated
from glioma_common.prediction.evaluator import CaseEvaluator
from glioma_common.prediction.model import Model
from glioma_common.prediction.partial import gap_of
from glioma_common.prediction.postprocess import labels_on, probabilities_on
from glioma_common.prediction.trust import expectation, expected_dice
from glioma_common.prepare.dataset import failure
from glioma_common.scoring.challenge import score_regions
from glioma_common.scoring.dice import prediction_and_truth

UNSEEN_SHARE = 0.02  # of the tumour may lie beyond the end of a short T1c
NO_T1C = "No T1c shows the whole tumour, so the enhancing volume is only an estimate."
NOT_CALIBRATED = "The model has no calibration, so its confidence is its own opinion, and probably too high."
TRAINED_ON = "The model was trained on this patient, so its mask is better than a new patient's would be."


class SegmentingEngine(CaseEvaluator):
    """Makes a :class:`CaseResult` of each case. A case that has a ``truth`` is scored too, for each subset.

    At ``ITERATION_COMPLETED``, ``state.output`` has the ``case`` and its ``result``. Unless the case failed, it also
    has the ``image`` and the ``pred`` of all its sequences together.

    Args:
        model: the model that predicts, or ``None`` if ready-made masks are scored.
        output_labels: the label scheme of the masks.
        arguments: see :class:`CaseEvaluator`.
    """

    def __init__(self, model: Model | None, output_labels: object = "brats2018", **arguments: Any) -> None:
        super().__init__(**arguments)
        self.model = model
        self.scheme = one_of("output_labels", output_labels, SCHEMES)

    def process(self, data: dict[str, Any]) -> dict[str, Any]:
        """Return what ``state.output`` holds for a case that a :class:`CaseDataset` has prepared."""
        error = data.get("error")
        try:
            if error is None:
                return self._segment(data)
        except Exception as caught:  # one bad case costs no other
            error = failure(caught)
        return {"case": data["case"], "result": failed_result(data["case"], error)}

    def _iteration(self, engine: Any, batchdata: dict[str, Any]) -> dict[str, Any]:
        return self.process(batchdata)

    def _segment(self, data: dict[str, Any]) -> dict[str, Any]:
        subsets = {}
        for prediction in self.predictions(data):
            confidence = self._confidence(prediction)
            if "truth" in data:
                scores = score_regions(*prediction_and_truth(prediction), data["scan"].grid.spacing)
                mean = fmean(confidence.values()) if confidence else None
                subsets[subset_name(prediction["subset"])] = {"scores": scores, "confidence": mean}
            if prediction["subset"] == data["scan"].sequences:
                whole, whole_confidence = prediction, confidence
        case, scan = data["case"], whole["scan"]
        result = CaseResult(case.name, case.patient or case.name, scan.sequences, list(scan.findings), scan.given_as)
        result.volumes, result.region_confidence, result.subsets = volumes_ml(whole["pred"]), whole_confidence, subsets
        if not result.volumes["WT"]:
            result.findings.append(note("no_tumour", "No tumour was found."))
        if not _t1c_shows_the_tumour(whole):
            result.volumes["ET_estimate"] = result.volumes.pop("ET")
            result.findings.append(note("no_t1c", NO_T1C))
        if self.model:
            self._add_what_the_model_knows(result, scan, self.model)
            result.mask = image_like(labels_on(whole["pred"], scan.file_grid, self.scheme)[0], scan.header)
        if self.model and "brain" in data:
            result.brain_mask = image_like(
                fill(resample(data["brain"], scan.file_grid), scan.file_grid)[0], scan.header
            )
        if "logits" in whole:
            result.make_probabilities = partial(_probability_images, whole["logits"], scan)
        return {**whole, "result": result}

    def _confidence(self, prediction: Mapping[str, Any]) -> dict[str, float]:
        if "logits" not in prediction or self.model is None:
            return {}
        expected, calibration = expected_dice(prediction["logits"]), self.model.calibration
        return calibrated(expected, prediction["subset"], calibration) if calibration else expected

    def _add_what_the_model_knows(self, result: CaseResult, scan: Scan, model: Model) -> None:
        result.expectation, result.is_calibrated = (
            expectation(model.description, scan.sequences),
            bool(model.calibration),
        )
        result.trained_on = not set(scan.fingerprints.values()).isdisjoint(model.description.get("trained_on", []))
        if result.trained_on:
            result.findings.append(Finding("trained_on", WARNING if result.subsets else NOTE, TRAINED_ON))
        if not result.is_calibrated:
            result.findings.append(note("not_calibrated", NOT_CALIBRATED))


def _t1c_shows_the_tumour(data: Mapping[str, Any]) -> bool:
    scan, image = data["scan"], data["image"]
    if "t1c" not in scan.partial:
        return "t1c" in scan.sequences
    tumour = fill(resample_depths(data["pred"], grid_of(image)), grid_of(image))[0] > 0
    return (gap_of(image.as_tensor(), "t1c") & tumour).sum() <= UNSEEN_SHARE * tumour.sum()


def failed_result(case: Case, error: Finding) -> CaseResult:
    return CaseResult(case.name, case.patient or case.name, case.sequences, [error, *case.findings])


def _probability_images(logits: MetaTensor, scan: Scan) -> dict[str, Nifti1Image]:
    values = fill(probabilities_on(logits, scan.file_grid), scan.file_grid)
    return {region: image_like(values[REGIONS.index(region)].clip(0, 1), scan.header) for region in REGION_DEPTH}
