import gzip
from itertools import permutations, product

import nibabel as nib
import numpy as np
import pytest
import torch
from scipy import ndimage
from scipy.spatial.transform import Rotation

from glioma_common.cases import Case, Source
from glioma_common.images import LoadCased, NormalizeSequencesd, ResampleToSpacingd
from glioma_common.images.box import Box, move, resample
from glioma_common.images.nifti import read_nifti
from glioma_common.images.registration import register
from glioma_common.images.volume import foreground
from glioma_common.labels import decode_labels, encode_labels
from glioma_common.outputs.images import mask_image, volumes_ml
from glioma_common.prediction import RemoveSmallLesionsd, ToLabelsd
from helpers import refused, save
from phantoms import AFFINE, phantom

VOLUMES = phantom(0)
FLAIR, T1 = VOLUMES["flair"], VOLUMES["t1"]
ORIENTATIONS = [np.c_[order, signs] for order in permutations(range(3)) for signs in product((1, -1), repeat=3)]


def load(folder, settings=None, scheme="brats2018", **images):
    """Write the images, which may be arrays on the phantoms' grid, and read them as one case."""
    case = Case("case", folder, scheme=scheme)
    for role, image in images.items():
        nib.save(nib.Nifti1Image(image, AFFINE) if isinstance(image, np.ndarray) else image, folder / f"{role}.nii.gz")
        case.add(role, Source(folder / f"{role}.nii.gz"))
    return NormalizeSequencesd()(LoadCased(with_label="label" in images, **settings or {})(case))


def warnings_of(data):
    return " ".join(data["scan"].warnings)


@pytest.mark.parametrize("seed", range(48))
def test_a_marker_comes_back_at_the_same_world_position(tmp_path, seed):
    random = np.random.default_rng(seed)
    shape = random.integers(24, 33, 3)
    values = np.pad(random.uniform(99, 101, shape - 4), 2)
    corner = random.integers(3, 7, 3)
    values[tuple(map(slice, corner, corner + 5))] = 400
    turn = Rotation.from_euler("xyz", random.uniform(-20, 20, 3), degrees=True).as_matrix()
    affine = nib.affines.from_matvec(turn * random.uniform(0.7, 3, 3), random.uniform(-90, 90, 3))
    image = nib.Nifti1Image(values, affine).as_reoriented(ORIENTATIONS[seed])

    data = ResampleToSpacingd([1, 1, 1.5])(load(tmp_path, flair=image))
    bright = (data["image"][0] / data["image"].max()).expand(3, -1, -1, -1)
    data = ToLabelsd()({**data, "probabilities": bright, "probabilities_box": data["box"]})
    mask = nib.Nifti1Image.from_bytes(mask_image(data, "brats2018").to_bytes())

    assert mask.shape == image.shape
    np.testing.assert_allclose(mask.affine, image.affine, atol=1e-4)
    centre = nib.affines.apply_affine(mask.affine, ndimage.center_of_mass(mask.get_fdata()))
    np.testing.assert_allclose(centre, nib.affines.apply_affine(affine, corner + 2), atol=0.3)
    assert volumes_ml(data)["wt_ml"] == pytest.approx(np.count_nonzero(mask.dataobj) * np.linalg.det(affine) / 1000)


def with_codes(qform, sform, kind=nib.Nifti1Image):
    image = kind(FLAIR, None)
    image.set_qform(AFFINE, qform)
    image.set_sform(AFFINE if sform else np.eye(4), sform)
    return image


def scaled():
    image = nib.Nifti1Image(-2 * FLAIR + 50, AFFINE)
    image.header.set_slope_inter(-0.5, 25)
    return image


def in_metres():
    image = nib.Nifti1Image(FLAIR, np.diag([1e-3, 1e-3, 1e-3, 1]) @ AFFINE)
    image.header.set_xyzt_units("meter")
    return image


FORMS = {
    "qform only": with_codes(1, 0),
    "sform only": with_codes(0, 4),
    "NIfTI-2": with_codes(1, 2, nib.Nifti2Image),
    "singleton axes": FLAIR[..., None, None],
    "scaled integers": scaled(),
    "big-endian": nib.Nifti1Image(FLAIR.astype(">i2"), AFFINE, nib.Nifti1Header(endianness=">")),
    "metres": in_metres(),
    "NaN background": np.where(FLAIR > 0, FLAIR, np.nan),
    "tiny": FLAIR * 1e-30,
    "huge": FLAIR * 1e200,
    "standardised": (FLAIR - FLAIR.mean()) / FLAIR.std(),
    "standardised brain": np.where(FLAIR > 0, (FLAIR - FLAIR[FLAIR > 0].mean()) / 20, 0),
    "reordered": nib.Nifti1Image(FLAIR, AFFINE).as_reoriented(ORIENTATIONS[29]),
}


@pytest.mark.parametrize("form", FORMS)
def test_lossless_forms_prepare_alike_and_keep_their_geometry(tmp_path, form):
    clean, data = load(tmp_path, flair=FLAIR), load(tmp_path, flair=FORMS[form])
    torch.testing.assert_close(data["image"], clean["image"], atol=1e-4, rtol=0)
    assert data["box"] == clean["box"] and data["scan"].grid.coincides(clean["scan"].grid)
    assert not data["scan"].warnings
    nib.save(data["scan"].grid.image(np.zeros(FLAIR.shape, np.uint8)), tmp_path / "mask.nii.gz")
    mask, source = nib.load(tmp_path / "mask.nii.gz"), nib.load(tmp_path / "flair.nii.gz")
    assert (mask.shape, mask.get_data_dtype()) == (source.shape[:3], np.uint8)
    assert np.array_equal(mask.affine, source.affine)
    assert all(mask.header[code] == source.header[code] for code in ("qform_code", "sform_code"))


def test_grids_that_coincide_once_reordered_need_no_registration(tmp_path):
    clean = load(tmp_path, flair=FLAIR, t1=T1, label=VOLUMES["seg"])
    label = nib.Nifti1Image(VOLUMES["seg"].astype(np.float32), AFFINE).as_reoriented(ORIENTATIONS[11])
    data = load(tmp_path, flair=FORMS["reordered"], t1=T1, label=label)
    assert torch.equal(data["image"], clean["image"]) and torch.equal(data["label"], clean["label"])


def test_resampling_a_box_equals_resampling_the_grid():
    values, box, whole = torch.rand(2, 5, 6, 7), Box((3, 0, 9), (8, 6, 16), (20, 11, 16)), Box.whole((9, 30, 16))
    expected, _ = resample(
        torch.from_numpy(move(values.numpy(), box, Box.whole(box.grid_shape))), Box.whole(box.grid_shape), whole.shape
    )
    part, part_box = resample(values, box, whole.shape)
    np.testing.assert_allclose(move(part.numpy(), part_box, whole), expected, atol=1e-6)


def test_regions_nest_and_only_small_further_pieces_are_removed(tmp_path):
    data = load(tmp_path, flair=FLAIR)
    probabilities = torch.zeros(3, *FLAIR.shape)
    probabilities[2, 5:8, 5:8, 5:8] = probabilities[1, 20, 20, 20] = 0.9
    data = ToLabelsd()({**data, "probabilities": probabilities, "probabilities_box": Box.whole(FLAIR.shape)})
    assert volumes_ml(data) == pytest.approx({"wt_ml": 28 * 0.064, "tc_ml": 27 * 0.064, "et_ml": 27 * 0.064})
    for min_ml in (0.1, 100):
        assert volumes_ml(RemoveSmallLesionsd(min_ml)(data))["wt_ml"] == pytest.approx(27 * 0.064)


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
    assert not data["scan"].warnings
    torch.testing.assert_close(data["image"], load(tmp_path, flair=FLAIR)["image"])


def test_masks_in_the_wrong_role_are_flagged(tmp_path):
    tumour = (VOLUMES["seg"] > 0).astype(np.uint8)
    assert "covers only" in warnings_of(load(tmp_path, flair=FLAIR, brain_mask=tumour))
    assert "Is it a label map" in warnings_of(load(tmp_path, flair=FLAIR, t1=VOLUMES["seg"]))
    assert "one label only" in warnings_of(load(tmp_path, flair=FLAIR, label=tumour))


def moved(values, degrees=6, shift=(5, -5, 4)):
    motion = nib.affines.from_matvec(
        Rotation.from_rotvec(np.radians(degrees) * np.array([0.6, 0, 0.8])).as_matrix(), shift
    )
    return nib.Nifti1Image(values, motion @ AFFINE), motion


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

    def agreement(other, key, box):
        return np.corrcoef(move(other[key].numpy(), other[box], clean[box]).ravel(), clean[key].ravel())[0, 1]

    assert data["scan"].grid.coincides(clean["scan"].grid) and not data["scan"].warnings
    assert agreement(data, "image", "box") > 0.95 > agreement(unregistered, "image", "box")
    assert agreement(data, "label", "label_box") > 0.95
    assert "Registration is off" in warnings_of(unregistered)


def test_registration_can_be_forced_and_a_poor_fit_is_flagged(tmp_path):
    shifted = np.roll(FLAIR, 2, axis=1)
    assert load(tmp_path, flair=shifted, t1=T1)["box"].shape[1] == load(tmp_path, t1=T1)["box"].shape[1] + 2
    assert load(tmp_path, {"registration": "always"}, flair=shifted, t1=T1)["box"] == load(tmp_path, t1=T1)["box"]
    noise = np.random.default_rng(0).uniform(1, 2, FLAIR.shape) * (FLAIR > 0)
    assert "Poor registration of flair.nii.gz" in warnings_of(load(tmp_path, flair=moved(noise)[0], t1=T1))


@pytest.mark.parametrize(
    ("scheme", "values"),
    {"brats2018": [2, 1, 4], "brats2023": [2, 1, 3], "brats2024": [2, 1, 3], "decathlon": [1, 2, 3]}.items(),
)
def test_schemes(scheme, values):
    assert decode_labels(np.array([0.0, np.nan, *values]), scheme, "x").tolist() == [0, 0, 1, 2, 3]
    assert encode_labels(np.arange(4), scheme).tolist() == [0, *values]


def test_labels_that_cannot_be_trusted_are_refused(tmp_path):
    assert decode_labels(np.array([4]), "brats2024", "x").tolist() == [0]
    for value in (3, 1.5, -1, np.inf):
        with refused("label.nii.gz", f"value {value:g}", "--labels"):
            load(tmp_path, flair=FLAIR, label=np.where(VOLUMES["seg"] == 4, float(value), VOLUMES["seg"]))
    with refused("which label scheme", "--labels"):
        load(tmp_path, scheme=None, flair=FLAIR, label=VOLUMES["seg"])
    with refused("label.nii.gz lies on another grid"):
        load(tmp_path, flair=FLAIR, label=moved(VOLUMES["seg"])[0])


def altered(**fields):
    content = nib.Nifti1Image(FLAIR, AFFINE).to_bytes()
    header = nib.Nifti1Header(content[:348])
    for name, value in fields.items():
        header[name] = value
    return gzip.compress(header.binaryblock + content[348:], compresslevel=0)


GOOD = altered()
DAMAGE = {
    "empty": (b"", "empty"),
    "cut off": (GOOD[: len(GOOD) // 2], "cut off"),
    "flipped bit": (GOOD[:5000] + b"\x01" + GOOD[5001:], "damaged"),
    "text": (b"not an image", "not NIfTI"),
    "huge": (altered(dim=[3, 30000, 30000, 30000, 1, 1, 1, 1]), "over the limit"),
    "flat": (altered(dim=[2, 44, 52, 1, 1, 1, 1, 1]), "no 3D image"),
    "4D": (altered(dim=[4, 44, 52, 20, 2, 1, 1, 1]), "--channels"),
    "vast voxels": (altered(srow_x=[500, 0, 0, 0]), "no head"),
    "no voxel size": (altered(srow_x=[0, 0, 0, 0]), "affine"),
    "NaN affine": (altered(srow_y=[0, np.nan, 0, 0]), "affine"),
    "colour": (altered(datatype=128, bitpix=24), "RGB"),
    "binary": (gzip.compress(nib.Nifti1Image(np.sign(FLAIR), AFFINE).to_bytes()), "one intensity"),
}


@pytest.mark.parametrize("kind", DAMAGE)
def test_a_bad_file_is_named_with_its_cause(tmp_path, kind):
    (tmp_path / "bad.nii.gz").write_bytes(DAMAGE[kind][0])
    with refused("bad.nii.gz", DAMAGE[kind][1]):
        LoadCased()({"flair": tmp_path / "bad.nii.gz"})


@pytest.mark.parametrize("name", ["A.NII.GZ", "a.Nii.Gz", "a.NII"])
def test_any_letter_case_is_read(tmp_path, name):
    (tmp_path / name).write_bytes(GOOD if name.lower().endswith("gz") else gzip.decompress(GOOD))
    assert read_nifti(tmp_path / name).values().sum() == FLAIR.sum()


def test_doubt_about_left_and_right_is_a_warning(tmp_path):
    mirrored = with_codes(1, 1)
    mirrored.set_qform(np.diag([-1, 1, 1, 1]) @ AFFINE, 1, update_affine=False)
    turned = with_codes(1, 1)
    turned.set_qform(np.diag([-1, -1, 1, 1]) @ AFFINE, 1, update_affine=False)
    for image in (with_codes(0, 0), mirrored, turned):
        assert "left and right" in warnings_of(load(tmp_path, flair=image))
