"""An exam's sequences to one image on the reference's grid. Each is resampled once, here."""

from typing import Any

import numpy as np
import torch
from glioma_common.core.box import Box
from glioma_common.core.case import LABEL
from glioma_common.core.geometry import place
from glioma_common.core.labels import LabelMap
from glioma_common.core.sequences import Subset, in_order
from glioma_common.core.volume import regrid
from glioma_common.errors import InputError
from glioma_common.prepare.exam import REFERENCE_ORDER, Acquisition, Exam
from glioma_common.prepare.prepared import AUXILIARY, AuxiliaryImages

WHOLE = 0.98  # of the brain


def reference_of(exam: Exam) -> Acquisition:
    """Return the sequence on whose grid the mask belongs: the first that has room for the whole brain."""
    present = (exam.sequences[sequence] for sequence in in_order(exam.sequences, REFERENCE_ORDER))
    return max(present, key=lambda each: min(each.field_of_view, WHOLE))


def merge(exam: Exam, reference: Acquisition, channels: Subset) -> dict[str, Any]:
    """Return ``image`` and the auxiliary images, with ``label`` and ``truth`` if the exam has a label map."""
    grid = reference.volume.grid

    def towards(acquisition: Acquisition) -> np.ndarray:
        return acquisition.placement @ np.linalg.inv(reference.placement)

    mask = exam.brain.mask.mask_on(grid, towards(exam.brain.source)) if exam.brain else None
    volumes = {}
    for sequence, each in exam.sequences.items():
        volume = each.volume.on_grid(grid, towards(each), mask if each.needs_mask else None)
        if volume is None:
            raise InputError(f"{each.file.path} does not overlap the brain in {reference.file.path}.", each.file.path)
        volumes[sequence] = volume
    box = Box.union(volume.box for volume in volumes.values())
    image = np.zeros((len(channels), *box.shape), dtype=np.float32)
    for sequence, volume in volumes.items():
        image[channels.index(sequence)][volume.box.within(box)] = volume.values
    merged: dict[str, Any] = {"image": place(image, box, grid)}
    files, brain, given = {"image": reference.file}, None, None
    if mask and exam.brain and exam.brain.is_automatic:
        brain = place(mask.values[None].astype(np.uint8), mask.box, grid)
    for role, drawn in exam.label_maps.items():
        file = exam.drawn[role]
        labels = regrid(drawn.values, file.grid, grid, towards(exam.drawn_on(file)), order=0)[None]
        tumour = Box.around(labels[0]) or Box((0, 0, 0), (1, 1, 1), grid.shape)
        tight = place(labels[:, *tumour.slices].copy(), tumour, grid)
        if role == LABEL:
            merged |= {"truth": tight, "label": place(labels[:, *box.slices].copy(), box, grid)}
            files["label"] = file
        else:
            given = LabelMap(tight, drawn.outlined)
    own = reference.file.file_grid
    for key, file in files.items():  # what MONAI's own loader would have noted, and its applications read
        merged[key].meta.update(
            filename_or_obj=str(file.path), spatial_shape=np.array(own.shape), original_affine=torch.tensor(own.affine)
        )
    return merged | {AUXILIARY: AuxiliaryImages(brain=brain, given=given)}
