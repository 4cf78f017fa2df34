"""One visit of one patient."""

import datetime
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from glioma_common.core.finding import Finding, FindingCode
from glioma_common.core.sequences import in_order, is_sequence
from glioma_common.core.series import Series
from glioma_common.errors import InputError

LABEL, BRAIN_MASK = "label", "brain_mask"
MASK = "prediction"  # a mask that is used instead of the network's: another tool's, or a correction
WHOLE_CASE = "case"
MOST_RESERVES = 5  # for one sequence
# Where a label scheme came from. The first three are final. The others are checked against the label maps' values.
SchemeSource = Literal["list", "setting", "values", "description", "published_name", "name"]


def reserve_keys(role: str) -> list[str]:
    """Return the keys under which a case may list further candidates for ``role``, with the best first."""
    return [f"{role}#{place}" for place in range(2, MOST_RESERVES + 2)]


def role_of(key: str) -> str:
    """Return the role that a key of a case's files stands for, such as ``t1c`` for its reserve ``t1c#2``."""
    return key.partition("#")[0]


@dataclass(frozen=True)
class Source:
    """A 3D file, or one volume of a 4D file that should hold ``channels`` of them.

    Attributes:
        path: the file, as messages name it.
        content: what to read instead: a nibabel image, a DICOM series, or a path that may not be shown.
        is_guess: its role is uncertain: T1 or T1c, or else a brain's mask or a tumour's.
        is_chosen: the user gave this series its role, which no check changes.
        scheme: the label scheme of a mask that this product made or is given, which has all regions.
        drawn_on: if a correction may be of other images, the fingerprints of those that it was made on.
        findings: what to report if this file is used.
        fingerprint: of an image that was saved in a study, that of the image that it was made from.
    """

    path: Path
    channel: int = 0
    channels: int = 1
    content: Any = field(default=None, compare=False, repr=False)
    is_guess: bool = False
    scheme: str | None = None
    drawn_on: tuple[str, ...] = ()
    findings: tuple[Finding, ...] = ()
    fingerprint: str = ""
    is_chosen: bool = False

    @property
    def locations(self) -> list[Path]:
        """The files on disk."""
        if isinstance(self.content, Series):
            return list(dict.fromkeys(file.path for file in self.content.files))
        return [self.content if isinstance(self.content, Path) else self.path]


@dataclass
class SeriesUse:
    """The role that a DICOM series' headers gave it, if any, and why.

    A series that ``is_faulty`` would have had a role if it could be read. A second choice has no role, but is among its
    case's files under ``reserve_key``.
    """

    series: Series
    role: str | None
    reason: str
    is_guess: bool = False
    is_faulty: bool = False
    is_chosen: bool = False
    reserve_key: str | None = None


@dataclass
class Case:
    """The files of one visit, by role: a sequence, ``label`` or ``brain_mask``.

    A sequence may have reserves, under keys such as ``t1c#2``, which are read only if its first file proves unusable.
    ``Scan.given_as`` has the keys of the files that were used.

    A fault found while looking for them waits in ``problems``, under its role or ``WHOLE_CASE``, until that role is
    needed. So it fails this case alone, and two label maps do not stop a segmentation.
    """

    name: str
    folder: Path
    patient: str = ""
    files: dict[str, Source] = field(default_factory=dict)
    is_patient_stated: bool = False  # by a list or a tag, and not read off folders
    possible_patient: str = ""  # the patient that its folders suggest, if they leave a doubt
    short_name: str = ""  # its name before its patient's was put in front
    visit: str = ""
    date_text: str = ""  # as a list or a tag has it
    date: datetime.date | None = None
    surgery_date: datetime.date | None = None
    baseline_date: datetime.date | None = None
    accepted_timing: str | None = None  # the timing with which its accepted mask was made, which outweighs the dates
    scheme: str | None = None
    scheme_from: SchemeSource = "setting"
    binary_kind: str | None = None  # what ``--labels whole`` and the like say of the maps that have one value
    segments: dict[str, str] = field(default_factory=dict)  # the parts that the user gave to segments' names
    section: str = "training"  # or "validation" or "test", where the data set says so
    problems: dict[str, str] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    passed_over: list[Path] = field(default_factory=list)  # files that were not used, since better ones were found
    series: list[SeriesUse] = field(default_factory=list)  # of a DICOM visit: all of them, used or not

    def warn(self, code: FindingCode, message: str, file: Path | None = None) -> None:
        self.findings.append(code.finding(message, file))

    def add(self, role: str, source: Source) -> None:
        if role in self.files:
            is_series = isinstance(source.content, Series)
            advice = "choose one with --series_roles" if is_series else "list the right files in a CSV file"
            self.problems[role] = (
                f"Two files could be its {role}: {self.files[role].path} and {source.path}. Remove one, or {advice}."
            )
        self.files.setdefault(role, source)

    def reserves(self, role: str) -> list[str]:
        return [key for key in reserve_keys(role) if key in self.files]

    def raise_problems(self, roles: Collection[str] = ()) -> None:
        """Raise what is wrong with the case as a whole, or with its files for ``roles``."""
        if problems := [self.problems[role] for role in (WHOLE_CASE, *roles) if role in self.problems]:
            raise InputError(" ".join(problems))

    def sources(self, roles: Collection[str]) -> dict[str, Source]:
        """Return the files that the case has for ``roles``, or raise what is wrong with them."""
        self.raise_problems(roles)
        return {role: self.files[role] for role in roles if role in self.files}

    @property
    def patient_key(self) -> str:
        """The same for each of a patient's visits, in whichever letter case they spell the name."""
        return self.patient.casefold()

    @property
    def timing(self) -> str:
        """``before`` or ``after`` surgery, if the dates show it. Anonymisers' dates, such as 1900, show nothing."""
        if self.accepted_timing is not None:
            return self.accepted_timing
        if self.date and self.surgery_date and self.date > self.surgery_date:
            return "after"
        is_before = self.date and self.surgery_date and self.date.year > 1970 and self.date < self.surgery_date
        return "before" if is_before else ""

    @property
    def is_before_surgery(self) -> bool:
        return self.timing == "before"

    @property
    def is_after_surgery(self) -> bool:
        return self.timing == "after"

    @property
    def sequences(self) -> tuple[str, ...]:
        return in_order(filter(is_sequence, self.files))

    @property
    def candidates(self) -> list[str]:
        """The keys of its sequences' files, and of their reserves."""
        return [key for sequence in self.sequences for key in (sequence, *self.reserves(sequence))]


class Cohort(list[Case]):
    """The cases that an input holds. ``other_series`` are its DICOM series that belong to no case, such as a CT."""

    other_series: Sequence[SeriesUse] = ()
