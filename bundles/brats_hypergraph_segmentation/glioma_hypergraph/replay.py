"""Choosing which slices to keep for later stages."""

import numpy as np

EMPTY_SLICE_HANDICAP = 4  # a slice with tumour is this many times as likely to be kept


def select_by_median(losses: np.ndarray, share: float, groups: np.ndarray | None = None) -> np.ndarray:
    """Return the indices of the ``share`` of samples whose loss is nearest the median.

    With ``groups`` (twice the patient's number, plus 1 for a slice with tumour), each group has its own median and
    its own quota. One median over all slices falls between those with and without tumour, and keeps typical slices of
    neither kind.
    """
    priority = np.empty(len(losses))
    for group in [None] if groups is None else np.unique(groups):
        members = np.arange(len(losses)) if group is None else np.flatnonzero(groups == group)
        deviation = np.abs(losses[members] - np.median(losses[members]))
        ranks = deviation.argsort(kind="stable").argsort()
        handicap = EMPTY_SLICE_HANDICAP if group is not None and group % 2 == 0 else 1
        priority[members] = handicap * (ranks + 0.5) / len(members)
    return np.sort(priority.argsort(kind="stable")[: max(1, round(share * len(losses)))])


def select_evenly(count: int, share: float) -> np.ndarray:
    """Return evenly spaced indices. They do not depend on a model, so Dice on them estimates the whole volume's."""
    kept = max(1, round(share * count))
    return ((np.arange(kept) + 0.5) * count / kept).astype(int)
