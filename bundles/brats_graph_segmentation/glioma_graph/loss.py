"""The loss of equation 6."""

from collections.abc import Callable

import torch
from glioma_common.core.labels import TUMOUR, UNKNOWN, LabelSet
from glioma_common.training.losses import RegionLoss, known_only, on_logits
from glioma_graph.cavity_training import CavityLoss
from glioma_graph.training import TrainingLogits
from torch import Tensor, nn
from torch.nn import functional as F


class GraphLoss(nn.Module):
    """Equation 6: the fused decoder's loss, plus the single-sequence decoder's for each sequence that a case has.

    A fourth channel adds the :class:`CavityLoss`. Simulated surgery teaches only that: it made the tumour's Dice worse.

    Args:
        cross_entropy: the weight of binary cross-entropy beside Dice. The paper has none.
        auxiliary: the weight of each single-sequence loss. The paper's is 1.
        fill_in: the weight of the filled-in features' squared error, over the real ones' variance. The paper has none.
        decoder_loss: scores one decoder's logits of the three tumour regions, instead of Dice and cross-entropy.
    """

    def __init__(
        self,
        cross_entropy: float = 0.0,
        auxiliary: float = 1.0,
        fill_in: float = 0.0,
        decoder_loss: RegionLoss | None = None,
    ) -> None:
        super().__init__()
        self.cross_entropy, self.auxiliary, self.fill_in = cross_entropy, auxiliary, fill_in
        self.decoder_loss, self.cavity_loss = decoder_loss, CavityLoss()

    def forward(self, logits: TrainingLogits, batch: dict[str, Tensor]) -> Tensor:
        targets = TUMOUR.targets(batch["label"], batch["outlined"])
        loss: Tensor | float = 0.0
        if LabelSet.of_channels(logits.fused[0].shape[1]).has_cavity:
            targets[batch["simulated"]] = UNKNOWN
            loss = self.cavity_loss([fused[:, len(TUMOUR) :] for fused in logits.fused], batch)
        loss = loss + torch.stack([self._score(fused[:, : len(TUMOUR)], targets) for fused in logits.fused]).mean()
        if self.fill_in and logits.filled:
            errors = [
                F.mse_loss(guess.float(), real.float()) / (real.float().var() + 1e-3) for guess, real in logits.filled
            ]
            loss = loss + self.fill_in * torch.stack(errors).mean()
        if not logits.single:
            return loss
        # The single-sequence decoder may stop short of the input's resolution.
        factor = targets.shape[-1] // next(iter(logits.single.values())).shape[-1]
        coarse = F.avg_pool3d(targets.float(), factor)
        # A region that was not outlined has no target above 0, so any unknown voxel makes the mean negative.
        coarse.masked_fill_(coarse < 0, UNKNOWN)
        for index, single in logits.single.items():
            rows = batch["available"][:, index]
            loss = loss + self.auxiliary * rows.float().mean() * self._score(single, coarse[rows])
        return loss

    def _score(self, logits: Tensor, targets: Tensor) -> Tensor:
        logits, truth = known_only(logits.float(), targets)
        return (self.decoder_loss or self._dice_and_cross_entropy)(logits, truth)

    def _dice_and_cross_entropy(self, logits: Tensor, truth: Tensor) -> Tensor:
        probabilities, voxels = logits.sigmoid(), (2, 3, 4)
        overlap, true = 2 * (probabilities * truth).sum(voxels), truth.sum(voxels)
        total = probabilities.sum(voxels) + true
        # The batch's Dice sees false alarms in windows with no tumour. A window's own Dice keeps a hard subset
        # from giving up on a region because its neighbour in the batch does better.
        pooled = (overlap.sum(dim=0) + 1) / (total.sum(dim=0) + 1)
        dice = (pooled + torch.where(true > 0, (overlap + 1) / (total + 1), pooled)) / 2
        return 1 - dice.mean() + self.cross_entropy * F.binary_cross_entropy_with_logits(logits, truth)


def step_loss(loss: Callable) -> GraphLoss:
    """Take the config's ``loss``. Any other than a :class:`GraphLoss`, such as MONAI's, scores each decoder."""
    if isinstance(loss, GraphLoss):
        return loss
    return GraphLoss(1.0, auxiliary=0.25, fill_in=0.1, decoder_loss=on_logits(loss))
