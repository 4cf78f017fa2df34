"""One visit of one patient."""

from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from glioma_common.core.finding import Finding, warning
from glioma_common.core.sequences import SEQUENCES
from glioma_common.errors import InputError

LABEL, BRAIN_MASK = "label", "brain_mask"
WHOLE_CASE = "case"


@dataclass(frozen=True)
class Source:
    """A 3D file, or one volume of a 4D file that should hold ``channels`` of them.

    With a nibabel ``image``, nothing is read, and ``path`` only names it in messages.
    """

    path: Path
    channel: int = 0
    channels: int = 1
    image: Any = field(default=None, compare=False, repr=False)


@dataclass
class Case:
    """The files of one visit, by role: a sequence, ``label`` or ``brain_mask``.

    A fault found while looking for them waits in ``problems``, under its role or ``WHOLE_CASE``, until that role is
    needed. So it fails this case alone, and two label maps do not stop a segmentation.
    """

    name: str
    folder: Path
    patient: str = ""
    files: dict[str, Source] = field(default_factory=dict)
    scheme: str | None = None
    section: str = "training"  # or "validation" or "test", where the data set says so
    problems: dict[str, str] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)

    def warn(self, code: str, message: str, file: Path | None = None) -> None:
        self.findings.append(warning(code, message, file))

    def add(self, role: str, source: Source) -> None:
        if role in self.files:
            self.problems[role] = (
                f"Two files could be its {role}: {self.files[role].path} and {source.path}. "
                "Remove one, or name the files in a CSV."
            )
        self.files.setdefault(role, source)

    def raise_problems(self, roles: Collection[str] = ()) -> None:
        """Raise what is wrong with the case as a whole, or with its files for ``roles``."""
        if problems := [self.problems[role] for role in (WHOLE_CASE, *roles) if role in self.problems]:
            raise InputError(" ".join(problems))

    def sources(self, roles: Collection[str]) -> dict[str, Source]:
        """Return the files that the case has for ``roles``, or raise what is wrong with them."""
        self.raise_problems(roles)
        return {role: self.files[role] for role in roles if role in self.files}

    @property
    def sequences(self) -> tuple[str, ...]:
        return tuple(sequence for sequence in SEQUENCES if sequence in self.files)
