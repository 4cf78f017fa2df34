import nibabel as nib
import numpy as np
import pytest
from glioma_common.checks import identity
from glioma_common.checks.classifier import CLASSES

from helpers import refused
from loading import FLAIR, T1, VOLUMES, codes_of, load, warnings_of
from phantoms import AFFINE, phantom

FOUR = {sequence: VOLUMES[sequence] for sequence in ("flair", "t1", "t1c", "t2")}


@pytest.fixture
def verdicts(monkeypatch):
    """Put words in the classifier's mouth, which knows that phantoms are no brains: a class and its probability."""

    def give(**by_file):
        def classify(brains):
            names = [path.name.split(".")[0] for path in paths]
            said = (by_file.get(name, (name, 0.999)) for name in names)
            return np.log([[sure if kind == seen else (1 - sure) / 5 for kind in CLASSES] for seen, sure in said])

        def check(exam):
            paths[:] = [each.file.path for each in exam.sequences.values()]
            return check_sequences(exam)

        paths, check_sequences = [], identity.check_sequences
        monkeypatch.setattr(identity, "classify", classify)
        monkeypatch.setattr(identity, "_are_real", lambda *_: True)
        monkeypatch.setattr("glioma_common.checks.check_sequences", check)

    return give


def test_an_all_zero_volume_is_absent_and_twins_are_flagged(tmp_path):
    data = load(tmp_path, flair=FLAIR, t1=0 * T1, t2=FLAIR.astype(np.float32))
    assert data["scan"].sequences == ("flair", "t2")
    assert "t1.nii.gz is all zero" in warnings_of(data) and "flair and t2 have the same voxels" in warnings_of(data)
    with refused("all zero", "t1.nii.gz"):
        load(tmp_path, t1=0 * T1)


def test_masks_in_the_wrong_role_are_not_used(tmp_path):
    tumour = (VOLUMES["seg"] > 0).astype(np.uint8)
    with refused("brain_mask.nii.gz", "which is no brain"):
        load(tmp_path, flair=FLAIR, brain_mask=tumour)
    data = load(tmp_path, flair=FLAIR, t1=VOLUMES["seg"])
    assert (data["scan"].sequences, codes_of(data)) == (("flair",), ["few_intensities"])
    assert codes_of(load(tmp_path, flair=FLAIR, label=tumour)) == ["single_label"]


@pytest.mark.parametrize("seed", range(6))
def test_phantoms_are_not_judged_as_brains(tmp_path, seed):
    volumes = phantom(seed, tumour=seed % 3 > 0)
    data = load(tmp_path, flair=volumes["t1"], t1=volumes["t1c"], t2=phantom(seed + 1)["t2"])
    assert data["scan"].given_as == {"flair": "flair", "t1": "t1", "t2": "t2"}


@pytest.mark.parametrize(
    "given, seen, used, codes",
    [
        (FOUR, {"t1": ("t1c", 0.99), "t1c": ("t1", 0.99)}, "flair t1c t1 t2", ["swapped_sequence"] * 2),
        (FOUR, {"t1": ("t1c", 0.55), "t1c": ("t1", 0.55)}, "flair t1 t1c t2", []),
        (FOUR, {"t1c": ("t2", 0.999)}, "flair t1 - t2", ["wrong_sequence"]),
        (FOUR, {"t1": ("other", 0.99)}, "flair - t1c t2", ["wrong_sequence"]),
        (("flair", "t1c"), {"t1c": ("t1", 0.99)}, "flair t1c - -", ["swapped_sequence"]),
    ],
)
def test_a_file_is_used_for_what_its_image_is_sure_of(tmp_path, verdicts, given, seen, used, codes):
    verdicts(**seen)
    images = {sequence: FOUR[sequence] for sequence in given}
    data, trusted = load(tmp_path, **images), load(tmp_path, {"trust_inputs": True}, **images)
    assert " ".join(data["scan"].given_as.get(sequence, "-") for sequence in FOUR) == used
    assert codes_of(data) == codes == codes_of(trusted)
    assert trusted["scan"].given_as == {sequence: sequence for sequence in given}
    for sequence, file in data["scan"].given_as.items():
        assert (data["image"][list(FOUR).index(sequence)] == trusted["image"][list(FOUR).index(file)]).all()


def test_a_case_whose_only_image_is_something_else_fails(tmp_path, verdicts):
    verdicts(t1=("other", 0.99), t1c=("t2", 0.99))
    with refused("t1.nii.gz", "none of the four"):
        load(tmp_path, t1=T1)
    with refused("t1c.nii.gz shows t2"):
        load(tmp_path, {"modalities": "t1c"}, t1c=T1)


@pytest.mark.parametrize("stranger", ["flair", "t1c"])
def test_another_head_is_left_out_and_a_tie_fails(tmp_path, verdicts, stranger):
    verdicts()
    other = {stranger: phantom(5, tumour=False)[stranger]}
    data = load(tmp_path, **FOUR | other)
    assert set(FOUR) - set(data["scan"].sequences) == {stranger} and codes_of(data) == ["other_head"]
    with refused(f"{stranger}.nii.gz", "t2.nii.gz", "do not show the same head"):
        load(tmp_path, t2=FOUR["t2"], **other)


def test_a_lost_voxel_size_is_refused_and_a_child_is_not(tmp_path, verdicts):
    verdicts()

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
