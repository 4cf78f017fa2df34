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


@pytest.mark.parametrize("unscale_first", [True, False])
def test_an_overflow_in_half_precision_skips_the_step(unscale_first):
    torch.manual_seed(0)
    scaled, image = nn.Conv3d(2, 4, 3), torch.randn(1, 2, 4, 4, 4)
    plain, scaler = copy.deepcopy(scaled), torch.amp.GradScaler("cpu")
    muon, reference = (Muon(network.named_parameters(), 0.01, fused=True) for network in (scaled, plain))
    for factor in (1, torch.inf, 2):
        muon.zero_grad()
        scaler.scale(factor * scaled(image).square().mean()).backward()
        if unscale_first:
            scaler.unscale_(muon)
        scaler.step(muon)
        scaler.update()
        if factor != torch.inf:
            reference.zero_grad()
            (factor * plain(image).square().mean()).backward()
            reference.step()
        torch.testing.assert_close(scaled.state_dict(), plain.state_dict())
