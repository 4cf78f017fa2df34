"""A training step: windows, sequence dropout and the loss of equation 6."""

from dataclasses import dataclass, field

import numpy as np
import torch
from monai.transforms import Compose
from torch import Tensor, nn
from torch.nn import functional as F

from glioma_common.labels import region_masks
from glioma_common.sequences import SEQUENCES
from glioma_common.settings import at_least
from glioma_common.training.cache import CachedCases
from glioma_common.training.samples import SeededBatches, stack
from glioma_graph.baseline import SegResNetBaseline, keep_channels
from glioma_graph.network import GraphSegmenter


class WindowBatches(SeededBatches):
    """Batches of ``image``, ``label`` and ``available``: which sequences each window's case really has."""

    def __init__(self, cases: CachedCases, batch_size: int, augmentation: Compose, seed: int) -> None:
        super().__init__(batch_size, augmentation, seed)
        self.cases = cases

    def draw(self, random: np.random.Generator) -> dict[str, Tensor]:
        samples = []
        for index in random.choice(len(self.cases), self.batch_size, replace=len(self.cases) < self.batch_size):
            data = self.cases.read(index)
            available = [sequence in data["scan"].sequences for sequence in SEQUENCES]
            samples.append({**self.augmentation(data), "available": available})
        return stack(samples, ("image", "label", "available"))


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

    def __call__(self, batch: dict[str, Tensor], network: GraphSegmenter | SegResNetBaseline) -> TrainingLogits:
        image, available = batch["image"], batch["available"]
        if isinstance(network, SegResNetBaseline):
            fused = [network(keep_channels(image, drop_sequences(available))) for _ in range(self.subsets)]
            return TrainingLogits(fused, {})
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
            for level in network.graph_levels() if dropped.any() else ():
                real = torch.stack([levels[level].detach().movedim(1, -1) for levels in features], dim=1)
                guessed = filled[level].movedim(1, -1).unflatten(-1, (len(features), -1)).movedim(-2, 1)
                pairs.append((guessed[dropped], real[dropped]))
        single = {index: network.auxiliary_decoder(levels) for index, levels in encoded.items()}
        return TrainingLogits(fused, single, pairs)


def _spread(features: Tensor, rows: Tensor) -> Tensor:
    """Put ``features`` in the ``rows`` of a batch whose other rows are zero."""
    if len(features) == len(rows):
        return features
    return features.new_zeros(len(rows), *features.shape[1:]).index_put((rows,), features)


class GraphLoss(nn.Module):
    """Equation 6: the fused decoder's loss, plus the single-sequence decoder's for each sequence that a case has.

    Args:
        cross_entropy: the weight of binary cross-entropy beside Dice. The paper has none.
        auxiliary: the weight of each single-sequence loss. The paper's is 1.
        fill_in: the weight of the filled-in features' squared error, over the real ones' variance. The paper has none.
    """

    def __init__(self, cross_entropy: float = 0.0, auxiliary: float = 1.0, fill_in: float = 0.0) -> None:
        super().__init__()
        self.cross_entropy, self.auxiliary, self.fill_in = cross_entropy, auxiliary, fill_in

    def forward(self, logits: TrainingLogits, batch: dict[str, Tensor]) -> Tensor:
        truth = region_masks(batch["label"][:, 0], dim=1).float()
        loss = torch.stack([self._loss(fused, truth) for fused in logits.fused]).mean()
        if self.fill_in and logits.filled:
            errors = [
                F.mse_loss(guess.float(), real.float()) / (real.float().var() + 1e-3) for guess, real in logits.filled
            ]
            loss = loss + self.fill_in * torch.stack(errors).mean()
        if not logits.single:
            return loss
        # The single-sequence decoder may stop short of the input's resolution.
        truth = F.avg_pool3d(truth, truth.shape[-1] // next(iter(logits.single.values())).shape[-1])
        for index, single in logits.single.items():
            rows = batch["available"][:, index]
            loss = loss + self.auxiliary * rows.float().mean() * self._loss(single, truth[rows])
        return loss

    def _loss(self, logits: Tensor, truth: Tensor) -> Tensor:
        logits, voxels = logits.float(), (2, 3, 4)
        probabilities = logits.sigmoid()
        overlap, true = 2 * (probabilities * truth).sum(voxels), truth.sum(voxels)
        total = probabilities.sum(voxels) + true
        # The batch's Dice sees false alarms in windows with no tumour. A window's own Dice keeps a hard subset
        # from giving up on a region because its neighbour in the batch does better.
        pooled = (overlap.sum(dim=0) + 1) / (total.sum(dim=0) + 1)
        dice = (pooled + torch.where(true > 0, (overlap + 1) / (total + 1), pooled)) / 2
        return 1 - dice.mean() + self.cross_entropy * F.binary_cross_entropy_with_logits(logits, truth)
