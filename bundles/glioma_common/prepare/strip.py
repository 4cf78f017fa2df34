"""Telling the brain from what lies around it."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from glioma_common.core.box import Box, move
from glioma_common.core.case import BRAIN_MASK
from glioma_common.core.finding import Finding, FindingCode
from glioma_common.core.morphology import dilate
from glioma_common.core.percentiles import percentiles
from glioma_common.core.volume import Volume
from glioma_common.errors import InputError, auto_always_or_never
from glioma_common.formats.nifti import ImageFile
from glioma_common.prepare.exam import Acquisition, Brain, Exam
from glioma_common.prepare.shape import LARGEST_BRAIN_ML, shape_of
from glioma_common.prepare.stripper import BrainFinder
from glioma_common.prepare.surface import measure_surface, without_background_noise

STRIPPER_ORDER = ("t1", "t1c", "flair", "t2")  # deepbet was trained on T1
ALREADY_STRIPPED = 0.9  # of the tissue lies in the brain that is found


class StripSkull:
    """Finds the brain once, and marks the sequences that are to be masked with it. The user's own mask wins.

    Args:
        skull_strip: ``auto`` strips the sequences that show a head, ``always`` all, and ``never`` none.
        margin_mm: what is kept around the brain, so that a tumour at its surface stays whole.
        stripper: maps a head to the mask of its brain.
    """

    def __init__(
        self,
        skull_strip: object = "auto",
        margin_mm: float = 2.0,
        stripper: Callable[[Volume], Volume | None] | None = None,
    ) -> None:
        self.skull_strip = auto_always_or_never("skull_strip", skull_strip)
        self.margin_mm, self.stripper = margin_mm, stripper or BrainFinder()

    def warm_up(self) -> None:
        if self.skull_strip != "never" and isinstance(self.stripper, BrainFinder):
            self.stripper.warm_up()

    def __call__(self, exam: Exam) -> Iterator[Finding]:
        if file := exam.drawn.get(BRAIN_MASK):
            exam.brain = Brain(_given_mask(file, exam.is_trusted), exam.drawn_on(file), is_automatic=False)
            for each in exam.sequences.values():
                each.needs_mask = True
            return
        surfaces = {
            each: exam.memo.recall(("surface", each.given_as), partial(measure_surface, each.volume))
            for each in exam.sequences.values()
        }
        for each, surface in surfaces.items():
            each.needs_mask = self.skull_strip == "always" or (self.skull_strip == "auto" and surface.is_head)
            if self.skull_strip == "never" and surface.tissue_ml > LARGEST_BRAIN_ML:
                yield exam.leave_out(
                    each, FindingCode.SKULL, f"{each.name} shows the skull, and --skull_strip is never."
                )
        yield from self._strip_best_head(exam)
        for each in exam.sequences.values():
            if (
                surfaces[each].has_background_noise
                and not each.needs_mask
                and (clean := without_background_noise(each.volume))
            ):
                each.volume = clean
                yield FindingCode.BACKGROUND_CLEARED.finding(
                    f"The noise around the brain in {each.name} was removed.", each.file.path
                )

    def _strip_best_head(self, exam: Exam) -> Iterator[Finding]:
        for head in (each for each in exam.best_first(STRIPPER_ORDER) if each.needs_mask):
            brain = exam.memo.recall(("brain", head.given_as), partial(self.stripper, head.volume))
            shape = shape_of(brain) if brain else None
            if brain is None or shape is None or shape.is_too_flat or not shape.has_human_size:
                size = f": what was found measures {shape}" if shape else ""
                cause = f"No plausible brain was found in {head.name}{size}. Check the image and its voxel size."
                yield exam.leave_out(head, FindingCode.NO_BRAIN, cause)
                if brain is None or not exam.is_trusted:
                    head.needs_mask = False
                    continue
            mask = exam.memo.recall(("mask", head.given_as), partial(_widened, brain, self.margin_mm))
            if self.skull_strip == "auto" and _share_inside(head, mask) > ALREADY_STRIPPED:
                head.needs_mask = False
                continue
            exam.brain = Brain(mask, head, is_automatic=True)
            yield FindingCode.SKULL_STRIPPED.finding(f"The skull was removed, using {head.name}.", head.file.path)
            return


def _given_mask(file: ImageFile, is_trusted: bool) -> Volume:
    inside = file.values() >= 0.5 if file.segments is None else file.stored.max(axis=3) > 0
    mask = Volume(file.path, file.grid, Box.whole(file.grid.shape), inside).cropped()
    if mask is None:
        raise InputError(f"The brain mask {file.path} is empty. Remove it, and one will be made.", file.path)
    shape = shape_of(mask)
    share = shape.volume_ml / (np.prod(file.grid.shape) * file.grid.voxel_ml)
    # A small mask that fills its grid has lost its voxel size, which the check of size reports.
    if not (shape.has_human_size or is_trusted or (share > 0.1 and shape.volume_ml < LARGEST_BRAIN_ML)):
        message = f"The brain mask {file.path} measures {shape}, unlike any brain. Remove it, and one will be made."
        raise InputError(message, file.path, FindingCode.NO_BRAIN)
    return mask


def _widened(mask: Volume, margin_mm: float) -> Volume:
    spacing = np.array(mask.grid.spacing)
    reach = np.floor(margin_mm / spacing + 0.25).astype(int)
    offsets = np.indices(2 * reach + 1).T - reach
    ball = margin_mm + spacing.min() / 4 >= np.linalg.norm(offsets * spacing, axis=-1).T
    box = mask.box.widened(reach)
    return replace(mask, box=box, values=dilate(move(mask.values, mask.box, box), ball))


def _share_inside(head: Acquisition, mask: Volume) -> float:
    strength = np.abs(head.volume.values[::2, ::2, ::2])
    inside = move(mask.values, mask.box, head.volume.box)[::2, ::2, ::2]
    return float(inside[strength > 0.25 * percentiles(strength[inside], 50)[0]].mean()) if inside.any() else 0.0
