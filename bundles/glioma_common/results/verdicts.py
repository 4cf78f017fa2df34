"""``review.csv``: the verdicts that the review page saves."""

import logging
import re
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from glioma_common.errors import InputError, nearest
from glioma_common.storage.tables import plain_heading, read_table

logger = logging.getLogger(__name__)

ACCEPT, REJECT, CORRECT = VERDICTS = ("accept", "reject", "correct")
_COLUMNS = {"case", "verdict", "mask version"}


@dataclass(frozen=True)
class Verdict:
    """``verdict`` is empty where it was withdrawn. It is of one version of one case's mask."""

    case: str
    verdict: str
    comment: str
    mask_version: str
    reviewed_at: str


def read_verdicts(folder: Path) -> dict[str, Verdict]:
    """Return the latest verdict on each version of a mask. A browser may have saved ``review (1).csv`` too."""
    found = []
    for path in sorted(folder.glob("review*.csv"), key=lambda path: path.stat().st_mtime):
        try:
            table = read_table(path, _is_header, "case, verdict, mask_version")
        except InputError as error:
            if re.fullmatch(r"review[\W\d_]*", path.stem):
                raise
            logger.warning("Not read as verdicts: %s", error)
            continue
        saved_at = datetime.fromtimestamp(path.stat().st_mtime, UTC).isoformat(timespec="milliseconds")
        for line, cells in table:
            row = {plain_heading(heading): _as_typed(cell) for heading, cell in cells}
            row["reviewed at"] = row.get("reviewed at") or saved_at  # a row that was typed
            word = row.get("verdict", "").lower().removesuffix("ed")
            if word not in ("", *VERDICTS):
                raise InputError(
                    f"{path}, line {line}: '{word}' is none of {', '.join(VERDICTS)}.{nearest(word, VERDICTS)}"
                )
            if word and not row.get("mask version"):
                raise InputError(f"{path}, line {line}, has no mask_version. Copy it from cases.csv.")
            details = (row.get(key, "") for key in ("comment", "mask version", "reviewed at"))
            found.append(Verdict(row.get("case", ""), word, *details))
    return {verdict.mask_version: verdict for verdict in sorted(found, key=lambda verdict: verdict.reviewed_at)}


def _is_header(row: list[str]) -> int:
    return int(_COLUMNS.issubset(map(plain_heading, row)))


def _as_typed(cell: str) -> str:
    """Take off the apostrophe that keeps a spreadsheet from running text as a formula."""
    return cell[1:] if cell[:1] == "'" and cell[1:].lstrip().startswith(tuple("=+-@")) else cell
