"""The learning rate's course."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class WarmupCosine:
    """A factor that rises over the share ``warmup`` of ``steps``, falls along a cosine, and then starts again.

    With ``hold``, it stays at 1 until that share of the steps, and then falls along a straight line.
    It is a function of the step alone, so it has no state to save, and each stage or federated round can restart it.
    """

    steps: int
    warmup: float = 0.05
    hold: float = 0.0

    def __call__(self, step: int) -> float:
        progress = (step % self.steps + 0.5) / self.steps
        if progress < self.warmup:
            return progress / self.warmup
        if self.hold:
            return min(1.0, (1 - progress) / (1 - self.hold))
        return (1 + math.cos(math.pi * (progress - self.warmup) / (1 - self.warmup))) / 2
