"""What the headers of a DICOM series say."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True, slots=True)
class DicomFile:
    """A file, or a ``member`` of the zip at ``path``. Neither is ever shown: exports put names in them."""

    path: Path
    member: str | None = None


@dataclass(frozen=True, slots=True)
class Frame:
    """One slice: frame ``index`` of its file, with its first pixel at ``position``, in LPS millimetres.

    ``moment`` is what tells two acquisitions of one position apart.
    """

    file: DicomFile
    index: int
    position: tuple[float, ...]
    moment: tuple[str, ...]
    slope: float
    intercept: float


@dataclass(frozen=True)
class Study:
    """``name``, ``birth_date`` and ``accession`` are read to tell patients apart, and to be kept out of output."""

    uid: str
    date: str
    patient_id: str
    name: str = field(repr=False)
    birth_date: str = field(repr=False)
    accession: str = field(repr=False)

    @property
    def identifiers(self) -> set[str]:
        # Where the name is the ID, it is a pseudonym.
        name = [] if _parts(self.name) == _parts(self.patient_id) else _parts(self.name)
        return {word for word in (*name, self.birth_date, self.accession) if len(word) > 1}


@dataclass(eq=False)
class Series:
    """The frames of a series that share an echo, an image type, a size and an orientation.

    A series that mixes these is several of this class, which ``part`` numbers. Times are in milliseconds, and 0 where
    the headers have none. ``technique`` holds the terms of the image type and of the scanning sequence.
    """

    study: Study
    uid: str
    number: int
    description: str = field(repr=False)
    modality: str
    sop_class: str
    frame_of_reference: str
    time: str
    body_part: str
    technique: frozenset[str]
    echo_ms: float
    repetition_ms: float
    inversion_ms: float
    b_value: float
    has_contrast_tag: bool
    shape: tuple[int, ...]  # columns and rows
    pixel_mm: tuple[float, ...]  # along a row, and down a column
    orientation: tuple[float, ...]
    frames: list[Frame] = field(default_factory=list, repr=False)
    part: int = 1

    @property
    def shown_description(self) -> str:
        return redact(self.description, self.study.identifiers)

    @property
    def name(self) -> Path:
        """What messages call it, in the place of a file's path."""
        number = f"{self.number}" + (f", part {self.part}" if self.part > 1 else "")
        description = re.sub(r"[/\\\s]+", " ", self.shown_description).strip()
        return Path(f"series {number}" + (f" ({description})" if description else ""))

    @property
    def files(self) -> list[DicomFile]:
        return list(dict.fromkeys(frame.file for frame in self.frames))


def redact(text: str, identifiers: Iterable[str]) -> str:
    """Blank out the identifiers. A short one counts only as a whole word, since it is part of so many others."""
    patterns = [
        _any_spelling(word) if len(word) > 3 else rf"(?<![^\W\d_]){_any_spelling(word)}(?![^\W\d_])"
        for word in sorted(identifiers, key=len, reverse=True)
    ]
    return re.sub("|".join(patterns), "…", unicodedata.normalize("NFC", text), flags=re.I) if patterns else text


def _any_spelling(word: str) -> str:
    """Match Müller as Mueller or Muller too, and a date with its parts in any usual order."""
    if date := re.fullmatch(r"((?:19|20)\d\d)(\d\d)(\d\d)", word):
        year, month, day = date.groups()
        orders = ((year, month, day), (day, month, year), (month, day, year))
        return f"(?:{'|'.join('[-_./ ]?'.join(order) for order in orders)})"
    letters = ((letter, unicodedata.normalize("NFKD", letter)[0]) for letter in word)
    return "".join(re.escape(letter) if letter == bare else f"(?:{letter}|{bare}e?)" for letter, bare in letters)


def _parts(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", name.casefold())
