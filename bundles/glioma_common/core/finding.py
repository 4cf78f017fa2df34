"""A doubt about a case, or a fact that its reader should know."""

from collections.abc import Iterable
from dataclasses import dataclass

NOTE, WARNING, ERROR = "note", "warning", "error"


@dataclass(frozen=True)
class Finding:
    """``code`` is for programs and ``message`` for people. ``file`` is the input concerned, where there is one."""

    code: str
    severity: str
    message: str
    file: str | None = None

    def __str__(self) -> str:
        return self.message


def note(code: str, message: str, file: object = None) -> Finding:
    return Finding(code, NOTE, message, None if file is None else str(file))


def warning(code: str, message: str, file: object = None) -> Finding:
    return Finding(code, WARNING, message, None if file is None else str(file))


def status_of(findings: Iterable[Finding]) -> str:
    severities = {finding.severity for finding in findings}
    return "failed" if ERROR in severities else "warning" if WARNING in severities else "ok"
