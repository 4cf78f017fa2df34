"""The output folder as a whole: a folder for each case, the cohort's tables and pages, and the verdicts."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from glioma_common.core.case import MASK, Case, Source
from glioma_common.core.finding import FindingCode
from glioma_common.core.result import CaseResult
from glioma_common.errors import InputError
from glioma_common.formats.hashes import UNREADABLE, case_hashes
from glioma_common.results.case_folder import VIEW_NAME, CaseFolder, make_room
from glioma_common.results.record import RECORD_NAME, CaseRecord, own_outputs
from glioma_common.results.verdicts import ACCEPT, CORRECT, Verdict, read_verdicts
from glioma_common.storage.files import content_hash, file_hash
from glioma_common.storage.paths import is_image

SUMMARIES: tuple[str, ...] = (
    *("cases.csv", "lesions.csv", "changes.csv", "confidence.csv", "series.csv", "results.xlsx", "provenance.json"),
    *("report.html", "review.html", "labels_itksnap.txt", "labels_slicer.ctbl"),
)
SCORES = ("metrics.csv", "table.csv", "table.md")
MODEL_LABELLED = "Its label map is a model's, which a reviewer accepted as it was."


class ResultStore:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.dataset = ""  # a hash of the path of this run's input
        self.verdicts: Mapping[str, Verdict] = {}

    def __getitem__(self, name: str) -> CaseFolder:
        return CaseFolder(self.path / name)

    def prepare(self, cases: Sequence[Case], dataset: Path, *, writes_masks: bool, scored: bool) -> None:
        """Refuse a folder where something could be lost."""
        self.dataset = content_hash(dataset.resolve())
        if dataset.resolve() in (self.path.resolve(), *((self.path / name).resolve() for name in SUMMARIES + SCORES)):
            raise InputError(f"--output_dir: the results would overwrite parts of {dataset}. Choose another folder.")
        if not scored and (own_outputs(self.path) & {self.path / name for name in SCORES}):
            raise InputError(f"--output_dir: {self.path} holds an evaluation's scores. Choose another folder.")
        sources = (source for case in cases for role, source in case.files.items() if role != MASK)
        inputs = {folder.resolve() for folder in {path.parent for source in sources for path in source.locations}}
        for case in cases:
            folder, record = self.path / case.name, self[case.name].record
            if folder.resolve() in inputs or (record == CaseRecord() and any(map(is_image, folder.glob("[!.]*")))):
                raise InputError(f"--output_dir: {folder} holds images that are not results. Choose another folder.")
            if record.files.keys() - {VIEW_NAME} and not writes_masks:
                raise InputError(f"--output_dir: {self.path} holds an earlier run's masks. Choose another folder.")

    def clear_summaries(self, scored: bool) -> None:
        """A run that is killed must not leave an earlier run's figures beside its own masks."""
        make_room(self.path, SUMMARIES + SCORES if scored else SUMMARIES, own_outputs(self.path))

    def record_summaries(self, scored: bool) -> None:
        paths = (self.path / name for name in (SUMMARIES + SCORES if scored else SUMMARIES))
        CaseRecord({path.name: file_hash(path) for path in paths if path.exists()}).write(self.path / RECORD_NAME)

    def has_results_of(self, case: Case) -> bool:
        """Tell the case's own earlier results from those of another input's case of that name."""
        record = self[case.name].record
        return record.dataset == self.dataset or record.source == content_hash(case.folder)

    def vanished(self, cases: Sequence[Case]) -> list[str]:
        """Name the cases that an earlier run found in this same input, and that are there no longer."""
        names = {case.name.casefold() for case in cases}
        others = (
            path.name for path in sorted(self.path.iterdir()) if path.is_dir() and path.name.casefold() not in names
        )
        return [name for name in others if self[name].record.dataset == self.dataset]

    def follow_renamed(self, cases: Sequence[Case]) -> None:
        """A case's name changes when a visit is added. Its corrections go with it, found by its files' hashes."""
        gone = {digest: self[name] for name in self.vanished(cases) for digest in self[name].record.inputs}
        gone.pop(UNREADABLE, None)
        for case in (case for case in cases if gone and not (self.path / case.name).exists()):
            old = next((gone[digest] for digest in case_hashes(case).values() if digest in gone), None)
            if old and old.path.exists():
                old.rename(case.name)

    def load_verdicts(self) -> None:
        self.verdicts = read_verdicts(self.path)

    def add_verdicts(self, results: Sequence[CaseResult]) -> None:
        versions, judged = {result.name: result.mask_version for result in results}, defaultdict(set)
        for given in self.verdicts.values():
            judged[given.case].add(given.verdict)
        for result in results:
            verdict = self.verdicts.get(result.mask_version)
            # A row that was typed with one case's name and another's version is of neither.
            if verdict and versions.get(verdict.case, result.mask_version) == result.mask_version:
                result.review, result.review_comment = verdict.verdict, verdict.comment
            elif judged[result.name] - {"", CORRECT if result.mask_source == "corrected" else ""}:
                message = "Its verdict is of another version of its mask."
                result.findings.append(FindingCode.REVIEW_OUTDATED.finding(message))

    def reviewed_masks(self, case: Case) -> list[Source]:
        """Return the case's correction, unless that was rejected, or else its mask if that was accepted."""
        folder = self[case.name]
        if not folder.is_made_from(case):
            return []
        record, corrected = folder.record, folder.corrections()
        verdict = self.verdicts.get(record.result.get("mask_version", ""))
        word = verdict.verdict if verdict and (record.result["mask_source"] == "corrected") == bool(corrected) else ""
        if corrected:
            return corrected if word in ("", ACCEPT) else []
        if word == ACCEPT and folder.image("seg").exists():
            findings = (FindingCode.MODEL_LABELLED.finding(MODEL_LABELLED),)
            return [Source(folder.image("seg"), scheme=record.scheme, findings=findings)]
        return []
