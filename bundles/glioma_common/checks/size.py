"""Does each stripped sequence have the size and shape of a brain? If not, its header has lost the voxel size."""

from collections.abc import Iterator

from glioma_common.core.finding import Finding, FindingCode
from glioma_common.prepare.exam import Exam
from glioma_common.prepare.shape import shape_of


def check_size(exam: Exam) -> Iterator[Finding]:
    given = exam.brain if exam.brain and not exam.brain.is_automatic else None
    for each in exam.sequences.values():
        if each.needs_mask and not (given and given.mask.grid.coincides(each.volume.grid)):
            continue  # a head is judged when it is stripped, or by how it matches the one that was
        shape = shape_of(given.mask if given else each.volume)
        if shape.is_too_flat or not shape.has_human_size:
            voxel = " × ".join(f"{side:.2g}" for side in each.volume.grid.spacing)
            cause = f"The brain in {each.name} measures {shape}, which is not a human brain's size or shape."
            yield exam.leave_out(
                each, FindingCode.WRONG_VOXEL_SIZE, f"{cause} Its voxel size, {voxel} mm, may be wrong."
            )
