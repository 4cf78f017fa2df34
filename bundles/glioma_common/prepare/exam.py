"""A case between reading and stacking, while each sequence may still be mended or left out."""

from dataclasses import dataclass, field

import numpy as np

from glioma_common.core.grid import Grid
from glioma_common.core.volume import Volume, regrid
from glioma_common.errors import InputError
from glioma_common.formats.nifti import ImageFile

REFERENCE_ORDER = ("t1c", "t1", "flair", "t2")


@dataclass
class Exam:
    """The sequences of one case, and what was drawn on them.

    Attributes:
        files: every file that was read, by its role.
        volumes: the sequences in use.
        fingerprints: a one-way hash of each, as it was read.
        placements: for each sequence that was moved onto the reference's grid, the map from that world to its own.
        depths: the label map, on its own file's grid.
    """

    files: dict[str, ImageFile]
    volumes: dict[str, Volume]
    fingerprints: dict[str, str]
    placements: dict[str, np.ndarray] = field(default_factory=dict)
    depths: np.ndarray | None = None

    @property
    def reference(self) -> str:
        """The sequence on whose grid the mask belongs."""
        return next(sequence for sequence in REFERENCE_ORDER if sequence in self.volumes)

    @property
    def grid(self) -> Grid:
        return self.volumes[self.reference].grid

    def on_reference(self, values: np.ndarray, file: ImageFile) -> np.ndarray:
        """Move what was drawn in ``file`` along with the sequence on whose grid it lies."""
        if file.grid.coincides(self.grid):
            return values
        for sequence, placement in self.placements.items():
            if file.grid.coincides(self.files[sequence].grid):
                return regrid(values, file.grid, self.grid, placement, order=0)
        raise InputError(
            f"{file.path} lies on another grid (size or affine) than each of the case's sequences in use.", file.path
        )
