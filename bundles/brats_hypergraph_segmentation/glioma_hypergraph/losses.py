"""The Tversky losses, and the Tversky-aware contrastive loss (TAC)."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from glioma_common.core.labels import REGION_LABELS, UNKNOWN, LabelSet
from glioma_common.training.losses import RegionLoss, known_only, on_logits
from torch import Tensor, nn
from torch.nn import functional as F


@dataclass
class StageLogits:
    """A step's logits: of the new sequence's slices, and of the replayed slices by this model and the frozen one.

    ``frozen_current``, the frozen model's for the new sequence's slices, stands in for what their outlines leave open.
    """

    current: Tensor
    replayed: Tensor | None = None
    frozen: Tensor | None = None
    frozen_current: Tensor | None = None


def tversky(overlap: Tensor, predicted: Tensor, true: Tensor, alpha: float, beta: float, smooth: float) -> Tensor:
    """Return the similarity from the sums Σgu, Σg and Σu. ``alpha`` weighs false alarms and ``beta`` misses."""
    return (overlap + smooth) / (overlap + alpha * (predicted - overlap) + beta * (true - overlap) + smooth)


def outlined_channels(logits: Tensor, outlined: Tensor) -> Tensor:
    """Return ``(B, channels)``: whether the region of each of the logits' channels was outlined in that slice."""
    regions = LabelSet.of_channels(logits.shape[1]).regions
    return outlined[:, [list(REGION_LABELS).index(region) for region in regions]]


def tac_loss(
    queues: tuple[Tensor, Tensor],
    patients: tuple[Tensor, Tensor],
    outlined: tuple[Tensor, Tensor],
    alpha: float,
    beta: float,
    temperature: float,
) -> Tensor:
    """Contrast two queues of probabilities ``(S, regions, H, W)``; each prediction in either is an anchor.

    Its pairs are in the other queue and from other patients: positive in the same region, negative in another.
    Only the predictions that ``outlined``, ``(S, regions)`` for each queue, flags take part.
    """
    first, second = (queue.flatten(0, 1).flatten(1) for queue in queues)
    regions = queues[0].shape[1]
    other_patients = (patients[0][:, None] != patients[1]).repeat_interleave(regions, 0).repeat_interleave(regions, 1)
    same_region = torch.eye(regions, dtype=torch.bool, device=first.device).repeat(len(queues[0]), len(queues[1]))
    is_pair = other_patients & outlined[0].flatten()[:, None] & outlined[1].flatten()
    positive, negative = is_pair & same_region, is_pair & ~same_region
    overlap, sums = first @ second.T, (first.sum(dim=1, keepdim=True), second.sum(dim=1)[None])
    terms = []
    for anchor_axis in (0, 1):
        similarity = tversky(overlap, sums[anchor_axis], sums[1 - anchor_axis], alpha, beta, smooth=1e-6)
        scores = (similarity / temperature).exp()
        against = (scores * negative).sum(dim=1 - anchor_axis, keepdim=True)
        terms.append(torch.log1p(against / scores)[positive])
    pairs = torch.cat(terms)
    return pairs.sum() / max(len(pairs), 1)


def same_slice_tac_loss(
    new: Tensor, old: Tensor, patients: Tensor, outlined: Tensor, alpha: float, beta: float, temperature: float
) -> Tensor:
    """Contrast two models' probabilities ``(S, regions, H, W)`` for the same slices; each in ``new`` is an anchor.

    Its positive is the old model's for its slice and region, and its negatives are those for other patients.
    Only the predictions that ``outlined``, ``(S, regions)``, flags take part.
    """
    first, second = (queue.flatten(0, 1).flatten(1) for queue in (new, old))
    sums = first.sum(dim=1, keepdim=True), second.sum(dim=1)[None]
    scores = tversky(first @ second.T, *sums, alpha, beta, smooth=1e-6) / temperature
    patients = patients.repeat_interleave(new.shape[1])
    negative = (patients[:, None] != patients) & outlined.flatten()
    is_pair = negative | torch.eye(len(first), dtype=torch.bool, device=first.device)
    terms = scores.masked_fill(~is_pair, -torch.inf).logsumexp(dim=1) - scores.diagonal()
    has_region = outlined.flatten() & (second.amax(dim=1) > 0.5)  # an empty prediction is not even like itself
    return (terms * has_region).sum() / has_region.sum().clamp(min=1)


class IncrementalLoss(nn.Module):
    """L_intra + ω·L_TAC, with supervised replay and distillation on the replayed slices.

    Args:
        alpha, beta: Tversky's weights of false alarms and misses.
        gamma: the focal exponent.
        temperature: TAC's τ.
        dice_weight, focal_weight, tac_weight: the weights of L_DT, L_FT and L_TAC.
        tac: false leaves TAC out.
        same_slice_pairs: TAC pairs a replayed slice under this model with itself under the frozen one. The paper
            pairs different patients, whose tumours seldom overlap. Without supervised replay its pairs are used.
        cross_entropy: the weight of binary cross-entropy in the supervised loss. The paper has none.
        distillation: the weight of matching the frozen model on replayed slices. The paper has none.
        supervised_loss: scores logits against the regions' masks, instead of L_DT, L_FT and cross-entropy.
    """

    def __init__(
        self,
        *,
        alpha: float = 0.7,
        beta: float = 1.5,
        gamma: float = 1.2,
        temperature: float = 1.0,
        dice_weight: float = 7.0,
        focal_weight: float = 8.0,
        tac_weight: float = 3.5,
        tac: bool = True,
        same_slice_pairs: bool = False,
        cross_entropy: float = 0.0,
        distillation: float = 0.0,
        supervised_loss: RegionLoss | None = None,
    ) -> None:
        super().__init__()
        self.alpha, self.beta, self.gamma, self.temperature = alpha, beta, gamma, temperature
        self.dice_weight, self.focal_weight, self.tac_weight = dice_weight, focal_weight, tac_weight if tac else 0.0
        self.cross_entropy, self.distillation = cross_entropy, distillation
        self.same_slice_pairs, self.supervised_loss = same_slice_pairs, supervised_loss

    @property
    def needs_frozen_model(self) -> bool:
        return bool(self.tac_weight or self.distillation)

    def intra(self, logits: Tensor, label: Tensor, outlined: Tensor, stand_in: Tensor | None = None) -> Tensor:
        """Return L_DT + L_FT, each region over the whole batch, since many a slice has no tumour."""
        targets = LabelSet.of_channels(logits.shape[1]).targets(label, outlined)
        if stand_in is not None:
            targets = torch.where(targets == UNKNOWN, stand_in > 0, targets)
        logits, truth = known_only(logits.float(), targets)
        if self.supervised_loss:
            return self.supervised_loss(logits, truth)
        predicted, axes = logits.sigmoid(), (0, 2, 3)
        sums = (predicted * truth).sum(axes), predicted.sum(axes), truth.sum(axes)
        error = (1 - tversky(*sums, self.alpha, self.beta, smooth=1.0)).clamp(min=1e-7)
        loss = (self.dice_weight * error + self.focal_weight * error**self.gamma).mean()
        return loss + self.cross_entropy * F.binary_cross_entropy_with_logits(logits, truth)

    def forward(self, logits: StageLogits, batch: dict[str, Tensor]) -> Tensor:
        loss = self.intra(logits.current, batch["label"], batch["outlined"], logits.frozen_current)
        if logits.replayed is not None:
            share = len(logits.replayed) / (len(logits.replayed) + len(logits.current))
            on_replayed = self.intra(logits.replayed, batch["replay_label"], batch["replay_outlined"])
            loss = (1 - share) * loss + share * on_replayed
        if logits.frozen is None:
            return loss
        frozen, outlined = logits.frozen.float().sigmoid(), outlined_channels(logits.frozen, batch["replay_outlined"])
        if logits.replayed is not None and self.distillation:
            known = outlined[:, :, None, None].float()
            loss = loss + self.distillation * F.binary_cross_entropy_with_logits(logits.replayed.float(), frozen, known)
        if self.tac_weight and self.same_slice_pairs and logits.replayed is not None:
            pairs = logits.replayed.float().sigmoid(), frozen, batch["replay_patient"], outlined
            loss = loss + self.tac_weight * same_slice_tac_loss(*pairs, self.alpha, self.beta, self.temperature)
        elif self.tac_weight:
            # The balanced double queue. Batches are in random order, so their first S are a random draw.
            size = min(len(logits.current), len(frozen))
            queues = logits.current[:size].float().sigmoid(), frozen[:size]
            patients = batch["patient"][:size], batch["replay_patient"][:size]
            flags = outlined_channels(logits.current, batch["outlined"])[:size], outlined[:size]
            loss = loss + self.tac_weight * tac_loss(queues, patients, flags, self.alpha, self.beta, self.temperature)
        return loss


def step_loss(loss: Callable, tac: bool) -> IncrementalLoss:
    """Take the config's ``loss``. Any but an :class:`IncrementalLoss`, such as MONAI's, is the supervised part."""
    if isinstance(loss, IncrementalLoss):
        return loss
    # Such a loss is about 1 at the start, where L_DT and L_FT together weigh 15.
    return IncrementalLoss(tac=tac, tac_weight=3.5 / 15, distillation=1.0, supervised_loss=on_logits(loss))
