"""The learning rate's course."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class WarmupCosine:
    """A factor that rises over the share ``warmup`` of ``steps``, falls along a cosine, and then starts again.

    It is a function of the step alone, so it has no state to save, and each stage or federated round can restart it.
    """

    steps: int
    warmup: float = 0.05

    def __call__(self, step: int) -> float:
        progress = (step % self.steps + 0.5) / self.steps
        if progress < self.warmup:
            return progress / self.warmup
        return (1 + math.cos(math.pi * (progress - self.warmup) / (1 - self.warmup))) / 2
