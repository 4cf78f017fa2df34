import copy

import pytest
import torch
from glioma_common.training.muon import Muon, orthogonalise
from torch import nn


def newton_schulz(matrix):
    x = matrix.double() / matrix.norm()
    for _ in range(5):
        a = x @ x.T
        x = 3.4445 * x - 4.7750 * a @ x + 2.0315 * a @ a @ x
    return x.float()


@pytest.mark.parametrize("shape", [(8, 216), (24, 16), (5, 5)])
def test_the_short_cut_is_five_newton_schulz_steps(shape):
    matrix = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(orthogonalise(matrix), newton_schulz(matrix), atol=1e-3, rtol=0)
    assert not orthogonalise(0 * matrix).any()


def test_a_gradient_of_low_rank_stays_bounded():
    assert torch.linalg.matrix_norm(orthogonalise(torch.randn(96, 1) @ torch.randn(1, 2592)), 2) < 1.3


@pytest.mark.parametrize("orthogonal", [True, False])
def test_kernels_follow_muon_and_the_rest_adamw(orthogonal):
    torch.manual_seed(0)
    ours = nn.Sequential(nn.Conv3d(2, 4, 3), nn.BatchNorm3d(4))
    plain, velocity = copy.deepcopy(ours), 0
    muon = Muon(ours.named_parameters(), 0.01, weight_decay=0.1, orthogonal=orthogonal)
    adamw = torch.optim.AdamW(list(plain.parameters())[orthogonal:], 0.01, weight_decay=0.1)
    for _ in range(3):
        for first, second in zip(ours.parameters(), plain.parameters(), strict=True):
            second.grad = torch.randn_like(first)
            first.grad = second.grad.clone()
        muon.step(), adamw.step()
        if orthogonal:
            kernel = plain[0].weight
            velocity = 0.95 * velocity + kernel.grad
            direction = newton_schulz((kernel.grad + 0.95 * velocity).flatten(1)).view_as(kernel)
            kernel.data = kernel.data * (1 - 0.01 * 0.1) - 0.01 * 0.2 * 54**0.5 * direction
    torch.testing.assert_close(ours.state_dict(), plain.state_dict())
