"""Finding where each sequence lies, and which of them show one head."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from glioma_common.core.box import Box
from glioma_common.core.finding import Finding, FindingCode
from glioma_common.core.volume import Volume
from glioma_common.errors import one_of
from glioma_common.prepare.exam import Acquisition, Exam
from glioma_common.prepare.fit import CLEAR_GAIN, SAME_HEAD, Detail, fit, has_moved
from glioma_common.prepare.preview import Previewer
from glioma_common.prepare.registration import register
from nibabel.affines import apply_affine

GOOD_FIT = 0.08  # no further start is tried
SURE_FIT = 0.25  # no sequence that has moved fits this well
MOVED_MM = 2.0  # the networks are trained to bear less


@dataclass(frozen=True)
class Pose:
    """One sequence under one placement."""

    placement: np.ndarray
    preview: Volume
    detail: Detail
    fit: float  # to the anchor


class AlignSequences:
    """Gives each sequence its placement and its preview, and the exam its groups. Nothing is resampled yet.

    Args:
        registration: ``auto`` registers the sequences on other grids and those that have moved, ``always`` all of
            them, and ``never`` trusts the headers.
    """

    def __init__(self, registration: object = "auto") -> None:
        mode = {"true": "always", "false": "never"}.get(str(registration).lower(), registration)
        self.registration = one_of("registration", mode, ("auto", "always", "never"))

    def __call__(self, exam: Exam) -> Iterator[Finding]:
        anchor = exam.anchor = exam.brain.host if exam.brain else exam.by_merit()[0]
        sequences = sorted(exam.by_merit(), key=lambda each: each is not anchor)
        poses = self._place(sequences, exam.brain.mask if exam.brain else None)
        for each, pose in poses.items():
            each.placement, each.preview = pose.placement, pose.preview
            if not each.volume.grid.coincides(anchor.volume.grid) and self.registration == "never":
                message = f"{each.name} lies on another grid than {anchor.name}. Registration is off, so it was placed"
                yield FindingCode.PLACED_BY_HEADER.finding(f"{message} by its header alone.", each.file.path)
            elif each.volume.grid.coincides(anchor.volume.grid) and (moved := _displacement(pose)) >= MOVED_MM:
                message = f"{each.name} lay {moved:.0f} mm off {anchor.name}, and was registered to it."
                yield FindingCode.MOVED.finding(message, each.file.path)
        exam.groups = [_same_head(poses)]
        # Those that do not fit the anchor may fit one another, if it is the odd one out.
        while rest := [each for each in sequences if not any(each in group for group in exam.groups)]:
            exam.groups.append(_same_head(self._place(rest, None)) if len(rest) > 1 else rest)

    def _place(self, sequences: Sequence[Acquisition], mask: Volume | None) -> dict[Acquisition, Pose]:
        """Place each sequence on the first."""
        anchor, previewer = sequences[0], Previewer(sequences[0].volume, mask)

        fixed = previewer(anchor, np.eye(4))
        brain = _box_around(fixed)
        poses = {anchor: Pose(np.eye(4), fixed, Detail(fixed, brain), 1.0)}

        def pose_of(acquisition: Acquisition, placement: np.ndarray) -> Pose:
            preview = previewer(acquisition, placement)
            detail = Detail(preview, brain)
            return Pose(placement, preview, detail, fit(poses[anchor].detail, detail))

        for each in sequences[1:]:
            given = poses[each] = pose_of(each, np.eye(4))
            shares_grid = self.registration == "auto" and each.volume.grid.coincides(anchor.volume.grid)
            if self.registration == "never" or not fixed.values.any():
                continue
            if shares_grid and _is_in_place(poses[anchor], given):
                continue
            placements = register(each.volume, fixed, each.needs_mask and mask is not None)
            best = _first_good(pose_of(each, placement) for placement in placements) or given
            if shares_grid:  # whoever put them on one grid had aligned them, unless this is clearly better
                is_better = best.fit > CLEAR_GAIN * max(given.fit, SAME_HEAD) and _displacement(best) >= MOVED_MM
            else:
                is_better = given.fit < max(CLEAR_GAIN * best.fit, SAME_HEAD)
            poses[each] = best if is_better else given
        return poses


def align_brains(moving: Volume, fixed: Volume) -> tuple[np.ndarray, float]:
    """Return the map from positions in one stripped brain to those in another, and how well they then fit."""
    previewer = Previewer(fixed, None)

    def preview_of(volume: Volume, placement: np.ndarray) -> Volume:
        return Volume(volume.path, previewer.grid, Box.whole(previewer.grid.shape), previewer.sample(volume, placement))

    def pose_of(placement: np.ndarray) -> Pose:
        detail = Detail(preview := preview_of(moving, placement), brain)
        return Pose(placement, preview, detail, fit(target_detail, detail))

    target = preview_of(fixed, np.eye(4))
    target_detail = Detail(target, brain := _box_around(target))
    given, best = pose_of(np.eye(4)), _first_good(map(pose_of, register(moving, target)))
    # Where nothing fits, the headers are all that there is to go by.
    chosen = best if best and best.fit > max(given.fit, SAME_HEAD) else given
    return chosen.placement, chosen.fit


def _is_in_place(anchor: Pose, pose: Pose) -> bool:
    return pose.fit >= SURE_FIT or (pose.fit >= SAME_HEAD and not has_moved(anchor.detail, pose.detail))


def _box_around(preview: Volume) -> Box:
    return Box.around(preview.values != 0) or preview.box


def _first_good(poses: Iterable[Pose]) -> Pose | None:
    """Return the first pose that fits well, or else the best."""
    tried = []
    for pose in poses:
        if pose.fit >= GOOD_FIT:
            return pose
        tried.append(pose)
    return max(tried, key=lambda pose: pose.fit, default=None)


def _same_head(poses: dict[Acquisition, Pose]) -> list[Acquisition]:
    """Return the sequences that fit the anchor, and those that fit one of these."""
    group = [each for each, pose in poses.items() if pose.fit >= SAME_HEAD]
    others = (each for each in poses if each not in group)
    return group + [
        each
        for each in others
        if any(fit(poses[member].detail, poses[each].detail) >= SAME_HEAD for member in group[1:])
    ]


def _displacement(pose: Pose) -> float:
    """Return how far the placement moves the brain's voxels, on average."""
    points = apply_affine(pose.preview.affine, 4 * np.argwhere(pose.preview.values[::4, ::4, ::4]))
    return float(np.linalg.norm(apply_affine(pose.placement, points) - points, axis=1).mean()) if len(points) else 0.0
