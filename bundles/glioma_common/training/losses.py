"""Losses over the voxels whose target is known, and any of MONAI's in the place of a bundle's own."""

from collections.abc import Callable

from glioma_common.core.labels import UNKNOWN
from glioma_common.errors import InputError
from torch import Tensor

RegionLoss = Callable[[Tensor, Tensor], Tensor]


def known_only(logits: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """Return logits and masks in which each ``UNKNOWN`` target is a certain and right 'no', which no loss minds."""
    unknown = targets == UNKNOWN
    if not unknown.any():
        return logits, targets.float()
    return logits.masked_fill(unknown, -20.0), targets.clamp(min=0).float()


def on_logits(loss: RegionLoss) -> RegionLoss:
    """Return ``loss`` as a function of logits and masks, each ``(B, regions, ...)``.

    MONAI's overlap losses take probabilities unless they are told otherwise, and the networks give logits.
    """
    if getattr(loss, "softmax", False):
        raise InputError(f"{type(loss).__name__} cannot use softmax here, since the regions overlap. Use sigmoid.")
    if getattr(loss, "sigmoid", True) or getattr(loss, "other_act", None):
        return loss
    return lambda logits, truth: loss(logits.sigmoid(), truth)
