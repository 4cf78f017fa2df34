"""Random samples that depend only on the seed and the step, so that a resumed run draws the same ones."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from glioma_common.errors import at_least
from glioma_common.storage.ranks import rank
from monai.data import get_track_meta, set_track_meta
from monai.transforms import Compose
from torch import Tensor
from torch.utils.data import DataLoader, Dataset


def step_seed(seed: int, step: int) -> int:
    return int(np.random.SeedSequence([seed, step, rank()]).generate_state(1)[0])


class SeededBatches(Dataset, ABC):
    """Item ``step`` is the whole batch of that step."""

    def __init__(self, batch_size: int, augmentation: Compose, seed: int) -> None:
        self.batch_size = at_least("batch_size", batch_size)
        self.augmentation = augmentation
        self.seed = at_least("seed", seed, 0)

    @abstractmethod
    def draw(self, random: np.random.Generator, step: int) -> dict[str, Tensor]:
        """Make one batch, with no other source of chance than ``random`` and ``augmentation``."""

    def __getitem__(self, step: int) -> dict[str, Tensor]:
        seed = step_seed(self.seed, step)
        self.augmentation.set_random_state(seed)
        was_tracking = get_track_meta()
        set_track_meta(False)  # the metadata of MONAI's transforms would take a quarter of the time
        try:
            return self.draw(np.random.default_rng(seed), step)
        finally:
            set_track_meta(was_tracking)


def stack(samples: list[dict[str, Any]], keys: tuple[str, ...]) -> dict[str, Tensor]:
    """Stack ``keys`` as plain tensors; MONAI's metadata would slow every step of the network."""
    return {key: torch.stack([torch.as_tensor(sample[key]).as_subclass(Tensor) for sample in samples]) for key in keys}


class StepLoader:
    """Yields the batches of the steps in ``steps``, which the trainer sets for each epoch."""

    def __init__(self, batches: SeededBatches, num_workers: int = 0) -> None:
        self.batches = batches
        self.num_workers = at_least("num_workers", num_workers, 0)
        self.steps = range(0)

    def __iter__(self) -> Iterator[dict[str, Tensor]]:
        # New workers each epoch see what has changed in the batches since the last, such as a replay buffer.
        loader = DataLoader(
            self.batches,
            batch_size=None,
            sampler=self.steps,
            num_workers=self.num_workers,
            pin_memory=torch.cuda.is_available(),
        )
        return iter(loader)
