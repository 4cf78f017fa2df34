"""The files that cover a whole cohort."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

from glioma_common.core.labels import TUMOUR_REGIONS
from glioma_common.core.lesion import Change
from glioma_common.core.result import CaseResult
from glioma_common.core.study import StudyResults
from glioma_common.core.timeline import PatientRow, TimelineRow
from glioma_common.report.bland_altman import BLAND_ALTMAN_PICTURE, draw_bland_altman
from glioma_common.report.locations import LOCATION_COLUMNS, location_rows
from glioma_common.report.page import write_report
from glioma_common.report.rows import case_row, lesion_rows, nodule_rows, timeline_row
from glioma_common.report.series import SERIES_COLUMNS
from glioma_common.scoring import agreement, table
from glioma_common.scoring.challenge import METRICS
from glioma_common.scoring.remarks import evaluation_remarks
from glioma_common.storage.files import write_text
from glioma_common.storage.tables import Table, write_csv, write_workbook

logger = logging.getLogger(__name__)

CASE_COLUMNS = (
    *("case", "status", "modalities", "wt_ml", "tc_ml", "et_ml", "message"),
    *("patient", "visit", "findings", "et_ml_estimate", "mask_source", "review", "review_comment", "mask_version"),
    *("cavity_ml", "reviewers", "weights", "settings", "version"),
)
LESION_COLUMNS = (
    *("case", "lesion", "wt_ml", "tc_ml", "et_ml", "long_mm", "short_mm", "measurable", "side"),
    *("x_mm", "y_mm", "z_mm", "measured_on", "wt_long_mm", "wt_short_mm", "wt_measurable"),
)
NODULE_COLUMNS = (
    *("case", "lesion", "nodule", "track", "et_ml", "long_mm", "short_mm", "product_mm2", "measurable"),
    *("target", "thin_rim", "x_mm", "y_mm", "z_mm"),
)
CHANGE_COLUMNS, TIMELINE_COLUMNS, PATIENT_COLUMNS = (
    tuple(column.name for column in fields(row) if column.repr) for row in (Change, TimelineRow, PatientRow)
)
METRIC_COLUMNS = ("case", "modalities", "region", *METRICS, *agreement.VOLUMES)
CONFIDENCE_COLUMNS = (
    *("case", "modalities", "confidence", "validation_n"),
    *(f"validation_{region}" for region in TUMOUR_REGIONS),
    *("most_helpful", "expected_gain", "trained_on"),
    *(f"confidence_{region}" for region in TUMOUR_REGIONS),
    "calibrated",
)


def write_summaries(folder: Path, study: StudyResults) -> None:
    results = study.results
    done = [result for result in results if result.volumes]
    tables: dict[str, Table] = {"cases": (CASE_COLUMNS, list(map(case_row, results)))}
    tables["lesions"] = LESION_COLUMNS, [row for result in done for row in lesion_rows(result)]
    visits = {visit.case: visit for visit in study.timeline}
    tables["nodules"] = NODULE_COLUMNS, [row for each in done for row in nodule_rows(each, visits.get(each.name))]
    tables["timeline"] = TIMELINE_COLUMNS, list(map(timeline_row, study.timeline))
    tables["patients"] = PATIENT_COLUMNS, list(map(asdict, study.patients))
    tables["changes"] = CHANGE_COLUMNS, list(map(asdict, study.changes))
    if study.provenance["weights"]:
        tables["confidence"] = CONFIDENCE_COLUMNS, list(map(case_row, done))
    if study.series:
        tables["series"] = SERIES_COLUMNS, study.series
    subset_rows, remarks = [], []
    if study.scored:
        tables["metrics"] = METRIC_COLUMNS, list(_metric_rows(done))
    if study.scored and done:
        subset_rows, remarks = table.subset_table(done), list(evaluation_remarks(results))
        tables["table"] = table.columns(subset_rows), subset_rows
        write_text(folder / "table.md", table.markdown_tables(subset_rows, remarks))
        logger.info("%s The tables are in table.md.", remarks[0])
    if study.agreement:
        tables["agreement"] = agreement.COLUMNS, study.agreement
        draw_bland_altman(folder / BLAND_ALTMAN_PICTURE, dict(agreement.volume_pairs(done)))
    if study.locations:
        tables["locations"] = LOCATION_COLUMNS, list(location_rows(study))
    for name, (columns, rows) in tables.items():
        write_csv(folder / f"{name}.csv", columns, rows)
    write_workbook(folder / "results.xlsx", tables)
    write_report(folder, study, subset_rows, remarks)


def _metric_rows(results: Sequence[CaseResult]) -> Iterator[dict[str, Any]]:
    for result in results:
        for name in table.scored_subsets([result]):
            for region, scores in result.subsets[name]["scores"].items():
                yield {"case": result.name, "modalities": name, "region": region, **scores}
