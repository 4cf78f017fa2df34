"""Does each file hold what its role should?"""

from collections.abc import Iterator

import numpy as np
from glioma_common.core.finding import Finding, FindingCode
from glioma_common.core.labels import CORE, LabelMap
from glioma_common.formats.nifti import ImageFile
from glioma_common.prepare.exam import Exam

FEW_VALUES = 6


def check_values(exam: Exam) -> Iterator[Finding]:
    for sequence, each in exam.sequences.items():
        # A thin sample settles it for any real image.
        if len(np.unique(each.volume.values[::5, ::5, ::5])) <= FEW_VALUES:
            levels = np.count_nonzero(np.unique(each.volume.values))
            if levels < FEW_VALUES:
                intensities = "one intensity" if levels == 1 else f"{levels} intensities"
                cause = f"{each.name} has only {intensities}, so it is a mask and not a {sequence} image."
                yield exam.leave_out(each, FindingCode.FEW_INTENSITIES, cause)
    for role, label_map in exam.label_maps.items():
        yield from _check_labels(label_map, exam.drawn[role])


def _check_labels(label_map: LabelMap[np.ndarray], file: ImageFile) -> Iterator[Finding]:
    labels = label_map.values
    if (
        file.segments is None
        and len(label_map.outlined) > 1
        and 0 < np.count_nonzero(labels == CORE) == np.count_nonzero(labels)
    ):
        message = f"{file.path.name} has only one label, which was read as core. It may be the whole tumour."
        yield FindingCode.SINGLE_LABEL.finding(message, file.path)
