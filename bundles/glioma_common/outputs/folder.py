"""The output folder's case folders: what may be written, skipped or removed there."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import nibabel as nib

from glioma_common.cases.case import Case
from glioma_common.cases.names import is_nifti
from glioma_common.errors import InputError
from glioma_common.files import atomic, file_hash
from glioma_common.outputs.record import own_outputs, read_record, write_record
from glioma_common.settings import as_path

logger = logging.getLogger(__name__)

SUMMARIES = ("cases.csv", "confidence.csv", "metrics.csv", "table.csv", "table.md", "report.html", "provenance.json")


class OutputFolder:
    """Holds a folder for each case, and never overwrites or removes an image that the product did not write."""

    def __init__(self, output_dir: object) -> None:
        self.path = as_path("output_dir", output_dir)

    def prepare(self, cases: Sequence[Case], dataset: Path, *, writes_masks: bool) -> None:
        """Refuse a folder where something could be lost."""
        if dataset.resolve() in (self.path.resolve(), *((self.path / name).resolve() for name in SUMMARIES)):
            raise InputError(f"--output_dir: the results would overwrite parts of {dataset}. Choose another folder.")
        inputs = {source.path.parent.resolve() for case in cases for source in case.files.values()}
        for case in cases:
            folder = self.path / case.name
            record = read_record(folder)
            if folder.resolve() in inputs or (not record and any(is_nifti(path) for path in folder.glob("[!.]*"))):
                raise InputError(f"--output_dir: {folder} holds images that are not results. Choose another folder.")
            if record.get("files") and not writes_masks:
                raise InputError(f"--output_dir: {self.path} holds an earlier run's masks. Choose another folder.")
        try:
            self.path.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"--output_dir: cannot write to {self.path}: {error.strerror}.") from error

    def remove_summaries(self) -> None:
        """A run that is killed must not leave an earlier run's figures beside its own masks."""
        if (self.path / "provenance.json").exists():
            for name in SUMMARIES:
                (self.path / name).unlink(missing_ok=True)

    def record(self, case: Case) -> dict[str, Any]:
        return read_record(self.path / case.name)

    def is_current(self, case: Case, key: str) -> bool:
        """Tell whether the case was done with these inputs, weights and settings, and its files are as written."""
        record = self.record(case)
        return record.get("key") == key and len(own_outputs(self.path / case.name)) == len(record["files"])

    def replace(self, case: Case, images: Mapping[str, nib.Nifti1Image], **content: Any) -> None:
        """Put ``images``, by file name, and a new record in the place of whatever was written for the case."""
        folder = self.path / case.name
        for path in own_outputs(folder) | set(folder.glob(".partial-*")):
            path.unlink()
        for name in {*self.record(case).get("files", {}), *images}:
            if Path(name).name == name and (folder / name).exists():
                kept = folder / f"edited-{file_hash(folder / name)[:8]}-{name}"
                (folder / name).replace(kept)
                logger.warning("%s was changed after it was written. It is kept as %s.", folder / name, kept.name)
        if images:
            write_record(folder, dict.fromkeys(images))
        for name, image in images.items():
            with atomic(folder / name) as partial:
                nib.save(image, partial)
        write_record(folder, {name: file_hash(folder / name) for name in images}, **content)
