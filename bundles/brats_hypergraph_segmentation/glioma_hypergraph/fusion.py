"""The weight of each sequence in each region, when their predictions are fused."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

from glioma_common.core.labels import TUMOUR_REGIONS, regions_in_order
from glioma_common.errors import InputError, one_of
from glioma_common.prediction.calibration import Outcome

FusionWeights = Mapping[str, Mapping[str, float]]

HARMLESS_FALL = 0.002
NEGLIGIBLE = 1e-4  # not 0, so that the sequence is still used if there is no other
LEAST_DICE = 0.05
UNMEASURED = 1e-15  # the weight in a region that the sequence has none for, such as a cavity that was added later


def fusion_weights(dice: Mapping[str, float], regions: Sequence[str], sharpness: float) -> dict[str, float]:
    """Weigh a sequence in each region by a power of its Dice there, so that T1c is not drowned out.

    Its weight is negligible in a region with no Dice, since no validation case showed that it can find that region.
    """
    return {
        region: max(dice[region], LEAST_DICE) ** sharpness if region in dice else NEGLIGIBLE * LEAST_DICE**sharpness
        for region in regions
    }


def checked_rules(rules: Mapping[str, Any]) -> Mapping[str, Any]:
    for name in rules:
        one_of("fusion_rules", name, ("core_within_tumour", "thresholds"))
    for sequence, thresholds in rules.get("thresholds", {}).items():
        if not all(region in TUMOUR_REGIONS and 0 < value < 1 for region, value in thresholds.items()):
            raise InputError(f"--fusion_rules: {sequence} has {thresholds}. Give WT, TC or ET a value between 0 and 1.")
    return rules


def harmed_regions(sequence: str, outcomes: Sequence[Outcome]) -> list[str]:
    """Return the regions in which validation cases' masks from all their sequences get worse with this one."""
    by_case: dict[str, dict[frozenset[str], dict[str, float]]] = defaultdict(dict)
    for outcome in outcomes:
        by_case[outcome.case][frozenset(outcome.subset)] = outcome.dice
    falls: dict[str, list[float]] = defaultdict(list)
    for scores in by_case.values():
        every = max(scores, key=len)
        if sequence in every and every - {sequence} in scores:
            without = scores[every - {sequence}]
            for region in without.keys() & scores[every].keys():
                falls[region].append(without[region] - scores[every][region])
    return [region for region in regions_in_order(falls) if fmean(falls[region]) > HARMLESS_FALL]
