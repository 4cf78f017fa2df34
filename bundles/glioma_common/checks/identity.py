"""Is each file the sequence that it is said to be?"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np
from glioma_common.checks.classifier import CLASSES, NO_ANATOMY, OTHER, brain_slices, classify
from glioma_common.core.finding import NOTE, Finding, FindingCode
from glioma_common.core.sequences import SEQUENCES, display_name
from glioma_common.prepare.exam import Acquisition, Exam
from scipy.optimize import linear_sum_assignment

# The odds, as logarithms, that the image must give against a file's role.
AGAINST_A_NAME = math.log(8)
AGAINST_A_GUESS = math.log(2)
SECOND_COPY = 0.5  # a file is rather used for what it is than left out


def check_sequences(exam: Exam) -> Iterator[Finding]:
    """Give each file the role that its image is sure of, or leave it out. In doubt, its name is believed."""
    given = {each: sequence for sequence, each in exam.sequences.items() if each.preview and sequence in SEQUENCES}
    if given:
        yield from _judge(exam, given)
    else:  # only extra sequences, which the classifier does not know
        previews = [each.preview.values for each in exam.sequences.values() if each.preview]
        exam.has_anatomy = not any(_is_ellipsoid(brain_slices(values)) for values in previews)
    yield from _twins(exam)


def _judge(exam: Exam, given: dict[Acquisition, str]) -> Iterator[Finding]:
    brains = [brain_slices(each.preview.values) for each in given if each.preview]
    scores = classify(brains)
    exam.has_anatomy = _are_real(brains, scores)
    roles = _most_likely_roles(given, scores) if exam.has_anatomy else list(given.values())
    for (each, named), role, score in zip(given.items(), roles, scores, strict=True):
        seen = CLASSES[score.argmax()]
        if role is None:
            looks = "none of the four sequences" if seen in (OTHER, NO_ANATOMY) else f"a second {display_name(seen)}"
            cause = f"{each.name} was given as {display_name(named)}, but its image shows {looks}."
            finding = exam.leave_out(each, FindingCode.WRONG_SEQUENCE, cause)
            # Two unmarked T1 series may well be of one kind.
            yield replace(finding, severity=NOTE) if each.is_guess and seen in ("t1", "t1c") else finding
        elif role != named:
            yield _renamed(each, named, role, exam.is_trusted)
    if not exam.is_trusted:
        extras = {sequence: each for sequence, each in exam.sequences.items() if sequence not in SEQUENCES}
        found = dict(zip(roles, given, strict=True))
        exam.sequences = {sequence: found[sequence] for sequence in SEQUENCES if sequence in found} | extras


def _are_real(brains: Sequence[np.ndarray], scores: np.ndarray) -> bool:
    return bool(scores[:, CLASSES.index(NO_ANATOMY)].min() < math.log(0.01)) and not any(map(_is_ellipsoid, brains))


def _is_ellipsoid(slices: np.ndarray) -> bool:
    """Of a real brain's slices, 2.8% or more lie outside the ellipses that fit them best."""
    outside = []
    for x, y in (np.nonzero(section) for section in slices if np.count_nonzero(section) > 20):
        x, y = x - x.mean(), y - y.mean()
        xx, xy, yy = x @ x / len(x), x @ y / len(x), y @ y / len(x)
        outside.append(np.mean(yy * x * x - 2 * xy * x * y + xx * y * y > 4 * (xx * yy - xy * xy)))
    return bool(outside) and bool(np.mean(outside) < 0.012)


def _most_likely_roles(given: dict[Acquisition, str], scores: np.ndarray) -> Sequence[str | None]:
    """Assign the roles together, each at most once, so that two files that were swapped vouch for one another."""
    as_role = scores[:, : len(SEQUENCES)].copy()
    for row, (each, named) in zip(as_role, given.items(), strict=True):
        row[SEQUENCES.index(named)] += AGAINST_A_NAME
        if each.is_guess:
            row[SEQUENCES.index("t1" if named == "t1c" else "t1c")] += AGAINST_A_NAME - AGAINST_A_GUESS
    as_unused = np.maximum(np.logaddexp(*scores[:, len(SEQUENCES) :].T), scores.max(axis=1) - SECOND_COPY)
    _, columns = linear_sum_assignment(np.c_[as_role, np.repeat(as_unused[:, None], len(given), axis=1)], maximize=True)
    return [SEQUENCES[column] if column < len(SEQUENCES) else None for column in columns]


def _renamed(each: Acquisition, named: str, role: str, is_trusted: bool) -> Finding:
    was, shows = display_name(named), display_name(role)
    if is_trusted:
        message = f"{each.name} shows {shows}. It was used as {was} all the same, as --trust_inputs asks."
        return FindingCode.SWAPPED_SEQUENCE.finding(message, each.file.path)
    if each.is_guess and {named, role} == {"t1", "t1c"}:
        return FindingCode.CONTRAST_BY_IMAGE.finding(f"{each.name} was used as {shows}, by its image.", each.file.path)
    message = f"{each.name} was given as {was}, but its image shows {shows}. It was used as {shows}."
    return FindingCode.SWAPPED_SEQUENCE.finding(message, each.file.path)


def _twins(exam: Exam) -> Iterator[Finding]:
    """One image under two names, of which the classifier did not know the right one."""
    for (first, one), (second, other) in combinations(exam.sequences.items(), 2):
        if one.fingerprint == other.fingerprint:
            message = f"{first} and {second} have the same voxels, so one of them is the wrong file."
            if exam.has_anatomy and other in exam.sequences.values():
                yield exam.leave_out(other, FindingCode.SAME_VOXELS, f"{message[:-1]}, probably {other.name}.")
            elif not exam.has_anatomy:
                yield FindingCode.SAME_VOXELS.finding(message, other.file.path)
