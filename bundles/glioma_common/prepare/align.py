"""Finding where each sequence lies, and which of them show one head."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from nibabel.affines import apply_affine

from glioma_common.core.finding import Finding, note, warning
from glioma_common.core.volume import Volume
from glioma_common.errors import one_of
from glioma_common.prepare.exam import Acquisition, Exam
from glioma_common.prepare.fit import SAME_HEAD, Detail, fit, has_moved
from glioma_common.prepare.preview import Previewer
from glioma_common.prepare.registration import register

GOOD_FIT = 0.08  # no further start is tried
MOVED_MM = 2.0  # the networks are trained to bear less
CLEAR_GAIN = 1.3


@dataclass(frozen=True)
class Pose:
    """One sequence under one placement."""

    placement: np.ndarray
    preview: Volume
    detail: Detail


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
        poses = self._place(sequences, exam.brain and exam.brain.mask)
        for each, pose in poses.items():
            each.placement, each.preview = pose.placement, pose.preview
            if not each.volume.grid.coincides(anchor.volume.grid) and self.registration == "never":
                message = f"{each.name} lies on another grid than {anchor.name}. Registration is off, so it was placed"
                yield warning("placed_by_header", f"{message} by its header alone.", each.file.path)
            elif each.volume.grid.coincides(anchor.volume.grid) and (moved := _displacement(pose)) >= MOVED_MM:
                message = f"{each.name} lay {moved:.0f} mm off {anchor.name}, and was registered to it."
                yield note("moved", message, each.file.path)
        exam.groups = [_same_head(poses)]
        # Those that do not fit the anchor may fit one another, if it is the odd one out.
        while rest := [each for each in sequences if not any(each in group for group in exam.groups)]:
            exam.groups.append(_same_head(self._place(rest, None)) if len(rest) > 1 else rest)

    def _place(self, sequences: Sequence[Acquisition], mask: Volume | None) -> dict[Acquisition, Pose]:
        """Place each sequence on the first."""
        anchor, previewer = sequences[0], Previewer(sequences[0].volume, mask)

        def pose_of(acquisition: Acquisition, placement: np.ndarray) -> Pose:
            preview = previewer(acquisition, placement)
            return Pose(placement, preview, Detail(preview))

        poses = {each: pose_of(each, np.eye(4)) for each in sequences}
        fixed = poses[anchor]
        for each in sequences[1:] if self.registration != "never" and fixed.preview.values.any() else ():
            as_given, given_fit = poses[each], fit(fixed.detail, poses[each].detail)
            shares_grid = self.registration == "auto" and each.volume.grid.coincides(anchor.volume.grid)
            if shares_grid and given_fit >= SAME_HEAD and not has_moved(fixed.detail, as_given.detail):
                continue
            best, best_fit = as_given, -np.inf
            for placement in register(each.volume, fixed.preview, each.needs_mask and mask is not None):
                pose = pose_of(each, placement)
                if (found := fit(fixed.detail, pose.detail)) > best_fit:
                    best, best_fit = pose, found
                if best_fit >= GOOD_FIT:
                    break
            if shares_grid:  # whoever put them on one grid had aligned them, unless this is clearly better
                is_better = best_fit > CLEAR_GAIN * max(given_fit, SAME_HEAD) and _displacement(best) >= MOVED_MM
            else:
                is_better = given_fit < max(CLEAR_GAIN * best_fit, SAME_HEAD)
            poses[each] = best if is_better else as_given
        return poses


def _same_head(poses: dict[Acquisition, Pose]) -> list[Acquisition]:
    """Return the first sequence, and those that fit it or fit one that does."""
    group = list(poses)[:1]
    for member in group:  # which grows meanwhile
        others = [each for each in poses if each not in group]
        group += [each for each in others if fit(poses[member].detail, poses[each].detail) >= SAME_HEAD]
    return group


def _displacement(pose: Pose) -> float:
    """Return how far the placement moves the brain's voxels, on average."""
    points = apply_affine(pose.preview.affine, 4 * np.argwhere(pose.preview.values[::4, ::4, ::4]))
    return float(np.linalg.norm(apply_affine(pose.placement, points) - points, axis=1).mean()) if len(points) else 0.0
