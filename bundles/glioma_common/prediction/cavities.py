"""Choosing between a resection cavity and tumour, where a network finds both."""

from dataclasses import dataclass

import numpy as np
import torch
from glioma_common.core.box import Box
from glioma_common.core.geometry import grid_of
from glioma_common.core.labels import TUMOUR
from glioma_common.core.morphology import CUBE
from glioma_common.prediction.inferer import NO_TUMOUR_LOGIT
from monai.data import MetaTensor
from scipy import ndimage


@dataclass(frozen=True)
class SureCavities:
    """Lets each sure piece of cavity replace the tumour there, and drops the others, which leaves that as it was.

    Necrosis and cysts can look like a cavity, and losing core is worse than missing a cavity.

    Args:
        min_ml: the smallest piece that is sure.
        min_certainty: the least mean probability of such a piece.
        min_certainty_after_surgery: the same in a visit that is known to be after surgery, for a piece that is mostly
            taken for tumour. An unsure piece elsewhere is more often a ventricle.
    """

    min_ml: float
    min_certainty: float
    min_certainty_after_surgery: float

    def __call__(self, logits: MetaTensor, is_after_surgery: bool) -> MetaTensor:
        """Take and return the logits ``(regions, X, Y, Z)``, with or without the cavity's."""
        box = Box.around((logits.as_tensor()[len(TUMOUR) :] > 0).any(dim=0).numpy(), margin=1)
        if box is None:
            return logits
        logits = logits.clone()
        near = logits.as_tensor()[:, *box.slices]
        tumour, cavity = near[: len(TUMOUR)], near[-1]
        pieces, _ = ndimage.label(cavity.numpy() > 0, CUBE)
        sizes = np.bincount(pieces.ravel())
        sums = np.bincount(pieces.ravel(), cavity.sigmoid().numpy().ravel())
        in_tumour = np.bincount(pieces.ravel(), (tumour > 0).any(dim=0).numpy().ravel()) > sizes / 2
        least = np.where(in_tumour & is_after_surgery, self.min_certainty_after_surgery, self.min_certainty)
        is_sure = (sizes * grid_of(logits).voxel_ml >= self.min_ml) & (sums >= least * sizes)
        sure = is_sure[pieces] & (pieces > 0)
        cavity[torch.from_numpy(~sure & (pieces > 0))] = NO_TUMOUR_LOGIT
        # With the voxels around it, so that the two meet without a gap on a finer grid.
        reach = torch.from_numpy(ndimage.maximum_filter(sure, 3))
        tumour[:, reach] = tumour[:, reach].minimum(-cavity[reach])
        return logits
