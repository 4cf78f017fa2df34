import gzip

import nibabel as nib
import numpy as np
import pytest
import torch
from glioma_common.core.geometry import grid_of
from glioma_common.formats.nifti import from_nibabel, image_like, read_nifti

from helpers import refused
from loading import FLAIR, ORIENTATIONS, codes_of, load, loader, warnings_of
from phantoms import AFFINE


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
    assert grid_of(data["image"]).coincides(grid_of(clean["image"])) and data["scan"].grid.coincides(clean["scan"].grid)
    assert not codes_of(data)
    nib.save(
        image_like(np.zeros(data["scan"].file_grid.shape, np.uint8), data["scan"].header), tmp_path / "mask.nii.gz"
    )
    mask, source = nib.load(tmp_path / "mask.nii.gz"), nib.load(tmp_path / "flair.nii.gz")
    assert (mask.shape, mask.get_data_dtype()) == (source.shape[:3], np.uint8)
    assert np.array_equal(mask.affine, source.affine)
    assert all(mask.header[code] == source.header[code] for code in ("qform_code", "sform_code"))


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
    "800 cubed": (altered(dim=[3, 800, 800, 800, 1, 1, 1, 1], srow_x=[0.3, 0, 0, 0]), "over the limit"),
    "flat": (altered(dim=[2, 44, 52, 1, 1, 1, 1, 1]), "not a 3D image"),
    "4D": (altered(dim=[4, 44, 52, 20, 2, 1, 1, 1]), "--channels"),
    "vast voxels": (altered(srow_x=[500, 0, 0, 0]), "not a head's size"),
    "no voxel size": (altered(srow_x=[0, 0, 0, 0]), "affine"),
    "NaN affine": (altered(srow_y=[0, np.nan, 0, 0]), "affine"),
    "colour": (altered(datatype=128, bitpix=24), "RGB"),
    "binary": (gzip.compress(nib.Nifti1Image(np.sign(FLAIR), AFFINE).to_bytes()), "one intensity"),
}


@pytest.mark.parametrize("kind", DAMAGE)
def test_a_bad_file_is_named_with_its_cause(tmp_path, kind):
    (tmp_path / "bad.nii.gz").write_bytes(DAMAGE[kind][0])
    with refused("bad.nii.gz", DAMAGE[kind][1]):
        loader()({"flair": tmp_path / "bad.nii.gz"})


def test_a_voxel_offset_of_0_means_after_the_header(tmp_path):
    (tmp_path / "a.nii.gz").write_bytes(altered(vox_offset=0))
    for file in (read_nifti(tmp_path / "a.nii.gz"), from_nibabel(nib.load(tmp_path / "a.nii.gz"), tmp_path)):
        assert np.array_equal(file.values(), FLAIR[::-1, ::-1])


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
