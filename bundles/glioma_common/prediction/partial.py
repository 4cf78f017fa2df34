"""Predicting a case in which some sequence covers only a part of the brain. Elsewhere it counts as absent."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from glioma_common.core.box import Box
from glioma_common.core.morphology import CUBE, dilate, erode, fill_holes
from glioma_common.core.sequences import Subset
from glioma_common.prediction.inferer import NO_TUMOUR_LOGIT, SubsetInferer
from scipy import ndimage
from torch import Tensor

FADED_EDGE = 2  # voxels, over which resampling blends a sequence's end into the background


def gap_of(image: Tensor, channel: int) -> np.ndarray:
    """Return where the other sequences of ``image`` ``(channels, X, Y, Z)`` have brain, and this one has none."""
    present = image.cpu().numpy() != 0
    covered = fill_holes(present[channel])
    gap = dilate(erode(present.any(axis=0) & ~covered, CUBE), CUBE)
    return ndimage.maximum_filter(gap, 2 * FADED_EDGE + 1)


def predict_around_gaps(
    inferer: SubsetInferer, image: Tensor, network: Any, subsets: Sequence[Subset], partial: Subset
) -> Iterator[tuple[Subset, Tensor, Box]]:
    """Do as ``inferer.predict`` does, but take each voxel from the sequences that are there at that voxel."""
    if whole := [subset for subset in subsets if set(subset).isdisjoint(partial)]:
        yield from inferer.predict(image, network, whole)
    gaps = {sequence: torch.from_numpy(gap_of(image, inferer.channels.index(sequence))) for sequence in partial}
    for subset in (subset for subset in subsets if subset not in whole):
        bits = [gaps[sequence] * 2**bit for bit, sequence in enumerate(subset) if sequence in gaps]
        missing = torch.stack(bits).sum(dim=0)
        zones = {
            tuple(sequence for bit, sequence in enumerate(subset) if not code >> bit & 1): missing == code
            for code in missing.unique().tolist()
        }
        parts = list(inferer.predict(image, network, [present for present in zones if present]))
        stitched = torch.full((len(parts[0][1]), *image.shape[1:]), NO_TUMOUR_LOGIT)
        for present, logits, box in parts:
            part = stitched[:, *box.slices]
            part.copy_(torch.where(zones[present][box.slices], logits.float().cpu(), part))
        yield subset, stitched, Box.whole(image.shape[1:])
