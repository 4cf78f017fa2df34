"""One case's output folder. A mask is removed only when a newer one replaces it. A user's file is never removed."""

import logging
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from glioma_common.core.case import MASK, Case, Source
from glioma_common.core.finding import Finding, FindingCode
from glioma_common.core.privacy import name_hash
from glioma_common.core.result import is_named_after
from glioma_common.core.schemes import has_cavity
from glioma_common.errors import InputError
from glioma_common.formats import read_source
from glioma_common.results.record import RECORD_NAME, CaseRecord, is_named_as_mask, own_outputs
from glioma_common.storage.files import copy_file, file_hash, flush, partial_file
from glioma_common.storage.paths import is_image

logger = logging.getLogger(__name__)

VIEW_NAME = ".view.js"
KEPT, OUTDATED, ACCEPTED = "kept-", "outdated-", "accepted-"
# A correction that was drawn on another grid, moved onto that of the saved images.
REGISTERED_NAMES = (".registered_seg.nii.gz", ".registered_cavity.nii.gz")
_PREFIXES = rf"(?:{OUTDATED}|(?:{KEPT}|{ACCEPTED})m?[0-9a-f]+-)*?"  # what may stand before a case's name in a file's
_PICTURE = ".picture-"
_MADE_LATER = ("mni", "seg_from")  # the endings of images that are written together with the study's tables

Saver = Callable[[Path], object]


@dataclass(frozen=True)
class CaseFolder:
    path: Path

    @property
    def record(self) -> CaseRecord:
        return CaseRecord.read(self.path)

    @property
    def seg(self) -> Path:
        return self.path / f"{self.path.name}_seg.dcm"

    def image(self, ending: str) -> Path:
        return self.path / f"{self.path.name}_{ending}.nii.gz"

    def picture(self, name: str) -> Path:
        return self.path / f"{_PICTURE}{name}.jpg"

    def pictures(self) -> dict[str, Path]:
        """Return those of the report's pictures ``pred``, ``truth`` and ``lesions`` that the case has."""
        return {path.stem.removeprefix(_PICTURE): path for path in sorted(self.path.glob(f"{_PICTURE}*.jpg"))}

    def is_current(self, key: str) -> bool:
        """Tell whether the results are of these inputs, weights and settings, and their files are as written."""
        record = self.record
        return record.key == key and len(own_outputs(self.path)) == len(record.files)

    def mask_hashes(self) -> dict[str, str]:
        """Hash the files that make up the case's mask, whoever wrote them."""
        paths = (path for path in self.path.glob("[!.]*") if is_named_as_mask(path) or path == self.image("cavity"))
        return {path.name: file_hash(path) for path in paths}

    def corrections(self) -> list[Source]:
        """Return the masks that the user has changed, saved in another format, or given another cavity."""
        record, cavity = self.record, self.image("cavity")
        if not record.mask_scheme:
            return []
        edited = {self.path / name for name, digest in self.mask_hashes().items() if record.files.get(name) != digest}
        masks = [path for path in sorted(self.path.glob("*")) if is_named_as_mask(path)]
        changed = [path for path in masks if path in edited and _differs(path, record.label_hash)]
        if masks and not changed and not has_cavity(record.mask_scheme) and cavity in edited:
            changed = masks[:1] if _differs(cavity, record.cavity_hash) else []
        return [Source(path, scheme=record.mask_scheme) for path in changed]

    def add_correction(self, case: Case, scheme: str, input_hashes: Collection[str]) -> None:
        """Make the user's correction, if there is one, the case's mask."""
        record = self.record
        for source in self.corrections():
            # Files that were converted again may still hold the same voxels, which reading them will show.
            drawn_on = () if set(record.inputs) & set(input_hashes) else tuple(record.voxels)
            message = f"{source.path.name} has the label numbers of {source.scheme}, but this run uses {scheme}."
            findings = () if source.scheme == scheme else (FindingCode.CORRECTION_SCHEME.finding(message, source.path),)
            case.add(MASK, replace(source, drawn_on=drawn_on, findings=findings))

    def change_result(self, **changes: object) -> None:
        """Change these fields of the stored result, and nothing else."""
        record = self.record
        replace(record, result=record.result | changes).write(self.path / RECORD_NAME)

    def unused_images(self, record: CaseRecord) -> Iterator[Finding]:
        """Warn of each image that may be a correction under another name."""
        others = (KEPT, OUTDATED, ACCEPTED, *(f"{self.path.name}_{ending}" for ending in _MADE_LATER))
        known = {*record.files, *([] if has_cavity(record.mask_scheme or "brats2018") else [self.image("cavity").name])}
        for path in sorted(filter(is_image, self.path.glob("[!.]*"))):
            if not (path.name in known or path.name.startswith(others) or is_named_as_mask(path)):
                advice = f"A correction must be named {self.image('seg').name}."
                yield FindingCode.UNUSED_FILE.finding(f"{path.name} in the case's folder was not used. {advice}")

    @contextmanager
    def staged(self, files: Mapping[Path, Saver]) -> Iterator[dict[Path, Path]]:
        """Save ``files`` under hidden names for :meth:`commit`, and yield each one's by its path."""
        with ExitStack() as stack:
            partials = {}
            for path, save in files.items():
                partials[path] = stack.enter_context(partial_file(path))
                save(partials[path])
                flush(partials[path])
            yield partials

    def commit(self, partials: Mapping[Path, Path], record: CaseRecord, unchanged: Collection[str] = ()) -> None:
        """Replace the results by the staged files and ``record``, but for the files that stay ``unchanged``.

        If the record is of a correction, the mask's files are the user's, and stay too.
        """
        earlier = self.record
        correction = set(self.mask_hashes()) if record.correction_scheme else set()
        staying = {name: digest for name, digest in earlier.files.items() if name in {*unchanged} - correction}
        hashes = {path.name: file_hash(partial) for path, partial in partials.items()}
        masks = {name: hashes[name] for name in hashes.keys() & {self.image("seg").name, self.image("cavity").name}}
        record = replace(record, name=self.path.name, files=staying | hashes, measured=masks or record.measured)
        # The old files go only once the new ones are on the disk. The record takes its place before them, so that
        # after a kill they are either missing or known as ours.
        with partial_file(self.path / RECORD_NAME) as new_record:
            record.write(new_record)
            leaving = {*earlier.files, *hashes, self.image("cavity").name} - correction - staying.keys()
            make_room(self.path, leaving, {path for path in own_outputs(self.path) if path.name in leaving})
            new_record.replace(self.path / RECORD_NAME)
        for path, partial in partials.items():
            partial.replace(path)

    def renew(self, partials: Mapping[Path, Path]) -> set[Path]:
        """Replace our own files, other than the masks, so that none is ever missing. Return those replaced."""
        record, ours, masks = self.record, own_outputs(self.path), (self.image("seg"), self.image("cavity"))
        paths = {path for path in partials if path not in masks and (path in ours or not path.exists())}
        hashes = {path.name: file_hash(partials[path]) for path in paths}
        replace(record, files=record.files | dict.fromkeys(hashes)).write(self.path / RECORD_NAME)
        for path in paths:
            partials[path].replace(path)
        replace(record, files=record.files | hashes).write(self.path / RECORD_NAME)
        return paths

    def keep_accepted_mask(self, version: str) -> None:
        """Copy the model's mask, which a reviewer has accepted, before another takes its place."""
        for path in own_outputs(self.path) & {self.image("seg"), self.image("cavity")}:
            copy_file(path, copy := self.path / f"{ACCEPTED}{version}-{path.name}")
            logger.warning(
                "%s was accepted, but this run replaces it. The accepted mask is kept as %s.", path, copy.name
            )

    def keep_copies(self, paths: Collection[Path]) -> None:
        """Copy files of the user's that are about to be written over. Until then, they stay the case's mask."""
        for path in filter(Path.exists, paths):
            copy_file(path, copy := _kept_name(path))
            logger.warning("%s was drawn on another grid, and is now edited. It is kept as %s.", path, copy.name)

    def mark_outdated(self, only: Collection[Path] = ()) -> list[str]:
        """Rename the case's files, so that nobody takes them for current results. Return the new names."""
        record = self.record
        ours = sorted(path for path in own_outputs(self.path) if not path.name.startswith("."))
        ours = [path for path in ours if path in only or not only]
        if record.correction_scheme is None and (corrected := [source.path for source in self.corrections()]):
            ours = [path for path in ours if path not in (*corrected, self.image("cavity"))]  # parts of the correction
        names = {path: f"{OUTDATED}{path.name.removeprefix(OUTDATED)}" for path in ours}
        if names:
            files = record.files | {new: record.files[path.name] for path, new in names.items()}
            replace(record, files=files, key=None).write(self.path / RECORD_NAME)
            for path, new in names.items():
                path.replace(self.path / new)
        return list(names.values())

    def rename(self, name: str) -> None:
        CaseFolder(self.path.rename(self.path.with_name(name))).follow_folder_name()
        logger.info("%s is now called %s.", self.path.name, name)

    def follow_folder_name(self) -> None:
        """Name the files after the folder, which the product or the user has renamed. A kill here loses nothing."""
        record, new = self.record, self.path.name

        def renamed(name: str) -> str:
            match = re.match(rf"{_PREFIXES}(?={re.escape(record.name)}_)", name)
            prefix, rest = (match[0], name[match.end() :]) if match else ("", "")
            is_done = len(new) > len(record.name) and rest.startswith(f"{new}_")
            return prefix + new + rest.removeprefix(record.name) if match and not is_done else name

        for path in [path for path in self.path.iterdir() if renamed(path.name) != path.name]:
            if renamed(path.name).casefold() != path.name.casefold():
                make_room(self.path, [renamed(path.name)], set())
            path.rename(self.path / renamed(path.name))
        result = record.result and record.result | {"name": new, "former_names": _former_names(record, new)}
        files = {renamed(name): digest for name, digest in record.files.items()}
        measured = {renamed(name): digest for name, digest in record.measured.items()}
        replace(record, name=new, files=files, measured=measured, result=result).write(self.path / RECORD_NAME)


def _former_names(record: CaseRecord, new: str) -> list[str]:
    """After a new anonymisation, a former name holds the patient's old ID. Only its hash is kept then."""
    names = {*record.result.get("former_names", ()), record.name} - {new, name_hash(new)}
    patient = record.result["patient"]
    shown = {name for name in names if is_named_after(name, patient) and is_named_after(new, patient)}
    return sorted({*shown, *map(name_hash, names - shown)})


def _differs(path: Path, label_hash: str | None) -> bool:
    try:
        return read_source(Source(path)).label_hash() != label_hash
    except InputError:  # reading the case reports it
        return True


def _kept_name(path: Path) -> Path:
    return path.with_name(f"{KEPT}{file_hash(path)[:8]}-{path.name}")


def make_room(folder: Path, names: Collection[str], disposable: set[Path]) -> None:
    """Remove the ``disposable`` files, and rename any others that have these ``names``."""
    for path in disposable:
        path.unlink(missing_ok=True)
    for path in (folder / name for name in names if Path(name).name == name):
        if path.exists():
            kept = path.replace(_kept_name(path))
            logger.warning(
                "%s was changed or added by hand, and its name is needed. It is kept as %s.", path, kept.name
            )
