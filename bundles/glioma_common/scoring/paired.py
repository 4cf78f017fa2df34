"""Two evaluations' differences, patient by patient."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from itertools import product
from typing import Any

import numpy as np
from glioma_common.core.labels import REGION_LABELS, TUMOUR_REGIONS
from glioma_common.core.sequences import in_table_order, subset_name
from glioma_common.scoring.challenge import METRICS
from glioma_common.scoring.table import FULLEST
from scipy import stats

COLUMNS = ("modalities", "region", "metric", "n", "a", "b", "difference", "low", "high", "p")
MEAN = "mean"
EXACT_UP_TO = 14  # patients. With more, 2 ** EXACT_UP_TO sign patterns are drawn at random

Scores = Mapping[tuple[str, str], np.ndarray]  # by case and subset: (regions, metrics), NaN if not outlined


def paired_table(a: Scores, b: Scores, pairs: Collection[tuple[str, str]], patients: Mapping[str, str]) -> list[dict]:
    """Return a row of ``COLUMNS`` for each subset, region and metric, and for the means over subsets and regions.

    A patient counts once, with the mean of their visits. The subset ``FULLEST`` is in no mean.
    """
    visits: dict[str, dict[str, list[np.ndarray]]] = defaultdict(lambda: defaultdict(list))
    for case, subset in sorted(pairs):
        both = np.stack([a[case, subset], b[case, subset]])
        visits[subset][patients[case]].append(np.where(np.isnan(both).any(axis=0), np.nan, both))
    names = [*map(subset_name, in_table_order(tuple(name.split("+")) for name in visits if name != FULLEST))]
    means = {name: {patient: _mean(own, axis=0) for patient, own in visits[name].items()} for name in visits}
    subsets = defaultdict(list)
    for name in names:
        for patient, mean in means[name].items():
            subsets[patient].append(mean)
    means[MEAN] = {patient: _mean(own, axis=0) for patient, own in subsets.items()}
    shown = (name for name in (*names, MEAN, FULLEST) if means.get(name))
    return [row for name in shown for row in _rows(name, np.stack(list(means[name].values())))]


def _mean(scores: Any, axis: int) -> np.ndarray:
    return np.ma.masked_invalid(scores).mean(axis=axis).filled(np.nan)


def _rows(subset: str, scores: np.ndarray) -> Iterator[dict[str, Any]]:
    """``scores`` is ``(patients, 2, regions, metrics)``. A region's row is of the patients who have it."""
    by_region = dict(zip(REGION_LABELS, np.moveaxis(scores, 2, 0), strict=True))
    for region, own in (by_region | {MEAN: _mean(scores[:, :, : len(TUMOUR_REGIONS)], axis=2)}).items():
        a, b = own[~np.isnan(own[:, 0, 0])].swapaxes(0, 1)
        if not len(a):
            continue
        figures = {"a": a.mean(axis=0), "b": b.mean(axis=0), "difference": (b - a).mean(axis=0)}
        if len(a) > 1:
            margin = stats.t.ppf(0.975, len(a) - 1) * stats.sem(b - a)
            figures |= {"low": figures["difference"] - margin, "high": figures["difference"] + margin}
            figures["p"] = sign_flip_p(b - a)
        for column, metric in enumerate(METRICS):
            row = {name: float(values[column]) for name, values in figures.items()}
            yield {"modalities": subset, "region": region, "metric": metric, "n": len(a), **row}


def sign_flip_p(differences: np.ndarray) -> np.ndarray:
    """Return for each column how often a mean lies as far from 0 if each patient's A and B may be swapped."""
    count = len(differences)
    if count <= EXACT_UP_TO:
        signs = np.array(list(product((1, -1), repeat=count)))
    else:
        signs = np.random.default_rng(0).choice((1, -1), (2**EXACT_UP_TO, count))
        signs[0] = 1  # the observed signs count as one of the patterns
    sums = np.abs(signs @ differences)
    return (sums >= sums[0] - 1e-9).mean(axis=0)
