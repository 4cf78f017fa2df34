"""A training step: windows and sequence dropout."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from glioma_common.core.schemes import ONE_REGION
from glioma_common.core.sequences import SEQUENCES
from glioma_common.errors import at_least
from glioma_common.training.cache import CachedCases
from glioma_common.training.resection import RandResection
from glioma_common.training.samples import SeededBatches, stack
from glioma_graph.adapter import adapt
from monai.transforms import Compose
from torch import Tensor, nn


@dataclass(frozen=True)
class SmallWindows:
    """The first ``steps`` steps take ``batch_size`` windows of this size, which show more tumour for the same work."""

    window: Sequence[int]
    steps: float
    batch_size: int


class WindowBatches(SeededBatches):
    """Batches of ``image``, ``label``, ``outlined``, ``simulated`` and ``available``: the sequences that a case has.

    Args:
        batch_size: the windows in a batch, each of another case if there are enough.
        augmentation: cuts a window from a case, and changes it.
        resection: simulates surgery on a case before its window is cut.
        small_windows: what the first steps take in the place of full windows.
        one_region_weight: how often a case with one outlined region is drawn, against one with all.
    """

    def __init__(
        self,
        cases: CachedCases,
        batch_size: int,
        augmentation: Compose,
        seed: int,
        *,
        resection: RandResection | None = None,
        small_windows: SmallWindows | None = None,
        one_region_weight: float = 1.0,
    ) -> None:
        super().__init__(batch_size, augmentation, seed)
        self.cases, self.resection, self.small_windows = cases, resection, small_windows
        self.one_region_weight = one_region_weight

    def draw(self, random: np.random.Generator, step: int) -> dict[str, Tensor]:
        count, size, samples = self.batch_size, {}, []
        if self.small_windows and step < self.small_windows.steps:
            count, size = self.small_windows.batch_size, {"window": self.small_windows.window}
        for index in random.choice(len(self.cases), count, replace=len(self.cases) < count, p=self._chances()):
            data = self.cases.read(index)
            available = [sequence in data["scan"].sequences for sequence in SEQUENCES]
            case = self.resection(data, random) if self.resection else data
            window = self.augmentation({**case, **size})
            samples.append({**window, "simulated": case is not data, "available": available})
        return stack(samples, ("image", "label", "outlined", "simulated", "available"))

    def _chances(self) -> np.ndarray | None:
        weights = np.array([self.one_region_weight if case.scheme in ONE_REGION else 1 for case in self.cases.cases])
        return weights / weights.sum() if np.ptp(weights) else None


def drop_sequences(available: Tensor) -> Tensor:
    """Keep, of each row's N available sequences, a random 1 to N; each number is as likely."""
    order = (
        torch.rand(available.shape, device=available.device).masked_fill(~available, 2).argsort(dim=1).argsort(dim=1)
    )
    dropped = (torch.rand(len(available), device=available.device) * available.sum(dim=1)).long()
    return available & (order >= dropped[:, None])


@dataclass
class TrainingLogits:
    """``fused`` has a batch for each subset drawn; ``single`` has, for each sequence, the cases that have it.

    ``filled`` pairs what the graphs filled in for dropped sequences with those sequences' real features.
    """

    fused: list[Tensor]
    single: dict[int, Tensor]
    filled: list[tuple[Tensor, Tensor]] = field(default_factory=list)


class SequenceDropout:
    """Encodes every sequence that a case has, and decodes each alone and ``subsets`` random subsets together."""

    def __init__(self, subsets: int = 1) -> None:
        self.subsets = at_least("subsets_per_step", subsets)

    def __call__(self, batch: dict[str, Tensor], module: nn.Module) -> TrainingLogits:
        image, available, network = batch["image"], batch["available"], adapt(module)
        encoded = {
            index: encoder(image[available[:, index], index : index + 1])
            for index, encoder in enumerate(network.encoders)
            if available[:, index].any()
        }
        some = next(iter(encoded.values()))
        features = [
            [_spread(level, available[:, index]) for level in encoded.get(index, [level[:0] for level in some])]
            for index in range(len(SEQUENCES))
        ]
        fused, pairs = [], []
        for _ in range(self.subsets):
            kept = drop_sequences(available)
            filled = network.fill_in(features, kept)
            fused.append(network.fuse(filled))
            dropped = available & ~kept
            if not dropped.any():
                continue
            for level in network.graph_levels():
                real = torch.stack([levels[level].detach().movedim(1, -1) for levels in features], dim=1)
                guessed = filled[level].movedim(1, -1).unflatten(-1, (len(features), -1)).movedim(-2, 1)
                pairs.append((guessed[dropped], real[dropped]))
        decoder = network.auxiliary_decoder
        single = {index: decoder(levels) for index, levels in encoded.items()} if decoder else {}
        return TrainingLogits(fused, single, pairs)


def _spread(features: Tensor, rows: Tensor) -> Tensor:
    """Put ``features`` in the ``rows`` of a batch whose other rows are zero."""
    if len(features) == len(rows):
        return features
    return features.new_zeros(len(rows), *features.shape[1:]).index_put((rows,), features)
