"""The checks that need no real brain. test_identity.py has the others."""

import nibabel as nib
import numpy as np
import pytest
from scipy import ndimage

from helpers import ALL_CHECKS, refused
from loading import FLAIR, T1, VOLUMES, codes_of, load, warnings_of
from phantoms import AFFINE, phantom

FOUR = {sequence: VOLUMES[sequence] for sequence in ("flair", "t1", "t1c", "t2")}


def test_an_all_zero_volume_and_the_second_of_two_equal_ones_are_left_out(tmp_path):
    data = load(tmp_path, flair=FLAIR, t1=0 * T1, t2=FLAIR.astype(np.float32))
    assert (data["scan"].sequences, codes_of(data)) == (("flair",), ["empty_sequence", "same_voxels"])
    assert "t1.nii.gz is all zero" in warnings_of(data) and "t2.nii.gz has the same voxels" in warnings_of(data)
    with refused("all zero", "t1.nii.gz"):
        load(tmp_path, t1=0 * T1)


def test_masks_in_the_wrong_role_are_not_used(tmp_path):
    tumour = (VOLUMES["seg"] > 0).astype(np.uint8)
    with refused("brain_mask.nii.gz", "unlike any brain"):
        load(tmp_path, flair=FLAIR, brain_mask=tumour)
    data = load(tmp_path, flair=FLAIR, t1=VOLUMES["seg"])
    assert (data["scan"].sequences, codes_of(data)) == (("flair",), ["few_intensities"])
    assert codes_of(load(tmp_path, flair=FLAIR, label=tumour)) == ["single_label"]


@pytest.mark.parametrize("seed", range(4))
def test_a_case_with_no_brain_fails(tmp_path, seed):
    volumes = phantom(seed, tumour=seed > 0)
    with refused("No usable sequence is left", *(f"{sequence}.nii.gz does not show a brain" for sequence in FOUR)):
        load(tmp_path, ALL_CHECKS, **{sequence: volumes[sequence] for sequence in FOUR})


def test_trusted_inputs_are_used_and_keep_their_findings(tmp_path):
    data = load(tmp_path, {"trust_inputs": True, **ALL_CHECKS}, flair=FLAIR, t1=T1)
    assert (data["scan"].sequences, codes_of(data)) == (("flair", "t1"), ["no_brain"] * 2)


@pytest.mark.parametrize("names", ["size,sequences", "Sequences, size", ("size", "sequences"), ["sequences", "size"]])
def test_only_the_named_checks_are_skipped_and_a_finding_names_them(tmp_path, names):
    small = nib.Nifti1Image(FLAIR, AFFINE @ np.diag([0.5, 0.5, 0.5, 1]))
    first, second = load(tmp_path, {"skip_checks": names}, flair=small, t1=VOLUMES["seg"])["scan"].findings
    assert (first.code, second.code) == ("few_intensities", "checks_skipped")
    assert second.message.endswith(": sequences, size.")


def test_an_unknown_check_is_refused(tmp_path):
    with refused("--skip_checks cannot be 'sequence'", "Did you mean 'sequences'", "values, sequences, size"):
        load(tmp_path, {"skip_checks": "sequence"}, flair=FLAIR)


@pytest.mark.parametrize("sequence", ["flair", "t1c"])
def test_another_head_is_left_out_and_a_tie_fails(tmp_path, sequence):
    other = {sequence: phantom(5, tumour=False)[sequence]}
    data = load(tmp_path, **FOUR | other)
    assert set(FOUR) - set(data["scan"].sequences) == {sequence} and codes_of(data) == ["other_head"]
    with refused(f"{sequence}.nii.gz", "t2.nii.gz", "do not show the same head"):
        load(tmp_path, t2=FOUR["t2"], **other)


def test_a_brain_that_was_stripped_with_the_others_mask_is_used_though_it_hardly_matches(tmp_path):
    blurred = ndimage.gaussian_filter(np.random.default_rng(0).uniform(1, 2, T1.shape), 0.6) * (T1 > 0)
    data = load(tmp_path, t1=T1, t2=blurred)
    assert (data["scan"].sequences, codes_of(data)) == (("t1", "t2"), ["poor_match"])


def test_a_lost_voxel_size_is_refused_and_a_child_is_not(tmp_path):
    def scaled(*factors):
        return nib.Nifti1Image(FLAIR, AFFINE @ np.diag([*factors, 1]))

    for factors in ((1, 1, 0.25), (1, 1, 0.5), (0.25, 0.25, 0.25)):
        with refused("flair.nii.gz", "voxel size"):
            load(tmp_path, {"skull_strip": "never"}, flair=scaled(*factors))
    assert not codes_of(load(tmp_path, flair=scaled(0.68, 0.66, 0.66)))
    assert codes_of(load(tmp_path, flair=scaled(1, 1, 1).slicer[..., 15:24])) == ["partial_brain"]


def test_a_short_reference_gives_way_to_a_grid_that_holds_the_brain(tmp_path):
    short = nib.Nifti1Image(FOUR["t1c"], AFFINE).slicer[..., :24]
    data = load(tmp_path, flair=FLAIR, t1c=short)
    assert (data["scan"].reference, data["scan"].partial, codes_of(data)) == ("flair", ("t1c",), ["partial_coverage"])
    data = load(tmp_path, flair=FLAIR, t1c=FOUR["t1c"] * (np.arange(40) < 24))
    assert (data["scan"].reference, data["scan"].partial) == ("t1c", ("t1c",))
