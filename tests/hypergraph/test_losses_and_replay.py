import math
from collections import Counter
from itertools import product

import numpy as np
import pytest
import torch
from glioma_hypergraph import CHSNet, FusingSliceInferer
from glioma_hypergraph.losses import IncrementalLoss, StageLogits, same_slice_tac_loss, tac_loss
from glioma_hypergraph.replay import select_by_median
from glioma_hypergraph.slices import Slices
from glioma_hypergraph.training import SliceBatches
from monai.transforms import Compose

from helpers import refused


def full(count):
    return torch.tensor([[True, True, True, False]] * count)


def every(*shape):
    return torch.ones(shape, dtype=torch.bool)


def intra(predicted, true, **settings):
    """Every region has the same prediction and truth."""
    logits = torch.tensor(predicted).float().logit(1e-7).expand(1, 3, 1, -1)
    return IncrementalLoss(**settings).intra(logits, 3 * torch.tensor(true).view(1, 1, 1, -1), full(1)).item()


def test_tversky_dice_and_focal_losses_by_hand():
    # Overlap 1.5, false alarms 0.25 and misses 0.5; 1 is the smoothing.
    error = 1 - (1.5 + 1) / (1.5 + 0.7 * 0.25 + 1.5 * 0.5 + 1)
    example = [1, 0.5, 0.25, 0], [1, 1, 0, 0]
    assert intra(*example, dice_weight=1, focal_weight=0) == pytest.approx(error, rel=1e-4)
    assert intra(*example, dice_weight=0, focal_weight=1) == pytest.approx(error**1.2, rel=1e-4)
    assert intra(*example) == pytest.approx(7 * error + 8 * error**1.2, rel=1e-4)


def test_a_miss_costs_more_than_a_false_alarm():
    assert intra([1, 1, 0], [1, 1, 1]) > intra([1, 1, 1], [1, 1, 0])


def test_tac_by_hand():
    # Each region matches itself fully (S = 1) and the other not at all (S = 0).
    queue = torch.eye(2).view(1, 2, 1, 2)
    loss = tac_loss((queue, queue), (torch.tensor([1]), torch.tensor([2])), every(2, 1, 2), 0.7, 1.5, 1.0)
    assert loss.item() == pytest.approx(-math.log(math.e / (math.e + 1)), rel=1e-4)
    assert tac_loss((queue, queue), (torch.tensor([1]), torch.tensor([1])), every(2, 1, 2), 0.7, 1.5, 1.0) == 0


@pytest.mark.parametrize("has", [every(2, 3, 3), torch.tensor([[0, 1, 0], [1, 1, 1], [0, 0, 1]] * 2).view(2, 3, 3) > 0])
def test_tac_is_its_equation_over_the_outlined_regions(has):
    queues, patients = torch.rand(2, 3, 3, 4, 4, dtype=torch.float64), torch.tensor([[1, 2, 3], [3, 4, 1]])

    def score(g, u):
        return math.exp((g * u).sum() / ((g * u).sum() + 0.7 * (g * (1 - u)).sum() + 1.5 * ((1 - g) * u).sum()) / 0.5)

    terms = []
    for side, p, c in product(range(2), range(3), range(3)):
        pairs = [
            (z == c, score(queues[side, p, c], queues[1 - side, q, z]))
            for q, z in product(range(3), range(3))
            if patients[1 - side, q] != patients[side, p] and has[side, p, c] and has[1 - side, q, z]
        ]
        negatives = sum(value for is_positive, value in pairs if not is_positive)
        terms += [-math.log(value / (value + negatives)) for is_positive, value in pairs if is_positive]
    loss = tac_loss(tuple(queues), tuple(patients), tuple(has), 0.7, 1.5, 0.5)
    assert loss.item() == pytest.approx(np.mean(terms), rel=1e-5)


@pytest.mark.parametrize("has", [every(3, 3), torch.tensor([[1, 1, 1], [0, 1, 0], [1, 0, 0]]) > 0])
def test_same_slice_tac_is_its_equation_over_the_outlined_regions(has):
    (new, old), patients = torch.rand(2, 3, 3, 4, 4, dtype=torch.float64), torch.tensor([1, 2, 1])
    old[2, 0] *= 0.4  # a region that the old model did not find

    def score(g, u):
        return math.exp((g * u).sum() / ((g * u).sum() + 0.7 * (g * (1 - u)).sum() + 1.5 * ((1 - g) * u).sum()) / 0.2)

    terms = []
    for s, c in set(map(tuple, has.nonzero().tolist())) - {(2, 0)}:
        negatives = sum(score(new[s, c], region) for region in old[has & (patients != patients[s])[:, None]])
        terms.append(-math.log(score(new[s, c], old[s, c]) / (score(new[s, c], old[s, c]) + negatives)))
    assert same_slice_tac_loss(new, old, patients, has, 0.7, 1.5, 0.2).item() == pytest.approx(np.mean(terms), rel=1e-5)


def test_total_loss_balances_the_queues_and_has_no_tac_in_the_first_stage():
    current, frozen, label = torch.randn(4, 3, 4, 4), torch.randn(2, 3, 4, 4), torch.randint(4, (4, 1, 4, 4))
    batch = {"label": label, "patient": torch.arange(4), "replay_patient": torch.tensor([8, 9])}
    batch |= {"outlined": full(4), "replay_outlined": full(2)}
    loss, patients = IncrementalLoss(), (torch.arange(2), torch.tensor([8, 9]))
    alone = loss.intra(current, label, full(4))
    tac = tac_loss((current[:2].sigmoid(), frozen.sigmoid()), patients, every(2, 2, 3), 0.7, 1.5, 1)
    assert loss(StageLogits(current), batch) == alone
    assert IncrementalLoss(tac=False)(StageLogits(current, frozen=frozen), batch) == alone
    torch.testing.assert_close(loss(StageLogits(current, frozen=frozen), batch), alone + 3.5 * tac)


@pytest.mark.parametrize("shift", [0, -200])
def test_empty_slices_give_finite_gradients(shift):
    network, label = CHSNet(widths=(4,) * 5), torch.zeros(2, 1, 64, 64)
    logits = network(torch.zeros(4, 1, 64, 64)) + shift
    batch = {"label": label, "replay_label": label, "patient": torch.arange(2), "replay_patient": torch.arange(2)}
    batch |= {"outlined": full(2), "replay_outlined": full(2)}
    loss = IncrementalLoss(cross_entropy=1, distillation=1)
    loss(StageLogits(logits[:2], logits[2:], logits[2:].detach()), batch).backward()
    assert all(parameter.grad.isfinite().all() for parameter in network.parameters())


def test_replay_keeps_the_losses_nearest_the_median():
    losses = np.array([9.0, 0.0, 5.0, 4.0, 100.0, 5.5, 1.0, 7.0, 2.0])
    assert select_by_median(losses, 1 / 3).tolist() == [2, 3, 5]
    assert select_by_median(losses, 0.001).tolist() == [2]


def test_stratified_replay_covers_every_patient_and_favours_tumour():
    groups = np.repeat(np.arange(6), 50)
    kept = select_by_median(np.random.default_rng(0).random(300) + groups, 0.1, groups)
    assert np.bincount(groups[kept]).tolist() == [2, 8] * 3


class Numbered(Slices):
    """Slices whose pixels say which set they are from."""

    def __init__(self, number, patients, each=5):
        self.number, self.patient = number, np.repeat(patients, each)
        self.has_tumour = np.arange(len(self.patient)) % 2 == 0
        self.outlined = full(len(self.patient))

    def read(self, indices):
        return torch.full((len(indices), 1, 2, 2), self.number), torch.zeros(len(indices), 1, 2, 2)


def batches(current, buffers=(), supervised=True):
    made = SliceBatches(8, Compose([]), 0, supervised_replay=supervised)
    made.current, made.buffers = current, list(buffers)
    return [made[step] for step in range(10)]


def test_a_batch_has_different_patients_and_balances_earlier_stages():
    for batch in batches(Numbered(3, range(8)), [Numbered(1, range(8), 50), Numbered(2, range(8), 1)]):
        assert sorted([*batch["patient"].tolist(), *batch["replay_patient"].tolist()]) == list(range(8))
        assert Counter(batch["replay_image"][:, 0, 0, 0].tolist()) == {1: 2, 2: 2}


def test_fewer_patients_than_the_batch_size_share_it_evenly():
    for batch in batches(Numbered(1, range(3))):
        assert sorted(batch["patient"].bincount().tolist()) == [2, 3, 3]


def test_without_supervised_replay_the_queue_is_the_smaller_of_batch_and_buffer():
    batch = batches(Numbered(2, range(8)), [Numbered(1, [9], 3)], supervised=False)[0]
    assert (len(batch["image"]), len(batch["replay_image"])) == (8, 3)


@torch.no_grad()
def test_fusion_is_a_weighted_mean_of_learnt_sequences_where_they_have_brain():
    network = torch.nn.Conv2d(1, 3, 1)
    network.weight.fill_(1), network.bias.zero_()
    image = torch.tensor([0.9, 0.4, 0.2, 0.7]).logit()[:, None, None, None].repeat(1, 4, 4, 2)
    image[2, 0] = 0
    fusion = {"flair": {"TC": 1, "WT": 3, "ET": 0.001}, "t1c": {"TC": 1, "WT": 1, "ET": 1}}
    fused = FusingSliceInferer((4, 4), fusion)(image[None], network)[0].sigmoid()
    assert fused[:, 2, 2, 0].tolist() == pytest.approx([0.55, 0.725, 0.2], abs=1e-3)
    assert fused[:, 0, 2, 0].tolist() == pytest.approx([0.9] * 3)


class ByIntensity(torch.nn.Module):
    """Gives the pixels of value i the i-th of these probabilities of TC, WT and ET."""

    def __init__(self, *probabilities):
        super().__init__()
        self.logits = torch.nn.Parameter(torch.tensor([(0, 0, 0), *probabilities]).logit(1e-7))

    def forward(self, slices):
        return self.logits[slices[:, 0].long()].movedim(-1, 1)


def fused(rules, *probabilities):
    """Fuse FLAIR's probabilities with T1c's, which weighs three times as much, except in the whole tumour."""
    fusion = {"flair": {"TC": 1, "WT": 3, "ET": 1}, "t1c": {"TC": 3, "WT": 1, "ET": 3}}
    image = torch.tensor([1.0, 0, 2 * (len(probabilities) > 1), 0]).view(1, 4, 1, 1, 1).expand(-1, -1, 4, 4, 2)
    inferer = FusingSliceInferer((4, 4), fusion, fusion_rules=rules)
    return inferer(image, ByIntensity(*probabilities))[0, :, 1, 1, 0].sigmoid().tolist()


def test_a_sequence_decides_on_the_core_only_as_far_as_it_sees_tumour():
    rules, flair = {"core_within_tumour": True}, (0.9, 1.0, 0.0)
    assert fused({}, flair, (0, 0, 0)) == pytest.approx([0.225, 0.75, 0], abs=1e-4)
    assert fused(rules, flair, (0, 0, 0)) == pytest.approx([0.75 * 0.9, 0.75, 0], abs=1e-4)
    assert fused(rules, flair, (0.1, 0.8, 0))[0] == pytest.approx(0.95 * (0.9 + 0.3) / (1 + 2.4), abs=1e-4)
    assert fused(rules, (0, 0, 0), (0, 0, 0)) == pytest.approx([0, 0, 0], abs=1e-4)


def test_a_threshold_becomes_one_half_and_a_subset_takes_the_weighted_mean():
    rules = {"thresholds": {"flair": {"TC": 0.2}}}
    assert fused(rules, (0.2, 0.2, 0.2)) == pytest.approx([0.5, 0.2, 0.2], abs=1e-4)
    odds = 0.25 / 0.25 ** (1 / 4)
    assert fused(rules, (0.2,) * 3, (0.2,) * 3) == pytest.approx([odds / (1 + odds), 0.2, 0.2], abs=1e-4)


@pytest.mark.parametrize("rules", [{"threshold": {}}, {"thresholds": {"t1": {"TC": 20}}}])
def test_a_slip_in_the_fusion_rules_is_refused(rules):
    with refused("--fusion_rules"):
        fused(rules)


@torch.no_grad()
def test_the_second_look_mirrors_every_other_slice_and_averages_neighbours():
    network, image = torch.nn.Conv2d(1, 3, 3, padding=1), torch.randn(1, 4, 4, 4, 3)
    network.bias.fill_(1)
    inferer = FusingSliceInferer((4, 4), {"flair": {"TC": 1, "WT": 1, "ET": 1}}, second_look=True)
    a, b, c = image[0, :1].unbind(-1)
    a, b, c = network(a).sigmoid(), network(b.flip(1)).sigmoid().flip(1), network(c).sigmoid()
    expected = torch.stack([0.8 * a + 0.2 * b, 0.2 * a + 0.6 * b + 0.2 * c, 0.2 * b + 0.8 * c], dim=-1)
    torch.testing.assert_close(inferer(image, network)[0].sigmoid(), expected)


@torch.no_grad()
@pytest.mark.parametrize("second_look", [False, True])
def test_only_slices_that_are_far_from_tumour_are_skipped(second_look):
    network, image, seen = torch.nn.Conv2d(1, 3, 1), -torch.arange(10.0, 25).expand(1, 4, 4, 4, -1).clone(), []
    network.weight.fill_(1), network.bias.zero_()
    network.register_forward_pre_hook(lambda _, inputs: seen.extend(inputs[0][:, 0, 0, 0].abs().sub(10).tolist()))
    image[..., 5:9] *= -1
    fusion = {"flair": {"TC": 1, "WT": 1, "ET": 1}}
    FusingSliceInferer((4, 4), fusion, second_look=second_look)(image, network)
    assert sorted(seen) == list(range(15))
    seen.clear()
    found = FusingSliceInferer((4, 4), fusion, second_look=second_look, skip_slices=True)(image, network)
    assert sorted(seen) == [1, 4, 5, 6, 7, 8, 9, 10, 13]
    assert torch.equal(found[0, 1] > 0, image[0, 0] > 0)


@torch.no_grad()
@pytest.mark.parametrize("shape", [(8, 8), (5, 8), (3, 6), (9, 5)])
def test_slices_that_fit_one_window_get_what_monais_inferer_gives(shape):
    network, slices = torch.nn.Conv2d(1, 3, 3, padding=1, padding_mode="circular"), torch.rand(11, *shape) + 1
    inferer = FusingSliceInferer((8, 8), {"flair": {"TC": 1, "WT": 1, "ET": 1}})
    image = torch.zeros(1, 4, *shape, 11)
    image[0, 0] = slices.permute(1, 2, 0)
    torch.testing.assert_close(
        inferer(image, network), inferer.slide(slices[None, None], network).movedim(2, -1), atol=1e-4, rtol=0
    )
