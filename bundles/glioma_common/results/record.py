"""The hidden record in an output folder, which says what was written there and from what."""

from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Self

from glioma_common.errors import InputError
from glioma_common.storage.files import file_hash, read_json, require_format, write_json
from glioma_common.storage.paths import is_image, stem

RECORD_NAME = ".glioma-bundles.json"
RECORD_FORMAT = 2  # format 1 differs only in ``result``, which is read only by the release that wrote it


@dataclass(frozen=True)
class CaseRecord:
    """A case's record. That of the output folder itself has only ``files``, and a folder with none gets an empty one.

    Attributes:
        files: the hash of each file as it was written. In format 1 it may be ``None``.
        key: a hash of all that the result depends on, while the result is current.
        dataset: a hash of the input's path, and ``source`` one of the case's folder there.
        inputs: the hashes of its sequences' files, and ``voxels`` those of their voxels.
        scheme: the label scheme of the model's mask, and ``correction_scheme`` that of the correction in use.
        regions: those of which the mask says anything. Format 1 has none, since every mask had the tumour's three.
        label_hash: of the mask's voxels, and ``cavity_hash`` of the cavity's. Saving a file again changes neither.
        result: :meth:`CaseResult.to_record`.
        pictures: the report's, as data URLs.
    """

    files: dict[str, str | None] = field(default_factory=dict)
    key: str | None = None
    dataset: str | None = None
    source: str | None = None
    inputs: list[str] = field(default_factory=list)
    voxels: list[str] = field(default_factory=list)
    scheme: str | None = None
    correction_scheme: str | None = None
    regions: list[str] = field(default_factory=list)
    label_hash: str | None = None
    cavity_hash: str | None = None
    result: dict[str, Any] = field(default_factory=dict)
    pictures: dict[str, str] = field(default_factory=dict)

    @classmethod
    def read(cls, folder: Path) -> Self:
        try:
            stored = dict(read_json(folder / RECORD_NAME))
        except (InputError, TypeError, ValueError):
            return cls()
        require_format(stored, RECORD_FORMAT, folder / RECORD_NAME)
        return cls(**{part.name: stored[part.name] for part in fields(cls) if part.name in stored})

    @classmethod
    def of_mask(cls, path: Path) -> Self:
        """Return the record of the case whose mask, corrected or not, this file is. Any other file's is empty."""
        return cls.read(path.parent) if is_named_as_mask(path) else cls()

    def write(self, path: Path) -> None:
        write_json(path, {"format_version": RECORD_FORMAT, **vars(self)})

    @property
    def mask_scheme(self) -> str | None:
        """The label scheme of the file that is the case's mask."""
        return self.correction_scheme or self.scheme


def is_named_as_mask(path: Path) -> bool:
    return is_image(path) and stem(path) in (f"{path.parent.name}_seg", f"{path.parent.name}_seg.seg")


def own_outputs(folder: Path) -> set[Path]:
    """Return the files in ``folder`` that are as the product wrote them. A corrected mask is the user's."""
    return {
        folder / name
        for name, digest in CaseRecord.read(folder).files.items()
        if Path(name).name == name and (folder / name).is_file() and digest in (None, file_hash(folder / name))
    }
