"""How far a mask can be trusted."""

from collections.abc import Mapping
from statistics import fmean
from typing import Any

import torch
from torch import Tensor

from glioma_common.images.box import Box
from glioma_common.labels import REGION_DEPTH
from glioma_common.sequences import SEQUENCES, Subset, subset_name

NO_T1C = "Without T1c the enhancing volume is a guess."
NOISE_FLOOR = 0.05  # over a whole brain, smaller probabilities would add up to more than a tumour


def confidence(probabilities: Tensor) -> float:
    """Return the mean Dice that the mask would have if the probabilities ``(3, X, Y, Z)`` were true."""
    box = Box.around((probabilities.amax(dim=0) > NOISE_FLOOR).numpy())
    if box is None:
        return 0.0  # these models have seen only patients with a tumour
    likely = probabilities[:, *box.slices].flatten(1)
    likely, chosen = likely * (likely > NOISE_FLOOR), likely > 0.5
    return float((2 * (likely * chosen).sum(dim=1) / (likely.sum(dim=1) + chosen.sum(dim=1)).clamp(min=1)).mean())


def uncertainty(probabilities: Tensor) -> Tensor:
    """Return each voxel's binary entropy in bits, of its least certain region."""
    probabilities = probabilities.clamp(0, 1)
    entropy = torch.special.entr(probabilities) + torch.special.entr(1 - probabilities)
    return (entropy.amax(dim=0) / torch.log(torch.tensor(2.0))).clamp(0, 1)


def expectation(description: Mapping[str, Any], subset: Subset) -> dict[str, Any]:
    """Look up in ``model.json`` the subset's validation Dice, and the absent sequence that adds the most to it."""
    measured = description.get("validation", {}).get("subsets", {})
    own = measured.get(subset_name(subset))
    if own is None:
        return {}
    found = {"validation_n": own["n"], **{f"validation_{region}": own[region] for region in REGION_DEPTH}}
    gains = {
        sequence: fmean(larger[region] - own[region] for region in REGION_DEPTH)
        for sequence in SEQUENCES
        if sequence not in subset and (larger := measured.get(subset_name([*subset, sequence])))
    }
    if gains and max(gains.values()) > 0:
        found |= {"most_helpful": max(gains, key=gains.__getitem__), "expected_gain": max(gains.values())}
    return found
