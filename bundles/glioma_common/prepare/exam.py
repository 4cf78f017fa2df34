"""A case between reading and stacking, while each sequence may still be repaired or left out."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np
from glioma_common.core.case import role_of
from glioma_common.core.finding import Finding, FindingCode, Severity
from glioma_common.core.labels import LabelMap
from glioma_common.core.sequences import in_order
from glioma_common.core.volume import Volume
from glioma_common.errors import InputError
from glioma_common.formats.nifti import ImageFile
from nibabel.affines import apply_affine
from scipy import ndimage

REFERENCE_ORDER = ("t1c", "t1", "flair", "t2")
WHOLE_HEAD_MM = 160

Value = TypeVar("Value")


class NoSequenceLeftError(InputError):
    """``causes`` says why each file was left out, by its key in the case."""

    def __init__(self, causes: Mapping[str, Finding]) -> None:
        *_, last = causes.values()
        message = f"No usable sequence is left. {' '.join(map(str, causes.values()))}"
        super().__init__(message, last.file, FindingCode[last.code.upper()])
        self.causes = dict(causes)


class Memo(dict[Hashable, Any]):
    """The results of slow steps, for when a case is examined again with other files."""

    def recall(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        if key not in self:
            self[key] = compute()
        return self[key]


def left_out_finding(cause: Finding) -> Finding:
    return replace(cause, message=f"{cause} It was left out.")


@dataclass(eq=False)
class Acquisition:
    """One sequence, on its own grid.

    Attributes:
        given_as: the key under which the case lists its file.
        fingerprint: a one-way hash of the voxels as they were read.
        is_guess: whether it is T1 or T1c is yet to be seen.
        is_chosen: the user gave it its role.
        is_on_trial: it may not be used, so the brain is rather found in another.
        shows: what the check of sequences took its image for.
        needs_mask: it has more than the brain in it.
        placement: maps positions in the exam's anchor to the same anatomy here.
        preview: its brain at about 2 mm, on a grid that all previews share.
        coverage: the share of the brain in which it has values.
        field_of_view: the share of the brain that lies on its grid.
        unit: the file's intensity for which a value of 1 stands.
    """

    given_as: str
    file: ImageFile
    volume: Volume
    fingerprint: str
    is_guess: bool = False
    is_chosen: bool = False
    is_on_trial: bool = False
    shows: str | None = None
    needs_mask: bool = False
    placement: np.ndarray = field(default_factory=lambda: np.eye(4))
    preview: Volume | None = None
    coverage: float = 1.0
    field_of_view: float = 1.0
    unit: float = 1.0

    @property
    def name(self) -> str:
        return self.file.path.name

    @property
    def named(self) -> str:
        """The sequence that its name or its headers say that it is."""
        return role_of(self.given_as)

    @property
    def shortest_side_mm(self) -> float:
        """How far it extends along its shortest side, up to the size of a head."""
        return min(*np.multiply(self.volume.box.shape, self.volume.grid.spacing), WHOLE_HEAD_MM)


@dataclass(frozen=True)
class Brain:
    """A ``mask`` of the brain, in the coordinates of the sequence ``source``. It is the user's, or was made here."""

    mask: Volume
    source: Acquisition
    is_automatic: bool


@dataclass
class Exam:
    """The sequences of one case, and what was drawn on them.

    Attributes:
        sequences: those in use, by what they are.
        drawn: the files of the label map, a given mask and the user's brain mask, by role.
        label_maps: the labels of the first two, each on its own file's grid.
        is_one_study: DICOM's tags say that all sequences are of one patient.
        is_trusted: the user vouches for the files, so that none is left out or taken for another sequence.
        skipped_checks: the checks that the user has switched off.
        brain: what is to be kept of the sequences that need a mask.
        anchor: the sequence that the others were aligned to.
        groups: the sequences that show one head in one place. The anchor's come first.
        is_evenly_split: as many sequences were left out as another head's as were kept.
        left_out: why each file that is no longer in use was left out, by its key.
    """

    sequences: dict[str, Acquisition]
    drawn: dict[str, ImageFile] = field(default_factory=dict)
    label_maps: dict[str, LabelMap[np.ndarray]] = field(default_factory=dict)
    is_one_study: bool = False
    is_trusted: bool = False
    skipped_checks: tuple[str, ...] = ()
    brain: Brain | None = None
    anchor: Acquisition | None = None
    groups: list[list[Acquisition]] = field(default_factory=list)
    is_evenly_split: bool = False
    left_out: dict[str, Finding] = field(default_factory=dict)
    memo: Memo = field(default_factory=Memo, repr=False)

    def best_first(self, order: tuple[str, ...] = REFERENCE_ORDER) -> list[Acquisition]:
        """Return the sequences in ``order``, with those that cover the whole head first."""
        present = [self.sequences[sequence] for sequence in in_order(self.sequences, order)]
        longest = max(each.shortest_side_mm for each in present)
        return sorted(present, key=lambda each: (each.shortest_side_mm < 0.9 * longest, each.is_on_trial))

    def leave_out(
        self, acquisition: Acquisition, code: FindingCode, cause: str, severity: Severity | None = None
    ) -> Finding:
        """Stop using a sequence, and say why. If it is the last, the case fails."""
        path = acquisition.file.path
        if self.is_trusted:
            return code.finding(f"{cause} It was still used, as --trust_inputs asks.", path, severity)
        self.sequences = {sequence: each for sequence, each in self.sequences.items() if each is not acquisition}
        self.left_out[acquisition.given_as] = code.finding(cause, path, severity)
        if not self.sequences:
            raise NoSequenceLeftError(self.left_out)
        return left_out_finding(self.left_out[acquisition.given_as])

    def drawn_on(self, file: ImageFile) -> Acquisition:
        """Return the sequence that ``file`` was drawn on."""
        candidates = [self.sequences[sequence] for sequence in in_order(self.sequences, REFERENCE_ORDER)]
        likely = [each for each in candidates if file.grid.coincides(each.file.grid)]
        # A cropped or finer one is placed by its affine, in the coordinates of the sequence that it was made from.
        others = [each for each in candidates if not file.grid.is_displaced_copy_of(each.file.grid) or file.segments]
        likely += [each for each in others if each.file.grid.shares_voxels_with(file.grid)]
        if file.frame_of_reference and any(each.file.frame_of_reference for each in candidates):
            likely += [each for each in others if each.file.frame_of_reference == file.frame_of_reference]
        else:
            likely += sorted(others, key=lambda each: not each.file.grid.is_parallel_to(file.grid))
        found = next(
            (each for each in likely if file.grid.coincides(each.file.grid) or _lies_in(file, each.volume)), None
        )
        if found is None:
            raise InputError(
                f"{file.path} lies on another grid than the case's sequences, and its header does not place it "
                "inside the head. Save it on the grid of one of the sequences.",
                file.path,
            )
        return found


def _lies_in(file: ImageFile, volume: Volume) -> bool:
    drawn = np.argwhere(np.nan_to_num(file.stored * file.slope + file.intercept).max(axis=3) >= 0.5)
    places = apply_affine(np.linalg.solve(volume.affine, file.grid.affine), drawn[:: 1 + len(drawn) // 20_000])
    return not len(drawn) or np.mean(ndimage.map_coordinates(volume.values, places.T, order=0) != 0) > 0.8
