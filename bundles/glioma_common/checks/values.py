"""Does each file hold what its role should?"""

from collections.abc import Iterator
from itertools import combinations
from pathlib import Path

import numpy as np

from glioma_common.core.case import LABEL
from glioma_common.core.finding import Finding, warning
from glioma_common.core.labels import CORE
from glioma_common.errors import InputError
from glioma_common.prepare.exam import Exam

FEW_VALUES = 6


def check_values(exam: Exam) -> Iterator[Finding]:
    for sequence, volume in exam.volumes.items():
        path = volume.path
        # A thin sample settles it for any real image.
        if len(np.unique(volume.values[::5, ::5, ::5])) <= FEW_VALUES:
            levels = np.count_nonzero(np.unique(volume.values))
            if levels == 1:
                raise InputError(f"{path} has one intensity only, so it is a mask and no {sequence} image.", path)
            if levels < FEW_VALUES:
                yield warning("few_intensities", f"{path.name} has only {levels} intensities. Is it a label map?", path)
    for first, second in combinations(exam.volumes, 2):
        if exam.fingerprints[first] == exam.fingerprints[second]:
            message = f"{first} and {second} have the same voxels, so one of them is probably the wrong file."
            yield warning("same_voxels", message, exam.volumes[second].path)
    if exam.depths is not None:
        yield from check_labels(exam.depths, exam.files[LABEL].path)


def check_labels(depths: np.ndarray, path: Path) -> Iterator[Finding]:
    if 0 < np.count_nonzero(depths == CORE) == np.count_nonzero(depths):
        message = f"{path.name} has one label only, which its scheme takes as core. Is it a mask of the whole tumour?"
        yield warning("single_label", message, path)
