"""Is only the brain left?"""

import math
from collections.abc import Iterator

import numpy as np

from glioma_common.core.finding import Finding, warning
from glioma_common.prepare.exam import Exam

LARGEST_BRAIN_ML = 2300


def check_head(exam: Exam) -> Iterator[Finding]:
    for volume in exam.volumes.values():
        voxels = np.count_nonzero(volume.values)
        if voxels * volume.grid.voxel_ml > LARGEST_BRAIN_ML or voxels > 0.9 * math.prod(volume.grid.shape):
            yield warning(
                "skull",
                f"The skull or background seems to be in {volume.path.name}. The networks expect "
                "skull-stripped images: strip them, or put a brain_mask file beside them.",
                volume.path,
            )
