import nibabel as nib
import numpy as np
import pytest
import torch
from glioma_common.core.box import Box
from glioma_common.core.case import Case, Source
from glioma_common.core.geometry import fill, grid_of
from glioma_common.formats.foreground import foreground
from glioma_common.formats.nifti import read_nifti
from glioma_common.prepare.align import AlignSequences
from glioma_common.prepare.alignment_score import SAME_HEAD, Detail, alignment_score, has_moved
from glioma_common.prepare.read import read_exam
from glioma_common.prepare.registration import register

from helpers import refused, save
from loading import FLAIR, ORIENTATIONS, T1, VOLUMES, codes_of, load, moved, warnings_of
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
    *_, found = register(moving, fixed)
    points = np.c_[nib.affines.apply_affine(AFFINE, np.argwhere(T1)), np.ones(np.count_nonzero(T1))]
    assert np.linalg.norm(points @ (found - motion).T, axis=1).mean() < 2  # half a voxel
    assert np.array_equal(list(register(moving, fixed))[-1], found)


def test_other_grids_are_registered_to_the_reference_with_their_labels(tmp_path):
    clean = load(tmp_path, flair=FLAIR, t1=T1, label=VOLUMES["seg"])
    images = {"flair": moved(FLAIR)[0], "t1": T1, "label": moved(VOLUMES["seg"])[0]}
    data, unregistered = (
        load(tmp_path, **images),
        load(tmp_path, {"registration": "never", "trust_inputs": True}, **images),
    )

    def agreement(other, key):
        return np.corrcoef(fill(other[key], grid_of(clean[key])).ravel(), clean[key].numpy().ravel())[0, 1]

    assert data["scan"].grid.coincides(clean["scan"].grid) and not codes_of(data)
    assert agreement(data, "image") > 0.95 > agreement(unregistered, "image")
    assert agreement(data, "truth") > 0.95
    assert "Registration is off" in warnings_of(unregistered)


@pytest.mark.parametrize("header_off_mm, found_mm, placed_mm", [(0, 0.4, 0), (0.4, 0.4, 0.4)])
def test_a_slight_move_is_made_only_if_it_scores_better(tmp_path, monkeypatch, header_off_mm, found_mm, placed_mm):
    def shift(millimetres):
        return nib.affines.from_matvec(np.eye(3), [millimetres, 0, 0])

    monkeypatch.setattr("glioma_common.prepare.align.register", lambda *_: [shift(found_mm)])
    case = Case("case", tmp_path)
    case.add("t1", Source(save(tmp_path / "t1.nii", T1)))
    case.add("flair", Source(save(tmp_path / "flair.nii", T1[:-1], shift(header_off_mm) @ AFFINE)))
    exam, _ = read_exam(case, ["t1", "flair"])
    assert not list(AlignSequences()(exam))
    assert np.array_equal(exam.sequences["flair"].placement, shift(placed_mm))


@pytest.mark.parametrize("registration", ["auto", "always"])
def test_movement_on_one_grid_is_noticed_and_undone(tmp_path, registration):
    clean = load(tmp_path, flair=FLAIR, t1=T1)
    data = load(tmp_path, {"registration": registration}, flair=np.roll(FLAIR, 2, axis=1), t1=T1)
    assert codes_of(data) == ["moved"] and "shifted by 8 mm" in warnings_of(data) and not codes_of(clean)
    assert np.corrcoef(fill(data["image"], grid_of(clean["image"]))[0].ravel(), clean["image"][0].ravel())[0, 1] > 0.97


def test_an_image_that_cannot_be_aligned_is_left_out(tmp_path):
    noise = np.random.default_rng(0).uniform(1, 2, FLAIR.shape) * (FLAIR > 0)
    data = load(tmp_path, flair=moved(noise)[0], t1=T1, t2=VOLUMES["t2"])
    assert (data["scan"].sequences, codes_of(data)) == (("t1", "t2"), ["other_head"])


def test_the_score_is_the_blocks_squared_correlation_less_chance(tmp_path):
    first, second = (
        Detail(each := foreground(read_nifti(save(tmp_path / "a.nii", values))), Box.whole(each.box.shape))
        for values in (T1, FLAIR)
    )

    def plain(shift):
        moved_detail, squares = np.roll(second.values, shift, (0, 1, 2)), []
        for corner in np.argwhere(first.is_full & second.is_full) * 3:
            block = tuple(map(slice, corner, corner + 3))
            a, b = first.values[block].ravel(), moved_detail[block].ravel()
            squares += [(a @ b) ** 2 / (a @ a) / (b @ b)] if b.any() else []
        return np.mean(squares)

    assert alignment_score(first, second) == pytest.approx(plain(0) - (plain(2) + plain(-2)) / 2, abs=1e-5)
    assert alignment_score(first, second) > SAME_HEAD and not has_moved(first, second)


def test_a_cropped_or_finer_label_map_is_placed_by_its_affine_and_a_displaced_one_is_refused(tmp_path):
    label, clean = nib.Nifti1Image(VOLUMES["seg"], AFFINE), load(tmp_path, flair=FLAIR, label=VOLUMES["seg"])
    cropped = label.slicer[Box.around(VOLUMES["seg"]).slices]
    halved = AFFINE @ nib.affines.from_matvec(np.diag([0.5, 1, 1]), [-0.25, 0, 0])
    for image in (cropped, nib.Nifti1Image(VOLUMES["seg"].repeat(2, axis=0), halved)):
        assert torch.equal(load(tmp_path, flair=FLAIR, label=image)["label"], clean["label"])
    elsewhere = nib.Nifti1Image(cropped.dataobj, nib.affines.from_matvec(4 * np.eye(3), [90, 0, 0]))
    for image in (moved(VOLUMES["seg"])[0], elsewhere):
        with refused("label.nii.gz lies on another grid"):
            load(tmp_path, flair=FLAIR, label=image)
