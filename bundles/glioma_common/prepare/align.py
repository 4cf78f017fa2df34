"""Bringing every sequence onto the reference's grid."""

from collections.abc import Iterator

import numpy as np

from glioma_common.core.finding import Finding, warning
from glioma_common.errors import InputError, one_of
from glioma_common.prepare.exam import Exam
from glioma_common.prepare.registration import register


class AlignSequences:
    """``auto`` registers the sequences on other grids, ``always`` all of them, and ``never`` trusts the headers."""

    def __init__(self, registration: object = "auto") -> None:
        mode = {"true": "always", "false": "never"}.get(str(registration).lower(), registration)
        self.registration = one_of("registration", mode, ("auto", "always", "never"))

    def __call__(self, exam: Exam) -> Iterator[Finding]:
        reference = exam.volumes[exam.reference]
        for sequence, volume in exam.volumes.items():
            if volume is reference or (self.registration != "always" and volume.grid.coincides(reference.grid)):
                continue
            placement = np.eye(4) if self.registration == "never" else register(volume, reference)
            aligned = volume.on_grid(reference.grid, placement)
            if aligned is None:
                message = f"{volume.path} lies on another grid than {reference.path}, and does not overlap it."
                raise InputError(message, volume.path)
            exam.volumes[sequence], exam.placements[sequence] = aligned, placement
            if self.registration == "never":
                yield warning(
                    "placed_by_header",
                    f"{volume.path.name} lies on another grid than {reference.path.name}. "
                    "Registration is off, so it was placed by its header alone.",
                    volume.path,
                )
