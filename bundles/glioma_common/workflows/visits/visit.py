"""A stored case as one of a patient's visits."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from glioma_common.core.case import Case
from glioma_common.core.finding import WARNING, FindingCode
from glioma_common.core.lesion import Lesion
from glioma_common.core.result import CaseResult
from glioma_common.core.sequences import Subset
from glioma_common.core.verdict import ACCEPT, CORRECT, REJECT
from glioma_common.results.stored_case import StoredCase
from glioma_common.storage.files import content_hash

OEDEMA_SEQUENCES = ("flair", "t2")
_OBJECTIONS = {REJECT: "was rejected", CORRECT: "is still to be corrected", "disputed": "is disputed"}


def short_hash(content: object) -> str:
    return content_hash(content)[:12]


@dataclass(frozen=True, eq=False)
class Visit:
    stored: StoredCase

    @property
    def case(self) -> Case:
        return self.stored.case

    @property
    def result(self) -> CaseResult:
        return self.stored.result

    @property
    def name(self) -> str:
        return self.result.name

    @cached_property
    def images_key(self) -> str:
        """The same for the same images in the same place, whatever the case is called and whatever its mask is."""
        return short_hash([self.stored.record.scan.get(part) for part in ("fingerprints", "grid")])

    @cached_property
    def mask(self) -> "VisitMask":
        result = self.result
        key = short_hash(
            [self.images_key, result.mask_version, result.made_with, self.skipped_checks, sorted(result.volumes)]
        )
        return VisitMask(self, key, result.volumes, result.lesions)

    @property
    def skipped_checks(self) -> list[str]:
        return list(self.stored.record.scan.get("skipped_checks", ()))

    @property
    def is_by_model(self) -> bool:
        return self.result.mask_source == "model"

    @property
    def is_reviewed(self) -> bool:
        result = self.result
        return result.review == ACCEPT or (result.mask_source == "corrected" and not self.objection)

    @property
    def shows_oedema(self) -> bool:
        """True if its whole tumour was segmented with FLAIR or T2, or was corrected or given by the user."""
        has_sequence = not set(OEDEMA_SEQUENCES).isdisjoint(self.result.sequences)
        return "WT" in self.result.volumes and (has_sequence or not self.is_by_model)

    @property
    def objection(self) -> str:
        """A sentence if its mask is rejected, disputed or still to be corrected, and otherwise empty."""
        verdict = _OBJECTIONS.get(self.result.review)
        return f"The mask of {self.name} {verdict}." if verdict else ""

    @property
    def doubt(self) -> str:
        """The reason why this visit cannot be used for an endpoint, or empty if it can."""
        codes = {finding.code for finding in self.result.findings}
        if not self.result.volumes:
            return f"{self.name} failed, and has no mask."
        if self.objection or self.is_reviewed:
            return self.objection
        if FindingCode.DOUBTFUL_MASK in codes:
            return f"The mask of {self.name} has low confidence. Accept or correct it in the review."
        if FindingCode.PARTIAL_BRAIN in codes:
            return f"{self.name} shows only a part of the brain. If it shows all the tumour, accept its mask."
        return ""

    @property
    def short_sequences(self) -> Subset:
        """The sequences that cover much less than the whole brain."""
        is_short = any(
            (each.code, each.severity) == (FindingCode.PARTIAL_COVERAGE, WARNING) for each in self.result.findings
        )
        return tuple(self.stored.record.scan.get("partial", ())) if is_short else ()


@dataclass(frozen=True, eq=False)
class VisitMask:
    """A mask that is compared: the visit's own, or one in ``file`` that was segmented again from fewer sequences."""

    visit: Visit
    key: str
    volumes: dict[str, float]
    lesions: list[Lesion]
    file: Path | None = None


def shared_sequences(first: Visit, second: Visit) -> Subset:
    """A sequence that covers less of the brain at one visit could look like a change, so it is a last resort."""
    shared = tuple(sequence for sequence in first.result.sequences if sequence in second.result.sequences)
    short = (*first.short_sequences, *second.short_sequences)
    return tuple(sequence for sequence in shared if sequence not in short) or shared


def enhancement_caveat(first: Visit, second: Visit) -> str:
    """The enhancing tumour depends mostly on the T1c, but is least reliable when that is the only sequence."""
    alone = [visit for visit in (first, second) if visit.result.sequences == ("t1c",)]
    if len(alone) == 1 and alone[0].is_by_model:
        return f"{alone[0].name} has only a T1c, which may explain part of the change in enhancement."
    return ""


def outline_alike(first: Collection[str], second: Collection[str]) -> bool:
    """True if two sets of sequences give the same whole tumour. FLAIR and T2 decide that, if either is present."""
    deciding = [set(sequences).intersection(OEDEMA_SEQUENCES) or set(sequences) for sequences in (first, second)]
    return deciding[0] == deciding[1]
