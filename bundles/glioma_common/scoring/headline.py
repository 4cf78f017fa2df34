"""The one figure that sums up an evaluation, and that ``compare`` tests."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean

import numpy as np
from glioma_common.core.labels import TUMOUR_REGIONS
from glioma_common.core.result import CaseResult
from glioma_common.scoring.table import bootstrap_weights

HEADLINE = "Mean Dice (%)"


def patient_means(scores: Iterable[tuple[str, str, str, float]]) -> list[float]:
    """Return each patient's mean over their visits, then over subsets, and then over the tumour's regions.

    ``scores`` has a patient, a subset, a region and the Dice, for each mask that was scored.
    """
    visits: dict[str, dict[str, dict[str, list[float]]]] = defaultdict(lambda: defaultdict(lambda: defaultdict(list)))
    for patient, subset, region, dice in scores:
        if region in TUMOUR_REGIONS:
            visits[patient.casefold()][region][subset].append(dice)
    return [fmean(fmean(map(fmean, subsets.values())) for subsets in regions.values()) for regions in visits.values()]


def headline(results: Sequence[CaseResult]) -> str:
    """Return a sentence with the mean Dice. Each patient counts once, however many visits and sequences they have."""
    means = patient_means(
        (result.patient, subset, region, round(scores["dice"], 5))  # as compare reads it from metrics.csv
        for result in results
        for subset, scored in result.subsets.items()
        for region, scores in scored["scores"].items()
    )
    figure = f"{HEADLINE}: {100 * fmean(means):.1f}"
    if len(means) == 1:
        return f"{figure}, in one patient."
    low, high = np.percentile(100 * bootstrap_weights(len(means)) @ means / len(means), [2.5, 97.5])
    return f"{figure} (95% CI {low:.1f} to {high:.1f}), with each of {len(means)} patients counted once."
