"""The one way from a prepared case to its result, which commands and Python calls share."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from monai.data import MetaTensor
from nibabel import Nifti1Image

from glioma_common.core.case import Case
from glioma_common.core.finding import NOTE, WARNING, Finding, warning
from glioma_common.core.geometry import fill
from glioma_common.core.labels import REGION_DEPTH, REGIONS, SCHEMES
from glioma_common.core.result import CaseResult
from glioma_common.core.scan import Scan
from glioma_common.core.sequences import subset_name
from glioma_common.errors import one_of
from glioma_common.formats.nifti import image_like
from glioma_common.measure.volumes import volumes_ml
from glioma_common.prediction.evaluator import CaseEvaluator
from glioma_common.prediction.model import Model
from glioma_common.prediction.postprocess import labels_on, probabilities_on
from glioma_common.prediction.trust import confidence, expectation
from glioma_common.prepare.dataset import failure
from glioma_common.scoring.challenge import score_regions
from glioma_common.scoring.dice import prediction_and_truth

NO_T1C = "Without T1c the enhancing volume is a guess."
TRAINED_ON = "The model was trained on this patient, so its mask is better than a new patient's would be."


class SegmentingEngine(CaseEvaluator):
    """Makes a :class:`CaseResult` of each case. A case that has a ``truth`` is scored too, for each subset.

    At ``ITERATION_COMPLETED``, ``state.output`` has the ``case`` and its ``result``. Unless the case failed, it also has
    the ``image`` and the ``pred`` of all its sequences together.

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
            expected_dice = confidence(prediction["logits"]) if "logits" in prediction else None
            if "truth" in data:
                scores = score_regions(*prediction_and_truth(prediction), data["scan"].grid.spacing)
                subsets[subset_name(prediction["subset"])] = {"scores": scores, "confidence": expected_dice}
            if prediction["subset"] == data["scan"].sequences:
                whole, whole_confidence = prediction, expected_dice
        case, scan = data["case"], whole["scan"]
        result = CaseResult(case.name, case.patient or case.name, scan.sequences, list(scan.findings))
        result.volumes, result.confidence, result.subsets = volumes_ml(whole["pred"]), whole_confidence, subsets
        if not result.volumes["WT"]:
            result.findings.append(warning("no_tumour", "The mask is empty: no tumour was found."))
        if self.model:
            self._add_what_the_model_knows(result, scan, self.model.description)
            result.mask = image_like(labels_on(whole["pred"], scan.file_grid, self.scheme)[0], scan.header)
        if "logits" in whole:
            result.make_probabilities = partial(_probability_images, whole["logits"], scan)
        return {**whole, "result": result}

    def _add_what_the_model_knows(self, result: CaseResult, scan: Scan, description: Mapping[str, Any]) -> None:
        result.expectation = expectation(description, scan.sequences)
        result.trained_on = not set(scan.fingerprints.values()).isdisjoint(description.get("trained_on", []))
        if result.trained_on:
            result.findings.append(Finding("trained_on", WARNING if result.subsets else NOTE, TRAINED_ON))
        if "t1c" not in scan.sequences:
            result.findings.append(Finding("no_t1c", NOTE, NO_T1C))


def failed_result(case: Case, error: Finding) -> CaseResult:
    return CaseResult(case.name, case.patient or case.name, case.sequences, [error, *case.findings])


def _probability_images(logits: MetaTensor, scan: Scan) -> dict[str, Nifti1Image]:
    values = fill(probabilities_on(logits, scan.file_grid), scan.file_grid)
    return {region: image_like(values[REGIONS.index(region)].clip(0, 1), scan.header) for region in REGION_DEPTH}
