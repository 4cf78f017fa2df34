"""What became of a case."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, fields
from functools import cached_property
from statistics import fmean
from typing import Any

from nibabel import Nifti1Image

from glioma_common.core.finding import Finding, status_of
from glioma_common.core.sequences import Subset, subset_name


@dataclass
class CaseResult:
    """A case's mask, figures and findings. A case that failed has only its findings.

    Attributes:
        name: the case's name.
        patient: whose visit it is.
        sequences: the sequences that were used.
        findings: doubts and notes, or why the case failed.
        given_as: for each sequence, the role under which the case lists its file.
        volumes: millilitres of ``WT``, ``TC`` and ``ET``. Where no T1c shows it, ``ET_estimate`` replaces ``ET``.
        region_confidence: the Dice to expect of each region.
        is_calibrated: that was fitted to patients whom the model never saw, and is not just the model's own opinion.
        expectation: the model's validation figures for these sequences.
        trained_on: the model was trained on this patient.
        subsets: where there is a truth, the ``scores`` and ``confidence`` of each subset by its name.
        mask: the labels, on the input's own grid.
        brain_mask: the brain, on that grid, where the skull was stripped here.
        make_probabilities: makes ``probabilities``, which take a hundred times the mask's memory.
    """

    name: str
    patient: str
    sequences: Subset
    findings: list[Finding]
    given_as: dict[str, str] = field(default_factory=dict, repr=False)
    volumes: dict[str, float] = field(default_factory=dict)
    region_confidence: dict[str, float] = field(default_factory=dict)
    is_calibrated: bool = False
    expectation: dict[str, Any] = field(default_factory=dict)
    trained_on: bool = False
    subsets: dict[str, dict[str, Any]] = field(default_factory=dict, repr=False)
    mask: Nifti1Image | None = field(default=None, repr=False, compare=False)
    brain_mask: Nifti1Image | None = field(default=None, repr=False, compare=False)
    make_probabilities: Callable[[], dict[str, Nifti1Image]] = field(default=dict, repr=False, compare=False)

    @property
    def status(self) -> str:
        """``ok``, ``warning``, ``failed``, or ``outdated`` for a case that has gone from the input."""
        return "outdated" if any(each.code == "input_gone" for each in self.findings) else status_of(self.findings)

    @property
    def confidence(self) -> float | None:
        """The mean Dice to expect of the mask."""
        return fmean(self.region_confidence.values()) if self.region_confidence else None

    @property
    def modalities(self) -> str:
        return subset_name(self.sequences)

    @cached_property
    def probabilities(self) -> dict[str, Nifti1Image]:
        """An image for each of ``WT``, ``TC`` and ``ET``, on the mask's grid."""
        return self.make_probabilities()

    def to_record(self) -> dict[str, Any]:
        """Return all but the images, as JSON can hold it."""
        record = {part.name: getattr(self, part.name) for part in fields(self) if part.compare}
        return {**record, "findings": [asdict(finding) for finding in self.findings]}

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "CaseResult":
        findings = [Finding(**finding) for finding in record["findings"]]
        return cls(**{**record, "sequences": tuple(record["sequences"]), "findings": findings})
