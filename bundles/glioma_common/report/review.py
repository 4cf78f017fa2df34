"""``review.html``, and the colour tables for correcting a mask in an editor."""

from base64 import b64encode
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import quote

from glioma_common.core.finding import FindingCode
from glioma_common.core.labels import CAVITY_REGION, REGION_LABELS, REGION_NAMES
from glioma_common.core.lesion import Lesion
from glioma_common.core.result import CaseResult
from glioma_common.core.schemes import ONE_REGION, SCHEMES
from glioma_common.core.study import StudyResults
from glioma_common.core.timeline import Response, TimelineRow
from glioma_common.core.verdict import Verdict
from glioma_common.report.page import templates
from glioma_common.report.picture import COLOURS
from glioma_common.results.case_folder import VIEW_NAME, CaseFolder
from glioma_common.results.record import is_named_as_mask
from glioma_common.results.verdict_files import COLUMNS
from glioma_common.results.verdicts import verdicts_by_case
from glioma_common.storage.files import write_text
from PIL import ImageColor

LONGEST_COMMENT, LONGEST_NAME = 5000, 100
_NAMES_IN_EDITORS = ("background", "oedema", "necrotic_or_non-enhancing_core", "enhancing_tumour", "resection_cavity")


def write_review(folder: Path, study: StudyResults, verdicts: Sequence[Verdict]) -> None:
    page = render_review(describe_cases(folder, study), verdicts_by_case(study.results, verdicts))
    write_text(folder / "review.html", page)


def render_review(
    cases: Mapping[str, dict[str, Any]],
    verdicts: Mapping[str, Sequence[Verdict]],
    served: Mapping[str, Any] | None = None,
) -> str:
    """The page holds only the list of cases, so that it opens at once. Each one's images load when it is shown.

    ``served`` holds the server's details, if a server sends the page.
    """
    regions = [
        {"code": code, "name": REGION_NAMES[code].capitalize(), "colour": COLOURS[code], "labels": labels}
        for code, labels in REGION_LABELS.items()
    ]
    study = {
        "cases": [
            case | {"verdicts": [vars(row) | {"case": name} for row in verdicts.get(name, ())]}  # under today's name
            for name, case in cases.items()
        ],
        "other_verdicts": list(map(vars, verdicts.get("", ()))),
        "columns": COLUMNS,
        "regions": regions,
        "is_served": served is not None,
        **(served or {}),
    }
    template = templates().get_template("review_page/page.html.jinja")
    return template.render(study=study, modules=_modules(), longest_comment=LONGEST_COMMENT, longest_name=LONGEST_NAME)


def describe_cases(folder: Path, study: StudyResults) -> dict[str, dict[str, Any]]:
    """Return what the page shows of each case, the least reliable first."""
    with_masks = {result.name for result in study.results if result.mask_version}
    timeline, visits = {row.case: row for row in study.timeline}, defaultdict(list)
    for row in study.timeline:
        if row.case in with_masks:
            visits[row.patient].append(row.case)
    placements = {change.to_case: change.placement for change in study.changes}
    described, inputs = {}, study.provenance.get("inputs", {})
    for result in sorted(study.results, key=_reliability):
        visit = timeline.get(result.name)
        described[result.name] = _describe(result) | {
            "files": _files(CaseFolder(folder / result.name), result, inputs.get(result.name, {})),
            "visits": visits[visit.patient] if visit else [],
            "date": str(visit.date) if visit and visit.date else None,
            "response": _response(visit) if visit else "",
            "placement": placements.get(result.name),
        }
    return described


def _reliability(result: CaseResult) -> tuple[bool, float, str]:
    return result.status == "ok", 1 if result.confidence is None else result.confidence, result.name


def _describe(result: CaseResult) -> dict[str, Any]:
    encoded = quote(result.name, safe="", errors="surrogateescape")
    return {
        "name": result.name,
        "id": encoded,
        "former_name_hashes": result.former_name_hashes,
        "patient": result.patient,
        "status": result.status,
        "version": result.mask_version,
        "measured_version": result.mask_version,
        "script": f"{encoded}/{VIEW_NAME}?{result.mask_version}",
        "source": result.mask_source,
        "confidence": result.confidence,
        "volumes": {**result.volumes, CAVITY_REGION: result.cavity_ml},
        "lesions": list(map(_lesion_facts, result.lesions)),
        "knows_sides": all(finding.code != FindingCode.UNKNOWN_SIDES for finding in result.findings),
        "findings": [
            {"code": each.code, "severity": each.severity, "message": each.message, "advice": each.advice}
            for each in result.findings
        ],
    }


def _lesion_facts(lesion: Lesion) -> list[str]:
    side = ["bilateral" if lesion.side == "both" else lesion.side] if lesion.side else []
    part = "" if lesion.measured_on == "whole" else f"{lesion.measured_on} "
    return [*side, part + f"{lesion.long_mm:.0f} × {lesion.short_mm:.0f} mm".replace(" ", "\N{NO-BREAK SPACE}")]


def _response(visit: TimelineRow) -> str:
    """Name the category by volume, and that by diameters if it is another."""
    if visit.by_diameters in (visit.by_volume, Response.NOT_COMPARABLE):
        return visit.by_volume
    return f"{visit.by_volume}; by diameters {visit.by_diameters}"


def _files(folder: CaseFolder, result: CaseResult, inputs: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    """Name the files to open in an editor. Images that needed no preparing were not saved, and are the input's."""
    if result.mask_source not in ("model", "corrected"):
        return {}
    names = {path.name: path for path in folder.path.glob("[!.]*")}
    masks = sorted(name for name, path in names.items() if "_seg" in name and is_named_as_mask(path))
    images = [name for sequence in result.sequences if (name := folder.image(sequence).name) in names]
    if not images:
        given = (inputs[role] for role in result.given_as.values() if role in inputs)
        images = list(dict.fromkeys(str(file["path"]) for file in given if "series_uid" not in file))
    cavity = folder.image("cavity").name
    return {"mask": masks[-1] if masks else None, "cavity": cavity if cavity in names else None, "images": images}


@cache
def _modules() -> dict[str, str]:
    """Return the page's scripts as data URLs, since a page on disk may import no file."""
    return {
        f"review/{path.name}": f"data:text/javascript;base64,{b64encode(path.read_bytes()).decode()}"
        for path in sorted((Path(__file__).parent / "review_page").glob("*.js"))
    }


def write_colour_tables(folder: Path, scheme: str) -> None:
    colours = {labels[0]: ImageColor.getrgb(COLOURS[region]) for region, labels in REGION_LABELS.items()}
    for_snap, for_slicer = ['0 0 0 0 0 0 0 "Clear Label"'], ["0 background 0 0 0 0"]
    for value, label in (SCHEMES.get(scheme) or {1: REGION_LABELS[ONE_REGION[scheme]][0]}).items():
        if label in colours:
            rgb = " ".join(map(str, colours[label]))
            for_snap.append(f'{value} {rgb} 1 1 1 "{_NAMES_IN_EDITORS[label]}"')
            for_slicer.append(f"{value} {_NAMES_IN_EDITORS[label]} {rgb} 255")
    write_text(folder / "labels_itksnap.txt", "\n".join([*for_snap, ""]))
    write_text(folder / "labels_slicer.ctbl", "\n".join([*for_slicer, ""]))
