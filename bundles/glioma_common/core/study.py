"""What the tables and pages of an output folder are made of."""

from dataclasses import dataclass, field
from typing import Any

from glioma_common.core.lesion import Change
from glioma_common.core.location import CaseLocation
from glioma_common.core.result import CaseResult
from glioma_common.core.timeline import PatientRow, TimelineRow


@dataclass
class StudyResults:
    """Every case's result, in the order of their names, and what follows from them.

    Attributes:
        series: the rows of ``series.csv``.
        provenance: the content of ``provenance.json``.
        scored: it is an evaluation.
        agreement: of an evaluation, the rows of ``agreement.csv``. If there are any, there is a Bland-Altman plot.
        locations: by its name, each case that has a tumour, if the study asks for them.
        heat_map_cases: the cases that the heat map counts, if there is one.
        timeline: every visit, patient by patient and in their order.
    """

    results: list[CaseResult]
    changes: list[Change] = field(default_factory=list)
    series: list[dict[str, Any]] = field(default_factory=list)
    provenance: dict[str, Any] = field(default_factory=dict)
    scored: bool = False
    agreement: list[dict[str, Any]] = field(default_factory=list)
    locations: dict[str, CaseLocation] = field(default_factory=dict)
    heat_map_cases: list[str] = field(default_factory=list)
    timeline: list[TimelineRow] = field(default_factory=list)
    patients: list[PatientRow] = field(default_factory=list)
