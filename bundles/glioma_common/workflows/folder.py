"""The output folder's case folders: what may be written, skipped or removed there."""

import logging
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from glioma_common.cases.names import is_image
from glioma_common.core.case import Case
from glioma_common.core.result import CaseResult
from glioma_common.errors import InputError
from glioma_common.storage.files import atomic, content_hash, file_hash
from glioma_common.storage.paths import as_path
from glioma_common.storage.record import own_outputs, read_record, write_record

logger = logging.getLogger(__name__)

SUMMARIES = ("cases.csv", "confidence.csv", "series.csv", "report.html", "provenance.json")
SCORES = ("metrics.csv", "table.csv", "table.md")


class OutputFolder:
    """Holds a folder for each case, and never overwrites or removes an image that the product did not write."""

    def __init__(self, output_dir: object) -> None:
        self.path = as_path("output_dir", output_dir)

    def prepare(self, cases: Sequence[Case], dataset: Path, *, writes_masks: bool, scored: bool) -> None:
        """Refuse a folder where something could be lost."""
        if dataset.resolve() in (self.path.resolve(), *((self.path / name).resolve() for name in SUMMARIES + SCORES)):
            raise InputError(f"--output_dir: the results would overwrite parts of {dataset}. Choose another folder.")
        if not scored and (own_outputs(self.path) & {self.path / name for name in SCORES}):
            raise InputError(f"--output_dir: {self.path} holds an evaluation's scores. Choose another folder.")
        inputs = {path.parent for case in cases for source in case.files.values() for path in source.locations}
        inputs = {folder.resolve() for folder in inputs}
        for case in cases:
            folder = self.path / case.name
            record = read_record(folder)
            if folder.resolve() in inputs or (not record and any(is_image(path) for path in folder.glob("[!.]*"))):
                raise InputError(f"--output_dir: {folder} holds images that are not results. Choose another folder.")
            if record.get("files") and not writes_masks:
                raise InputError(f"--output_dir: {self.path} holds an earlier run's masks. Choose another folder.")
        try:
            self.path.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"--output_dir: cannot write to {self.path}: {error.strerror}.") from error

    def clear_summaries(self, scored: bool) -> None:
        """A run that is killed must not leave an earlier run's figures beside its own masks."""
        _make_room(self.path, SUMMARIES + SCORES * scored, own_outputs(self.path))

    def record_summaries(self, scored: bool) -> None:
        paths = (self.path / name for name in SUMMARIES + SCORES * scored)
        write_record(self.path, {path.name: file_hash(path) for path in paths if path.exists()})

    def current_result(self, case: Case, key: str) -> CaseResult | None:
        """Return the case's result if it is of these inputs, weights and settings, and its files are as written."""
        record = read_record(self.path / case.name)
        if record.get("key") == key and len(own_outputs(self.path / case.name)) == len(record["files"]):
            return CaseResult.from_record(record["result"])
        return None

    def replace(
        self, case: Case, images: Mapping[str, Callable[[Path], object]], voxels: Collection[str] = (), **content: Any
    ) -> None:
        """Replace the case's results by a new record and ``images``, which maps each file's name to what saves it.

        ``voxels`` are the fingerprints of its sequences. Results from another place and other voxels are another
        patient's, whose case had the same name.
        """
        folder, earlier = self.path / case.name, read_record(self.path / case.name)
        source = content_hash(case.folder)
        other_patients = earlier.get("source", source) != source and not set(voxels) & set(earlier.get("voxels", []))
        disposable = set(folder.glob(".partial-*")) | (set() if other_patients else own_outputs(folder))
        _make_room(folder, {*earlier.get("files", {}), *images}, disposable)
        content |= {"source": source, "voxels": list(voxels)}
        if images:
            write_record(folder, dict.fromkeys(images))
        for name, save in images.items():
            with atomic(folder / name) as partial:
                save(partial)
        write_record(folder, {name: file_hash(folder / name) for name in images}, **content)


def _make_room(folder: Path, names: Collection[str], disposable: set[Path]) -> None:
    """Remove the ``disposable`` files, and rename any others that have these ``names``."""
    for path in disposable:
        path.unlink()
    for path in (folder / name for name in names if Path(name).name == name):
        if path.exists():
            kept = path.replace(folder / f"kept-{file_hash(path)[:8]}-{path.name}")
            logger.warning("%s is your own work, or another case's result. It is kept as %s.", path, kept.name)
