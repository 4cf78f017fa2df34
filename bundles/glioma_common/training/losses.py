"""Any of MONAI's losses, where a bundle's own would stand."""

from collections.abc import Callable

from glioma_common.errors import InputError
from torch import Tensor

RegionLoss = Callable[[Tensor, Tensor], Tensor]


def on_logits(loss: RegionLoss) -> RegionLoss:
    """Return ``loss`` as a function of logits and masks, each ``(B, 3, ...)``.

    MONAI's overlap losses take probabilities unless they are told otherwise, and the networks give logits.
    """
    if getattr(loss, "softmax", False):
        raise InputError(f"{type(loss).__name__} cannot use softmax here, since the regions overlap. Use sigmoid.")
    if getattr(loss, "sigmoid", True) or getattr(loss, "other_act", None):
        return loss
    return lambda logits, truth: loss(logits.sigmoid(), truth)
