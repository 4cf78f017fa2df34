"""One connected piece of tumour, and how a patient's tumour changed."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self


@dataclass(frozen=True)
class Nodule:
    """A separate enhancing part of a lesion, with the necrosis that it encloses.

    Attributes:
        number: from 1, through all of the case's lesions.
        long_mm: the longer of the two perpendicular diameters, in an axial plane, whose product is the largest.
        measurable: by the size rule of RANO 2.0.
        thin_rim: it only lines a cavity or a cyst, and so is not measurable, whatever its diameters.
        enclosed_ml: the necrosis or the cyst that its diameters cross.
        ends: those of the long diameter, and then those of the short one.
        rim_ml: if it lies beside a cavity or a cyst, the enhancing volume of the whole rim, with all its nodules.
    """

    number: int
    et_ml: float
    long_mm: float
    short_mm: float
    measurable: bool
    thin_rim: bool
    enclosed_ml: float
    centre: list[float]
    ends: list[list[float]] = field(repr=False)
    rim_ml: float = 0.0

    @property
    def product_mm2(self) -> float:
        return round(self.long_mm * self.short_mm, 2)


@dataclass(frozen=True)
class Lesion:
    """Positions are millimetres towards right, anterior and superior.

    Attributes:
        number: from 1, for the largest.
        et_ml: ``None`` where no T1c shows it. Any volume is ``None`` if the mask says nothing of that region.
        long_mm: that of its main nodule, or else of all of it. So are ``short_mm``, ``measurable`` and ``ends``.
        measured_on: ``enhancing``, ``whole`` for the whole tumour, or ``core`` if the mask has only that.
        side: ``left``, ``right`` or ``both``, or ``None`` if the image does not say which side is which.
        wt_long_mm: of the whole tumour, enhancing or not. So are ``wt_short_mm`` and ``wt_measurable``.
        nodules: its enhancing parts, the largest first.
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
    wt_long_mm: float | None = None
    wt_short_mm: float | None = None
    wt_measurable: bool | None = None
    nodules: list[Nodule] = field(default_factory=list, repr=False)

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Self:
        return cls(**{**record, "nodules": [Nodule(**nodule) for nodule in record.get("nodules", [])]})


@dataclass
class Change:
    """A visit against the one before. A figure that cannot be given is ``None``."""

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
    picture: Path | None = field(default=None, repr=False)
    placement: list[list[float]] | None = field(default=None, repr=False)  # maps positions to the earlier visit's
