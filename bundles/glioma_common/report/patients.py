"""A study's results as the report arranges them: by patient, and with those who need attention first."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

from glioma_common.core.finding import NOTE, Finding
from glioma_common.core.lesion import Change
from glioma_common.core.result import CaseResult
from glioma_common.core.study import StudyResults
from glioma_common.core.timeline import PatientRow, TimelineRow
from glioma_common.core.verdict import ACCEPT, CORRECT, DISPUTED, REJECT
from glioma_common.scoring.table import mean_dice

VERDICT_NAMES = {ACCEPT: "accepted", REJECT: "rejected", CORRECT: "to be corrected", DISPUTED: "disputed"}
_BY_URGENCY = ("failed", DISPUTED, REJECT, CORRECT, "outdated", "warning", "ok", ACCEPT)


@dataclass
class ShownVisit:
    """One case, with everything that the report shows of it.

    Attributes:
        timeline: its row of the patient's timeline, if they have several visits.
        change: from the visit before.
    """

    result: CaseResult
    timeline: TimelineRow | None = None
    change: Change | None = None

    @cached_property
    def status(self) -> str:
        return self.result.status

    @property
    def verdict(self) -> str:
        if not self.result.mask_version:
            return ""
        unjudged = "corrected" if self.result.mask_source == "corrected" else "not reviewed"
        return VERDICT_NAMES.get(self.result.review, unjudged)

    @property
    def is_rejected(self) -> bool:
        return self.result.review == REJECT

    @property
    def urgency(self) -> int:
        """0 for the most urgent. A reviewer's verdict outweighs a warning."""
        return _BY_URGENCY.index(self.result.review or self.status)

    @cached_property
    def warnings(self) -> list[Finding]:
        """The findings that are warnings or errors."""
        return [finding for finding in self.result.findings if finding.severity != NOTE]

    @property
    def reasons(self) -> list[str]:
        return list(dict.fromkeys(finding.headline for finding in self.warnings))

    @property
    def responses(self) -> list[str]:
        """Its category by volume, and then that by diameters if it is another."""
        categories = (self.timeline.by_volume, self.timeline.by_diameters) if self.timeline else ()
        return [category.replace("_", " ") for category in dict.fromkeys(categories)]

    @cached_property
    def made_with(self) -> str:
        """Its weights, changed settings and version in words, if it has a mask."""
        made_with = self.result.made_with
        if not self.result.mask_version:
            return ""
        if not made_with.get("version"):
            return "an earlier release"
        weights = f"weights {made_with['weights']}" if made_with.get("weights") else "masks from another tool"
        settings = [f"{key}={value}" for key, value in sorted(made_with.get("settings", {}).items())]
        return ", ".join([weights, *settings, f"version {made_with['version']}"])

    @property
    def scores(self) -> dict[str, dict[str, float]]:
        """By region, those of the mask that was made from all of the case's sequences."""
        return self.result.subsets.get(self.result.modalities, {}).get("scores", {})

    @cached_property
    def dice(self) -> float | None:
        return mean_dice({"scores": self.scores}) if self.scores else None


@dataclass
class ShownPatient:
    name: str
    visits: list[ShownVisit]
    endpoints: PatientRow | None = None

    @property
    def is_made_alike(self) -> bool:
        return len({visit.made_with for visit in self.visits} - {""}) < 2


def arrange_by_patient(study: StudyResults) -> list[ShownPatient]:
    """A patient's visits are in the timeline's order, followed by any that are not in the timeline."""
    rows = {row.case: row for row in study.timeline}
    places = {name: place for place, name in enumerate(rows)}
    changes = {change.to_case: change for change in study.changes}
    endpoints = {row.patient.casefold(): row for row in study.patients}
    by_patient = defaultdict(list)
    for result in sorted(study.results, key=lambda result: places.get(result.name, len(places))):
        by_patient[(result.patient or result.name).casefold()].append(result)

    patients = []
    for key, results in by_patient.items():
        timeline = rows if len(results) > 1 else {}
        visits = [ShownVisit(each, timeline.get(each.name), changes.get(each.name)) for each in results]
        patients.append(ShownPatient(results[0].patient or results[0].name, visits, endpoints.get(key)))
    return sorted(patients, key=lambda patient: (min(map(_need_of_attention, patient.visits)), patient.name))


def _need_of_attention(visit: ShownVisit) -> tuple[int, float]:
    quality = visit.result.confidence if visit.dice is None else visit.dice
    return visit.urgency, 1 if quality is None else quality
