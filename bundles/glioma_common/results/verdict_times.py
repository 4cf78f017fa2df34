"""The times of verdicts, as the review page writes them and as spreadsheets rewrite them."""

import logging
import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path

from dateutil import parser

logger = logging.getLogger(__name__)

_AS_WRITTEN = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z")
_DAY_AND_MONTH = re.compile(r"(\d\d?)([-/.]) ?(\d\d?)\2")
_SERIAL_NUMBER = re.compile(r"\d{5}([.,]\d+)?")
_SPREADSHEETS_FIRST_DAY = datetime(1899, 12, 30)
# A time that was cut short counts as the end of its minute or day, so that a row which was edited wins over its copy.
_END_OF_DAY = datetime(1970, 1, 1, 23, 59, 59, 999000)


def as_text(time: datetime) -> str:
    """A time with no zone is in UTC, as the page wrote it."""
    return f"{(time.astimezone(UTC) if time.tzinfo else time).isoformat(timespec='milliseconds')[:23]}Z"


def read_times(cells: Sequence[str], path: Path) -> list[str]:
    """Return the times of one file's rows. A row with none was typed, and has the time when the file was saved."""
    saved_at = datetime.fromtimestamp(path.stat().st_mtime, UTC)
    is_day_first, times = _is_day_first(cells, saved_at, path), []
    for cell in cells:
        time = _read(cell, is_day_first) if cell else None
        if cell and not time:
            logger.warning("%s: '%s' is not a date. That row gets the time when the file was saved.", path, cell)
        times.append(time or as_text(saved_at))
    return times


def _read(cell: str, is_day_first: bool) -> str | None:
    try:
        if _AS_WRITTEN.fullmatch(cell):
            return as_text(datetime.fromisoformat(cell))
        if _SERIAL_NUMBER.fullmatch(cell):
            return as_text(_SPREADSHEETS_FIRST_DAY + timedelta(days=float(cell.replace(",", "."))))
        time = parser.parse(cell, default=_END_OF_DAY, dayfirst=is_day_first and bool(_DAY_AND_MONTH.match(cell)))
        return as_text(time) if time.year > _END_OF_DAY.year else None
    except (ValueError, OverflowError):
        return None


def _is_day_first(cells: Sequence[str], saved_at: datetime, path: Path) -> bool:
    dates = [found for cell in cells if (found := _DAY_AND_MONTH.match(cell))]
    if any(found[2] == "." or int(found[1]) > 12 for found in dates):
        return True
    if all(int(found[1]) == int(found[3]) for found in dates) or any(int(found[3]) > 12 for found in dates):
        return False
    limit = as_text(saved_at + timedelta(days=1))
    latest = {order: max(_read(found.string, order) or "" for found in dates) for order in (True, False)}
    possible = [order for order in latest if latest[order] <= limit]
    if len(possible) == 1:
        return possible[0]
    is_day_first = max(possible, key=latest.__getitem__) if possible else min(latest, key=latest.__getitem__)
    message = "%s: '%s' may have the day or the month first. It was read %s first, which fits the file's own date."
    logger.warning(message, path, dates[0].string, "day" if is_day_first else "month")
    return is_day_first
