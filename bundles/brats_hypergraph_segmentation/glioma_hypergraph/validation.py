"""Validating a stage, and weighing the sequences for fusion by what that shows."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from glioma_common.core.labels import REGION_LABELS
from glioma_common.core.sequences import SEQUENCES, Subset, subsets_of
from glioma_common.prediction.calibration import Outcome
from glioma_common.prediction.evaluator import CaseEvaluator
from glioma_common.scoring.dice import SubsetDice, with_means
from glioma_hypergraph.forgetting import KEPT_SLICES, VOLUMES, Scores
from glioma_hypergraph.fusion import NEGLIGIBLE, UNMEASURED, fusion_weights, harmed_regions
from glioma_hypergraph.plan import StagePlan, logger


class StageValidation:
    """Scores whole volumes, and has the ``fusion`` weights, which start as the previous model's."""

    def __init__(self, plan: StagePlan, evaluator: CaseEvaluator, dice: SubsetDice, sharpness: float) -> None:
        self.plan, self.evaluator, self.dice, self.sharpness = plan, evaluator, dice, sharpness
        self._earlier = plan.previous.description if plan.previous else {}
        self.fusion: Scores = dict(self._earlier.get("fusion", {}))

    def of_each_alone(self, learnt: Subset) -> list[Outcome]:
        equal = {sequence: dict.fromkeys(REGION_LABELS, 1.0) for sequence in learnt}
        self._validate(equal, lambda usable: [(sequence,) for sequence in usable])
        return self.dice.all_outcomes()

    def update_fusion_weights(self, changed: set[str], best: Mapping[str, Any], regions: Sequence[str]) -> None:
        """Weigh the ``changed`` sequences by the scores of the stage's ``best`` epoch."""
        skill = best.get("skill", best["measured"])
        # Weights compare sequences, so they come from one measure: the one that covers the most.
        scores = skill[KEPT_SLICES] | skill[VOLUMES] | max(skill.values(), key=len)
        for name in sorted(changed & scores.keys()):
            outlined = {region for measure in best["measured"].values() for region in measure.get(name, ())}
            # Where validation has no outline, the earlier weight is kept.
            kept = {region: weight for region, weight in self.fusion.get(name, {}).items() if region not in outlined}
            weights = fusion_weights(scores[name], regions, self.sharpness) | kept
            self.fusion = self.fusion | {name: weights}
            if unseen := " or ".join(region for region in weights if region not in {*scores[name], *kept}):
                logger.warning(
                    "No validation case of %s has %s, so it is used for that only as a last resort.", name, unseen
                )

    def of_all_subsets(self, learnt: Subset, *, is_changed: bool) -> dict[str, Any]:
        """Validate every subset. An extra or fine-tuned sequence loses its weight in a region that it makes worse."""
        sequence, validation = learnt[-1], self._validate(self.fusion, subsets_of)
        may_do_harm = self.plan.previous and is_changed and (sequence not in SEQUENCES or sequence in learnt[:-1])
        if may_do_harm and (harmed := harmed_regions(sequence, self.dice.all_outcomes())):
            logger.info(
                "%s made %s worse, so it is used for that only as a last resort.", sequence, " and ".join(harmed)
            )
            least = {
                region: min(weights.get(region, UNMEASURED) for weights in self.fusion.values()) for region in harmed
            }
            self.fusion[sequence] = self.fusion[sequence] | {region: NEGLIGIBLE * least[region] for region in harmed}
            validation = self._validate(self.fusion, subsets_of)
        return validation

    def with_earlier_figures(self, validation: dict[str, Any], changed: set[str]) -> dict[str, Any]:
        """Add the previous model's figures for the subsets that this run has neither changed nor measured."""
        earlier = self._earlier.get("validation", {})
        kept = {
            name: row
            for name, row in earlier.get("subsets", {}).items()
            if changed.isdisjoint(name.split("+")) and name not in validation["subsets"]
        }
        if not kept:
            return validation
        # A calibration from a few of the sequences would be applied to all.
        covers_all = set(self.plan.earlier) <= {part for name in validation["subsets"] for part in name.split("+")}
        calibration = (covers_all and validation["calibration"]) or earlier.get("calibration")
        return {**with_means(kept | validation["subsets"]), "calibration": calibration}

    def _validate(self, fusion: Scores, choose: Callable[[Subset], list[Subset]]) -> dict[str, Any]:
        self.evaluator.inferer.fusion = fusion  # type: ignore[attr-defined]
        self.evaluator.choose_subsets = lambda present: choose(tuple(name for name in present if name in fusion))
        return self.dice.validate(self.evaluator)
