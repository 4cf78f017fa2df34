"""The output folder as a whole: a study, with a folder for each case and the tables and pages of them all."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from glioma_common.core.case import MASK, Case
from glioma_common.core.privacy import name_hash
from glioma_common.core.verdict import ACCEPT, Verdict
from glioma_common.errors import InputError
from glioma_common.results.case_folder import CaseFolder, make_room
from glioma_common.results.record import RECORD_FORMAT, RECORD_NAME, CaseRecord, StudyRecord, is_study, own_outputs
from glioma_common.results.stored_case import StoredCase
from glioma_common.results.verdict_files import read_verdicts, verdict_stamps
from glioma_common.results.verdicts import verdict_on
from glioma_common.storage.files import content_hash, file_hash, passing_over_files_in_use, read_json
from glioma_common.storage.lock import waiting_lock
from glioma_common.storage.paths import is_image

SUMMARIES: tuple[str, ...] = (
    *("cases.csv", "lesions.csv", "changes.csv", "confidence.csv", "series.csv", "results.xlsx", "provenance.json"),
    *("nodules.csv", "timeline.csv", "patients.csv", "methods.md"),
    *("locations.csv", "heat_map.png", "heat_map.nii.gz"),
    *("report.html", "review.html", "labels_itksnap.txt", "labels_slicer.ctbl"),
)
SCORES: tuple[str, ...] = ("metrics.csv", "table.csv", "table.md", "agreement.csv", "bland_altman.png")


class ResultStore:
    def __init__(self, path: Path) -> None:
        self.path = path

    def __getitem__(self, name: str) -> CaseFolder:
        return CaseFolder(self.path / name)

    @property
    def record(self) -> StudyRecord:
        return StudyRecord.read(self.path)

    def remember(self, **changes: Any) -> None:
        """Change these fields of the study's record."""
        with self.changing_cases():
            if (self.path / RECORD_NAME).exists():
                read_json(self.path / RECORD_NAME)  # one that cannot be read may still hold the user's choices
            replace(self.record, **changes).write(self.path / RECORD_NAME)

    def changing_cases(self) -> AbstractContextManager:
        """Return the lock to hold, briefly, while a case's files or a record change."""
        return waiting_lock(self.path / ".lock-cases")

    @contextmanager
    def moving_cases(self) -> Iterator[None]:
        """Lock the study while cases are renamed, so that no other process writes into a folder that has moved."""
        with waiting_lock(self.path / ".lock-tables"), self.changing_cases():
            yield

    def records(self) -> dict[str, CaseRecord]:
        """Return each case's record, by its folder's name. A folder that the user copied is no further case."""
        folders = sorted(path for path in self.path.glob("[!.]*") if path.is_dir())
        found = {path.name: record for path in folders if (record := CaseRecord.read(path)) != CaseRecord()}
        # The images of the cases that are in their own folders, under each name that a case has had.
        images: dict[str, set[str]] = defaultdict(set)
        for record in (record for name, record in found.items() if record.name == name):
            for name in (name_hash(record.name), *record.former_name_hashes):
                images[name] |= record.images
        return {
            name: record
            for name, record in found.items()
            if record.name == name or images[name_hash(record.name)].isdisjoint(record.images)
        }

    def cases(self) -> list[StoredCase]:
        """Return every case, in the order of their names."""
        study, records = self.record, self.records().items()
        return [
            StoredCase.of(self[name], record, study)
            for name, record in records
            if record.result and record.format_version == RECORD_FORMAT
        ]

    def case(self, name: str) -> StoredCase:
        if not (record := self[name].record).result:
            raise InputError(f"{self.path} has no case {name}.")
        return StoredCase.of(self[name], record, self.record)

    def is_accepted(self, result: dict[str, Any]) -> bool:
        """Tell of a stored result's mask. It asks anew each time, since people may be reviewing during a run."""
        if not result.get("mask_version"):
            return False
        verdicts = _verdicts_in(self.path, verdict_stamps(self.path))
        return verdict_on(verdicts, result["mask_version"]) == ACCEPT

    def refuse_losses(self, cases: Sequence[Case], dataset: Path, *, writes_masks: bool, scored: bool) -> None:
        """Refuse a folder where something could be lost, or where scores and a study would mix."""
        if dataset.resolve() in (self.path.resolve(), *((self.path / name).resolve() for name in SUMMARIES + SCORES)):
            raise InputError(f"--output_dir: the results would overwrite parts of {dataset}. Choose another folder.")
        earlier = ResultStore(dataset).records().values() if is_study(dataset) else ()
        if content_hash(self.path.resolve()) in {record.dataset for record in earlier} and not is_study(self.path):
            raise InputError(f"--output_dir: {self.path} holds the images of {dataset}. Did you swap the two folders?")
        study = self.record
        has_scores = study.scored_cases is not None or not study.files.keys().isdisjoint(SCORES)
        if has_scores and not scored:
            raise InputError(f"--output_dir: {self.path} holds an evaluation's scores. Choose another folder.")
        sources = (source for case in cases for role, source in case.files.items() if role != MASK)
        inputs = {folder.resolve() for folder in {path.parent for source in sources for path in source.locations}}
        for case in cases:
            folder, record = self.path / case.name, self[case.name].record
            if folder.resolve() in inputs or (record == CaseRecord() and any(map(is_image, folder.glob("[!.]*")))):
                raise InputError(f"--output_dir: {folder} holds images that are not results. Choose another folder.")
        records = self.records().values() if scored or not writes_masks else ()
        if not writes_masks and any(record.label_hash or record.correction_scheme for record in records):
            raise InputError(f"--output_dir: {self.path} holds an earlier run's masks. Choose another folder.")
        if scored and not has_scores and any(record.result and not record.result.get("subsets") for record in records):
            raise InputError(f"--output_dir: {self.path} holds a study. Choose another folder for the scores.")

    def clear_summaries(self) -> None:
        """A run that is killed must not leave an earlier run's figures beside its own masks."""
        with self._writing_tables():
            for path in own_outputs(self.path):
                with suppress(PermissionError):  # it is open in another program
                    path.unlink()

    @contextmanager
    def replacing_summaries(self) -> Iterator[list[Path]]:
        """Hold the tables and pages while they are written. Yield a list that gets those that could not be replaced."""
        with self._writing_tables(), passing_over_files_in_use() as in_use:
            names = SUMMARIES + (SCORES if self.record.scored_cases is not None else ())
            ours = {path: path.stat().st_mtime_ns for path in own_outputs(self.path)}
            for path in (self.path / name for name in names if self.path / name not in ours):
                try:
                    make_room(self.path, [path.name], set())
                except PermissionError:
                    in_use.append(path)
            users = {path.name for path in in_use}
            self.remember(files={name: None for name in names if name not in users})
            yield in_use
            for path in (path for path in ours if path.suffix in (".csv", ".png", ".gz") and path not in in_use):
                if path.stat().st_mtime_ns == ours[path]:  # the study no longer has such a table or picture
                    with suppress(PermissionError):
                        path.unlink()
            paths = (self.path / name for name in names if name not in users)
            self.remember(files={path.name: file_hash(path) for path in paths if path.exists()})

    @contextmanager
    def _writing_tables(self) -> Iterator[None]:
        with waiting_lock(self.path / ".lock-tables"):
            with self.changing_cases():
                for leftover in (path for name in SUMMARIES + SCORES for path in self.path.glob(f".partial-*-{name}")):
                    leftover.unlink()
            yield


@lru_cache(maxsize=1)
def _verdicts_in(study: Path, stamps_of_files: tuple) -> list[Verdict]:
    return read_verdicts(study)
