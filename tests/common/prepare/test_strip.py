from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest
import torch
from glioma_common.cases import find_cases
from glioma_common.core.box import Box
from glioma_common.core.geometry import fill
from glioma_common.prepare.prepared import AUXILIARY
from scipy import ndimage

from helpers import refused, save
from loading import FLAIR, T1, VOLUMES, codes_of, load, loader, moved
from phantoms import AFFINE

BRAIN = FLAIR > 0
SCALP = ndimage.binary_dilation(BRAIN, iterations=4) & ~ndimage.binary_dilation(BRAIN, iterations=2)
NOISE = np.random.default_rng(0).normal(size=BRAIN.shape)


def head(values, background=0):
    return values + 150.0 * SCALP + background * np.abs(NOISE) * ~BRAIN


class Stripper:
    """Stands in for deepbet, which knows only real heads."""

    def __init__(self, brain=BRAIN):
        self.brain, self.seen = brain[::-1, ::-1], []

    def __call__(self, volume):
        self.seen.append(volume.path.name)
        return replace(volume, box=Box.whole(self.brain.shape), values=self.brain).cropped()


def stripped(folder, stripper, mode="auto", **images):
    return load(folder, {"strip#stripper": stripper.__call__, "skull_strip": mode}, **images)


@pytest.mark.parametrize(
    "flair, t1, best",
    [(head(FLAIR, 3), head(T1, 3), "t1"), (head(FLAIR), head(T1), "t1"), (head(FLAIR), T1, "flair")],
    ids=["noisy background", "zero background", "one stripped"],
)
def test_a_head_is_stripped_once_on_its_best_sequence(tmp_path, flair, t1, best):
    stripper = Stripper()
    data = stripped(tmp_path, stripper, flair=flair, t1=t1)
    assert stripper.seen == [f"{best}.nii.gz"] and codes_of(data) == ["skull_stripped"]
    torch.testing.assert_close(data["image"], load(tmp_path, flair=FLAIR, t1=T1)["image"], atol=1e-4, rtol=0)
    assert np.array_equal(fill(data[AUXILIARY].brain, data["scan"].grid)[0], stripper.brain)


def test_a_head_on_another_grid_gets_the_same_mask(tmp_path):
    data = stripped(tmp_path, Stripper(), flair=moved(head(FLAIR, 3))[0], t1=head(T1, 3))
    clean = load(tmp_path, flair=FLAIR, t1=T1)["image"]
    assert torch.equal(data["image"][0] != 0, clean[0] != 0)
    assert np.corrcoef(data["image"][0].ravel(), clean[0].ravel())[0, 1] > 0.95


def test_a_slab_and_a_defaced_head_are_noticed(tmp_path):
    for kept in (np.s_[:, :, 17:24], np.s_[:, 14:, 8:]):
        stripper, values = Stripper(), np.zeros(BRAIN.shape)
        values[kept] = head(FLAIR)[kept]
        stripped(tmp_path, stripper, flair=values)
        assert stripper.seen


def test_a_brain_is_not_stripped_twice_and_the_users_mask_wins(tmp_path):
    stripper, clean = Stripper(), load(tmp_path, flair=FLAIR)
    standardised = np.where(BRAIN, (FLAIR - FLAIR[BRAIN].mean()) / 20, 0)
    for flair in (FLAIR, standardised):
        assert stripped(tmp_path, stripper, flair=flair)[AUXILIARY].brain is None
    data = stripped(tmp_path, stripper, "always", flair=head(FLAIR), brain_mask=BRAIN.astype(np.uint8))
    assert not stripper.seen and not codes_of(data)
    torch.testing.assert_close(data["image"], clean["image"])
    assert stripped(tmp_path, stripper, "always", flair=FLAIR)[AUXILIARY].brain.any()


def test_a_margin_of_2_mm_is_kept(tmp_path):
    fine = nib.Nifti1Image(head(FLAIR, 3), AFFINE @ np.diag([1, 1, 0.5, 1]))
    data = load(tmp_path, {"strip#stripper": Stripper().__call__, "trust_inputs": True}, flair=fine)
    assert data[AUXILIARY].brain.shape[1:] == tuple(np.add(Box.around(BRAIN).shape, (0, 0, 2)))


def test_a_trusted_brain_of_one_slice_is_kept(tmp_path):
    for level in (BRAIN.shape[2] // 2, BRAIN.shape[2] // 2 + 1):  # one of them lies between the sampled slices
        thin = Stripper(BRAIN & (np.arange(BRAIN.shape[2]) == level))
        data = load(tmp_path, {"strip#stripper": thin.__call__, "trust_inputs": True}, flair=head(FLAIR, 3))
        assert data[AUXILIARY].brain.shape[3] == 1


def test_no_mask_is_made_of_an_implausible_brain_or_an_unstripped_head(tmp_path):
    with refused("No plausible brain", "flair.nii.gz"):
        stripped(tmp_path, Stripper(ndimage.binary_erosion(BRAIN, iterations=10)), flair=head(FLAIR))
    with refused("flair.nii.gz shows the skull", "--skull_strip is never"):
        stripped(tmp_path, Stripper(), "never", flair=FLAIR + 90.0 * ndimage.binary_dilation(BRAIN, iterations=8))
    with refused("--skull_strip", "Did you mean 'always'"):
        load(tmp_path, {"skull_strip": "allways"}, flair=FLAIR)


@pytest.mark.parametrize("haze", [1e-4 * NOISE, 3 * np.abs(NOISE) * ndimage.binary_dilation(BRAIN, iterations=3)])
def test_a_haze_around_a_brain_is_cleared_without_the_stripper(tmp_path, haze):
    stripper = Stripper()
    data = stripped(tmp_path, stripper, flair=FLAIR + haze * ~BRAIN)
    assert codes_of(data) == ["background_cleared"] and not stripper.seen
    torch.testing.assert_close(data["image"], load(tmp_path, flair=FLAIR)["image"], atol=1e-3, rtol=0)


def test_a_file_called_mask_counts_if_it_has_the_size_of_a_brain(tmp_path):
    save(tmp_path / "p_flair.nii", head(FLAIR))
    for mask, is_used in ((BRAIN, True), (VOLUMES["seg"] > 0, False)):
        stripper = Stripper()
        save(tmp_path / "p_flair_mask.nii", mask.astype(np.uint8))
        loader(**{"strip#stripper": stripper.__call__})(*find_cases(tmp_path))
        assert bool(stripper.seen) != is_used
