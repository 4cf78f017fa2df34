"""Rigid registration of two visits."""

from pathlib import Path

import numpy as np
from glioma_common.core.box import Box
from glioma_common.core.geometry import grid_of
from glioma_common.core.sequences import in_order
from glioma_common.core.volume import Volume
from glioma_common.prepare.align import align_brains
from glioma_common.prepare.exam import REFERENCE_ORDER
from glioma_common.prepare.prepared import PreparedCase


def align_visits(earlier: PreparedCase, later: PreparedCase) -> tuple[np.ndarray, float]:
    """Return the rigid map from the later visit's positions to the earlier one's, and how well they then fit."""
    shared = [sequence for sequence in earlier.scan.sequences if sequence in later.scan.sequences]
    whole = [sequence for sequence in shared if sequence not in (*earlier.scan.partial, *later.scan.partial)]
    brains = []
    for visit in (earlier, later):
        sequence = in_order(whole or shared or visit.scan.sequences, REFERENCE_ORDER)[0]
        values = visit.image.as_tensor()[visit.scan.channels.index(sequence)].numpy()
        raised = (values - values.min()) * (values != 0)  # a normalised brain is as bright as its background
        brains.append(Volume(Path(), grid_of(visit.image), Box.whole(values.shape), raised))
    return align_brains(*brains)
