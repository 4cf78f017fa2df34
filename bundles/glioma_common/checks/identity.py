"""Does each file show a brain, and the sequence that it is said to be?"""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import permutations

import numpy as np
from glioma_common.checks.classifier import CLASSES, OTHER, brain_slices, classify
from glioma_common.core.finding import NOTE, Finding, FindingCode
from glioma_common.core.percentiles import percentiles
from glioma_common.core.sequences import SEQUENCES, display_name
from glioma_common.core.volume import Volume
from glioma_common.prepare.exam import Acquisition, Exam
from glioma_common.prepare.trials import OTHER_CONTRAST

# The odds, as logarithms, that an image must give.
AGAINST_A_BRAIN = math.log(100)  # real brains gave 13 to 1 at most, under heavy noise
AGAINST_A_NAME = math.log(8)
AGAINST_A_GUESS = {"t1": math.log(2), "t1c": math.log(3)}  # a faint T1c looks like a T1 more often than the reverse
AGAINST_LEAVING_OUT = 0.5  # a file is rather used for what it is than left out
# Sound T1-weighted heads had a signal of 0.24 or more, and subtractions up to 0.14. Stripped, they had 0.40 and 0.22.
LEAST_SIGNAL_OF_T1_HEAD, LEAST_SIGNAL_OF_T1_BRAIN = 0.16, 0.28
LEAST_SIGNAL = 0.08  # of the other sequences, in which only an image of fat is this dark

Scores = Mapping[Acquisition, np.ndarray]  # the logarithm of each class's probability; the last is "no brain"


def check_sequences(exam: Exam) -> Iterator[Finding]:
    """Give each file the role that its image is sure of, or leave it out. In doubt, its name is believed."""
    yield from _check_for_signal(exam)
    previews = {each: each.preview for each in exam.sequences.values() if each.preview}
    if previews:
        scores = {each: exam.memo.recall(id(one), partial(_classified, one))[0] for each, one in previews.items()}
        yield from _check_for_brain(exam, scores)
        yield from _check_roles(exam, scores)


def _classified(preview: Volume) -> tuple[np.ndarray, Volume]:
    return classify([brain_slices(preview.values)])[0], preview  # which keeps its id for as long as it is remembered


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


def _check_for_signal(exam: Exam) -> Iterator[Finding]:
    """In a subtraction, and in the fat image of a Dixon set, the brain is as dark as the air around the head."""
    for sequence, each in exam.sequences.items():
        # A processed brain may have been standardised, and then has values around 0 too.
        is_as_scanned = exam.is_one_study or (each.needs_mask and exam.brain and exam.brain.is_automatic)
        least = LEAST_SIGNAL
        if each.named in OTHER_CONTRAST:
            least = LEAST_SIGNAL_OF_T1_HEAD if each.needs_mask else LEAST_SIGNAL_OF_T1_BRAIN
        if sequence in SEQUENCES and is_as_scanned and not each.is_chosen and _brain_signal(each) < least:
            cause = f"{each.name} has almost no signal in the brain, like a subtraction or a Dixon fat image."
            yield exam.leave_out(each, FindingCode.WRONG_SEQUENCE, cause)


def _brain_signal(head: Acquisition) -> float:
    """Return how far the brain stands out from the air, as a share of how far the brightest tissue does."""
    if head.preview is None or not head.preview.values.any():
        return 1.0  # nothing of it lies in the brain, which other checks report
    sample = head.volume.values[::2, ::2, ::2]
    air = np.median(sample[np.ix_([0, -1], [0, -1])])
    brain = np.median(head.preview.values[head.preview.values != 0])
    return float(abs(brain - air) / max(*percentiles(np.abs(sample - air), 99), 1e-12))


def _check_roles(exam: Exam, scores: Scores) -> Iterator[Finding]:
    given = [each for sequence, each in exam.sequences.items() if sequence in SEQUENCES]
    if not given:
        return
    rows = np.array([scores[each][:-1] for each in given])  # given that it is a brain; only their differences count
    roles = _most_likely_roles(given, rows)
    for each, role, row in zip(given, roles, rows, strict=True):
        seen = each.shows = CLASSES[row.argmax()]
        looks = "none of the four sequences" if seen == OTHER else display_name(seen)
        if role is None:
            shown = f"a second {looks}" if seen in roles else "none of the four sequences"
            cause = f"{each.name} was given as {display_name(each.named)}, but its image shows {shown}."
            is_one_more = each.is_guess and seen in OTHER_CONTRAST and seen in roles  # which many exams have
            yield exam.leave_out(each, FindingCode.WRONG_SEQUENCE, cause, NOTE if is_one_more else None)
        elif role != each.named:
            yield _role_changed(each, role, exam.is_trusted)
        elif each.is_chosen and row.max() - row[CLASSES.index(role)] > AGAINST_A_NAME:
            message = f"{each.name} shows {looks}. It was still used as {display_name(role)}, as --series_roles asks."
            yield FindingCode.SWAPPED_SEQUENCE.finding(message, each.file.path)
    if not exam.is_trusted:
        extras = {sequence: each for sequence, each in exam.sequences.items() if sequence not in SEQUENCES}
        found = dict(zip(roles, given, strict=True))
        exam.sequences = {sequence: found[sequence] for sequence in SEQUENCES if sequence in found} | extras


def _most_likely_roles(given: Sequence[Acquisition], scores: np.ndarray) -> Sequence[str | None]:
    """Assign the roles together, each at most once. A file whose role is ``None`` is left out."""
    names = [each.named for each in given]
    odds = [_odds(each, row, names.count(each.named) > 1) for each, row in zip(given, scores, strict=True)]
    named_surely = [None if each.is_guess else each.named for each in given]

    def likelihood(roles: Sequence[str | None]) -> float:
        total = sum(row[role] for row, role in zip(odds, roles, strict=True))
        # T1 and T1c can look alike, so it matters that swapping their names is one mistake, not two.
        is_swap = {("t1", "t1c"), ("t1c", "t1")} <= set(zip(named_surely, roles, strict=True))
        return total + AGAINST_A_NAME if is_swap else total

    return max(dict.fromkeys(permutations([*SEQUENCES, *[None] * len(given)], len(given))), key=likelihood)


def _odds(each: Acquisition, row: np.ndarray, has_namesake: bool) -> dict[str | None, float]:
    """Weigh each role for a file, and leaving it out, by its image and by what it is said to be."""
    if each.is_chosen:
        return dict.fromkeys((*SEQUENCES, None), -math.inf) | {each.named: 0.0}
    odds: dict[str | None, float] = dict(zip(SEQUENCES, row.tolist(), strict=False))
    unused = [row[CLASSES.index(OTHER)], row.max() - AGAINST_LEAVING_OUT]
    odds[each.named] += AGAINST_A_NAME
    if each.is_guess:
        leeway = AGAINST_A_NAME - AGAINST_A_GUESS[each.named]
        unused += [odds[OTHER_CONTRAST[each.named]], row[CLASSES.index(OTHER)] + leeway]
        odds[OTHER_CONTRAST[each.named]] += leeway
    if has_namesake:  # one of the two is expected to be left over, which is no reason to give it another role
        unused.append(odds[each.named] - 1e-3)
    return odds | {None: max(unused)}


def _role_changed(each: Acquisition, role: str, is_trusted: bool) -> Finding:
    was, shows = display_name(each.named), display_name(role)
    if is_trusted:
        message = f"{each.name} shows {shows}. It was still used as {was}, as --trust_inputs asks."
    elif each.is_guess and role in OTHER_CONTRAST:
        message = f"{each.name} was used as {shows}, because its image looks like a {shows}."
        return FindingCode.CONTRAST_BY_IMAGE.finding(message, each.file.path)
    else:
        message = f"{each.name} was given as {was}, but its image shows {shows}. It was used as {shows}."
    return FindingCode.SWAPPED_SEQUENCE.finding(message, each.file.path)
