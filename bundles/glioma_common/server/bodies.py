"""Checking what a page sends."""

import unicodedata
from datetime import datetime
from typing import Any, TypeVar

import numpy as np
from glioma_common.core.verdict import VERDICTS, Verdict
from glioma_common.errors import InputError
from glioma_common.report.review import LONGEST_COMMENT, LONGEST_NAME
from glioma_common.results.verdict_times import as_text

Value = TypeVar("Value")


def part_of(body: Any, key: str, kind: type[Value], default: Value | None = None) -> Value:
    value = body.get(key, default) if isinstance(body, dict) else None
    if not isinstance(value, kind):
        raise InputError(f"The request needs '{key}', as a {kind.__name__}.")
    return value


def verdict_in(body: Any) -> Verdict:
    word, reviewer = part_of(body, "verdict", str), " ".join(_text(body, "reviewer", LONGEST_NAME).split())
    if word not in ("", *VERDICTS):
        raise InputError(f"The verdict must be one of {', '.join(VERDICTS)}.")
    version = _text(body, "mask_version", LONGEST_NAME)
    if not reviewer or not version:
        raise InputError("A verdict needs the reviewer's name, and the mask's version.")
    try:
        time = as_text(datetime.fromisoformat(part_of(body, "reviewed_at", str)))
    except (ValueError, OverflowError) as error:
        raise InputError("The verdict's reviewed_at is not a valid time.") from error
    comment, is_blind = _text(body, "comment", LONGEST_COMMENT), part_of(body, "blind", bool, False)
    return Verdict(part_of(body, "case", str), word, comment, version, time, reviewer, is_blind)


def runs_in(body: Any) -> np.ndarray:
    rows = part_of(body, "runs", list)
    if not rows or not all(isinstance(row, list) and len(row) == 6 and all(map(_is_index, row)) for row in rows):
        raise InputError("An edit needs runs of six whole numbers.")
    return np.array(rows, dtype=np.int64)


def _is_index(value: object) -> bool:
    return isinstance(value, int) and 0 <= value < 2**31


def _text(body: Any, key: str, longest: int) -> str:
    text = part_of(body, key, str)
    if len(text) > longest:
        raise InputError(f"The {key} is longer than {longest} characters.")
    return "".join(each for each in text if each in "\n\t" or unicodedata.category(each) != "Cc").strip()
