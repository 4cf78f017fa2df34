"""Keeping only the brain."""

from collections.abc import Iterator

import numpy as np

from glioma_common.core.case import BRAIN_MASK
from glioma_common.core.finding import Finding, warning
from glioma_common.errors import InputError
from glioma_common.prepare.exam import Exam

SMALLEST_BRAIN_ML = 500


class StripSkull:
    """Applies the case's brain mask, if it has one, to every sequence."""

    def __call__(self, exam: Exam) -> Iterator[Finding]:
        if (file := exam.files.get(BRAIN_MASK)) is None:
            return
        mask = exam.on_reference((file.values() >= 0.5).astype(np.uint8), file)
        if (kept_ml := np.count_nonzero(mask) * exam.grid.voxel_ml) < SMALLEST_BRAIN_ML:
            message = f"The brain mask {file.path.name} covers only {kept_ml:.0f} mL. Is it of the whole brain?"
            yield warning("small_brain_mask", message, file.path)
        for sequence, volume in exam.volumes.items():
            if (brain := volume.masked(mask)) is None:
                raise InputError(f"The brain mask {file.path} leaves nothing of {volume.path}.", file.path)
            exam.volumes[sequence] = brain
