import numpy as np
import pytest
import torch
from glioma_common.core.result import CaseResult
from glioma_common.prediction.trust import expectation, expected_dice, uncertainty
from glioma_common.scoring.challenge import METRICS, score_masks
from glioma_common.scoring.headline import headline
from glioma_common.scoring.table import markdown_table, subset_table


def cubes(*corners_and_sides):
    mask = np.zeros((48, 32, 32), bool)
    for corner, side in corners_and_sides:
        mask[tuple(slice(start, start + side) for start in corner)] = True
    return mask


def scores(prediction, truth, spacing=(1, 1, 1)):
    return list(score_masks(cubes(*prediction), cubes(*truth), spacing).values())


LESION, FAR, SPECK = ((2, 2, 2), 6), ((30, 2, 2), 6), ((30, 20, 20), 3)


def test_empty_masks():
    assert scores([], []) == [1, 0, 1, 0]
    assert scores([LESION], []) == scores([], [LESION]) == [0, 374, 0, 374]


def test_a_miss_and_a_false_positive_each_count_as_a_worst_lesion():
    assert scores([LESION], [LESION, FAR])[2:] == [0.5, 187]
    assert scores([LESION, SPECK], [LESION])[2:] == [0.5, 187]
    assert scores([LESION, SPECK], [LESION, FAR])[2:] == pytest.approx([1 / 3, 2 * 374 / 3])


def test_small_lesions_are_left_out_with_what_matched_them_by_volume_not_voxels():
    assert scores([LESION], [LESION, SPECK])[2:] == [1, 0]
    assert scores([LESION, ((29, 19, 19), 8)], [LESION, SPECK])[2:] == [1, 0]
    assert scores([LESION], [LESION, SPECK], (1, 1, 50 / 27))[2:] == [1, 0]
    assert scores([LESION], [LESION, SPECK], (1, 1, 2))[2:] == [0.5, 187]


def test_truth_whose_dilations_touch_is_one_lesion():
    assert scores([LESION], [LESION, ((14, 2, 2), 6)])[2] == pytest.approx(2 / 3)
    assert scores([LESION], [LESION, ((15, 2, 2), 6)])[2] == 0.5


def test_a_piece_that_touches_the_dilated_lesion_is_matched_whole():
    assert scores([LESION, ((10, 2, 2), 6)], [LESION])[2] == pytest.approx(2 / 3)
    assert scores([LESION, ((11, 2, 2), 6)], [LESION])[2] == 0.5


def test_dilation_has_18_neighbours_and_pieces_have_26():
    assert scores([LESION, ((10, 10, 7), 1)], [LESION])[2] > 0.99
    assert scores([LESION, ((10, 10, 10), 1)], [LESION])[2] == 0.5
    assert scores([LESION, SPECK, ((33, 23, 23), 2)], [LESION])[2] == 0.5


def test_distances_are_in_millimetres_along_each_axis():
    assert scores([((4, 2, 2), 6)], [LESION], (3, 1, 0.5))[1::2] == [6, 6]
    assert scores([((2, 2, 4), 6)], [LESION], (3, 1, 0.5))[1::2] == [1, 1]


def result(patient, **subsets):
    def scored(value):
        return {"scores": {region: dict.fromkeys(METRICS, value) for region in ("WT", "TC", "ET")}}

    return CaseResult("case", patient, (), [], subsets={name: scored(value) for name, value in subsets.items()})


def test_cases_count_only_for_their_subsets():
    rows = subset_table([result("a", flair=0.2, t2=0.9), result("b", flair=0.4)])
    table = {row["modalities"]: row for row in rows}
    assert [table[name]["n"] for name in ("flair", "t1", "t2", "mean")] == [2, 0, 1, 2]
    assert table["mean"]["dice_WT"] == pytest.approx((0.3 + 0.9) / 2)
    lines = markdown_table(rows, "dice").splitlines()
    assert len(lines) == 2 + 15 + 1
    assert lines[2].startswith("| ● | ○ | ○ | ○ | 2 | 30.0 (20.0–40.0) |")
    assert lines[3].startswith("| ○ | ● | ○ | ○ | 0 | – |")
    assert lines[5].startswith("| ○ | ○ | ○ | ● | 1 | 90.0 |")


def test_the_headline_counts_each_patient_once():
    results = [result("a", flair=0.1, t2=0.9), result("A", flair=0.3), result("b", flair=0.8)]
    assert headline(results).startswith("Mean Dice (%): 67.5 (95% CI 55.0 to 80.0)")  # a has (0.2 + 0.9) / 2
    assert headline(results[2:]) == "Mean Dice (%): 80.0, in one patient."


def test_intervals_match_theory_and_resample_patients_not_visits():
    values = np.random.default_rng(0).normal(0.7, 0.1, 100)
    results = [result(f"p{patient}", flair=value) for patient, value in enumerate(values)]
    row = subset_table(results)[0]
    assert row["dice_ET_high"] - row["dice_ET_low"] == pytest.approx(2 * 1.96 * values.std() / 10, rel=0.1)
    assert subset_table(results * 4)[0]["dice_ET_low"] == pytest.approx(row["dice_ET_low"])
    assert "dice_ET_low" not in subset_table([result("a", flair=0.2), result("A", flair=0.4)])[0]


def test_confidence_is_the_expected_dice_and_uncertainty_the_entropy():
    probabilities = torch.tensor([1.0, 0.75, 0.5, 0.0]).expand(3, 1, 1, 4)
    assert expected_dice(probabilities.logit())["WT"] == pytest.approx(2 * 1.75 / (2.25 + 2))
    assert expected_dice((0.2 * probabilities).logit())["ET"] == pytest.approx(0.8)  # that an empty mask is right
    assert uncertainty(probabilities.numpy()).flatten().tolist() == pytest.approx([0, 0.8113, 1, 0], abs=1e-4)


def test_the_most_helpful_sequence_is_the_one_that_adds_most_to_this_subset():
    dice = {"t1": 0.4, "t1c": 0.9, "flair+t1": 0.7, "t1+t1c": 0.6}
    subsets = {name: {"n": 5, "WT": value, "TC": value, "ET": value} for name, value in dice.items()}
    found = expectation({"validation": {"subsets": subsets}}, ("t1",))
    assert (found["validation_n"], found["validation_ET"], found["most_helpful"]) == (5, 0.4, "flair")
    assert expectation({"validation": {"subsets": subsets}}, ("t2",)) == {}
