"""The Muon optimiser, for convolutions."""

import math
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor

_QUINTIC = (3.4445, -4.7750, 2.0315)
_MOMENTUM = 0.95  # Nesterov's, of the kernels


def orthogonalise(matrix: Tensor, steps: int = 5) -> Tensor:
    """Bring every singular value near 1 by Newton-Schulz steps, each of which is X ← (a + b·XXᵀ + c·(XXᵀ)²)·X.

    A flattened kernel is far wider than it is tall, so the steps are taken on the small XXᵀ and applied once.
    """
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalise(matrix.T, steps).T
    a, b, c = _QUINTIC
    matrix = matrix / matrix.norm().clamp(min=1e-12)
    gram = (matrix @ matrix.T).to("cpu" if matrix.is_mps else matrix.device).double()  # Apple's GPUs have no float64
    product = identity = torch.eye(len(gram), dtype=gram.dtype, device=gram.device)
    for _ in range(steps):
        factor = a * identity + b * gram + c * gram @ gram
        product, gram = factor @ product, factor @ gram @ factor
    return product.to(matrix.dtype).to(matrix.device) @ matrix


class Muon(torch.optim.AdamW):
    """Orthogonalised momentum for the convolutions' kernels, and AdamW for all other parameters.

    From Jordan et al., "Muon: An optimizer for hidden layers in neural networks" (2024). Updates are scaled to AdamW's
    size, as in Liu et al., arXiv:2502.16982, so one rate and one decay serve both. PyTorch's own Muon takes matrices
    only, and works in bfloat16, which is slow on most CPUs.

    Args:
        params: the network's ``named_parameters()``.
        orthogonal: false gives plain AdamW.
        adamw: AdamW's other arguments. Its ``weight_decay`` holds for the kernels too.
    """

    def __init__(self, params: Iterable[tuple[str, Tensor]], lr: float, orthogonal: bool = True, **adamw: Any) -> None:
        named = list(params)
        super().__init__(named, lr, **adamw)
        self.kernels = {value for name, value in named if orthogonal and name.endswith("weight") and value.ndim > 3}

    @torch.no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        with torch.enable_grad():
            loss = closure() if closure else None
        # With ``fused``, GradScaler calls this after an overflow too, and leaves it to the optimizer to skip the step.
        if getattr(self, "found_inf", None):
            return loss
        gradients, scale = {}, getattr(self, "grad_scale", None)
        for group in self.param_groups:
            for kernel in group["params"]:
                if kernel in self.kernels and kernel.grad is not None:
                    gradient = kernel.grad if scale is None else kernel.grad / scale
                    self._update(kernel, gradient, group["lr"], group["weight_decay"])
                    gradients[kernel], kernel.grad = kernel.grad, None  # AdamW passes over what has no gradient
        super().step()
        for kernel, gradient in gradients.items():
            kernel.grad = gradient
        return loss

    def _update(self, kernel: Tensor, gradient: Tensor, rate: float, decay: float) -> None:
        # AdamW expects a step count in each state that it loads.
        state = self.state[kernel] = self.state[kernel] or {"step": torch.zeros(()), "velocity": gradient * 0}
        state["step"] += 1
        velocity = state["velocity"].mul_(_MOMENTUM).add_(gradient)
        direction = orthogonalise(gradient.add(velocity, alpha=_MOMENTUM).flatten(1))
        kernel.mul_(1 - rate * decay)
        kernel.sub_(direction.reshape(kernel.shape), alpha=rate * 0.2 * math.sqrt(max(direction.shape)))
