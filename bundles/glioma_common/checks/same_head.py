"""Are the sequences different images of one head?"""

from collections.abc import Iterator
from itertools import chain, combinations

from glioma_common.core.finding import Finding, FindingCode
from glioma_common.errors import InputError
from glioma_common.prepare.exam import Acquisition, Exam


def check_same_head(exam: Exam) -> Iterator[Finding]:
    """Keep one of two equal images, and the largest group of sequences that match one another."""
    for one, other in combinations(exam.sequences.values(), 2):
        if one.fingerprint == other.fingerprint and other in exam.sequences.values():
            cause = f"{other.name} has the same voxels as {one.name}, so one of them is the wrong file."
            yield exam.leave_out(other, FindingCode.SAME_VOXELS, cause)
    groups = [kept for group in exam.groups if (kept := [each for each in group if each in exam.sequences.values()])]
    if len(groups) < 2:
        return
    largest, *mismatched = sorted(groups, key=len, reverse=True)
    if len(mismatched[0]) == len(largest) and not (exam.is_one_study or exam.is_trusted):
        raise InputError(
            f"{_names(largest)} and {_names(mismatched[0])} do not show the same head, and nothing says which is this "
            "patient's. Remove the wrong file, or choose with --modalities.",
            mismatched[0][0].file.path,
            FindingCode.OTHER_HEAD,
        )
    for each in chain(*mismatched):
        cause = f"{each.name} does not match {_names(largest)}: it is of another patient, or cannot be aligned."
        yield exam.leave_out(each, FindingCode.OTHER_HEAD, cause)


def _names(group: list[Acquisition]) -> str:
    return ", ".join(each.name for each in group)
