"""``report.html``: the list of cases, and a page for each patient. Its templates are in ``report_page``."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import quote

from glioma_common.core.labels import REGION_NAMES
from glioma_common.core.sequences import display_names
from glioma_common.core.study import StudyResults
from glioma_common.report.chart import volume_chart
from glioma_common.report.filters import filters_of
from glioma_common.report.locations import main_lobes
from glioma_common.report.page_pictures import PagePictures
from glioma_common.report.patients import VERDICT_NAMES, arrange_by_patient
from glioma_common.report.picture import COLOURS
from glioma_common.results.reader_agreement import reader_agreement
from glioma_common.results.verdicts import standing
from glioma_common.scoring import table
from glioma_common.storage.files import atomic
from jinja2 import Environment, FileSystemLoader

WORST_CASES = 5


def write_report(
    folder: Path, study: StudyResults, subset_rows: Sequence[dict[str, Any]] = (), remarks: Sequence[str] = ()
) -> None:
    """Write the page piece by piece, so that no more than one case's pictures are in memory."""
    patients = arrange_by_patient(study)
    visits = [visit for patient in patients for visit in patient.visits]
    scored = [visit for visit in visits if visit.dice is not None]
    template = templates().get_template("report_page/report.html.jinja")
    page = template.stream(
        study=study,
        patients=patients,
        visits=visits,
        filters=filters_of(visits),
        readers=reader_agreement(study.results),
        pictures=PagePictures(folder, study),
        volume_chart=volume_chart,
        main_lobes=main_lobes,
        worst=sorted(scored, key=lambda visit: visit.dice or 0)[:WORST_CASES],
        subset_rows=subset_rows,
        remarks=remarks,
        table=table,
        standing=standing,
        verdict_names=VERDICT_NAMES,
    )
    page.enable_buffering(100)
    with atomic(folder / "report.html") as partial:
        page.dump(str(partial), encoding="utf-8", errors="backslashreplace")


@cache
def templates() -> Environment:
    loader = FileSystemLoader(Path(__file__).parent)
    environment = Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True, auto_reload=False)
    environment.filters["sequences"] = lambda name: display_names(name.split("+"))
    environment.filters["in_link"] = lambda name: quote(name, safe="", errors="surrogateescape")
    environment.filters["figure"] = _figure
    environment.globals["region_names"] = {region: name.capitalize() for region, name in REGION_NAMES.items()}
    environment.globals["colours"] = COLOURS
    return environment


def _figure(value: object, style: str, unit: str = "") -> str:
    return f"{value:{style}}{unit}".replace("-", "−") if isinstance(value, int | float) else "–"
