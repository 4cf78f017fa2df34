import numpy as np
import pytest
import torch
from glioma_common.core.labels import CAVITY, CORE, ENHANCING, outlined_flags
from glioma_common.core.schemes import decode_labels
from glioma_common.core.sequences import SEQUENCES
from glioma_common.training import imperfections, lesions
from glioma_common.training.augment import RandWindowd
from glioma_common.training.resection import RandResection
from scipy import ndimage

from phantoms import phantom

VOLUMES = phantom(0)
BRAIN = torch.from_numpy(VOLUMES["t1"] > 0)
LABEL = torch.from_numpy(decode_labels(VOLUMES["seg"], "brats2018", "seg").values)[None]
KINDS = [kind.__name__ for kind in imperfections.RandImperfectiond.__subclasses__()]


def window(*absent):
    image = torch.from_numpy(np.stack([VOLUMES[sequence] * (sequence not in absent) for sequence in SEQUENCES])).float()
    for channel in image:
        channel[BRAIN] = (channel[BRAIN] - channel[BRAIN].mean()) / channel[BRAIN].std().clamp(min=1)
    return {"image": image, "label": LABEL, "outlined": torch.ones(4, dtype=torch.bool)}


def changed(kind, data, seed=0, prob=1):
    return (getattr(imperfections, kind, None) or getattr(lesions, kind))(prob).set_random_state(seed)(data)


@pytest.mark.parametrize("kind", [*KINDS, "RandNonEnhancingd", "RandFaintEnhancementd"])
def test_each_changes_a_copy_repeatably_and_leaves_an_absent_sequence_absent(kind):
    data = window("t2")
    image = changed(kind, data)["image"]
    assert torch.equal(data["image"], window("t2")["image"]) and not torch.equal(image, data["image"])
    assert torch.equal(image, changed(kind, data)["image"])
    assert image.isfinite().all() and not image[3].any()
    assert torch.equal(changed(kind, data, prob=0)["image"], data["image"])
    assert not changed(kind, window(*SEQUENCES))["image"].any()


@pytest.mark.parametrize("kind", ["RandBiasFieldd", "RandThickSlicesd", "RandLeftoversd"])
def test_a_changed_sequence_is_normalised_again(kind):
    for channel in changed(kind, window())["image"]:
        assert torch.equal(channel != 0, BRAIN) != (kind == "RandLeftoversd")
        assert [channel[channel != 0].mean(), channel[channel != 0].std()] == pytest.approx([0, 1], abs=0.02)


@pytest.mark.parametrize("kind", ["RandMisalignd", "RandPartialCoveraged"])
def test_only_one_sequence_is_moved_or_cut_and_never_the_only_one(kind):
    assert (changed(kind, window(), 0)["image"] != window()["image"]).flatten(1).any(dim=1).sum() == 1
    alone = window("flair", "t1", "t2")
    assert torch.equal(changed(kind, alone)["image"], alone["image"])


def test_a_tumour_that_no_longer_enhances_is_labelled_so():
    before, after = window(), changed("RandNonEnhancingd", window())
    rim = LABEL[0] == ENHANCING
    assert before["image"][2][rim].mean() > 2 and after["image"][2][rim].mean() < -0.5
    assert (after["label"][0][rim] == CORE).all() and torch.equal(after["label"] > 0, LABEL > 0)
    assert torch.equal(changed("RandNonEnhancingd", window("t1"))["label"], LABEL)


def test_a_bent_window_keeps_its_label_on_its_image():
    data = {"image": (LABEL > 0).float(), "label": LABEL[0], "centres": [LABEL[0].nonzero()] * 2, "outlined": None}
    bent, straight = (RandWindowd((32,) * 3, warp=1, elastic=size).set_random_state(0)(data) for size in (2, 0))
    assert ((bent["image"] > 0.5) != (bent["label"] > 0)).sum() < 0.1 * (bent["label"] > 0).sum()
    assert not torch.equal(bent["label"], straight["label"])


def test_faint_enhancement_is_dimmer_and_keeps_its_label():
    before, after, rim = window(), changed("RandFaintEnhancementd", window()), LABEL[0] == ENHANCING
    assert 0.5 < after["image"][2][rim].mean() < 0.8 * before["image"][2][rim].mean()
    assert torch.equal(after["label"], LABEL) and torch.equal(after["image"][[0, 1, 3]], before["image"][[0, 1, 3]])


def whole_case(outlined=("WT", "TC", "ET", "RC"), label=LABEL):
    flags = torch.tensor(outlined_flags(outlined))
    return {"image": window("t1")["image"].half(), "label": label[0], "outlined": flags, "centres": [BRAIN.nonzero()]}


@pytest.mark.parametrize("seed", range(12))
def test_a_simulated_cavity_is_labelled_where_the_image_changed(seed):
    case = whole_case()
    after = RandResection(1, [4] * 3)(case, np.random.default_rng(seed))
    cavity, change = after["label"] == CAVITY, (after["image"] - case["image"]).abs().amax(dim=0)
    assert torch.equal(case["image"], whole_case()["image"]) and CAVITY not in case["label"]
    assert cavity.sum() > 20 and (change[cavity] > 0).float().mean() > 0.99 and not cavity[~BRAIN].any()
    assert not after["image"][1].any() and not after["image"][:, ~BRAIN].any() and after["image"].isfinite().all()
    assert not (after["label"] != case["label"])[change == 0].any() and cavity[*after["centres"][1].T].all()


def test_a_simulated_cyst_is_core_and_stays_clear_of_the_surface():
    case = whole_case()
    after = RandResection(1, [4] * 3, cysts=1)(case, np.random.default_rng(0))
    cyst = after["centres"][1].T
    assert CAVITY not in after["label"] and (after["label"][*cyst] == CORE).all()
    assert ndimage.binary_erosion(BRAIN.numpy())[*cyst.numpy()].all() and not torch.equal(after["image"], case["image"])


def test_no_surgery_is_simulated_on_a_head_that_may_have_had_some():
    for case in (whole_case(("WT", "TC", "ET")), whole_case(label=LABEL.masked_fill(LABEL == CORE, CAVITY))):
        assert RandResection(1, [4] * 3)(case, np.random.default_rng(0)) is case
