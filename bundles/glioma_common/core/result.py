"""The result of one case."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, fields
from functools import cached_property
from statistics import fmean
from typing import Any

from glioma_common.core.finding import Finding, FindingCode, status_of
from glioma_common.core.lesion import Lesion, Nodule
from glioma_common.core.privacy import name_hash
from glioma_common.core.sequences import Subset, subset_name
from glioma_common.core.verdict import Verdict
from nibabel import Nifti1Image


def is_named_after(case_name: str, patient: str) -> bool:
    return f"{case_name}_".startswith(f"{patient}_")


@dataclass
class CaseResult:
    """A case's mask, figures and findings. A case that failed has only its findings.

    Attributes:
        patient: whose visit it is.
        sequences: the sequences that were used.
        findings: doubts and notes, or why the case failed.
        visit: which of their visits, as its folder, its list or its date says.
        given_as: for each sequence, the role under which the case lists its file.
        volumes: millilitres of ``WT``, ``TC`` and ``ET``. Where no T1c shows it, ``ET_estimate`` replaces ``ET``.
            A region is missing if the model has not learnt it.
        cavity_ml: the resection cavity's volume, if the mask says whether there is one.
        lesions: the mask's connected pieces, the largest first.
        mask_source: ``model``, ``corrected`` or ``given``.
        mask_version: a hash of the mask and its images, to which a verdict belongs.
        former_names: the case's earlier names in its output folder. Those from before its patient had today's name are
            stored as :func:`name_hash`.
        former_versions: the earlier versions of its mask.
        review: the reviewers' verdict on it, or ``disputed``. ``reviewers`` gave it, and ``review_comment`` is theirs.
        verdicts: every verdict and comment, on any version of its mask, the earliest first.
        region_confidence: the Dice to expect of each region.
        is_calibrated: the confidence was fitted on patients that the model did not train on.
        expectation: the model's validation figures for these sequences.
        trained_on: the model was trained on this patient.
        subsets: where there is a truth, the ``scores`` and ``confidence`` of each subset by its name.
        midline: a point on the plane between the hemispheres, and the direction to the right.
        made_with: the ``bundle``, ``version``, ``weights`` and changed ``settings`` of the run that made it.
        series: its rows of ``series.csv``.
        mask: the labels, on the input's own grid.
        cavity: the resection cavity, on that grid, if there is one and the mask's scheme has no value for it.
        brain_mask: the brain, on that grid, where the skull was stripped here.
        make_probabilities: makes ``probabilities``, which take a hundred times the mask's memory.
    """

    name: str
    patient: str
    sequences: Subset
    findings: list[Finding]
    visit: str = ""
    given_as: dict[str, str] = field(default_factory=dict, repr=False)
    volumes: dict[str, float] = field(default_factory=dict)
    cavity_ml: float | None = None
    lesions: list[Lesion] = field(default_factory=list, repr=False)
    mask_source: str = ""
    mask_version: str = field(default="", repr=False)
    former_names: list[str] = field(default_factory=list, repr=False)
    former_versions: list[str] = field(default_factory=list, repr=False)
    review: str = ""
    review_comment: str = ""
    reviewers: tuple[str, ...] = field(default=(), compare=False)
    verdicts: list[Verdict] = field(default_factory=list, repr=False, compare=False)
    region_confidence: dict[str, float] = field(default_factory=dict)
    is_calibrated: bool = False
    expectation: dict[str, Any] = field(default_factory=dict)
    trained_on: bool = False
    subsets: dict[str, dict[str, Any]] = field(default_factory=dict, repr=False)
    midline: list[list[float]] | None = field(default=None, repr=False)
    made_with: dict[str, Any] = field(default_factory=dict, repr=False)
    series: list[dict[str, Any]] = field(default_factory=list, repr=False)
    mask: Nifti1Image | None = field(default=None, repr=False, compare=False)
    cavity: Nifti1Image | None = field(default=None, repr=False, compare=False)
    brain_mask: Nifti1Image | None = field(default=None, repr=False, compare=False)
    make_probabilities: Callable[[], dict[str, Nifti1Image]] = field(default=dict, repr=False, compare=False)

    @property
    def status(self) -> str:
        """``ok``, ``warning``, ``failed``, or ``outdated`` for a case whose results no longer count."""
        return "outdated" if self.has_finding(FindingCode.INPUT_GONE) else status_of(self.findings)

    @property
    def confidence(self) -> float | None:
        """The mean Dice to expect of the mask."""
        return fmean(self.region_confidence.values()) if self.region_confidence else None

    @property
    def former_visit_names(self) -> list[str]:
        """Its former names under today's patient. Any other may be the ID that a pseudonym has replaced."""
        return [name for name in self.former_names if is_named_after(name, self.patient)]

    @property
    def former_name_hashes(self) -> list[str]:
        return sorted(set(map(name_hash, self.former_names)))

    @property
    def nodules(self) -> list[Nodule]:
        return [nodule for lesion in self.lesions for nodule in lesion.nodules]

    @property
    def modalities(self) -> str:
        return subset_name(self.sequences)

    @cached_property
    def probabilities(self) -> dict[str, Nifti1Image]:
        """An image for each of ``WT``, ``TC`` and ``ET``, on the mask's grid."""
        return self.make_probabilities()

    def succeed(self, earlier: Mapping[str, Any]) -> None:
        """Take over the names and mask versions of the case's ``earlier`` record, to which verdicts may refer."""
        self.former_names = sorted({*earlier.get("former_names", ())} - {self.name})
        versions = {*earlier.get("former_versions", ()), earlier.get("mask_version", "")}
        self.former_versions = sorted(versions - {self.mask_version, ""})

    def has_finding(self, code: FindingCode) -> bool:
        return any(finding.code == code for finding in self.findings)

    def to_record(self) -> dict[str, Any]:
        """Return all but the images, as JSON can hold it."""
        record = {part.name: getattr(self, part.name) for part in fields(self) if part.compare}
        return record | {key: list(map(asdict, record[key])) for key in ("findings", "lesions")}

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "CaseResult":
        findings = [Finding(**finding) for finding in record["findings"]]
        lesions = [Lesion.from_record(lesion) for lesion in record["lesions"]]
        return cls(**{**record, "sequences": tuple(record["sequences"]), "findings": findings, "lesions": lesions})
