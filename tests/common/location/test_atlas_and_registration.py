from pathlib import Path

import numpy as np
import pytest
from glioma_common.core.box import Box
from glioma_common.core.grid import Grid
from glioma_common.core.location import LOBES
from glioma_common.core.volume import Volume
from glioma_common.location.atlas import lobes_at
from glioma_common.location.registration import register_to_template
from nibabel.affines import apply_affine

from helpers import refused
from template_patient import AFFINE, SHAPE, TO_MNI, anatomy, ball

LANDMARKS = {
    "frontal": [(35, 45, 20), (25, 25, 20), (38, -18, 55)],  # the second is white matter, the third the hand's area
    "temporal": [(55, -20, -12), (26, -20, -16), (40, -10, -22)],
    "parietal": [(45, -55, 40), (8, -60, 45), (28, -50, 35)],
    "occipital": [(12, -88, 2), (28, -82, 8)],
    "insula": [(38, 4, 0)],
    "deep": [(11, -18, 8), (25, 4, 2), (21, -12, 8)],  # the last is the internal capsule
    "corpus_callosum": [(2, 25, 5), (2, -38, 14)],
    "cerebellum": [(25, -62, -35)],
    "brainstem": [(3, -26, -32)],
}


@pytest.mark.parametrize("side", [-1, 1])
def test_landmarks_lie_in_their_lobes(side):
    for lobe, positions in LANDMARKS.items():
        found = lobes_at(np.multiply(positions, (side, 1, 1)))
        assert [LOBES[index] for index in found] == [lobe] * len(positions)


def register(values, tumour=None, affine=AFFINE):
    brain = Volume(Path(), Grid(SHAPE, affine), Box.whole(SHAPE), values).cropped()
    return register_to_template(brain, (np.zeros(SHAPE, bool) if tumour is None else tumour)[brain.box.slices])


def errors_mm(to_mni):
    positions = apply_affine(AFFINE, np.argwhere(anatomy()))
    return np.linalg.norm(apply_affine(to_mni, positions) - apply_affine(TO_MNI, positions), axis=1)


def test_a_turned_brain_in_another_contrast_is_found_even_without_its_top():
    values = anatomy()
    values = np.where(values > 20, 130 - values, 0)
    values[:, :, -8:] = 0
    assert errors_mm(register(values)).mean() < 3


def test_misleading_anatomy_inside_the_tumour_is_ignored():
    tumour = ball((0, 50, 20), 75)
    values = np.where(tumour, np.roll(anatomy(), -4, axis=1), anatomy())
    assert errors_mm(register(values, tumour)).mean() < 2


@pytest.mark.parametrize(
    ("affine", "slices", "words"),
    [
        (np.diag([1, -1, 1, 1]) @ AFFINE, slice(None), "back to front"),
        (AFFINE @ np.diag([1, 1, 0.6, 1]), slice(None), "voxel size"),
        (AFFINE, slice(12, 22), "only 50 mm"),
    ],
)
def test_a_brain_that_cannot_be_placed_is_refused(affine, slices, words):
    values = np.zeros(SHAPE, np.float32)
    values[:, :, slices] = anatomy()[:, :, slices]
    with refused(words):
        register(values, affine=affine)
