import numpy as np
import torch
from scipy import ndimage

from helpers import refused
from loading import FLAIR, T1, VOLUMES, load, warnings_of


def test_an_all_zero_volume_is_absent_and_twins_are_flagged(tmp_path):
    data = load(tmp_path, flair=FLAIR, t1=0 * T1, t2=FLAIR.astype(np.float32))
    assert data["scan"].sequences == ("flair", "t2")
    assert "t1.nii.gz is all zero" in warnings_of(data) and "flair and t2 have the same voxels" in warnings_of(data)
    with refused("all zero", "t1.nii.gz"):
        load(tmp_path, t1=0 * T1)


def test_a_skull_is_flagged_unless_a_brain_mask_removes_it(tmp_path):
    head = np.where(FLAIR > 0, FLAIR, 150 * ndimage.binary_dilation(FLAIR, iterations=6)).astype(np.int16)
    assert "skull" in warnings_of(load(tmp_path, flair=head))
    data = load(tmp_path, flair=head, brain_mask=(FLAIR > 0).astype(np.uint8))
    assert not data["scan"].findings
    torch.testing.assert_close(data["image"], load(tmp_path, flair=FLAIR)["image"])


def test_masks_in_the_wrong_role_are_flagged(tmp_path):
    tumour = (VOLUMES["seg"] > 0).astype(np.uint8)
    assert "covers only" in warnings_of(load(tmp_path, flair=FLAIR, brain_mask=tumour))
    assert "Is it a label map" in warnings_of(load(tmp_path, flair=FLAIR, t1=VOLUMES["seg"]))
    assert "one label only" in warnings_of(load(tmp_path, flair=FLAIR, label=tumour))
