"""The shipped weights on real patients. GLIOMA_DATA names a folder with ``validation`` and ``scored``."""

import json

import nibabel as nib
import numpy as np
import pytest
from glioma_common.formats.foreground import foreground
from glioma_common.formats.nifti import read_nifti
from glioma_common.prepare.registration import register
from glioma_common.scoring.challenge import METRICS
from glioma_common.scoring.dice import dice
from nibabel.processing import resample_from_to
from scipy.spatial.transform import Rotation

from helpers import ALL_CHECKS, bundle_path, cases_of, description, mask_of, rows, run, save

CASE = "BraTS2021_00000"
PARTS = ("flair", "t1", "t1ce", "t2")


@pytest.fixture(scope="module")
def images(real_data):
    loaded = {part: nib.load(real_data / "validation" / CASE / f"{CASE}_{part}.nii.gz") for part in PARTS}
    return {part: nib.Nifti1Image(image.get_fdata(dtype=np.float32), image.affine) for part, image in loaded.items()}


@pytest.fixture(scope="module")
def clean(real_data, tmp_path_factory):
    output = tmp_path_factory.mktemp("clean")
    run(
        "graph",
        "inference",
        dataset_dir=real_data / "validation" / CASE,
        output_dir=output,
        engine="auto",
        **ALL_CHECKS,
    )
    return nib.load(output / CASE / f"{CASE}_seg.nii.gz")


def write(folder, images):
    folder.mkdir(parents=True)
    for part, image in images.items():
        nib.save(image, folder / f"{part}.nii")
    return folder


def agreement(folder, clean, tmp_path, **settings):
    run("graph", "inference", dataset_dir=folder, output_dir=tmp_path / "out", engine="auto", **ALL_CHECKS, **settings)
    (row,) = cases_of(tmp_path / "out").values()
    assert row["status"] == "ok", row["message"]
    mask = nib.load(tmp_path / "out" / row["case"] / f"{row['case']}_seg.nii.gz")
    if mask.shape != clean.shape or not np.allclose(mask.affine, clean.affine):
        mask = resample_from_to(mask, clean, order=0)
    return dice(np.asarray(mask.dataobj) > 0, np.asarray(clean.dataobj) > 0)


def revalued(change):
    return lambda image: nib.Nifti1Image(change(np.asarray(image.dataobj)), image.affine)


def only(form):
    def change(image):
        copy = nib.Nifti1Image(np.asarray(image.dataobj), None)
        getattr(copy, f"set_{form}")(image.affine, 1)
        return copy

    return change


def scaled(image):
    copy = nib.Nifti1Image(np.asarray(image.dataobj) * 0.37, image.affine)
    copy.set_data_dtype(np.int16)
    return copy


FORMS = {
    "reordered": lambda image: image.as_reoriented([[2, -1], [0, 1], [1, -1]]),
    "qform only": only("qform"),
    "sform only": only("sform"),
    "NIfTI-2": lambda image: nib.Nifti2Image(np.asarray(image.dataobj), image.affine),
    "scaled integers": scaled,
    "singleton axis": revalued(lambda values: values[..., None]),
    "NaN background": revalued(lambda values: np.where(values > 0, values, np.nan)),
    "another scale": revalued(lambda values: values * 1e-6),
    "standardised": revalued(lambda values: (values - values.mean()) / values.std()),
    "standardised brain": revalued(lambda v: np.where(v > 0, (v - v[v > 0].mean()) / v[v > 0].std(), 0)),
}


@pytest.mark.parametrize("form", FORMS)
def test_lossless_forms_give_the_clean_mask(images, clean, tmp_path, form):
    folder = write(tmp_path / "p", {part: FORMS[form](image) for part, image in images.items()})
    assert agreement(folder, clean, tmp_path) >= 0.99


def test_a_4d_file_gives_the_clean_mask(images, clean, tmp_path):
    save(tmp_path / "in" / "p.nii", np.stack([images[part].dataobj for part in PARTS[::-1]], axis=-1), clean.affine)
    (tmp_path / "in" / "dataset.json").write_text(json.dumps({"modality": dict(enumerate(PARTS[::-1]))}))
    assert agreement(tmp_path / "in", clean, tmp_path) >= 0.99


def regridded(image, spacing):
    shape = np.ceil(np.divide(image.shape, spacing)).astype(int)
    return resample_from_to(image, (tuple(shape), image.affine @ np.diag([*spacing, 1])), order=1)


def test_thick_slices(images, clean, tmp_path):
    folder = write(tmp_path / "p", {part: regridded(image, (0.9, 0.9, 3)) for part, image in images.items()})
    assert agreement(folder, clean, tmp_path) >= 0.85


def test_a_moved_flair_on_a_5_mm_grid_is_registered(images, clean, tmp_path):
    flair = images["flair"]
    points = nib.affines.apply_affine(flair.affine, np.argwhere(flair.dataobj)[::50])
    turn, centre = Rotation.from_rotvec(np.radians(6) * np.array([2, -1, 2]) / 3).as_matrix(), points.mean(axis=0)
    motion = nib.affines.from_matvec(turn, centre - turn @ centre + 8 * np.array([2, 2, -1]) / 3)
    grid = regridded(flair, (1, 1, 5))
    moved = resample_from_to(nib.Nifti1Image(flair.dataobj, motion @ flair.affine), grid, order=1)
    folder = write(tmp_path / "p", {**images, "flair": moved})
    found = next(register(*(foreground(read_nifti(folder / name)) for name in ("flair.nii", "t1ce.nii"))))
    errors = np.linalg.norm(nib.affines.apply_affine(found, points) - nib.affines.apply_affine(motion, points), axis=1)
    assert errors.max() < 1
    assert agreement(folder, clean, tmp_path) >= 0.90


def test_engines_agree_and_the_mask_is_good(bundle, real_data, tmp_path):
    case = real_data / "validation" / CASE
    for engine in ("openvino", "pytorch"):
        run(bundle, "inference", dataset_dir=case, output_dir=tmp_path / engine, engine=engine, **ALL_CHECKS)
    fast, plain = (mask_of(tmp_path / engine, CASE) for engine in ("openvino", "pytorch"))
    for labels in ([1, 2, 4], [1, 4], [4]):
        assert dice(np.isin(fast, labels), np.isin(plain, labels)) >= 0.999
    assert dice(fast > 0, nib.load(case / f"{CASE}_seg.nii.gz").get_fdata() > 0) > 0.8


def test_no_validation_patient_was_trained_on(bundle, real_data):
    trained_on = set(description(bundle_path(bundle) / "models")["trained_on"])
    # 84 patients, of whom one has two sequences, and four people with no tumour and 13 sequences.
    # The graph model's cavity branch also saw 119 sequences of 42 heads with lower-grade glioma.
    assert len(trained_on) == 4 * 84 - 2 + 13 + (119 if bundle == "graph" else 0)
    flairs = list(real_data.glob("validation/*/*_flair.nii.gz"))
    assert flairs and not {foreground(read_nifti(path)).fingerprint() for path in flairs} & trained_on
    assert foreground(read_nifti(next(real_data.glob("train/*/*_flair.nii.gz")))).fingerprint() in trained_on


def test_scores_match_the_official_scorer(real_data, tmp_path):
    expected = {(row["case"], row["region"]): row for row in rows(real_data / "scored" / "expected.csv")}
    (tmp_path / "in").mkdir()
    for case in {case for case, _ in expected}:
        (tmp_path / "in" / case).symlink_to(real_data / "validation" / case)
    run(
        "graph",
        "evaluation",
        dataset_dir=tmp_path / "in",
        prediction_dir=real_data / "scored",
        output_dir=tmp_path / "out",
        **ALL_CHECKS,
    )
    found = {(row["case"], row["region"]): row for row in rows(tmp_path / "out" / "metrics.csv")}
    assert found.keys() == expected.keys()
    for key, row in expected.items():
        assert [float(found[key][name]) for name in METRICS] == pytest.approx(
            [float(row[name]) for name in METRICS], abs=1e-3
        )
