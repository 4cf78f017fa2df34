"""Percentiles of many voxels."""

import numpy as np


def percentiles(values: np.ndarray, *ranks: float) -> list[float]:
    """Do as ``np.percentile`` does, for one or more finite values. One rank at a time is several times faster."""
    ordered, found = values.flatten("K"), []
    for rank in ranks:
        below, share = divmod((len(ordered) - 1) * rank / 100, 1)
        ordered.partition(index := int(below))
        low = float(ordered[index])
        found.append(low + share * (float(ordered[index + 1 :].min()) - low) if share else low)
    return found
