"""How far a mask can be trusted."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from statistics import fmean
from typing import Any

import numpy as np
import torch
from glioma_common.core.box import Box
from glioma_common.core.finding import Finding, FindingCode
from glioma_common.core.labels import TUMOUR, TUMOUR_REGIONS
from glioma_common.core.result import CaseResult
from glioma_common.core.sequences import Subset, channels_for, subset_name
from glioma_common.prediction.calibration import POOR_DICE, calibrated, weakest
from glioma_common.prediction.model import Model
from glioma_common.prediction.predictor import Prediction
from scipy import special
from torch import Tensor

NOISE_FLOOR = 0.05  # over a whole brain, smaller probabilities would add up to more than a tumour


def expected_dice(logits: Tensor) -> dict[str, float]:
    """Return the Dice that each region would have if the probabilities of the ``logits`` ``(3, X, Y, Z)`` were true."""
    logits = logits.as_subclass(Tensor)[: len(TUMOUR)]
    box = Box.around((logits.amax(dim=0) > special.logit(NOISE_FLOOR)).numpy()) or Box.whole((1, 1, 1))
    likely = logits[:, *box.slices].flatten(1).sigmoid()
    likely, chosen = likely * (likely > NOISE_FLOOR), likely > 0.5
    overlap = 2 * (likely * chosen).sum(dim=1) / (likely.sum(dim=1) + chosen.sum(dim=1)).clamp(min=1)
    # An empty region scores 1 if it is truly empty, and 0 if not.
    expected = torch.where(chosen.any(dim=1), overlap, 1 - likely.amax(dim=1))
    return {region: float(expected[TUMOUR.channel(region)]) for region in TUMOUR_REGIONS}


def confidence_of(prediction: Prediction, model: Model | None) -> dict[str, float]:
    """Return the Dice to expect of each region, by the model's calibration if it has one."""
    if prediction.logits is None:
        return {}
    expected = {name: value for name, value in expected_dice(prediction.logits).items() if name in prediction.regions}
    return calibrated(expected, prediction.subset, model.calibration) if model and model.calibration else expected


def doubts(result: CaseResult, model: Model | None) -> Iterator[Finding]:
    """Say how far a measured result's confidence can be trusted, and whether it is too low."""
    calibration = model.calibration if model else None
    if not calibration:
        message = "The model has not been calibrated, so its confidence is probably too high."
        yield FindingCode.NOT_CALIBRATED.finding(message)
    if not result.region_confidence:
        return
    if result.cavity_ml:
        message = (
            f"A resection cavity of {result.cavity_ml:.1f} mL was found. Confidence is not calibrated after surgery."
        )
        yield FindingCode.CAVITY.finding(message)
    least, confidence = (calibration or {}).get("doubtful_below", POOR_DICE), weakest(result.region_confidence)
    if confidence < least:
        message = (
            f"This mask may be wrong. Its confidence is {confidence:.2f}, which is under the limit of {least:.2f}."
        )
        yield FindingCode.DOUBTFUL_MASK.finding(message)


def uncertainty(probabilities: Sequence[np.ndarray]) -> np.ndarray:
    """Return each voxel's binary entropy in bits, of its least certain region."""
    doubt = 0.5 - reduce(np.minimum, (np.abs(region - 0.5) for region in probabilities))
    return ((special.entr(doubt) + special.entr(1 - doubt)) / math.log(2)).clip(0, 1)


def expectation(description: Mapping[str, Any], subset: Subset) -> dict[str, Any]:
    """Look up in ``model.json`` the subset's validation Dice, and the absent sequence that adds the most to it."""
    measured = description.get("validation", {}).get("subsets", {})
    own = measured.get(subset_name(subset))
    if own is None:
        return {}
    regions = [region for region in TUMOUR_REGIONS if region in own]
    found = {"validation_n": own["n"], **{f"validation_{region}": own[region] for region in regions}}
    gains = {
        sequence: fmean(larger.get(region, own[region]) - own[region] for region in regions)
        for sequence in channels_for(description.get("sequences", ()))
        if sequence not in subset and (larger := measured.get(subset_name([*subset, sequence])))
    }
    if gains and max(gains.values()) > 0:
        found |= {"most_helpful": max(gains, key=gains.__getitem__), "expected_gain": max(gains.values())}
    return found
