"""A case's result under the names of the tables' columns."""

from typing import Any

from glioma_common.core.result import CaseResult


def case_row(result: CaseResult) -> dict[str, Any]:
    """A figure that the case does not have is left out."""
    return {
        "case": result.name,
        "patient": result.patient,
        "status": result.status,
        "modalities": result.modalities,
        "message": " ".join(finding.message for finding in result.findings),
        "findings": " ".join(dict.fromkeys(finding.code for finding in result.findings)),
        "trained_on": result.trained_on,
        **{f"{region.lower()}_ml": volume for region, volume in result.volumes.items()},
        **({} if result.confidence is None else {"confidence": result.confidence}),
        **result.expectation,
    }
