"""The classifier's checks, on a real patient at 2 mm."""

import nibabel as nib
import numpy as np
import pytest
from glioma_common.cases import find_cases
from glioma_common.checks.classifier import brain_slices, classify
from glioma_common.core.sequences import SEQUENCES

from faults import Patient, in_ellipsoid, noisy, phase
from helpers import ALL_CHECKS, refused
from loading import codes_of, load


@pytest.fixture(scope="module")
def whole(real_data):
    return Patient.read(*find_cases(real_data / "validation" / "BraTS2021_00000"))


@pytest.fixture(scope="module")
def images(whole):
    """The four sequences, a phase image, and noise in the brain's outline."""
    volumes = whole.values | {"phase": phase(whole, whole)["t1"].get_fdata()}
    volumes = {name: values[::2, ::2, ::2] for name, values in volumes.items()}
    inside = volumes["t1"] != 0
    return volumes | {"noise": np.random.default_rng(0).uniform(1, 2, inside.shape) * inside}


@pytest.fixture
def check(whole, tmp_path):
    def check(settings=None, **volumes):
        affine = whole.affine @ np.diag([2, 2, 2, 1])
        files = {role: nib.Nifti1Image(values, affine) for role, values in volumes.items()}
        return load(tmp_path, ALL_CHECKS | (settings or {}), **files)

    return check


def files_used(data):
    return " ".join(data["scan"].given_as.get(sequence, "-") for sequence in SEQUENCES)


def chance_of_no_brain(values):
    return np.exp(classify([brain_slices(values[::-1, ::-1])])[0, -1])


@pytest.mark.parametrize(
    "given, used, codes",
    [
        ("flair t1 t1c t2", "flair t1 t1c t2", []),
        ("flair t1c t1 t2", "flair t1c t1 t2", ["swapped_sequence"] * 2),
        ("flair t1 t2 t2", "flair t1 - t2", ["wrong_sequence"]),
        ("flair phase t1c t2", "flair - t1c t2", ["wrong_sequence"]),
        ("flair - t1 -", "flair t1c - -", ["swapped_sequence"]),
        ("flair t1 t1c noise", "flair t1 t1c -", ["no_brain"]),
        ("flair - noise -", "flair - - -", ["no_brain"]),
    ],
)
def test_a_file_is_used_for_what_its_image_shows(check, images, given, used, codes):
    volumes = {role: images[name] for role, name in zip(SEQUENCES, given.split(), strict=True) if name != "-"}
    data, trusted = check(**volumes), check({"trust_inputs": True}, **volumes)
    assert (files_used(data), codes_of(data)) == (used, codes)
    assert codes_of(trusted)[: len(codes)] == codes
    assert trusted["scan"].given_as == {sequence: sequence for sequence in volumes}
    for sequence, file in data["scan"].given_as.items():
        ours, theirs = data["image"][SEQUENCES.index(sequence)], trusted["image"][SEQUENCES.index(file)]
        assert (ours[ours != 0] == theirs[theirs != 0]).all()


def test_a_case_whose_only_image_is_something_else_fails(check, images):
    with refused("t1.nii.gz", "none of the four"):
        check(t1=images["phase"])
    with refused("No usable sequence is left", "t1.nii.gz does not show a brain"):
        check(t1=images["noise"])
    with refused("t1c.nii.gz shows t2"):
        check({"modalities": "t1c"}, t1c=images["t2"])


@pytest.mark.parametrize("masked", SEQUENCES)
def test_a_swap_is_noticed_though_one_sequence_is_an_ellipsoid(check, images, masked):
    volumes = {"flair": images["flair"], "t1": images["t1c"], "t1c": images["t1"], "t2": images["t2"]}
    data = check(**volumes | {masked: in_ellipsoid(volumes[masked])})
    assert files_used(data) == "flair t1c t1 t2"
    assert codes_of(data) == ["swapped_sequence", "swapped_sequence", "partial_coverage"]


def test_a_swap_is_noticed_though_the_classifier_is_unsure_of_a_brain(check, images):
    t1, t1c = (noisy(in_ellipsoid(images[name]), 0.15) for name in ("t1", "t1c"))
    assert min(map(chance_of_no_brain, (t1, t1c))) > 0.01
    assert files_used(check(t1=t1c, t1c=t1)) == "- t1c t1 -"


def test_a_swap_is_noticed_though_the_contrast_is_faint(check, images):
    t1, t1c = (images[name] / images[name].mean() for name in ("t1", "t1c"))
    plain, faint = noisy(t1, 0.1), noisy(0.75 * t1 + 0.25 * t1c, 0.1)
    assert codes_of(check(t1=plain, t1c=faint)) == []
    data = check(t1=faint, t1c=plain)
    assert (files_used(data), codes_of(data)) == ("- t1c t1 -", ["swapped_sequence"] * 2)


def test_a_phase_image_is_left_out_though_it_may_as_well_be_no_brain(check, real_data):
    patient = Patient.read(*find_cases(real_data / "validation" / "Brats18_2013_3_1"))
    t1 = phase(patient, patient)["t1"].get_fdata()[::2, ::2, ::2]
    assert 0.3 < chance_of_no_brain(t1) < 0.7
    assert files_used(check(t1=t1, t2=patient.values["t2"][::2, ::2, ::2])) == "- - - t2"


def test_a_very_noisy_brain_is_used_with_a_warning(check, images):
    t1 = noisy(images["t1"], 0.4)
    assert chance_of_no_brain(t1) > 0.5
    data = check(t1=t1)
    assert (data["scan"].sequences, codes_of(data)) == (("t1",), ["unclear_image"])
