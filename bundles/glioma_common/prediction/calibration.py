"""From the Dice that a model expects of itself to the Dice that it had on patients whom it never saw."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np
from glioma_common.core.labels import TUMOUR_REGIONS
from glioma_common.core.sequences import Subset

FEWEST_PATIENTS = 5
POOR_DICE = 0.5


@dataclass(frozen=True)
class Outcome:
    """One validation mask: by region, the Dice that the model ``expected``, and the ``dice`` that it got."""

    patient: str
    subset: Subset
    expected: dict[str, float]
    dice: dict[str, float]
    absent: tuple[str, ...] = ()  # the regions that the truth lacks
    case: str = ""  # tells a patient's visits apart


def calibrate(outcomes: Sequence[Outcome]) -> dict[str, Any] | None:
    """Fit a line for each region that enough patients have an outline of."""
    scored = {region: [outcome for outcome in outcomes if region in outcome.dice] for region in TUMOUR_REGIONS}
    lines = {region: _line(own, region) for region, own in scored.items() if _patients(own) >= FEWEST_PATIENTS}
    if not lines:
        return None
    return {"patients": _patients(outcomes), **lines, "doubtful_below": _doubt_threshold(outcomes, lines)}


def weakest(by_region: Mapping[str, float]) -> float:
    """Return the regions' mean, or the whole tumour's value if that is lower: empty regions must not hide it."""
    return min(fmean(by_region.values()), by_region.get("WT", 1.0))


def _doubt_threshold(outcomes: Sequence[Outcome], lines: Mapping[str, Any]) -> float:
    """Return the confidence under which poor masks outnumber the others by the most; at least 0.35.

    Of the thresholds within one standard error of that, the lowest is taken. Otherwise one mask can move it far.
    """
    confidence, is_poor = [], []
    for outcome in outcomes:
        if regions := [region for region in lines if region in outcome.dice]:
            confidence.append(weakest(calibrated(outcome.expected, outcome.subset, lines)))
            is_poor.append(weakest({region: outcome.dice[region] for region in regions}) < POOR_DICE)
    thresholds = np.arange(35, 71) / 100
    warned = np.array(confidence) < thresholds[:, None]
    gains = warned @ np.where(is_poor, 1, -1)
    standard_errors = np.sqrt((warned != warned[gains.argmax()]).sum(axis=1))
    return float(thresholds[(gains >= gains.max() - standard_errors).argmax()])


def calibrated(expected: Mapping[str, float], subset: Subset, calibration: Mapping[str, Any]) -> dict[str, float]:
    """Return the Dice to expect of each region that has a calibration."""
    return {
        region: float(np.clip(np.dot(_terms(value, subset), calibration[region]["line"]), 0, 1))
        for region, value in expected.items()
        if region in calibration
    }


def _patients(outcomes: Sequence[Outcome]) -> int:
    return len({outcome.patient for outcome in outcomes})


def _line(outcomes: Sequence[Outcome], region: str) -> dict[str, Any]:
    """Fit a region's line, and test it on each patient by the line that the others give."""
    patients = np.array([outcome.patient for outcome in outcomes])
    terms = np.array([_terms(outcome.expected[region], outcome.subset) for outcome in outcomes])
    dice, held_out = np.array([outcome.dice[region] for outcome in outcomes]), np.empty(len(outcomes))
    for own in (patients == patient for patient in set(patients)):
        held_out[own] = (terms[own] @ _fit(terms[~own], dice[~own])).clip(0, 1)
    figures = {"confidence": held_out.mean(), "dice": dice.mean(), "mean_error": np.abs(held_out - dice).mean()}
    return {
        "line": _fit(terms, dice).round(5).tolist(),
        "held_out": {name: round(float(value), 5) for name, value in figures.items()},
    }


def _terms(expected: float, subset: Subset) -> list[float]:
    # Without T1c, a model is as sure of the core and far less often right.
    return [1.0, expected, float("t1c" not in subset)]


def _fit(terms: np.ndarray, dice: np.ndarray) -> np.ndarray:
    from scipy.optimize import lsq_linear  # slow to import, and inference never needs it

    # The slope stays above 0, so that the order of the cases is kept. Where the data cannot tell, the line is plain.
    prior = 0.1 * np.eye(3)[1:]
    return lsq_linear(np.r_[terms, prior], np.r_[dice, prior @ (0, 1, 0)], ([-np.inf, 0.05, -np.inf], np.inf)).x
