"""The output folder's case folders: what may be written, skipped or removed there."""

import logging
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from glioma_common.cases.hashes import UNREADABLE, case_hashes
from glioma_common.cases.names import is_image
from glioma_common.core.case import MASK, Case
from glioma_common.core.result import CaseResult
from glioma_common.errors import InputError
from glioma_common.report.view import VIEW_NAME
from glioma_common.storage.files import atomic, content_hash, file_hash, write_json
from glioma_common.storage.lock import FolderLock
from glioma_common.storage.paths import as_path
from glioma_common.storage.record import RECORD_NAME, as_record, own_outputs, read_record, write_record

logger = logging.getLogger(__name__)

SUMMARIES: tuple[str, ...] = (
    "cases.csv",
    "confidence.csv",
    "series.csv",
    "results.xlsx",
    "report.html",
    "provenance.json",
)
SUMMARIES += ("lesions.csv", "changes.csv", "review.html", "labels_itksnap.txt", "labels_slicer.ctbl")
OUTDATED = "outdated-"
SCORES = ("metrics.csv", "table.csv", "table.md")


class OutputFolder:
    """Holds a folder for each case. It removes a mask only for a newer one, and never touches the user's files."""

    def __init__(self, output_dir: object) -> None:
        self.path = as_path("output_dir", output_dir)
        self.lock = FolderLock(self.path)
        self._dataset = ""

    def prepare(self, cases: Sequence[Case], dataset: Path, *, writes_masks: bool, scored: bool) -> None:
        """Refuse a folder where something could be lost."""
        self._dataset = content_hash(dataset.resolve())
        if dataset.resolve() in (self.path.resolve(), *((self.path / name).resolve() for name in SUMMARIES + SCORES)):
            raise InputError(f"--output_dir: the results would overwrite parts of {dataset}. Choose another folder.")
        if not scored and (own_outputs(self.path) & {self.path / name for name in SCORES}):
            raise InputError(f"--output_dir: {self.path} holds an evaluation's scores. Choose another folder.")
        sources = (source for case in cases for role, source in case.files.items() if role != MASK)
        inputs = {path.parent for source in sources for path in source.locations}
        inputs = {folder.resolve() for folder in inputs}
        for case in cases:
            folder = self.path / case.name
            record = read_record(folder)
            if folder.resolve() in inputs or (not record and any(is_image(path) for path in folder.glob("[!.]*"))):
                raise InputError(f"--output_dir: {folder} holds images that are not results. Choose another folder.")
            if record.get("files", {}).keys() - {VIEW_NAME} and not writes_masks:
                raise InputError(f"--output_dir: {self.path} holds an earlier run's masks. Choose another folder.")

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
        self, case: Case, files: Mapping[str, Callable[[Path], object]], voxels: Collection[str], **content: Any
    ) -> None:
        """Replace the case's results by a new record and ``files``, which maps each name to what saves that file.

        ``voxels`` are the fingerprints of its sequences. Results of other files and other voxels may be another
        patient's, whose case had the same name, and are kept.
        """
        folder, earlier = self.path / case.name, read_record(self.path / case.name)
        source = content_hash(case.folder)
        other_patients = not {*voxels, *content["inputs"]} & {
            *earlier.get("voxels", voxels),
            *earlier.get("inputs", []),
        }
        disposable = set(folder.glob(".partial-*")) | ({folder / VIEW_NAME} if other_patients else own_outputs(folder))
        content |= {"source": source, "voxels": list(voxels), "dataset": self._dataset}
        # The old files go only once the new ones are on the disk. The record takes its place before them, so that
        # after a kill they are either missing or known as ours.
        with ExitStack() as staged:
            partials = {name: staged.enter_context(atomic(folder / name)) for name in files}
            for name, save in files.items():
                save(partials[name])
            hashes = {name: file_hash(partial) for name, partial in partials.items()}
            write_json(staged.enter_context(atomic(folder / RECORD_NAME)), as_record(hashes, **content))
            corrected = {case.files[MASK].path.name} if content["correction_scheme"] else set()
            _make_room(folder, {*earlier.get("files", {}), *files} - corrected, disposable - set(partials.values()))

    def is_of(self, case: Case) -> bool:
        """Tell the case's own earlier results from those of another input's case of that name."""
        record = read_record(self.path / case.name)
        return record.get("dataset") == self._dataset or record.get("source") == content_hash(case.folder)

    def mark_outdated(self, name: str) -> list[str]:
        """Rename the case's files, which no run deletes, so that none passes for current. Return the new names."""
        folder, record = self.path / name, read_record(self.path / name)
        ours = {
            path: f"{OUTDATED}{path.name.removeprefix(OUTDATED)}"
            for path in sorted(own_outputs(folder))
            if path.name != VIEW_NAME
        }
        if ours:
            files = record["files"] | {new: record["files"][path.name] for path, new in ours.items()}
            kept = {
                key: record[key]
                for key in ("source", "voxels", "inputs", "dataset", "scheme", "correction_scheme", "label_hash")
                if key in record
            }
            write_record(folder, files, **kept)
            for path, new in ours.items():
                path.replace(folder / new)
        return list(ours.values())

    def follow_renamed(self, cases: Sequence[Case]) -> None:
        """A case's name changes when a visit is added. Its corrections go with it, found by its files' hashes."""
        gone = {
            digest: name for name in self.vanished(cases) for digest in read_record(self.path / name).get("inputs", [])
        }
        for case in (case for case in cases if gone and not (self.path / case.name).exists()):
            old = next(
                (gone[digest] for digest in case_hashes(case).values() if digest in gone and digest != UNREADABLE), None
            )
            if old is None or not (self.path / old).exists():
                continue
            folder = (self.path / old).rename(self.path / case.name)
            record = read_record(folder)
            for path in [path for path in folder.iterdir() if path.name.startswith(f"{old}_")]:
                renamed = path.rename(folder / f"{case.name}{path.name.removeprefix(old)}")
                if path.name in record["files"]:
                    record["files"][renamed.name] = record["files"].pop(path.name)
            write_json(folder / RECORD_NAME, record | {"key": None})
            logger.info("%s is now called %s.", old, case.name)

    def vanished(self, cases: Sequence[Case]) -> list[str]:
        """Name the cases that an earlier run found in this same input, and that are there no longer."""
        names = {case.name.casefold() for case in cases}
        folders = (path for path in sorted(self.path.iterdir()) if path.is_dir() and path.name.casefold() not in names)
        return [folder.name for folder in folders if read_record(folder).get("dataset") == self._dataset]


def _make_room(folder: Path, names: Collection[str], disposable: set[Path]) -> None:
    """Remove the ``disposable`` files, and rename any others that have these ``names``."""
    for path in disposable:
        path.unlink(missing_ok=True)
    for path in (folder / name for name in names if Path(name).name == name):
        if path.exists():
            kept = path.replace(folder / f"kept-{file_hash(path)[:8]}-{path.name}")
            logger.warning("%s is your own work, or another case's result. It is kept as %s.", path, kept.name)
