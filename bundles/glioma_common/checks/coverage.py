"""Does each sequence cover the whole brain?"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from glioma_common.core.finding import NOTE, WARNING, Finding, FindingCode
from glioma_common.core.morphology import CUBE, dilate, erode, fill_holes
from glioma_common.core.volume import Volume
from glioma_common.prepare.exam import Acquisition, Exam
from glioma_common.prepare.merge import WHOLE
from glioma_common.prepare.shape import shape_of
from nibabel.affines import apply_affine

NEARLY_WHOLE = 0.9  # stacks of thick slices often end a little short


def check_coverage(exam: Exam) -> Iterator[Finding]:
    previews = {each: each.preview for each in exam.sequences.values() if each.preview}
    if not previews:
        return
    inside = np.logical_or.reduce([preview.values != 0 for preview in previews.values()])
    brain = replace(next(iter(previews.values())), values=inside).cropped()
    if brain is None:
        return
    for each, preview in previews.items():
        each.coverage = _coverage(preview.values != 0, inside)
        if each.coverage < WHOLE:
            each.field_of_view = _share_on_grid(each, brain)
            message = f"{each.name} covers {each.coverage:.0%} of the brain. It was not used for the rest."
            severity = NOTE if each.coverage >= NEARLY_WHOLE else WARNING
            yield FindingCode.PARTIAL_COVERAGE.finding(message, each.file.path, severity)
    if shape_of(brain).is_cut:
        message = "The images cover only a part of the brain. Any tumour outside them is not measured."
        yield FindingCode.PARTIAL_BRAIN.finding(message)


def _coverage(covered: np.ndarray, brain: np.ndarray) -> float:
    gap = brain & ~covered
    if np.count_nonzero(gap) > (1 - WHOLE) * np.count_nonzero(brain):
        # Black ventricles are no gap, nor is a rim where two outlines differ.
        gap = dilate(erode(brain & ~fill_holes(covered), CUBE), CUBE)
    return float(1 - np.count_nonzero(gap) / np.count_nonzero(brain))


def _share_on_grid(acquisition: Acquisition, brain: Volume) -> float:
    grid = acquisition.volume.grid
    places = apply_affine(np.linalg.solve(grid.affine, acquisition.placement @ brain.affine), np.argwhere(brain.values))
    return float(((places >= -0.5) & (places <= np.subtract(grid.shape, 0.5))).all(axis=1).mean())
