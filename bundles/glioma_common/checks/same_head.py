"""Are all sequences of one head, and aligned?"""

from collections.abc import Iterator

from glioma_common.core.finding import Finding, FindingCode
from glioma_common.errors import InputError
from glioma_common.prepare.exam import Acquisition, Exam


def check_same_head(exam: Exam) -> Iterator[Finding]:
    """Keep the largest group of sequences that fit one another."""
    in_use = list(exam.sequences.values())
    groups = [kept for group in exam.groups if (kept := [each for each in group if each in in_use])]
    if len(groups) < 2:
        return
    main, *others = sorted(groups, key=len, reverse=True)
    strangers = [each for group in others for each in group]
    if not exam.has_anatomy:
        for each in (each for each in strangers if not each.volume.grid.coincides(main[0].volume.grid)):
            message = f"Poor registration of {each.name} to {main[0].name}. Look at the mask."
            yield FindingCode.POOR_REGISTRATION.finding(message, each.file.path)
        return
    if len(others[0]) == len(main) and not (exam.is_one_study or exam.is_trusted):
        raise InputError(
            f"{_names(main)} and {_names(others[0])} do not show the same head, and nothing says which is this "
            "patient's. Remove the wrong file, or choose with --modalities.",
            others[0][0].file.path,
            FindingCode.OTHER_HEAD,
        )
    for each in strangers:
        cause = f"{each.name} does not fit {_names(main)}: it is of another patient, or cannot be aligned."
        yield exam.leave_out(each, FindingCode.OTHER_HEAD, cause)


def _names(group: list[Acquisition]) -> str:
    return ", ".join(each.name for each in group)
