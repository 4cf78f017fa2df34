"""One visit of one patient."""

from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from glioma_common.errors import InputError
from glioma_common.files import file_hash
from glioma_common.sequences import SEQUENCES

LABEL, BRAIN_MASK = "label", "brain_mask"
WHOLE_CASE = "case"


@dataclass(frozen=True)
class Source:
    """A 3D file, or one volume of a 4D file that should hold ``channels`` of them."""

    path: Path
    channel: int = 0
    channels: int = 1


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
    warnings: list[str] = field(default_factory=list)

    def add(self, role: str, source: Source) -> None:
        if role in self.files:
            self.problems[role] = (
                f"Two files could be its {role}: {self.files[role].path} and {source.path}. "
                "Remove one, or name the files in a CSV."
            )
        self.files.setdefault(role, source)

    def sources(self, roles: Collection[str]) -> dict[str, Source]:
        """Return the files that the case has for ``roles``, or raise what is wrong with them."""
        if problems := [self.problems[role] for role in (WHOLE_CASE, *roles) if role in self.problems]:
            raise InputError(" ".join(problems))
        return {role: self.files[role] for role in roles if role in self.files}

    @property
    def sequences(self) -> tuple[str, ...]:
        return tuple(sequence for sequence in SEQUENCES if sequence in self.files)

    def hashes(self) -> dict[str, str]:
        """Identify each input by its bytes, so that moving a folder changes nothing."""
        by_path = {path: input_hash(path) for path in {source.path for source in self.files.values()}}
        return {
            role: by_path[source.path] + (f"#{source.channel}" if source.channels > 1 else "")
            for role, source in sorted(self.files.items())
        }


def input_hash(path: Path) -> str:
    try:
        return file_hash(path)
    except OSError:
        return "unreadable"  # reading the case reports why
