"""Are the sequences different images of one head?"""

from collections.abc import Iterator
from itertools import chain, combinations, product

import numpy as np
from glioma_common.core.finding import Finding, FindingCode
from glioma_common.errors import InputError
from glioma_common.prepare.exam import Acquisition, Exam

# The share of two outlines' union that they have in common. One patient's had 0.98 or more, and two in one atlas 0.90.
SAME_OUTLINE = 0.97


def check_same_head(exam: Exam) -> Iterator[Finding]:
    """Keep one of two equal images, and the largest group of sequences that match one another."""
    for one, other in combinations(exam.sequences.values(), 2):
        if one.fingerprint == other.fingerprint and other in exam.sequences.values():
            cause = f"{other.name} has the same voxels as {one.name}, so one of them is the wrong file."
            yield exam.leave_out(other, FindingCode.SAME_VOXELS, cause)
    groups = [kept for group in exam.groups if (kept := [each for each in group if each in exam.sequences.values()])]
    heads: list[list[Acquisition]] = []
    for group in sorted(groups, key=len, reverse=True):
        head = next((head for head in heads if any(_have_one_outline(*pair) for pair in product(head, group))), None)
        if head is None:
            heads.append(group)
            continue
        for each in group:
            message = f"{each.name} has the same outline as {_names(head)}, but the details match poorly."
            yield FindingCode.POOR_MATCH.finding(
                f"{message} It was used, and may be blurred or slightly shifted.", each.file.path
            )
        head += group
    if len(heads) < 2:
        return
    largest, *mismatched = sorted(heads, key=len, reverse=True)
    exam.is_evenly_split = len(mismatched[0]) == len(largest)
    if exam.is_evenly_split and not (exam.is_one_study or exam.is_trusted):
        raise InputError(
            f"{_names(largest)} and {_names(mismatched[0])} do not show the same head, and it is not clear which is "
            "this patient's. Remove the wrong file, or choose with --modalities.",
            mismatched[0][0].file.path,
            FindingCode.OTHER_HEAD,
        )
    for each in chain(*mismatched):
        cause = f"{each.name} does not match {_names(largest)}. It is of another patient, or cannot be aligned."
        yield exam.leave_out(each, FindingCode.OTHER_HEAD, cause)


def _have_one_outline(first: Acquisition, second: Acquisition) -> bool:
    """Two brains that came stripped by one mask are one patient's."""
    if first.needs_mask or second.needs_mask or first.preview is None or second.preview is None:
        return False
    if not first.volume.grid.coincides(second.volume.grid) or first.volume.values.all():
        return False
    one, other = first.preview.values != 0, second.preview.values != 0
    return bool(np.count_nonzero(one & other) > SAME_OUTLINE * np.count_nonzero(one | other))


def _names(group: list[Acquisition]) -> str:
    return ", ".join(each.name for each in group)
