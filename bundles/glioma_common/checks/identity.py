"""Does each file show a brain, and the sequence that it is said to be?"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import permutations

import numpy as np
from glioma_common.checks.classifier import CLASSES, OTHER, brain_slices, classify
from glioma_common.core.finding import NOTE, Finding, FindingCode
from glioma_common.core.sequences import SEQUENCES, display_name
from glioma_common.prepare.exam import Acquisition, Exam

# The odds, as logarithms, that an image must give.
AGAINST_A_BRAIN = math.log(100)  # real brains gave 13 to 1 at most, under heavy noise
AGAINST_A_NAME = math.log(8)
AGAINST_A_GUESS = math.log(2)
AGAINST_LEAVING_OUT = 0.5  # a file is rather used for what it is than left out

Scores = Mapping[Acquisition, np.ndarray]  # the logarithm of each class's probability; the last is "no brain"


def check_sequences(exam: Exam) -> Iterator[Finding]:
    """Give each file the role that its image is sure of, or leave it out. In doubt, its name is believed."""
    slices = {each: brain_slices(each.preview.values) for each in exam.sequences.values() if each.preview}
    if slices:
        scores = dict(zip(slices, classify(list(slices.values())), strict=True))
        yield from _check_for_brain(exam, scores)
        yield from _check_roles(exam, scores)


def _check_for_brain(exam: Exam, scores: Scores) -> Iterator[Finding]:
    odds = {each: score[-1] - np.logaddexp.reduce(score[:-1]) for each, score in scores.items()}
    for sequence, each in exam.sequences.items():
        # Images that match one another show the same thing, so a clear one speaks for a noisy one.
        matching = next((group for group in exam.groups if each in group), [each])
        if np.mean([odds[other] for other in matching if other in odds]) > AGAINST_A_BRAIN:
            yield exam.leave_out(each, FindingCode.NO_BRAIN, f"{each.name} does not show a brain.")
        elif odds[each] > 0 and sequence in SEQUENCES:  # the classifier never saw the other sequences
            message = f"A brain can hardly be seen in {each.name}, so it is not certain which sequence it is."
            yield FindingCode.UNCLEAR_IMAGE.finding(message, each.file.path)


def _check_roles(exam: Exam, scores: Scores) -> Iterator[Finding]:
    given = {each: sequence for sequence, each in exam.sequences.items() if sequence in SEQUENCES}
    if not given:
        return
    rows = np.array([scores[each][:-1] for each in given])  # given that it is a brain; only their differences count
    roles = _most_likely_roles(given, rows)
    for (each, named), role, row in zip(given.items(), roles, rows, strict=True):
        seen = CLASSES[row.argmax()]
        if role is None:
            looks = "none of the four sequences" if seen == OTHER else f"a second {display_name(seen)}"
            cause = f"{each.name} was given as {display_name(named)}, but its image shows {looks}."
            finding = exam.leave_out(each, FindingCode.WRONG_SEQUENCE, cause)
            # Two unmarked T1 series may well be of one kind.
            yield replace(finding, severity=NOTE) if each.is_guess and seen in ("t1", "t1c") else finding
        elif role != named:
            yield _role_changed(each, named, role, exam.is_trusted)
    if not exam.is_trusted:
        extras = {sequence: each for sequence, each in exam.sequences.items() if sequence not in SEQUENCES}
        found = dict(zip(roles, given, strict=True))
        exam.sequences = {sequence: found[sequence] for sequence in SEQUENCES if sequence in found} | extras


def _most_likely_roles(given: dict[Acquisition, str], scores: np.ndarray) -> Sequence[str | None]:
    """Assign the roles together, each at most once. A file whose role is ``None`` is left out."""
    odds: list[dict[str | None, float]] = []
    for row, (each, named) in zip(scores, given.items(), strict=True):
        unused = max(row[CLASSES.index(OTHER)], row.max() - AGAINST_LEAVING_OUT)
        odds.append(dict(zip((*SEQUENCES, None), (*row[: len(SEQUENCES)], unused), strict=True)))
        odds[-1][named] += AGAINST_A_NAME
        if each.is_guess:
            odds[-1]["t1" if named == "t1c" else "t1c"] += AGAINST_A_NAME - AGAINST_A_GUESS
    named_surely = [None if each.is_guess else named for each, named in given.items()]

    def likelihood(roles: Sequence[str | None]) -> float:
        total = sum(row[role] for row, role in zip(odds, roles, strict=True))
        # T1 and T1c can look alike, so it matters that swapping their names is one mistake, not two.
        is_swap = {("t1", "t1c"), ("t1c", "t1")} <= set(zip(named_surely, roles, strict=True))
        return total + AGAINST_A_NAME if is_swap else total

    return max(dict.fromkeys(permutations([*SEQUENCES, *[None] * len(given)], len(given))), key=likelihood)


def _role_changed(each: Acquisition, named: str, role: str, is_trusted: bool) -> Finding:
    was, shows = display_name(named), display_name(role)
    if is_trusted:
        message = f"{each.name} shows {shows}. It was still used as {was}, as --trust_inputs asks."
    elif each.is_guess and {named, role} == {"t1", "t1c"}:
        message = f"{each.name} was used as {shows}, because its image shows that."
        return FindingCode.CONTRAST_BY_IMAGE.finding(message, each.file.path)
    else:
        message = f"{each.name} was given as {was}, but its image shows {shows}. It was used as {shows}."
    return FindingCode.SWAPPED_SEQUENCE.finding(message, each.file.path)
