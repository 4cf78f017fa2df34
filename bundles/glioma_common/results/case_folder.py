"""One case's output folder. A mask is removed only for a newer one, and a user's file never."""

import logging
from collections.abc import Callable, Collection, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from glioma_common.core.case import MASK, Case, Source
from glioma_common.core.finding import FindingCode
from glioma_common.core.result import CaseResult
from glioma_common.core.schemes import has_cavity
from glioma_common.errors import InputError
from glioma_common.formats import read_source
from glioma_common.formats.cavity import cavity_file
from glioma_common.formats.hashes import case_hashes
from glioma_common.results.record import RECORD_NAME, CaseRecord, is_named_as_mask, own_outputs
from glioma_common.storage.files import atomic, file_hash
from glioma_common.storage.paths import is_image

logger = logging.getLogger(__name__)

VIEW_NAME = ".view.js"
KEPT, OUTDATED = "kept-", "outdated-"


@dataclass(frozen=True)
class CaseFolder:
    path: Path

    @property
    def record(self) -> CaseRecord:
        return CaseRecord.read(self.path)

    def image(self, ending: str) -> Path:
        return self.path / f"{self.path.name}_{ending}.nii.gz"

    def current_result(self, key: str) -> CaseResult | None:
        """Return the result if it is of these inputs, weights and settings, and its files are as written."""
        record = self.record
        is_current = record.key == key and len(own_outputs(self.path)) == len(record.files)
        return CaseResult.from_record(record.result) if is_current else None

    def is_made_from(self, case: Case) -> bool:
        """Tell whether the results are of one of the case's files, byte for byte."""
        inputs = set(self.record.inputs)
        return bool(inputs) and not inputs.isdisjoint(map(case_hashes(case).get, case.sequences))

    def corrections(self) -> list[Source]:
        """Return the masks that the user has changed, saved in another format, or given another cavity."""
        record, ours, cavity = self.record, own_outputs(self.path), self.image("cavity")
        if not record.mask_scheme:
            return []
        masks = [path for path in sorted(self.path.glob("*")) if is_named_as_mask(path)]
        changed = [path for path in masks if path not in ours and _differs(path, record.label_hash)]
        if masks and not changed and not has_cavity(record.mask_scheme) and cavity.exists() and cavity not in ours:
            changed = masks[:1] if _differs(cavity, record.cavity_hash) else []
        return [Source(path, scheme=record.mask_scheme) for path in changed]

    def add_correction(self, case: Case, scheme: str) -> None:
        """Make the user's correction, if there is one, the case's mask. Warn of images that are not used."""
        record = self.record
        for source in self.corrections():
            # Files that were packed anew may still hold the same voxels, which reading them will show.
            drawn_on = () if self.is_made_from(case) else tuple(record.voxels)
            message = f"{source.path.name} is in the scheme {source.scheme}, and the colour tables in {scheme}."
            findings = () if source.scheme == scheme else (FindingCode.CORRECTION_SCHEME.finding(message, source.path),)
            case.add(MASK, replace(source, drawn_on=drawn_on, findings=findings))
        known = {*record.files, *([] if has_cavity(record.mask_scheme or scheme) else [self.image("cavity").name])}
        for path in sorted(filter(is_image, self.path.glob("[!.]*"))):
            if not (path.name in known or path.name.startswith((KEPT, OUTDATED)) or is_named_as_mask(path)):
                advice = f"Save a correction as {self.image('seg').name}."
                case.warn(FindingCode.UNUSED_FILE, f"{path.name} in its output folder was not used. {advice}")

    def replace(self, case: Case, files: Mapping[Path, Callable[[Path], object]], record: CaseRecord) -> None:
        """Replace the results by ``record`` and ``files``, which maps each path to what saves that file.

        Results of other files and other voxels may be another patient's, whose case had the same name, and are kept.
        """
        earlier = self.record
        is_same_head = {*record.voxels, *record.inputs} & {*(earlier.voxels or record.voxels), *earlier.inputs}
        disposable = {
            *self.path.glob(".partial-*"),
            *(own_outputs(self.path) if is_same_head else [self.path / VIEW_NAME]),
        }
        correction = set()
        if record.correction_scheme:
            correction = {source.path for source in (case.files[MASK], cavity_file(case, MASK)) if source}
        # The old files go only once the new ones are on the disk. The record takes its place before them, so that
        # after a kill they are either missing or known as ours.
        with ExitStack() as staged:
            partials = {path: staged.enter_context(atomic(path)) for path in files}
            for path, save in files.items():
                save(partials[path])
            hashes: dict[str, str | None] = {path.name: file_hash(partial) for path, partial in partials.items()}
            replace(record, files=hashes).write(staged.enter_context(atomic(self.path / RECORD_NAME)))
            names = {*earlier.files, *hashes, self.image("cavity").name} - {path.name for path in correction}
            make_room(self.path, names, disposable - correction - set(partials.values()))

    def mark_outdated(self) -> list[str]:
        """Rename the case's files, which no run deletes, so that none passes for current. Return the new names."""
        record, ours = self.record, sorted(own_outputs(self.path) - {self.path / VIEW_NAME})
        if record.correction_scheme is None and self.corrections():  # an unchanged mask or cavity is a part of it
            ours = [path for path in ours if not self._is_part_of_correction(path)]
        names = {path: f"{OUTDATED}{path.name.removeprefix(OUTDATED)}" for path in ours}
        if names:
            files = record.files | {new: record.files[path.name] for path, new in names.items()}
            replace(record, files=files, key=None, result={}, pictures={}).write(self.path / RECORD_NAME)
            for path, new in names.items():
                path.replace(self.path / new)
        return list(names.values())

    def rename(self, name: str) -> None:
        old, record = self.path.name, self.record
        folder = self.path.rename(self.path.with_name(name))
        for path in [path for path in folder.iterdir() if path.name.startswith(f"{old}_")]:
            renamed = path.rename(folder / f"{name}{path.name.removeprefix(old)}")
            if path.name in record.files:
                record.files[renamed.name] = record.files.pop(path.name)
        replace(record, key=None).write(folder / RECORD_NAME)
        logger.info("%s is now called %s.", old, name)

    def _is_part_of_correction(self, path: Path) -> bool:
        return path == self.image("cavity") or any(path == source.path for source in self.corrections())


def _differs(path: Path, label_hash: str | None) -> bool:
    try:
        return read_source(Source(path)).label_hash() != label_hash
    except InputError:  # reading the case reports it
        return True


def make_room(folder: Path, names: Collection[str], disposable: set[Path]) -> None:
    """Remove the ``disposable`` files, and rename any others that have these ``names``."""
    for path in disposable:
        path.unlink(missing_ok=True)
    for path in (folder / name for name in names if Path(name).name == name):
        if path.exists():
            kept = path.replace(folder / f"{KEPT}{file_hash(path)[:8]}-{path.name}")
            logger.warning("%s is your own work, or another case's result. It is kept as %s.", path, kept.name)
