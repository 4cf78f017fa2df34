"""A patient's tumour over time. The fields that a ``repr`` shows are the columns of the tables, in their order."""

import datetime
from dataclasses import dataclass, field
from enum import StrEnum, auto

from glioma_common.core.lesion import Change


class Response(StrEnum):
    """A visit's category, by the tumour's size alone."""

    BEFORE_BASELINE = auto()
    BASELINE = auto()
    COMPLETE_RESPONSE = auto()
    PARTIAL_RESPONSE = auto()
    STABLE = auto()
    PROGRESSION = auto()
    NOT_COMPARABLE = auto()


@dataclass
class TimelineRow:
    """One visit, against the patient's baseline and nadir. A figure that cannot be given is ``None``.

    Attributes:
        days: since the baseline visit.
        et_ml: the case's own, as in ``cases.csv``. So is ``wt_ml``.
        sum_of_products_mm2: of the target lesions' two diameters.
        new_lesions: the measurable lesions that cannot be followed back to the baseline.
        reviewed: people have accepted or corrected each mask on which the categories rest.
        followed: what the categories are of: ``enhancing``, or ``whole`` for a tumour that does not enhance.
        tracks: the track of each of the case's nodules, by the nodule's number.
        targets: the numbers of the nodules that are in the sum of products.
    """

    patient: str
    case: str
    date: datetime.date | None = None
    days: int | None = None
    et_ml: float | None = None
    wt_ml: float | None = None
    sum_of_products_mm2: float | None = None
    et_vs_baseline_pct: float | None = None
    et_vs_nadir_pct: float | None = None
    wt_vs_baseline_pct: float | None = None
    wt_vs_nadir_pct: float | None = None
    products_vs_baseline_pct: float | None = None
    products_vs_nadir_pct: float | None = None
    new_lesions: int | None = None
    by_volume: Response = Response.NOT_COMPARABLE
    by_diameters: Response = Response.NOT_COMPARABLE
    reviewed: bool = False
    message: str = ""
    followed: str = ""
    tracks: dict[int, int] = field(default_factory=dict, repr=False)
    targets: list[int] = field(default_factory=list, repr=False)


@dataclass
class PatientRow:
    """One patient's endpoints. A figure that cannot be given is ``None``, and ``message`` says why.

    Attributes:
        first_progression_case: the first visit that is a progression by either measure.
        days_to_progression: from the baseline visit to that one.
        resection_pct: of the enhancing tumour, or of the whole tumour if it does not enhance.
        resection_class: ``1``, ``2A``, ``2B``, ``3A``, ``3B`` or ``4``, as the RANO resect group names them.
        progression_by: ``volume``, ``diameters`` or ``both``.
        residual_non_enhancing_ml: the rest of the whole tumour, oedema included.
        reviewed: people have accepted or corrected the masks of all visits.
        surgery_date: as it was understood, for the report to show.
    """

    patient: str
    visits: int
    baseline_case: str = ""
    first_progression_case: str = ""
    days_to_progression: int | None = None
    preop_et_ml: float | None = None
    residual_et_ml: float | None = None
    resection_pct: float | None = None
    resection_class: str = ""
    progression_by: str = ""
    preop_case: str = ""
    postop_case: str = ""
    residual_non_enhancing_ml: float | None = None
    reviewed: bool = False
    message: str = ""
    surgery_date: datetime.date | None = field(default=None, repr=False)


@dataclass(frozen=True)
class PatientCourse:
    """All that is measured across one patient's visits. ``timeline`` has them in their order."""

    changes: list[Change]
    timeline: list[TimelineRow]
    patient: PatientRow
