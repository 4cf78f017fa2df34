"""A case's result under the names of the tables' columns."""

from collections.abc import Iterator
from typing import Any

from glioma_common.core.result import CaseResult
from glioma_common.core.timeline import TimelineRow

_VOLUME_COLUMNS = {"WT": "wt_ml", "TC": "tc_ml", "ET": "et_ml", "ET_estimate": "et_ml_estimate"}


def case_row(result: CaseResult) -> dict[str, Any]:
    return {
        "case": result.name,
        "patient": result.patient,
        "visit": result.visit,
        "mask_source": result.mask_source,
        "mask_version": result.mask_version,
        "review": result.review,
        "review_comment": result.review_comment,
        "reviewers": "; ".join(result.reviewers),
        "status": result.status,
        "modalities": result.modalities,
        "message": " ".join(finding.message for finding in result.findings),
        "findings": " ".join(dict.fromkeys(finding.code for finding in result.findings)),
        "trained_on": result.trained_on,
        "calibrated": result.is_calibrated,
        **{_VOLUME_COLUMNS[region]: volume for region, volume in result.volumes.items()},
        "cavity_ml": result.cavity_ml,
        "confidence": result.confidence,
        **{f"confidence_{region}": value for region, value in result.region_confidence.items()},
        **result.expectation,
        "weights": result.made_with.get("weights"),
        "settings": "; ".join(f"{key}={value}" for key, value in result.made_with.get("settings", {}).items()),
        "version": result.made_with.get("version"),
    }


def lesion_rows(result: CaseResult) -> Iterator[dict[str, Any]]:
    for lesion in result.lesions:
        centre = dict(zip(("x_mm", "y_mm", "z_mm"), lesion.centre, strict=True))
        yield {"case": result.name, "lesion": lesion.number, **vars(lesion), **centre}


def nodule_rows(result: CaseResult, visit: TimelineRow | None) -> Iterator[dict[str, Any]]:
    tracks, targets = (visit.tracks, visit.targets) if visit else ({}, [])
    for lesion in result.lesions:
        for nodule in lesion.nodules:
            yield {
                **{"case": result.name, "lesion": lesion.number, "nodule": nodule.number, **vars(nodule)},
                **{"track": tracks.get(nodule.number), "target": nodule.number in targets},
                **dict(zip(("x_mm", "y_mm", "z_mm"), nodule.centre, strict=True)),
                "product_mm2": nodule.product_mm2,
            }


def timeline_row(visit: TimelineRow) -> dict[str, Any]:
    return vars(visit) | {"date": visit.date and visit.date.isoformat()}
