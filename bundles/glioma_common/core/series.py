"""What the headers of a DICOM series say."""

import re
from dataclasses import dataclass, field, fields
from operator import attrgetter
from pathlib import Path

from glioma_common.core.privacy import PLACEHOLDER, name_words, redact


@dataclass(frozen=True, slots=True)
class DicomFile:
    """A file, or a ``member`` of the zip at ``path``. Neither is ever shown: exports put names in them."""

    path: Path
    member: str | None = None


@dataclass(frozen=True, slots=True)
class Instance:
    """What a file's header says of the file itself, so that the header is parsed only once.

    The attributes that describe the pixels begin ``pixels_at`` bytes into the file, if that is known.
    """

    series_uid: str = ""
    sop_class: str = ""
    uid: str = ""
    number: float = 0
    is_enhanced: bool = False
    transfer_syntax: str = ""
    pixels_at: int = 0


@dataclass(frozen=True, slots=True)
class Frame:
    """One slice: frame ``index`` of its file, with its first pixel at ``position``, in LPS millimetres.

    ``moment`` is what tells two acquisitions of one position apart. What the header does not give is empty or ``None``.
    """

    file: DicomFile
    index: int
    position: tuple[float, ...]
    moment: tuple[str, ...]
    slope: float | None
    intercept: float | None
    instance: Instance = field(default=Instance(), repr=False, compare=False)


@dataclass(frozen=True, order=True)
class Study:
    """``name``, ``birth_date`` and ``accession`` are read to tell patients apart, and to be kept out of output.

    ``known_elsewhere`` has the name's words and the birth date from the patient's other studies.
    """

    uid: str
    date: str
    patient_id: str
    name: str = field(repr=False)
    birth_date: str = field(repr=False)
    accession: str = field(repr=False)
    known_elsewhere: frozenset[str] = field(default=frozenset(), repr=False, compare=False)

    @property
    def personal(self) -> set[str]:
        """The words of the patient's name, and their birth date."""
        return {*name_words(self.name, self.patient_id), self.birth_date, *self.known_elsewhere} - {""}

    @property
    def family_name(self) -> str:
        return self.name.partition("^")[0].strip().casefold()

    @property
    def is_anonymous(self) -> bool:
        return bool(PLACEHOLDER.fullmatch(self.patient_id) and PLACEHOLDER.fullmatch(self.family_name))

    @property
    def identifiers(self) -> set[str]:
        return self.personal | ({self.accession} if len(self.accession) > 1 else set())

    @property
    def has_safe_id(self) -> bool:
        """True if the ID may be shown. Some hold the name, and some countries' hold the birth date."""
        return not PLACEHOLDER.fullmatch(self.patient_id) and "…" not in redact(self.patient_id, self.personal)


@dataclass(eq=False, slots=True)
class SeriesHeader:
    """What the slices of a series have in common. What is unknown is empty or 0.

    ``technique`` holds the terms of the image type and of the scanning sequence, in alphabetical order.
    """

    study: Study
    uid: str
    number: int
    description: str = field(repr=False)
    modality: str
    sop_class: str
    frame_of_reference: str
    body_part: str
    image_type: tuple[str, ...]
    technique: tuple[str, ...]
    echo_ms: float
    repetition_ms: float
    inversion_ms: float
    has_contrast_tag: bool
    shape: tuple[int, ...]  # columns and rows
    pixel_mm: tuple[float, ...]  # along a row, and down a column
    orientation: tuple[float, ...]


header_values = attrgetter(*(each.name for each in fields(SeriesHeader)))


@dataclass(eq=False, kw_only=True)
class Series(SeriesHeader):
    """The frames of a series that share an echo, an image type, a size and an orientation.

    A series that mixes these is several of this class, which ``part`` numbers. ``unreadable`` names the tags with a
    faulty value, and ``fault`` says why its files must not be read.
    """

    time: str
    b_value: float
    frames: list[Frame] = field(default_factory=list, repr=False)
    part: int = 1
    unreadable: frozenset[str] = frozenset()
    fault: str = ""

    @property
    def slice_count(self) -> int:
        """The number of positions, or of frames if the positions were removed or all overwritten with one."""
        positions = {frame.position for frame in self.frames}
        return len(self.frames) if () in positions or len(positions) == 1 else len(positions)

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
