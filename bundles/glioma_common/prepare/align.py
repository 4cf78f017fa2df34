"""Finding where each sequence lies, and which of them show one head."""

import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import itemgetter

import numpy as np
from glioma_common.core.box import Box
from glioma_common.core.finding import Finding, FindingCode
from glioma_common.core.threads import in_parallel
from glioma_common.core.volume import Volume
from glioma_common.errors import auto_always_or_never
from glioma_common.prepare.alignment_score import CLEAR_GAIN, SAME_HEAD, Detail, alignment_score, has_moved
from glioma_common.prepare.exam import Acquisition, Exam, Memo
from glioma_common.prepare.preview import Previewer
from glioma_common.prepare.registration import register
from nibabel.affines import apply_affine

GOOD_SCORE = 0.08  # no further start is tried
SURE_SCORE = 0.25  # no sequence that has moved scores this well
# Two heads' faint match counts if their skulls and scalps match too, which for two patients reached 0.08.
FAINT_SCORE, SAME_SKULL = 0.015, 0.1
MOVED_MM = 2.0  # the networks are trained to tolerate less
SLIGHT_MM = 0.5  # in three of four real pairs, a move under this scored worse than the headers did

ALIGNING_HAS_BEGUN = threading.Event()  # it takes only one core for each sequence, so other work may wait for it


@dataclass(frozen=True)
class Pose:
    """One sequence under one placement."""

    placement: np.ndarray
    preview: Volume
    detail: Detail
    score: float  # of its alignment with the anchor
    has_same_skull: bool = False

    @property
    def is_same_head(self) -> bool:
        return self.score >= SAME_HEAD or self.has_same_skull


class AlignSequences:
    """Gives each sequence its placement and its preview, and the exam its groups. Nothing is resampled yet.

    Args:
        registration: ``auto`` registers the sequences on other grids and those that have moved, ``always`` all of
            them, and ``never`` trusts the headers.
    """

    def __init__(self, registration: object = "auto") -> None:
        self.registration = auto_always_or_never("registration", registration)

    def __call__(self, exam: Exam) -> Iterator[Finding]:
        ALIGNING_HAS_BEGUN.set()
        anchor = exam.anchor = exam.brain.source if exam.brain else exam.best_first()[0]
        sequences = sorted(exam.best_first(), key=lambda each: each is not anchor)
        poses = self._place(sequences, exam.brain.mask if exam.brain else None, exam.memo)
        for each, pose in poses.items():
            each.placement, each.preview = pose.placement, pose.preview
            if not each.volume.grid.coincides(anchor.volume.grid) and self.registration == "never":
                message = f"{each.name} lies on another grid than {anchor.name}. Registration is off, so it was placed"
                yield FindingCode.PLACED_BY_HEADER.finding(f"{message} by its header alone.", each.file.path)
            elif each.volume.grid.coincides(anchor.volume.grid) and (moved := _displacement(pose)) >= MOVED_MM:
                message = f"{each.name} was shifted by {moved:.0f} mm against {anchor.name}, and was realigned."
                yield FindingCode.MOVED.finding(message, each.file.path)
        exam.groups = [_same_head(poses)]
        # Those that do not match the anchor may match one another, if the anchor is the wrong file.
        while rest := [each for each in sequences if not any(each in group for group in exam.groups)]:
            exam.groups.append(_same_head(self._place(rest, None, exam.memo)) if len(rest) > 1 else rest)

    def _place(self, sequences: Sequence[Acquisition], mask: Volume | None, memo: Memo) -> dict[Acquisition, Pose]:
        """Place each sequence on the first."""
        anchor = sequences[0]
        key = "anchor", anchor.given_as, anchor.needs_mask, mask is None
        target = memo.recall(key, partial(_Target, anchor.volume, mask, anchor.needs_mask))

        def pose_of(each: Acquisition) -> Pose:
            shares_grid = self.registration == "auto" and each.volume.grid.coincides(anchor.volume.grid)
            place = partial(self._pose, target, each.volume, each.needs_mask and mask is not None, shares_grid)
            return memo.recall((key, each.given_as, each.needs_mask), place)

        return dict(zip(sequences, [target.own, *in_parallel(pose_of, sequences[1:])], strict=True))

    def _pose(self, target: "_Target", volume: Volume, needs_mask: bool, shares_grid: bool) -> Pose:
        given = target.pose_of(volume, np.eye(4), needs_mask)
        if self.registration == "never" or not target.own.preview.values.any():
            return given
        if shares_grid and _is_in_place(target.own, given):
            return given
        best = target.registered(volume, needs_mask) or given
        if needs_mask and given.score < SAME_HEAD and best.score < CLEAR_GAIN * SAME_HEAD:
            # A noisy or blurred brain says little, so the rest of the head decides.
            skull, pose = max(((target.skull_score(volume, each), each) for each in (given, best)), key=itemgetter(0))
            if skull >= SAME_SKULL and pose.score >= FAINT_SCORE:
                return replace(pose, has_same_skull=True)
        if shares_grid:  # whoever put them on one grid had aligned them, unless this is clearly better
            is_better = best.score > CLEAR_GAIN * max(given.score, SAME_HEAD) and _displacement(best) >= MOVED_MM
        elif _displacement(best) < SLIGHT_MM:
            is_better = best.score > given.score
        else:
            is_better = given.score < max(CLEAR_GAIN * best.score, SAME_HEAD)
        return best if is_better else given


class _Target:
    """The image that others are aligned to."""

    def __init__(self, volume: Volume, mask: Volume | None = None, needs_mask: bool = False) -> None:
        self.volume, self.previewer = volume, Previewer(volume, mask)
        preview = self.previewer(volume, np.eye(4), needs_mask)
        self.is_head = needs_mask and mask is not None
        self.brain = Box.around(preview.values != 0) or preview.box
        self.own = Pose(np.eye(4), preview, Detail(preview, self.brain), 1.0)

    def pose_of(self, volume: Volume, placement: np.ndarray, needs_mask: bool = False) -> Pose:
        preview = self.previewer(volume, placement, needs_mask)
        detail = Detail(preview, self.brain)
        return Pose(placement, preview, detail, alignment_score(self.own.detail, detail))

    def skull_score(self, volume: Volume, pose: Pose) -> float:
        """Return the alignment score of the two whole heads."""
        heads = self.previewer(self.volume, np.eye(4)), self.previewer(volume, pose.placement)
        # Black bone is part of the picture here, and no background.
        return alignment_score(*(Detail(replace(head, values=head.values + 1e-6), head.box) for head in heads))

    def registered(self, volume: Volume, needs_mask: bool = False) -> Pose | None:
        """Return the first result of registration that scores well, or else the best."""
        tried, head = [], self.previewer(self.volume, np.eye(4)) if self.is_head else None
        for placement in register(volume, self.own.preview, needs_mask, head):
            tried.append(self.pose_of(volume, placement, needs_mask))
            if tried[-1].score >= GOOD_SCORE:
                break
        return max(tried, key=lambda pose: pose.score, default=None)


def align_brains(moving: Volume, fixed: Volume) -> tuple[np.ndarray, float]:
    """Return the map from positions in one stripped brain to those in another, and its alignment score."""
    target = _Target(fixed)
    given, best = target.pose_of(moving, np.eye(4)), target.registered(moving)
    # Where nothing matches, the headers are all that there is to go by.
    chosen = best if best and best.score > max(given.score, SAME_HEAD) else given
    return chosen.placement, chosen.score


def best_score(moving: Volume, moving_is_head: bool, fixed: Volume, brain: Volume | None, enough: float) -> float:
    """Return how well two images can be aligned within ``brain``, which is needed if ``fixed`` is a head."""
    target = _Target(fixed, brain, brain is not None)
    score = target.pose_of(moving, np.eye(4), moving_is_head).score
    best = target.registered(moving, moving_is_head) if score < enough else None
    return max(score, best.score) if best else score


def _is_in_place(anchor: Pose, pose: Pose) -> bool:
    return pose.score >= SURE_SCORE or (pose.score >= SAME_HEAD and not has_moved(anchor.detail, pose.detail))


def _same_head(poses: dict[Acquisition, Pose]) -> list[Acquisition]:
    """Return the sequences that match the anchor, and those that match one of these."""
    group = [each for each, pose in poses.items() if pose.is_same_head]
    others = (each for each in poses if each not in group)
    return group + [
        each
        for each in others
        if any(alignment_score(poses[member].detail, poses[each].detail) >= SAME_HEAD for member in group[1:])
    ]


def _displacement(pose: Pose) -> float:
    """Return how far the placement moves the brain's voxels, on average."""
    points = apply_affine(pose.preview.affine, 4 * np.argwhere(pose.preview.values[::4, ::4, ::4]))
    return float(np.linalg.norm(apply_affine(pose.placement, points) - points, axis=1).mean()) if len(points) else 0.0
