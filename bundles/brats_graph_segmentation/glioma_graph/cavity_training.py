"""Training the cavity branch alone, while the rest of the network stays as it is."""

import torch
from glioma_common.core.labels import CAVITY, CAVITY_REGION, REGION_LABELS, in_region
from glioma_common.core.sequences import SEQUENCES
from glioma_common.errors import InputError, at_least
from glioma_graph.network import GraphSegmenter
from glioma_graph.training import drop_sequences
from torch import Tensor, nn
from torch.nn import functional as F

_CROSS_ENTROPY_WEIGHT = 10.0  # beside Dice
_TUMOUR_WEIGHT = 3.0  # of the tumour in a window with no cavity: losing core is worse than missing a cavity


class CavityPass:
    """Gives the cavity's logits for each of ``subsets`` random subsets of the sequences.

    The share ``t1c_alone`` of them is T1c alone, where a cavity is hardest to tell from necrosis.
    """

    def __init__(self, subsets: int, t1c_alone: float) -> None:
        self.subsets, self.t1c_alone = at_least("subsets_per_step", subsets), t1c_alone

    def __call__(self, batch: dict[str, Tensor], network: nn.Module) -> list[Tensor]:
        if not isinstance(network, GraphSegmenter) or network.cavity_branch is None:
            raise InputError("This overlay trains the graph network's cavity branch, and the network has none.")
        network.encoders.eval()  # so that batch norm's statistics stay too
        with torch.no_grad():
            features = [encoder(batch["image"][:, [index]]) for index, encoder in enumerate(network.encoders)]
            filled = [network.fill_in(features, self._draw(batch["available"])) for _ in range(self.subsets)]
        return [network.cavity_branch(maps) for maps in filled]

    def _draw(self, available: Tensor) -> Tensor:
        t1c = available & available.new_tensor([sequence == "t1c" for sequence in SEQUENCES])
        is_alone = t1c.any(dim=1) & (torch.rand(len(t1c), device=t1c.device) < self.t1c_alone)
        return torch.where(is_alone[:, None], t1c, drop_sequences(available))


class CavityLoss(nn.Module):
    """The batch's Dice loss and cross-entropy, over the cases whose cavity is outlined, or that have none.

    Any other case could only teach where there is no cavity, and fine-tuning on such cases would unlearn it.
    """

    def forward(self, subsets: list[Tensor], batch: dict[str, Tensor]) -> Tensor:
        tumour = in_region(batch["label"], "WT")
        known = batch["outlined"][:, list(REGION_LABELS).index(CAVITY_REGION)].view(-1, 1, 1, 1, 1).float()
        logits = torch.stack(subsets).float()
        cavity = batch["label"] == CAVITY
        truth = cavity.float().expand_as(logits)
        found = logits.sigmoid() * known
        dice = (2 * (found * truth).sum() + 1) / (found.sum() + truth.sum() + 1)
        unoperated = tumour & ~cavity.any(dim=(2, 3, 4), keepdim=True)
        weights = known * torch.where(unoperated, _TUMOUR_WEIGHT, 1.0)
        return 1 - dice + _CROSS_ENTROPY_WEIGHT * F.binary_cross_entropy_with_logits(logits, truth, weights)
