"""How much say each sequence has in each region."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean

from glioma_common.core.labels import TUMOUR
from glioma_common.prediction.calibration import Outcome

FusionWeights = Mapping[str, Mapping[str, float]]

HARMLESS_FALL = 0.002
NO_SAY = 1e-4  # not 0, so that the sequence still serves where there is no other


def fusion_weights(dice: FusionWeights, sharpness: float) -> dict[str, dict[str, float]]:
    """Weigh each sequence in each region by a power of its Dice there, so that T1c is not drowned out.

    It has no say in a region that it has no Dice for, since no validation case showed that it can find one.
    """
    return {
        sequence: {
            region: max(scores.get(region, 0), 0.05) ** sharpness * (1 if region in scores else NO_SAY)
            for region in TUMOUR.regions
        }
        for sequence, scores in dice.items()
    }


def harmed_regions(sequence: str, outcomes: Sequence[Outcome]) -> list[str]:
    """Return the regions in which validation patients' masks from all their sequences are worse for having this one."""
    by_patient: dict[str, dict[frozenset[str], dict[str, float]]] = defaultdict(dict)
    for outcome in outcomes:
        by_patient[outcome.patient][frozenset(outcome.subset)] = outcome.dice
    pairs = []
    for scores in by_patient.values():
        every = max(scores, key=len)
        if sequence in every and every - {sequence} in scores:
            pairs.append((scores[every - {sequence}], scores[every]))
    return [
        region
        for region in (TUMOUR.regions if pairs else ())
        if fmean(without[region] - together[region] for without, together in pairs) > HARMLESS_FALL
    ]
