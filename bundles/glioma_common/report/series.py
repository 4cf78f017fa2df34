"""``series.csv``: every DICOM series that was seen, with its role or why it has none."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from glioma_common.cases.dicom.kinds import kind_of
from glioma_common.cases.dicom.roles import better_one
from glioma_common.cases.dicom.visits import patient_of
from glioma_common.core.case import Case, SeriesUse, role_of
from glioma_common.core.finding import Finding, FindingCode
from glioma_common.core.result import CaseResult
from glioma_common.core.sequences import display_name, is_sequence

SERIES_COLUMNS = ("case", "patient", "date", "series", "part", "description", "slices", "role", "reason", "series_uid")


def series_rows(case: Case, result: CaseResult) -> list[dict[str, Any]]:
    return [
        series_row(use) | {"case": case.name, "patient": result.patient, "role": role, "reason": reason}
        for use, (role, reason) in zip(case.series, final_roles(case, result.given_as, result.findings), strict=True)
    ]


def final_roles(
    case: Case, given_as: Mapping[str, str], findings: Sequence[Finding]
) -> Iterator[tuple[str | None, str]]:
    """Yield the role of each of the case's series, and why. The image checks may have changed a role."""
    used_as = {key: sequence for sequence, key in given_as.items()}
    for use in case.series:
        key = use.role or use.reserve_key or ""
        proposed, role = role_of(key), used_as.get(key)
        if not key or not is_sequence(proposed) or role == key:
            yield use.role, use.reason
            continue
        reason = use.reason if use.role else kind_of(use.series).reason
        about = [each for each in findings if each.file == str(use.series.name)]
        if role == proposed:
            yield role, f"{reason} It is the best usable {display_name(proposed)}."
        elif messages := [each.message for each in about if each.code != FindingCode.SKULL_STRIPPED]:
            yield role, " ".join([reason, *messages])
        elif not use.role and proposed in given_as:
            yield None, better_one(case.files[given_as[proposed]].content, proposed)
        else:
            yield use.role, f"{reason} It was not used in this run."


def series_row(use: SeriesUse) -> dict[str, Any]:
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
