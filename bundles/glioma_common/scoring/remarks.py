"""What a reader has to know about an evaluation's figures."""

from collections import Counter
from collections.abc import Iterator, Sequence

from glioma_common.core.finding import FindingCode
from glioma_common.core.result import CaseResult
from glioma_common.scoring.headline import headline
from glioma_common.scoring.table import confidence_ranking
from glioma_common.wording import counted


def evaluation_remarks(results: Sequence[CaseResult]) -> Iterator[str]:
    """Yield the headline figure, and then whatever qualifies it. At least one of ``results`` was scored."""
    done = [result for result in results if result.volumes]
    yield headline(done)
    if lacking := len(results) - len(done):
        yield f"These figures leave out {lacking} of {len(results)} cases, as failed or out of date."
    outlined = Counter(region for result in done for region in result.subsets[result.modalities]["scores"])
    if set(outlined.values()) != {len(done)}:
        counts = ", ".join(f"{region} in {count}" for region, count in outlined.items())
        yield f"Each region is scored only in the cases that outline it: {counts}."
    cases = counted(len(done), "case")
    if seen := sum(result.trained_on for result in done):
        yield f"The model was trained on {seen} of {cases} here, so its scores are too high."
    if chose := sum(result.has_finding(FindingCode.VALIDATED_ON) for result in done):
        yield f"The weights were chosen on {chose} of {cases} here, so the scores are a little too high."
    if accepted := sum(result.has_finding(FindingCode.MODEL_LABELLED) for result in done):
        labelled = counted(accepted, "model-labelled case")
        yield f"The figures include {labelled}, so the model that drew those masks scores too high."
    if ranking := confidence_ranking(done):
        yield (
            f"Confidence correlates with the true Dice: Spearman's ρ is {ranking[0]:.2f} over all cases and subsets, "
            f"and {ranking[1]:.2f} within a subset."
        )
