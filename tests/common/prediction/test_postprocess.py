import nibabel as nib
import numpy as np
import pytest
import torch
from glioma_common.core.box import Box
from glioma_common.core.geometry import place
from glioma_common.formats.nifti import image_like
from glioma_common.measure.volumes import volumes_ml
from glioma_common.prediction import RemoveSmallLesionsd, ToInputLayoutd, ToLabelsd
from glioma_common.prediction.cavities import SureCavities
from glioma_common.prediction.cleanup import without_cavity
from glioma_common.prepare import ResampleToSpacingd
from monai.data import MetaTensor
from scipy import ndimage
from scipy.spatial.transform import Rotation

from loading import FLAIR, ORIENTATIONS, load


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

    data = ResampleToSpacingd([1, 1, 1.5])(load(tmp_path, settings={"skip_checks": "sequences,size"}, flair=image))
    bright = (data["image"][:1] / data["image"].max()).repeat(3, 1, 1, 1)
    data = ToLabelsd()({**data, "pred": bright.logit(eps=1e-6)})
    labels = ToInputLayoutd()(data)["pred"][0].numpy()
    mask = nib.Nifti1Image.from_bytes(image_like(labels, data["scan"].header).to_bytes())

    assert mask.shape == image.shape
    np.testing.assert_allclose(mask.affine, image.affine, atol=1e-4)
    centre = nib.affines.apply_affine(mask.affine, ndimage.center_of_mass(mask.get_fdata()))
    np.testing.assert_allclose(centre, nib.affines.apply_affine(affine, corner + 2), atol=0.3)
    assert volumes_ml(data["pred"])["WT"] == pytest.approx(
        np.count_nonzero(mask.dataobj) * np.linalg.det(affine) / 1000
    )


def test_regions_nest_and_small_pieces_are_removed_even_if_none_is_left(tmp_path):
    data = load(tmp_path, flair=FLAIR)
    logits = torch.full((3, *FLAIR.shape), -9.0)
    logits[2, 5:8, 5:8, 5:8] = logits[1, 20, 20, 20] = 2
    data = ToLabelsd()({**data, "pred": place(logits, Box.whole(FLAIR.shape), data["scan"].grid)})
    assert volumes_ml(data["pred"]) == pytest.approx({"WT": 28 * 0.064, "TC": 27 * 0.064, "ET": 27 * 0.064})
    for min_ml, voxels in ((0, 28), (0.1, 27), (100, 0)):
        assert volumes_ml(RemoveSmallLesionsd(min_ml)(data)["pred"])["WT"] == pytest.approx(voxels * 0.064)


def test_a_models_own_rules_clear_what_is_outside_the_brain_small_or_uncertain():
    drawn, image = torch.zeros(1, 40, 20, 20, dtype=torch.uint8), torch.ones(4, 40, 20, 20)
    drawn[0, :20], drawn[0, 5:15, 5:15, 5:15], drawn[0, 17, :3, 0], drawn[0, 25:] = 1, 3, 3, 1
    image[:, :2] = image[:, 9:11, 9:11, 9:11] = 0
    logits = torch.full((3, 40, 20, 20), 3.0)
    logits[:, 25:] = 0.2
    data = {key: MetaTensor(values) for key, values in {"pred": drawn, "image": image, "logits": logits}.items()}
    rules = {"within_brain": True, "min_ml": {"ET": 0.05}, "min_certainty": {"WT": 0.6}}
    wanted = drawn.clone()
    wanted[0, :2], wanted[0, 17, :3, 0], wanted[0, 25:] = 0, 2, 0
    for step, result in (
        (RemoveSmallLesionsd(0.5, rules), wanted),
        (RemoveSmallLesionsd(0, rules), drawn),
        (RemoveSmallLesionsd(0.5), drawn),
    ):
        assert torch.equal(step(data)["pred"].as_tensor(), result)


@pytest.mark.parametrize(("subset", "label"), [(("flair", "t1c"), 3), (("flair",), 2)])
def test_unsure_enhancement_is_removed_only_where_it_is_a_guess(subset, label):
    data = {"pred": MetaTensor(torch.full((1, 9, 9, 9), 3, dtype=torch.uint8)), "subset": subset}
    step = RemoveSmallLesionsd(0.5, {"min_certainty": {"ET": 0.7}})
    assert step({**data, "logits": MetaTensor(torch.full((3, 9, 9, 9), 0.2))})["pred"].unique().tolist() == [label]


@pytest.mark.parametrize(
    ("side", "logit", "is_after_surgery", "is_cavity"),
    [(10, 4, False, True), (10, 1, False, False), (10, 1, True, True), (10, 0.5, True, False), (9, 4, True, False)],
)
def test_only_a_large_and_sure_cavity_replaces_the_tumour(side, logit, is_after_surgery, is_cavity):
    logits, inside = torch.full((4, 16, 16, 16), 6.0), torch.zeros(16, 16, 16, dtype=torch.bool)
    inside[:side, :side, :side] = True
    logits[3] = torch.where(inside, logit, -9.0)
    given = MetaTensor(logits.clone())
    found = SureCavities(1.0, 0.85, 0.7)(given, is_after_surgery).as_tensor()
    assert torch.equal(found[3] > 0, inside & is_cavity) and torch.equal(given.as_tensor(), logits)
    assert torch.equal(found[:3], logits[:3].masked_fill(inside & is_cavity, -logit))


def test_an_unsure_cavity_outside_the_tumour_is_dropped_after_surgery_too():
    logits = torch.full((4, 12, 12, 12), -6.0)
    logits[3] = 1
    assert SureCavities(1.0, 0.85, 0.7)(MetaTensor(logits), True).max() < 0


def test_before_surgery_a_cyst_is_core_and_a_ventricle_beside_the_tumour_is_not():
    logits = torch.full((4, 30, 20, 20), -9.0)
    cyst, ventricle = np.s_[6:10, 6:10, 6:10], np.s_[14:26, 6:10, 6:10]
    logits[1, 2:14, 2:14, 2:14] = 9
    logits[1, *cyst], logits[3, *cyst], logits[3, *ventricle] = -9, 2, 2
    core, whole, _, cavity = without_cavity(logits) > 0
    assert core[cyst].all() and whole[cyst].all() and core.sum() == 4**3
    assert not whole[ventricle].any() and not cavity.any()
