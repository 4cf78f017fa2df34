import nibabel as nib
import numpy as np
import pytest
import torch

from glioma_common.core.geometry import fill, grid_of
from glioma_common.formats.nifti import read_nifti
from glioma_common.prepare.read import foreground
from glioma_common.prepare.registration import register
from helpers import save
from loading import FLAIR, ORIENTATIONS, T1, VOLUMES, load, moved, warnings_of
from phantoms import AFFINE


def test_grids_that_coincide_once_reordered_need_no_registration(tmp_path):
    clean = load(tmp_path, flair=FLAIR, t1=T1, label=VOLUMES["seg"])
    label = nib.Nifti1Image(VOLUMES["seg"].astype(np.float32), AFFINE).as_reoriented(ORIENTATIONS[11])
    data = load(tmp_path, flair=nib.Nifti1Image(FLAIR, AFFINE).as_reoriented(ORIENTATIONS[29]), t1=T1, label=label)
    assert torch.equal(data["image"], clean["image"]) and torch.equal(data["label"], clean["label"])


@pytest.mark.parametrize("shift", [(5, -5, 4), (150, 40, -90)])
def test_registration_finds_the_motion_and_repeats(tmp_path, shift):
    image, motion = moved(FLAIR, shift=shift)
    nib.save(image, tmp_path / "flair.nii")
    moving, fixed = (foreground(read_nifti(path)) for path in (tmp_path / "flair.nii", save(tmp_path / "t1.nii", T1)))
    found = register(moving, fixed)
    points = np.c_[nib.affines.apply_affine(AFFINE, np.argwhere(T1)), np.ones(np.count_nonzero(T1))]
    assert np.linalg.norm(points @ (found - motion).T, axis=1).mean() < 2  # half a voxel
    assert np.array_equal(register(moving, fixed), found)


def test_other_grids_are_registered_to_the_reference_with_their_labels(tmp_path):
    clean = load(tmp_path, flair=FLAIR, t1=T1, label=VOLUMES["seg"])
    images = {"flair": moved(FLAIR)[0], "t1": T1, "label": moved(VOLUMES["seg"])[0]}
    data, unregistered = load(tmp_path, **images), load(tmp_path, {"registration": "never"}, **images)

    def agreement(other, key):
        return np.corrcoef(fill(other[key], grid_of(clean[key])).ravel(), clean[key].numpy().ravel())[0, 1]

    assert data["scan"].grid.coincides(clean["scan"].grid) and not data["scan"].findings
    assert agreement(data, "image") > 0.95 > agreement(unregistered, "image")
    assert agreement(data, "truth") > 0.95
    assert "Registration is off" in warnings_of(unregistered)


def test_registration_can_be_forced_and_a_poor_fit_is_flagged(tmp_path):
    shifted = np.roll(FLAIR, 2, axis=1)
    assert load(tmp_path, flair=shifted, t1=T1)["image"].shape[2] == load(tmp_path, t1=T1)["image"].shape[2] + 2
    assert (
        load(tmp_path, {"registration": "always"}, flair=shifted, t1=T1)["image"].shape
        == load(tmp_path, t1=T1)["image"].shape
    )
    noise = np.random.default_rng(0).uniform(1, 2, FLAIR.shape) * (FLAIR > 0)
    assert "Poor registration of flair.nii.gz" in warnings_of(load(tmp_path, flair=moved(noise)[0], t1=T1))
