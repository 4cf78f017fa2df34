"""The table of subsets, with bootstrap intervals over patients."""

import warnings
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import product
from statistics import fmean
from typing import Any

import numpy as np
from glioma_common.core.labels import CAVITY_REGION
from glioma_common.core.result import CaseResult
from glioma_common.core.sequences import SEQUENCES, SUBSETS, channels_for, display_name, in_table_order, subset_name
from glioma_common.scoring.challenge import METRICS

TABLE_REGIONS = ("ET", "TC", "WT")  # the papers' order
RESAMPLES = 2000
FULLEST = "fullest"  # in the place of a subset: each case's mask from its most sequences
_REGIONS = (*TABLE_REGIONS, CAVITY_REGION)
TITLES = {
    "dice": "Dice (%)",
    "hd95": "HD95 (mm)",
    "lesion_dice": "Lesion-wise Dice (%)",
    "lesion_hd95": "Lesion-wise HD95 (mm)",
}


def scored_subsets(results: Sequence[CaseResult]) -> list[str]:
    subsets = (tuple(name.split("+")) for result in results for name in result.subsets)
    return list(map(subset_name, in_table_order(subsets)))


def sequence_columns(row_names: Iterable[str]) -> dict[str, str]:
    """Return the heading of each sequence that a table of these subsets has a column for."""
    sequences = (sequence for name in row_names if name != "mean" for sequence in name.split("+"))
    return {sequence: display_name(sequence) for sequence in channels_for(sequences)}


def shown_regions(rows: Sequence[dict[str, Any]]) -> tuple[str, ...]:
    """The cavity is no tumour, so it is not in the mean. It follows that, if any case scores it."""
    return (*TABLE_REGIONS, "mean", CAVITY_REGION) if f"dice_{CAVITY_REGION}" in rows[-1] else (*TABLE_REGIONS, "mean")


def columns(rows: Sequence[dict[str, Any]]) -> list[str]:
    tumour, cavity = shown_regions(rows)[:4], shown_regions(rows)[4:]
    figures = [f"{metric}_{region}" for regions in (tumour, cavity) for metric in METRICS for region in regions]
    counts = [f"n_{region}" for region in (*TABLE_REGIONS, *cavity)]
    return ["modalities", "n", *(f"{figure}{end}" for figure in figures for end in ("", "_low", "_high")), *counts]


def bootstrap_weights(patients: int) -> np.ndarray:
    """Return how often each patient is drawn, in each of the seeded resamples."""
    return np.random.default_rng(0).multinomial(patients, np.full(patients, 1 / patients), RESAMPLES)


def subset_table(results: Sequence[CaseResult]) -> list[dict[str, Any]]:
    """Return a row for each subset, and one for the mean of the subsets that have cases.

    A region's figures are of the cases that outline it. A patient's visits are resampled together, and one patient
    gives no interval.
    """
    names = scored_subsets(results)
    if len(sequence_columns(names)) == len(SEQUENCES):  # the papers' 15 rows, whichever have cases
        names = list(map(subset_name, SUBSETS))
    patients = {key: index for index, key in enumerate(dict.fromkeys(each.patient.casefold() for each in results))}
    sums = np.zeros((len(patients), len(names), len(_REGIONS), len(METRICS)))
    counts = np.zeros((*sums.shape[:3], 1))
    for result in results:
        for name, scored in result.subsets.items():
            for region, scores in scored["scores"].items():
                place = patients[result.patient.casefold()], names.index(name), _REGIONS.index(region)
                sums[place] += [scores[metric] for metric in METRICS]
                counts[place] += 1

    weights = np.vstack([np.ones(len(patients)), bootstrap_weights(len(patients))])  # first the cohort itself
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # what has no cases has no mean
        means = np.tensordot(weights, sums, 1) / np.tensordot(weights, counts, 1)
        means = np.concatenate([means, np.nanmean(means[:, :, : len(TABLE_REGIONS)], axis=2, keepdims=True)], axis=2)
        means = np.concatenate([means, np.nanmean(means, axis=1, keepdims=True)], axis=1)
        low, high = np.nanpercentile(means[1:], [2.5, 97.5], axis=0)

    rows = []
    for line, name in enumerate([*names, "mean"]):
        cases = [(result, regions) for result in results if (regions := _scored_regions(result, name))]
        row: dict[str, Any] = {"modalities": name, "n": len(cases)}
        for (block, region), (column, metric) in product(enumerate((*_REGIONS, "mean")), enumerate(METRICS)):
            own = [result.patient.casefold() for result, regions in cases if region in (*regions, "mean")]
            figure, place = f"{metric}_{region}", (line, block, column)
            if own:
                row |= {figure: float(means[0][place]), f"n_{region}": len(own)}
            if len(set(own)) > 1:
                row |= {f"{figure}_low": float(low[place]), f"{figure}_high": float(high[place])}
        rows.append(row)
    return rows


def _scored_regions(result: CaseResult, row: str) -> set[str]:
    return {region for name, scored in result.subsets.items() if row in (name, "mean") for region in scored["scores"]}


def format_figure(row: dict[str, Any], figure: str) -> tuple[str, str]:
    """Return a figure and its interval as text, Dice in per cent."""
    scale = 100 if "dice" in figure else 1
    value = f"{scale * row[figure]:.1f}" if figure in row else "–"
    ends = [f"{scale * row[key]:.1f}" for key in (f"{figure}_low", f"{figure}_high") if key in row]
    return value, "–".join(ends)


def markdown_table(rows: list[dict[str, Any]], metric: str) -> str:
    sequences = sequence_columns(row["modalities"] for row in rows)
    regions = shown_regions(rows)
    headings = ["n", *(region.replace("mean", "Mean") for region in regions)]
    lines = [[*sequences.values(), *headings], [":-:"] * len(sequences) + ["--:"] * len(headings)]
    for row in rows:
        dots = ["●" if sequence in row["modalities"].split("+") else "○" for sequence in sequences]
        figures = (format_figure(row, f"{metric}_{region}") for region in regions)
        cells = [f"{value} ({interval})" if interval else value for value, interval in figures]
        first = ["Mean", *[""] * (len(dots) - 1)] if row["modalities"] == "mean" else dots
        lines.append([*first, str(row["n"]), *cells])
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def markdown_tables(rows: list[dict[str, Any]], remarks: Sequence[str]) -> str:
    legend = (
        "● present, ○ missing. n is the number of cases. In brackets: the 95% confidence interval (bootstrap over "
        "patients). In the last row, each subset has the same weight, however few cases it has, as in the papers."
    )
    sections = [f"## {title}\n\n{markdown_table(rows, metric)}" for metric, title in TITLES.items()]
    return "\n".join([*(f"{remark}\n" for remark in (*remarks, legend)), *sections])


def mean_dice(scored: dict[str, Any]) -> float:
    return fmean(scores["dice"] for region, scores in scored["scores"].items() if region in TABLE_REGIONS)


def confidence_ranking(results: Sequence[CaseResult]) -> tuple[float, float] | None:
    """Return Spearman's ρ of confidence with true Dice: over all masks, and its mean within a subset."""
    from scipy.stats import spearmanr  # slow to import, and inference never needs it

    pairs = defaultdict(list)
    for result in results:
        for name, scored in result.subsets.items():
            if scored["confidence"] is not None:
                pairs[name].append((scored["confidence"], mean_dice(scored)))
    varied = [found for found in pairs.values() if len(found) > 2 and np.ptp(found, axis=0).all()]
    if not varied:
        return None
    overall = spearmanr(np.concatenate(list(pairs.values()))).statistic
    return float(overall), fmean(spearmanr(found).statistic for found in varied)
