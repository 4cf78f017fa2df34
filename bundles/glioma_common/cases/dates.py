"""Dates in names and cells. None is guessed: 01/02/2024 counts only if the others show whether the day comes first."""

import re
from collections.abc import Sequence
from datetime import date

from dateutil import parser

_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DAY, _YEAR = r"\d\d?(?:st|nd|rd|th)?", r"(?:\d{4}|\d\d)"
# The parser would make a date of any number in a name, so these say where one is.
_YEAR_FIRST = re.compile(
    r"(?<!\d)((?:19|20)\d\d)(?:[-_./]?([01]\d)[-_./]?([0-3]\d)(?:\d{6})?|[-./](\d\d?)[-./](\d\d?))(?!\d)"
)
_NUMBERS = re.compile(rf"(?<!\d)(\d\d?)[-_./ ](\d\d?)[-_./ ]({_YEAR})(?!\d)")
_WORDS = re.compile(rf"(?i)(?:(?<!\d){_DAY}[-_./ ]*{_MONTH}[-_./, ]*{_YEAR}|\b{_MONTH}\.? {_DAY},? \d{{4}})(?!\d)")
_ANY_ORDER = "any"


def read_dates(texts: Sequence[str]) -> list[date | None]:
    """Find the date in each text."""
    found = list(map(readings, texts))
    orders = {"day", "month", "year"}.intersection(*(each for each in found if each and _ANY_ORDER not in each))
    possible = [{day for order, day in each.items() if order in orders} or set(each.values()) for each in found]
    return [days.pop() if len(days) == 1 else None for days in possible]


def readings(text: str) -> dict[str, date]:
    """Return the dates that ``text`` may mean, by what comes first in it if that is open: the day, month or year."""
    spelt = {}
    if match := _YEAR_FIRST.search(text):
        spelt = {_ANY_ORDER: "-".join(filter(None, match.groups()))}
    elif match := _WORDS.search(text):
        spelt = {_ANY_ORDER: re.sub("[-_./]", " ", match[0])}
    elif match := _NUMBERS.search(text):
        first, second, last = match.groups()
        spelt = {"day": f"{last}-{second}-{first}", "month": f"{last}-{first}-{second}"}
        if "." in match[0]:  # nobody writes the month first with dots
            spelt = {_ANY_ORDER: spelt["day"]}
        elif len(first) == len(last) == 2:
            spelt["year"] = f"{first}-{second}-{last}"
    return {order: day for order, each in spelt.items() if (day := _parse(each))}


def _parse(text: str) -> date | None:
    """Read year-month-day, or a date that names its month."""
    numbers = re.fullmatch(r"\d+-(\d+)-(\d+)", text)
    try:
        day = parser.parse(text, yearfirst=bool(numbers), dayfirst=not numbers).date()
    except ValueError:
        return None
    # Where that order is impossible, the parser takes another without a word.
    return None if numbers and (day.month, day.day) != tuple(map(int, numbers.groups())) else day


def is_one_date(cell: str) -> bool:
    """Tell whether a cell holds a whole date, and else at most a weekday and a time."""
    try:
        parser.parse(cell, ignoretz=True)
    except (ValueError, OverflowError):
        return False
    return bool(readings(cell)) and all(len(form.findall(cell)) < 2 for form in (_YEAR_FIRST, _NUMBERS, _WORDS))
