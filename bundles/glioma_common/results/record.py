"""The hidden records in an output folder, which say what was written there and from what."""

from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Self

from glioma_common.core.privacy import name_hash
from glioma_common.errors import InputError
from glioma_common.storage.files import file_hash, read_json, require_format, write_json
from glioma_common.storage.paths import is_image, stem

RECORD_NAME = ".glioma-bundles.json"
RECORD_FORMAT = 3


@dataclass(frozen=True)
class Record:
    """``files`` has the hash of each file as it was written, or ``None`` while it is being written.

    A folder with no record gets an empty one.
    """

    format_version: int = RECORD_FORMAT
    files: dict[str, str | None] = field(default_factory=dict)

    @classmethod
    def read(cls, folder: Path) -> Self:
        try:
            stored = dict(read_json(folder / RECORD_NAME))
        except (InputError, TypeError, ValueError):
            return cls()
        require_format(stored, RECORD_FORMAT, folder / RECORD_NAME)
        return cls(**{part.name: stored[part.name] for part in fields(cls) if part.name in stored})

    def write(self, path: Path) -> None:
        write_json(path, vars(self))


@dataclass(frozen=True)
class StudyRecord(Record):
    """The record of the output folder itself, with the choices that hold for later runs too.

    Attributes:
        run: the latest run's part of ``provenance.json``.
        scheme: the label scheme that this run wrote.
        scored_cases: of an evaluation, the cases of its input, and ``recipe`` a hash of its weights and settings.
        series_roles: the role that the user gave each DICOM series, by a hash that stands for the series.
        other_series: the rows of ``series.csv`` that belong to no case.
        patient_dates: each patient's dates of surgery and baseline.
        location: the lesions are placed in an atlas.
    """

    run: dict[str, Any] = field(default_factory=dict)
    scheme: str = "brats2018"
    scored_cases: list[str] | None = None
    recipe: str = ""
    series_roles: dict[str, str | None] = field(default_factory=dict)
    other_series: list[dict[str, Any]] = field(default_factory=list)
    patient_dates: dict[str, list[str | None]] = field(default_factory=dict)
    location: bool = False


@dataclass(frozen=True)
class CaseRecord(Record):
    """The record of a case's folder.

    Attributes:
        name: what the names of its files start with. It differs from the folder's name only during a renaming.
        key: a hash of all that the result depends on, while the result is current.
        recipe: a hash of the weights and settings alone.
        dataset: a hash of the input's path, and ``source`` one of the case's folder there.
        inputs: the hashes of the files of the sequences in use, and ``voxels`` those of their voxels.
        input_files: the path and hash of each of its files, by role.
        visit: its date, and what else places it among its patient's visits.
        scan: the mask's grid, and what else measuring a mask needs to know of the images.
        scheme: the label scheme of the model's mask, and ``correction_scheme`` that of the correction in use.
        regions: those of which the mask says anything. Format 1 has none, since every mask had the tumour's three.
        label_hash: of the mask's voxels, and ``cavity_hash`` of the cavity's. Saving a file again changes neither.
        measured: the hashes of the mask's files that ``result`` is of.
        result: :meth:`CaseResult.to_record`.
        model_result: the confidence and doubts of the model's own mask, which return if a correction is deleted.
        seg_layout: where the frames of its DICOM SEG lie.
    """

    name: str = ""
    key: str | None = None
    recipe: str = ""
    dataset: str | None = None
    source: str | None = None
    inputs: list[str] = field(default_factory=list)
    voxels: list[str] = field(default_factory=list)
    input_files: dict[str, dict[str, Any]] = field(default_factory=dict)
    visit: dict[str, Any] = field(default_factory=dict)
    scan: dict[str, Any] = field(default_factory=dict)
    scheme: str | None = None
    correction_scheme: str | None = None
    regions: list[str] = field(default_factory=list)
    label_hash: str | None = None
    cavity_hash: str | None = None
    measured: dict[str, str] = field(default_factory=dict)
    result: dict[str, Any] = field(default_factory=dict)
    model_result: dict[str, Any] = field(default_factory=dict)
    seg_layout: dict[str, Any] | None = None

    @classmethod
    def of_mask(cls, path: Path) -> Self:
        """Return the record of the case whose mask, corrected or not, this file is. Any other file's is empty."""
        return cls.read(path.parent) if is_named_as_mask(path) else cls()

    @property
    def images(self) -> set[str]:
        """The hashes by which its images are known."""
        return {*self.inputs, *self.voxels}

    @property
    def former_name_hashes(self) -> set[str]:
        return set(map(name_hash, self.result.get("former_names", ())))

    @property
    def mask_scheme(self) -> str | None:
        """The label scheme of the file that is the case's mask."""
        return self.correction_scheme or self.scheme


def is_study(folder: Path) -> bool:
    """Tell whether this is an output folder, and not one case's folder in it."""
    return "cases.csv" in Record.read(folder).files or bool(StudyRecord.read(folder).run)


def is_named_as_mask(path: Path) -> bool:
    return is_image(path) and stem(path) in (f"{path.parent.name}_seg", f"{path.parent.name}_seg.seg")


def own_outputs(folder: Path) -> set[Path]:
    """Return the files in ``folder`` that are as the product wrote them. A corrected mask is the user's."""
    return {
        folder / name
        for name, digest in Record.read(folder).files.items()
        if Path(name).name == name and (folder / name).is_file() and digest in (None, file_hash(folder / name))
    }
