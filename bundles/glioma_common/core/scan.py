"""What reading a case found out."""

from dataclasses import dataclass

from glioma_common.core.finding import Finding
from glioma_common.core.grid import Grid
from glioma_common.core.sequences import SEQUENCES, Subset


@dataclass(frozen=True)
class Scan:
    """A case once it has been read.

    Attributes:
        grid: the reference sequence's grid, where the mask belongs, with its axes in RAS order.
        file_grid: the same grid, with its axes in the file's order.
        header: the NIfTI header that gives written images that grid.
        sequences: the sequences in use.
        fingerprints: a one-way hash of each one's voxels.
        findings: the doubts so far.
        given_as: for each, the role under which the case lists its file.
        reference: the sequence whose grid it is.
        partial: the sequences that cover only a part of the brain.
        skipped_checks: the checks that the user has switched off.
        channels: the sequence that each channel of the prepared image is for.
        outlined: the regions that its label map outlines, if that was read.
        is_after_surgery: the dates show that it is.
    """

    name: str
    grid: Grid
    file_grid: Grid
    header: bytes
    sequences: Subset
    fingerprints: dict[str, str]
    findings: list[Finding]
    given_as: dict[str, str]
    reference: str
    partial: Subset
    skipped_checks: tuple[str, ...]
    channels: Subset = SEQUENCES
    outlined: tuple[str, ...] = ()
    is_after_surgery: bool = False
