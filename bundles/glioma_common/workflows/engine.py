"""The one way from a prepared case to its result, which commands and Python calls share."""

from collections.abc import Mapping, Sequence
from functools import partial
from statistics import fmean
from typing import Any

from glioma_common.core.case import Case
from glioma_common.core.finding import NOTE, WARNING, Finding, FindingCode
from glioma_common.core.geometry import fill, resample
from glioma_common.core.labels import TUMOUR, TUMOUR_REGIONS
from glioma_common.core.result import CaseResult
from glioma_common.core.scan import Scan
from glioma_common.core.schemes import SCHEMES
from glioma_common.core.sequences import Subset, subset_name
from glioma_common.errors import one_of
from glioma_common.formats.nifti import image_like
from glioma_common.measure.case import add_measurements
from glioma_common.prediction.calibration import calibrated
from glioma_common.prediction.ensemble import EnsembleInferer, Member
from glioma_common.prediction.evaluator import CaseEvaluator
from glioma_common.prediction.inferer import MirroredInferer, SubsetInferer
from glioma_common.prediction.model import Model
from glioma_common.prediction.postprocess import labels_on, probabilities_on
from glioma_common.prediction.trust import expectation, expected_dice
from glioma_common.prepare.aside import made_brain_mask
from glioma_common.prepare.dataset import failure
from glioma_common.scoring.challenge import score_regions
from glioma_common.scoring.dice import prediction_and_truth
from monai.data import MetaTensor
from nibabel import Nifti1Image

NOT_CALIBRATED = "The model has no calibration, so its confidence is its own opinion, and probably too high."
TRAINED_ON = "The model was trained on this patient, so its mask is better than a new patient's would be."


class SegmentingEngine(CaseEvaluator):
    """Makes a :class:`CaseResult` of each case. A case that has a ``truth`` is scored too, for each subset.

    At ``ITERATION_COMPLETED``, ``state.output`` has the ``case`` and its ``result``. Unless the case failed, it also
    has the ``image`` and the ``pred`` of all its sequences together.

    Args:
        model: the model that predicts, or ``None`` if ready-made masks are scored.
        output_labels: the label scheme of the masks.
        members: the parts of ``model``, if it is an ensemble. A case is scored by those that did not train on it.
        arguments: see :class:`CaseEvaluator`.
    """

    def __init__(
        self, model: Model | None, output_labels: object = "brats2018", members: Sequence[Member] = (), **arguments: Any
    ) -> None:
        super().__init__(**arguments)
        self.model, self.members = model, members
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

    def inferer_for(self, data: Mapping[str, Any]) -> SubsetInferer:
        return EnsembleInferer(self._members_for(data)) if self.members else self.inferer

    def _members_for(self, data: Mapping[str, Any]) -> Sequence[Member]:
        unbiased = [member for member in self.members if "truth" in data and member.model.held_out(data["scan"])]
        return unbiased or self.members

    def _segment(self, data: dict[str, Any]) -> dict[str, Any]:
        subsets = {}
        for prediction in self.predictions(data):
            confidence = self._confidence(prediction)
            if "truth" in data:
                scores = score_regions(*prediction_and_truth(prediction), data["scan"].grid.spacing, data["outlined"])
                mean = fmean(confidence.values()) if confidence else None
                subsets[subset_name(prediction["subset"])] = {"scores": scores, "confidence": mean}
            if prediction["subset"] == data["scan"].sequences:
                whole, whole_confidence = prediction, confidence
        case, scan = data["case"], whole["scan"]
        result = CaseResult(case.name, case.patient or case.name, scan.sequences, list(scan.findings), case.visit)
        result.given_as, result.subsets, output = scan.given_as, subsets, {**whole, "result": result}
        result.mask_source = "given" if self.model is None else "corrected" if "given" in data else "model"
        if self.model:
            self._add_images(result, whole)
            self._add_what_the_model_knows(result, data, self.model)
        if result.mask_source == "corrected":
            output |= {"pred": data["given"], "model_mask": result.mask}
            result.mask = self._mask_image(data["given"], scan)
        else:
            result.region_confidence = whole_confidence
        add_measurements(result, output)
        return output

    def mask_from(self, data: dict[str, Any], subset: Subset, steadied: bool) -> dict[str, Any]:
        """Return a case's data with the ``pred`` of these sequences alone, or with the mask that it was given."""
        if "given" in data:
            return {**data, "pred": data["given"]}
        # The mean of four depends less on how the head lay, which would pass for a change.
        inferer = self.inferer_for(data)
        (prediction,) = self.predict_subsets(data, [subset], MirroredInferer(inferer) if steadied else inferer)
        return prediction

    def _add_images(self, result: CaseResult, prediction: Mapping[str, Any]) -> None:
        scan = prediction["scan"]
        result.mask = self._mask_image(prediction["pred"], scan)
        if (made := made_brain_mask(prediction)) is not None:
            brain = fill(resample(made, scan.file_grid), scan.file_grid)
            result.brain_mask = image_like(brain[0], scan.header)
        if "logits" in prediction:
            result.make_probabilities = partial(_probability_images, prediction["logits"], scan)

    def _mask_image(self, depths: MetaTensor, scan: Scan) -> Nifti1Image:
        return image_like(labels_on(depths, scan.file_grid, self.scheme)[0], scan.header)

    def _confidence(self, prediction: Mapping[str, Any]) -> dict[str, float]:
        if "logits" not in prediction or self.model is None:
            return {}
        expected, calibration = expected_dice(prediction["logits"]), self.model.calibration
        return calibrated(expected, prediction["subset"], calibration) if calibration else expected

    def _add_what_the_model_knows(self, result: CaseResult, data: Mapping[str, Any], model: Model) -> None:
        scan, used = data["scan"], [member.model for member in self._members_for(data)] or [model]
        result.expectation = expectation(model.description, scan.sequences)
        result.is_calibrated = bool(model.calibration)
        result.trained_on = any(each.has_seen(scan) for each in used)
        if len(used) < len(self.members):
            names = ", ".join(each.folder.name for each in used)
            result.findings.append(
                FindingCode.HELD_OUT.finding(f"It was predicted by {names} alone; the rest trained on it.")
            )
        if result.trained_on:
            result.findings.append(
                FindingCode.TRAINED_ON.finding(TRAINED_ON, severity=WARNING if result.subsets else NOTE)
            )
        if not result.is_calibrated:
            result.findings.append(FindingCode.NOT_CALIBRATED.finding(NOT_CALIBRATED))


def failed_result(case: Case, error: Finding) -> CaseResult:
    return CaseResult(case.name, case.patient or case.name, case.sequences, [error, *case.findings], case.visit)


def _probability_images(logits: MetaTensor, scan: Scan) -> dict[str, Nifti1Image]:
    values = fill(probabilities_on(logits, scan.file_grid), scan.file_grid)
    return {region: image_like(values[TUMOUR.channel(region)].clip(0, 1), scan.header) for region in TUMOUR_REGIONS}
