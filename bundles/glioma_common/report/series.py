"""``series.csv``: every DICOM series that was seen, with its role or why it has none."""

from collections.abc import Iterator, Sequence
from typing import Any

from glioma_common.cases.dicom.visits import patient_of
from glioma_common.core.case import Case, SeriesUse
from glioma_common.core.result import CaseResult
from glioma_common.core.sequences import is_sequence

SERIES_COLUMNS = ("case", "patient", "date", "series", "part", "description", "slices", "role", "reason", "series_uid")


def series_rows(cases: Sequence[Case], results: Sequence[CaseResult], others: Sequence[SeriesUse]) -> list[dict]:
    rows = [row for case, result in zip(cases, results, strict=True) for row in _case_rows(case, result)]
    return [*rows, *map(_row, others)]


def _case_rows(case: Case, result: CaseResult) -> Iterator[dict[str, Any]]:
    """The headers chose each role, and the image may have overruled them."""
    used_as = {given: sequence for sequence, given in result.given_as.items()}
    for use in case.series:
        row = {**_row(use), "case": case.name, "patient": result.patient}
        if use.role and is_sequence(use.role) and used_as.get(use.role) != use.role:
            about = [finding.message for finding in result.findings if finding.file == str(use.series.name)]
            if about:
                row["role"] = used_as.get(use.role)
            row["reason"] = " ".join([use.reason, *(about or ["It was not used in this run."])])
        yield row


def _row(use: SeriesUse) -> dict[str, Any]:
    series = use.series
    return {
        "patient": patient_of(series.study),
        "date": series.study.date,
        "series": series.number,
        "part": series.part,
        "description": series.shown_description,
        "slices": len(series.frames),
        "role": use.role,
        "reason": use.reason,
        "series_uid": series.uid,
    }
