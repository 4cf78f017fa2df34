"""Do the sequences that were moved now fit the reference?"""

from collections.abc import Iterator
from statistics import fmean

import numpy as np

from glioma_common.core.box import move
from glioma_common.core.finding import Finding, warning
from glioma_common.core.volume import Volume
from glioma_common.prepare.exam import Exam
from glioma_common.prepare.registration import WORKING_SPACING_MM

MIN_OVERLAP = 0.9
NUDGE_MM = 6.0
# Of 39 aligned pairs of BraTS sequences, nearly all had over 1.7; 6 mm off, or of two patients, none had over 1.55.
MIN_SHARPNESS = 1.6


def check_alignment(exam: Exam) -> Iterator[Finding]:
    reference = exam.volumes[exam.reference]
    for volume in (exam.volumes[sequence] for sequence in exam.placements):
        overlap, sharpness = measure_fit(volume, reference)
        if overlap < MIN_OVERLAP or sharpness < MIN_SHARPNESS:
            yield warning(
                "poor_registration",
                f"Poor registration of {volume.path.name} to {reference.path.name} (overlap {overlap:.2f}, "
                f"sharpness {sharpness:.1f}). Check that they are one patient's, and look at the mask.",
                volume.path,
            )


def measure_fit(aligned: Volume, fixed: Volume) -> tuple[float, float]:
    """Return the overlap and the sharpness of two volumes on one grid.

    The overlap is the smaller one's share inside the other. The sharpness is their mutual information over what is
    left of it after a nudge: its level differs too much between patients and sequences to say anything by itself.
    """
    values = move(aligned.values, aligned.box, fixed.box)
    smaller = min(np.count_nonzero(aligned.values), np.count_nonzero(fixed.values))
    overlap = np.count_nonzero((values != 0) & (fixed.values != 0)) / smaller
    thinned = tuple(slice(None, None, max(round(WORKING_SPACING_MM / side), 1)) for side in fixed.grid.spacing)
    nudged = [
        _shared_information(
            np.roll(values, sign * max(round(NUDGE_MM / side), 1), axis)[thinned], fixed.values[thinned]
        )
        for axis, side in enumerate(fixed.grid.spacing)
        for sign in (-1, 1)
    ]
    return (float(overlap), _shared_information(values[thinned], fixed.values[thinned]) / max(fmean(nudged), 1e-9))


def _shared_information(first: np.ndarray, second: np.ndarray) -> float:
    """Return mutual information over joint entropy, where both have brain."""
    both = (first != 0) & (second != 0)
    if both.sum() < 100:
        return 0.0
    pairs = first[both], second[both]
    joint = np.histogram2d(*pairs, bins=24, range=[np.percentile(side, [0.5, 99.5]) for side in pairs])[0]
    return (_entropy(joint.sum(axis=0)) + _entropy(joint.sum(axis=1))) / max(_entropy(joint), 1e-9) - 1


def _entropy(counts: np.ndarray) -> float:
    shares = counts[counts > 0] / counts.sum()
    return float(-(shares * np.log(shares)).sum())
