"""What became of a case."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, fields
from functools import cached_property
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
        volumes: millilitres of ``WT``, ``TC`` and ``ET``.
        confidence: the mean Dice that the model expects of this mask.
        expectation: the model's validation figures for these sequences.
        trained_on: the model was trained on this patient.
        subsets: where there is a truth, the ``scores`` and ``confidence`` of each subset by its name.
        mask: the labels, on the input's own grid.
        make_probabilities: makes ``probabilities``, which take a hundred times the mask's memory.
    """

    name: str
    patient: str
    sequences: Subset
    findings: list[Finding]
    volumes: dict[str, float] = field(default_factory=dict)
    confidence: float | None = None
    expectation: dict[str, Any] = field(default_factory=dict)
    trained_on: bool = False
    subsets: dict[str, dict[str, Any]] = field(default_factory=dict, repr=False)
    mask: Nifti1Image | None = field(default=None, repr=False, compare=False)
    make_probabilities: Callable[[], dict[str, Nifti1Image]] = field(default=dict, repr=False, compare=False)

    @property
    def status(self) -> str:
        """``ok``, ``warning`` or ``failed``."""
        return status_of(self.findings)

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
