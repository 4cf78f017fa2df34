"""One connected piece of tumour, and how a patient's tumour changed."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Lesion:
    """Positions are millimetres towards right, anterior and superior.

    Attributes:
        number: from 1, for the largest.
        et_ml: ``None`` where no T1c shows it. Any volume is ``None`` if the mask says nothing of that region.
        long_mm: the longest diameter in an axial plane.
        short_mm: the longest one perpendicular to that, in the same plane.
        measured_on: ``enhancing``, ``whole`` for the whole tumour, or ``core`` if the mask has only that.
        measurable: by the rule of RANO 2.0.
        side: ``left``, ``right`` or ``both``, or ``None`` if the image does not say which side is which.
        ends: those of the long diameter, and then those of the short one.
    """

    number: int
    wt_ml: float | None
    tc_ml: float | None
    et_ml: float | None
    long_mm: float
    short_mm: float
    measured_on: str
    measurable: bool
    side: str | None
    centre: list[float]
    ends: list[list[float]] = field(repr=False)


@dataclass
class Change:
    """Two visits of one patient, on the sequences that both have. A figure that cannot be given is ``None``."""

    patient: str
    from_case: str
    to_case: str
    days: int | None = None
    modalities: str = ""
    wt_change_pct: float | None = None
    et_change_pct: float | None = None
    new_lesions: int | None = None
    from_wt_ml: float | None = None
    to_wt_ml: float | None = None
    from_et_ml: float | None = None
    to_et_ml: float | None = None
    message: str = ""
    picture: str = field(default="", repr=False)  # a data URL
