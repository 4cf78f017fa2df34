"""The files that cover a whole cohort."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from glioma_common.core.labels import REGION_DEPTH
from glioma_common.core.result import CaseResult
from glioma_common.core.sequences import SUBSETS, subset_name
from glioma_common.report.page import write_report
from glioma_common.report.rows import case_row
from glioma_common.scoring import table
from glioma_common.scoring.challenge import METRICS
from glioma_common.storage.files import write_text
from glioma_common.storage.tables import write_csv

logger = logging.getLogger(__name__)

CASE_COLUMNS = (
    *("case", "status", "modalities", "wt_ml", "tc_ml", "et_ml", "message"),
    *("patient", "findings", "et_ml_estimate"),
)
METRIC_COLUMNS = ("case", "modalities", "region", *METRICS)
CONFIDENCE_COLUMNS = (
    *("case", "modalities", "confidence", "validation_n"),
    *(f"validation_{region}" for region in REGION_DEPTH),
    *("most_helpful", "expected_gain", "trained_on"),
    *(f"confidence_{region}" for region in REGION_DEPTH),
    "calibrated",
)


def write_summaries(folder: Path, results: Sequence[CaseResult], provenance: Mapping[str, Any], scored: bool) -> None:
    write_csv(folder / "cases.csv", CASE_COLUMNS, map(case_row, results))
    done = [result for result in results if result.status != "failed"]
    if provenance["weights"]:
        write_csv(folder / "confidence.csv", CONFIDENCE_COLUMNS, map(case_row, done))
    subset_rows, remarks = [], []
    if scored:
        metrics = (
            {"case": result.name, "modalities": name, "region": region, **scores}
            for result in done
            for name in map(subset_name, SUBSETS)
            for region, scores in result.subsets.get(name, {}).get("scores", {}).items()
        )
        write_csv(folder / "metrics.csv", METRIC_COLUMNS, metrics)
    if scored and done:
        subset_rows, remarks = table.subset_table(done), _remarks(results, done)
        write_csv(folder / "table.csv", table.COLUMNS, subset_rows)
        write_text(folder / "table.md", table.markdown_tables(subset_rows, remarks))
        logger.info(
            "Mean Dice (%%): %s. The tables are in table.md.", table.format_figure(subset_rows[-1], "dice_mean")[0]
        )
    write_report(folder, results, provenance, subset_rows, remarks)


def _remarks(results: Sequence[CaseResult], done: Sequence[CaseResult]) -> list[str]:
    remarks = []
    if len(done) < len(results):
        remarks.append(f"{len(results) - len(done)} of {len(results)} cases failed, and are in none of these figures.")
    if seen := sum(result.trained_on for result in done):
        remarks.append(f"The model was trained on {seen} of these {len(done)} cases, so the figures flatter it.")
    if ranking := table.confidence_ranking(done):
        remarks.append(
            f"The confidence score ranks true Dice with Spearman's ρ {ranking[0]:.2f} over all cases and subsets, "
            f"and {ranking[1]:.2f} within a subset."
        )
    return remarks
