"""Errors that the user can repair."""

from collections.abc import Collection
from difflib import get_close_matches

from glioma_common.core.finding import FindingCode

_FLAGS = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}


class InputError(Exception):
    """An error in a file or a setting. Its message names the file and the cause, so no traceback is shown."""

    def __init__(self, message: str, file: object = None, code: FindingCode = FindingCode.UNUSABLE_INPUT) -> None:
        super().__init__(message)
        self.code = code  # the code of the finding, if this error fails a case
        self.file = None if file is None else str(file)


class DiskFullError(InputError):
    """Nothing more can be written, so the run stops and does not fail case after case."""


class DivergedError(InputError):
    """Training has made the network's numbers overflow."""


def nearest(word: str, valid: Collection[str], likeness: float = 0.6) -> str:
    """Return a sentence that suggests the valid name most like ``word``, or nothing if none is like it."""
    by_lower_case = {name.lower(): name for name in valid}
    matches = get_close_matches(word.lower(), by_lower_case, n=1, cutoff=likeness)
    return f" Did you mean '{by_lower_case[matches[0]]}'?" if matches else ""


def one_of(key: str, value: object, valid: Collection[str]) -> str:
    """Return the valid name that the setting ``key`` spells, in any letter case."""
    word = str(value).strip().lower()
    if word not in valid:
        raise InputError(f"--{key} cannot be '{value}'.{nearest(word, valid)} Choose from: {', '.join(valid)}.")
    return word


def auto_always_or_never(key: str, value: object) -> str:
    word = {"true": "always", "false": "never"}.get(str(value).lower(), value)
    return one_of(key, word, ("auto", "always", "never"))


def true_or_false(key: str, value: object) -> bool:
    if (word := str(value).strip().lower()) not in _FLAGS:
        raise InputError(f"--{key} must be true or false, not '{value}'.")
    return _FLAGS[word]


def at_least(key: str, value: object, least: int = 1) -> int:
    if not isinstance(value, int) or isinstance(value, bool) or value < least:
        raise InputError(f"--{key} must be a whole number, {least} or more, not '{value}'.")
    return value


def input_error_behind(error: BaseException | None) -> InputError | None:
    """Find an ``InputError`` inside the errors that MONAI's config parser wraps around it."""
    while error is not None and not isinstance(error, InputError):
        error = error.__cause__
    return error
