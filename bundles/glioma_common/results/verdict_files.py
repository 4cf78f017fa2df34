"""``review*.csv``: the files that the review page saves, and the log that the server keeps."""

import csv
import logging
import os
import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import astuple, fields, replace
from functools import cache
from itertools import count
from pathlib import Path

from glioma_common.core.privacy import name_hash
from glioma_common.core.result import CaseResult
from glioma_common.core.verdict import VERDICTS, Verdict
from glioma_common.errors import InputError, nearest
from glioma_common.results.verdict_times import read_times
from glioma_common.results.verdicts import case_finder
from glioma_common.storage.files import atomic
from glioma_common.storage.lock import waiting_lock
from glioma_common.storage.tables import as_typed, plain_heading, read_table, without_formula

logger = logging.getLogger(__name__)

COLUMNS = tuple(column.name for column in fields(Verdict))
_NEEDED = {"case", "verdict", "mask version"}
_END_OF_MINUTE = "59.999Z"


def verdict_files(folder: Path) -> list[Path]:
    """Return them in the order in which they were saved. A browser may have saved ``review (1).csv`` too."""
    paths = folder.glob("[Rr][Ee][Vv][Ii][Ee][Ww]*.[Cc][Ss][Vv]")
    return sorted(filter(Path.is_file, paths), key=lambda path: (path.stat().st_mtime_ns, path.name))


def verdict_stamps(folder: Path) -> tuple:
    """Return a value that changes whenever one of the files does."""
    return tuple((path.name, path.stat().st_mtime_ns, path.stat().st_size) for path in verdict_files(folder))


def read_verdicts(folder: Path) -> list[Verdict]:
    """Return every verdict and comment once, the earliest first."""
    # Of two rows with one time, the one that was saved later is the later.
    found = list(dict.fromkeys(reversed([row for path in verdict_files(folder) for row in _read_file(path)])))[::-1]
    exact = {_to_the_minute(row) for row in found if not row.reviewed_at.endswith(_END_OF_MINUTE)}
    return sorted((row for row in found if row not in exact), key=lambda row: row.reviewed_at)


def log_verdict(folder: Path, verdict: Verdict, replaces: str = "") -> None:
    """Add a row to the log. ``replaces`` is the time of the reviewer's row whose comment this one continues."""
    new = ["yes" if value is True else without_formula(value or "") for value in astuple(verdict)]
    same = [COLUMNS.index(column) for column in ("case", "mask_version", "reviewer")]
    time = COLUMNS.index("reviewed_at")

    def is_replaced(row: list[str]) -> bool:
        is_own = len(row) == len(new) and all(row[column] == new[column] for column in same)
        return is_own and row[time] in {replaces, verdict.reviewed_at} - {""}

    with waiting_lock(folder / ".lock-verdicts"):
        path, rows = _open_log(folder)
        _write_log(path, [*(row for row in rows if not is_replaced(row)), new])


def rename_cases_in_log(folder: Path, results: Sequence[CaseResult]) -> None:
    """Replace the former names of cases in the log, since they may be the patient IDs from before an anonymisation."""
    case_of, former = case_finder(results), {result.name: result.former_name_hashes for result in results}

    def renamed(row: list[str]) -> list[str]:
        cells = dict(zip(COLUMNS, map(as_typed, row), strict=False))
        present = case_of(cells.get("case", ""), cells.get("mask_version", ""))
        is_former = present and name_hash(cells.get("case", "")) in former[present]
        return [without_formula(present), *row[1:]] if is_former else row

    if any(former.values()):
        with waiting_lock(folder / ".lock-verdicts"):
            path, rows = _open_log(folder)
            if (changed := list(map(renamed, rows))) != rows:
                before = path.stat()
                _write_log(path, changed)
                os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))  # it is the time of rows that have none


def _write_log(path: Path, rows: Sequence[Sequence[str]]) -> None:
    with atomic(path) as partial, partial.open("w", newline="", encoding="utf-8-sig", errors="replace") as stream:
        csv.writer(stream).writerows([COLUMNS, *rows])


def _open_log(folder: Path) -> tuple[Path, list[list[str]]]:
    """A log that a spreadsheet has saved in another form is left as it is, and a new one is started."""
    path, numbers = folder / "review_log.csv", count(2)
    while path.exists():
        with suppress(UnicodeDecodeError), path.open(newline="", encoding="utf-8-sig") as stream:
            if stream.readline().strip() == ",".join(COLUMNS):
                return path, list(csv.reader(stream))
        path = folder / f"review_log_{next(numbers)}.csv"
    return path, []


def _read_file(path: Path) -> list[Verdict]:
    try:
        table = read_table(path, _is_header, "case, verdict, mask_version")
    except InputError as error:
        if re.fullmatch(r"review(_log)?[\W\d_]*", path.stem.lower()):
            raise
        logger.warning("A file whose name begins with 'review' was not read as verdicts: %s", error)
        return []
    plain = cache(plain_heading)
    rows = {line: {plain(heading): as_typed(cell) for heading, cell in cells} for line, cells in table}
    rows = {line: row for line, row in rows.items() if any(map(row.get, ("verdict", "comment", "mask version")))}
    times = read_times([row.get("reviewed at", "") for row in rows.values()], path)
    return [_verdict(row, time, f"{path}, line {line}") for (line, row), time in zip(rows.items(), times, strict=True)]


def _verdict(row: dict[str, str], time: str, where: str) -> Verdict:
    word = row.get("verdict", "").lower().removeprefix("to be ").removeprefix("to ").removesuffix("ed")
    if word not in ("", *VERDICTS):
        choices = f"{nearest(word, VERDICTS)} Choose from: {', '.join(VERDICTS)}."
        raise InputError(f"{where}: '{row['verdict']}' is not a verdict.{choices}")
    if word and not row.get("mask version"):
        raise InputError(f"{where}, has no mask_version. Copy it from cases.csv.")
    return Verdict(
        row.get("case", ""),
        word,
        row.get("comment", ""),
        row.get("mask version", "").lower(),
        time,
        reviewer=" ".join(unicodedata.normalize("NFC", row.get("reviewer", "")).split()),
        blind=row.get("blind", "").lower() in ("yes", "y", "true", "1", "x"),
    )


def _to_the_minute(row: Verdict) -> Verdict:
    """Return the row as it is read from a copy that a spreadsheet has saved without the seconds."""
    return replace(row, reviewed_at=row.reviewed_at[: -len(_END_OF_MINUTE)] + _END_OF_MINUTE)


def _is_header(row: list[str]) -> int:
    return int(_NEEDED.issubset(map(plain_heading, row)))
