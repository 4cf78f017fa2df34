import numpy as np
import pytest
import torch
from glioma_common.core.sequences import SUBSETS
from glioma_common.prediction.calibration import Outcome, _doubt_threshold, calibrate, calibrated, weakest
from glioma_common.prediction.inferer import NO_TUMOUR_LOGIT, EachSubsetInferer, MirroredInferer
from glioma_common.prediction.partial import predict_around_gaps

REGIONS = ("WT", "TC", "ET")


def outcomes(patients, dice):
    random = np.random.default_rng(0)
    found = []
    for patient in range(patients):
        for subset in SUBSETS:
            expected = random.uniform(0.6, 1)
            true = dice(expected, subset) + random.normal(0, 0.02)
            found.append(Outcome(f"p{patient}", subset, dict.fromkeys(REGIONS, expected), dict.fromkeys(REGIONS, true)))
    return found


def test_calibration_finds_what_is_true_and_leaves_each_patient_out():
    found = outcomes(8, lambda expected, subset: 1.2 * expected - 0.3 - 0.2 * ("t1c" not in subset))
    calibration = calibrate(found)
    assert calibrated({"ET": 0.9}, ("t1c",), calibration)["ET"] == pytest.approx(0.78, abs=0.01)
    assert calibrated({"ET": 0.9}, ("t2",), calibration)["ET"] == pytest.approx(0.58, abs=0.01)
    errors = []
    for patient in {each.patient for each in found}:
        others = calibrate([each for each in found if each.patient != patient])
        own = (each for each in found if each.patient == patient)
        errors += [abs(calibrated(each.expected, each.subset, others)["TC"] - each.dice["TC"]) for each in own]
    assert calibration["TC"]["held_out"]["mean_error"] == pytest.approx(np.mean(errors), abs=1e-4)


def test_calibration_keeps_the_order_of_cases_and_needs_five_patients():
    calibration = calibrate(outcomes(5, lambda expected, _: 1.3 - expected))
    low, high = (calibrated({"WT": value}, ("t2",), calibration)["WT"] for value in (0.7, 0.9))
    assert 0 < low < high < 1
    assert calibrate(outcomes(4, lambda expected, _: expected)) is None


def test_each_voxel_is_predicted_from_the_sequences_that_cover_it():
    def which_are_present(image, _):
        code = (image[0].flatten(1).any(dim=1) * 2 ** torch.arange(4)).sum()
        return code.float().expand(1, 3, *image.shape[2:])

    image = torch.ones(4, 8, 8, 30)
    image[2, ..., 20:] = image[3, ..., :6] = 0
    subsets = [("flair", "t1c", "t2"), ("t1c",), ("flair",)]
    predicted = predict_around_gaps(
        EachSubsetInferer(which_are_present), image, torch.nn.Linear(1, 1), subsets, ("t1c", "t2")
    )
    lines = {subset: logits[0, 4, 4].tolist() for subset, logits, _ in predicted}
    assert lines[subsets[0]] == [1 + 4] * 8 + [1 + 4 + 8] * 10 + [1 + 8] * 12
    assert lines["t1c",] == [4] * 18 + [NO_TUMOUR_LOGIT] * 12 and lines["flair",] == [1] * 30


def test_mirror_images_are_turned_back_and_averaged():
    def with_a_ramp(image, _):
        return image[:, :3] + torch.arange(4.0).view(4, 1, 1)

    image, inferer = torch.rand(4, 4, 5, 6), MirroredInferer(EachSubsetInferer(with_a_ramp))
    ((_, logits, _),) = inferer.predict(image, torch.nn.Linear(1, 1), SUBSETS[-1:])
    torch.testing.assert_close(logits, image[:3] + 1.5)


def test_the_threshold_of_doubt_parts_the_poor_masks_from_the_rest():
    found = outcomes(8, lambda expected, _: 2 * expected - 1)
    assert calibrate(found)["doubtful_below"] == pytest.approx(0.5, abs=0.02)
    assert weakest({"WT": 0.3, "TC": 0.9, "ET": 0.9}) == 0.3 and weakest({"WT": 0.9, "ET": 0.1}) == 0.5


@pytest.mark.parametrize(("poor_of_20", "threshold"), [(11, 0.35), (20, 0.58)])
def test_the_threshold_of_doubt_rises_only_for_a_clear_majority_of_poor_masks(poor_of_20, threshold):
    unsure = [(0.575, 0.49 if number < poor_of_20 else 0.68) for number in range(20)]
    found = [
        Outcome(f"p{number}", ("t1c",), {"WT": expected}, {"WT": dice})
        for number, (expected, dice) in enumerate([*unsure, *[(0.9, 0.9)] * 20])
    ]
    assert _doubt_threshold(found, {"WT": {"line": [0, 1, 0]}}) == threshold
