"""Reading a case's current mask from its files, and writing an edit to them."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from glioma_common.core.case import Source
from glioma_common.core.geometry import fill
from glioma_common.core.labels import CAVITY, LABEL_NAMES, LabelMap
from glioma_common.core.scan import Scan
from glioma_common.core.schemes import CYST, SCHEME_WITH_CYSTS, encode_labels, has_cavity
from glioma_common.errors import InputError
from glioma_common.formats import read_source
from glioma_common.formats.nifti import ImageFile, image_like, save_nifti
from glioma_common.measure.case import version_of
from glioma_common.report.view import file_orientation
from glioma_common.results.case_folder import CaseFolder, make_room
from glioma_common.results.store import ResultStore
from glioma_common.results.stored_case import StoredCase
from glioma_common.results.stored_masks import CURRENT, MODELS, read_masks, scan_from_record
from glioma_common.storage.files import file_hash
from glioma_common.workflows.stored import boxed, masks_of, read_correction, refresh
from monai.data import MetaTensor
from nibabel.orientations import apply_orientation

CHANGED_ELSEWHERE = "The mask was changed elsewhere, by another reviewer or program. You now see their version."

Voxels = tuple[np.ndarray, ...]  # their indices along each axis


class ConflictError(InputError):
    """An edit was made on a version of the mask that its file no longer has."""


@dataclass(frozen=True)
class LiveMask:
    """``labels`` and the ``model``'s own are in boxes of the scan's grid. ``hashes`` are those of its files."""

    scan: Scan
    labels: MetaTensor
    model: MetaTensor | None
    version: str
    hashes: Mapping[str, str]


class MaskFiles:
    """Reads and edits masks. It remembers those that the study has not measured yet, which are slow to read."""

    def __init__(self, store: ResultStore) -> None:
        self.store = store
        self._unmeasured: dict[str, LiveMask] = {}
        # The page knows a cyst only as core. So an undo gets these back, by the case and the version that had them.
        self._erased_cysts: dict[tuple[str, str], Voxels] = {}

    def read(self, name: str) -> LiveMask:
        known = self._unmeasured.get(name)
        if known and known.hashes == self.store[name].mask_hashes():
            return known
        with suppress(FileNotFoundError):  # its files are being replaced; the lock below waits for that
            if measured := _as_measured(self.store.case(name)):
                return measured
        with self.store.changing_cases():
            self._unmeasured[name] = mask = _from_files(self.store.case(name))
        return mask

    def forget(self) -> None:
        self._unmeasured = {}

    def edit(self, name: str, version: str, runs: np.ndarray, keeps_copy: bool = False) -> str:
        """Change the voxels of ``runs`` in the mask of this ``version``, and return the new version.

        Args:
            runs: rows of x, y, z, the length along z, the label before and the label after.
            keeps_copy: if the edit leads back to the model's mask, the correction is kept under another name.
        """
        with self.store.changing_cases():
            stored, mask = self.store.case(name), self.read(name)
            if not stored.record.mask_scheme or stored.result.mask_source == "given":
                raise InputError(f"The mask of {name} comes from another tool. Correct it in its own folder.")
            voxels, before, after = _voxels_of(runs, mask.scan.grid.shape)
            labels = fill(mask.labels, mask.scan.grid)[0]
            if mask.version != version:
                is_done = np.array_equal(labels[voxels], after)
                labels[voxels] = before
                if is_done and version_of(boxed(labels, mask.scan), mask.scan) == version:
                    return mask.version  # it was saved, and the answer was lost
                raise ConflictError(CHANGED_ELSEWHERE)
            labels[voxels] = after
            edited = replace(mask, labels=boxed(labels, mask.scan))
            edited = replace(edited, version=version_of(edited.labels, mask.scan))
            self._save(stored, mask, edited, voxels, keeps_copy)
            return edited.version

    def _save(self, stored: StoredCase, mask: LiveMask, edited: LiveMask, voxels: Voxels, keeps_copy: bool) -> None:
        folder, name, scheme = stored.folder, stored.result.name, str(stored.record.mask_scheme)
        before, labels = (fill(each.labels, mask.scan.grid)[0] for each in (mask, edited))
        file = _current_file(folder, mask)
        if file and not file.grid.coincides(mask.scan.grid):  # the page shows a resampled copy of it
            folder.keep_copies([file.path, folder.image("cavity")])
            file = None
        found = _whole_numbers(file) if file else encode_labels(before, scheme)
        is_models = mask.model is not None and edited.version == version_of(mask.model, mask.scan)
        if is_models and keeps_copy:
            values = encode_labels(labels, scheme)
        else:
            values = found.copy()
            values[voxels] = encode_labels(labels[voxels], scheme)
            if cysts := self._erased_cysts.get((name, edited.version)):
                values[cysts] = CYST
        has_cysts = scheme == SCHEME_WITH_CYSTS
        if has_cysts:
            self._erased_cysts[name, mask.version] = np.nonzero((found == CYST) & (values != CYST))
        if is_models and not (has_cysts and (values == CYST).any()):
            make_room(folder.path, mask.hashes, set() if keeps_copy else {folder.path / each for each in mask.hashes})
            refresh(self.store, name)  # which brings the model's mask back
        else:
            is_growing = bool(((labels[voxels] == CAVITY) & (before[voxels] != CAVITY)).any())
            self._unmeasured[name] = replace(edited, hashes=_write(stored, mask, values, labels == CAVITY, is_growing))


def _as_measured(stored: StoredCase) -> LiveMask | None:
    hashes = stored.folder.mask_hashes()
    if not stored.record.scan or hashes != stored.record.measured:
        return None
    mask = _live(stored, read_masks(stored.folder.path), hashes)
    return mask if mask.version == stored.result.mask_version else None


def _from_files(stored: StoredCase) -> LiveMask:
    hashes, masks = stored.folder.mask_hashes(), masks_of(stored)
    if corrections := stored.folder.corrections():
        scan = scan_from_record(stored.record.scan, stored.result)
        masks[CURRENT], _ = read_correction(stored.case, corrections, scan)
    elif MODELS in masks:
        masks[CURRENT] = masks[MODELS]
    return _live(stored, masks, hashes)


def _live(stored: StoredCase, masks: Mapping[str, LabelMap[MetaTensor]], hashes: Mapping[str, str]) -> LiveMask:
    scan, labels = scan_from_record(stored.record.scan, stored.result), masks[CURRENT].values
    return LiveMask(scan, labels, masks[MODELS].values if MODELS in masks else None, version_of(labels, scan), hashes)


def _voxels_of(runs: np.ndarray, shape: tuple[int, ...]) -> tuple[Voxels, np.ndarray, np.ndarray]:
    """Return the indices of the runs' voxels, and each one's label before and after."""
    lengths = runs[:, 3]
    is_inside = (runs[:, :2] < shape[:2]).all() and (runs[:, 2] + lengths <= shape[2]).all()
    if not is_inside or lengths.sum() > np.prod(shape) or runs[:, 4:].max() >= len(LABEL_NAMES):
        raise InputError("The edit has voxels outside the mask's grid, or labels that do not exist.")
    x, y, z, before, after = (np.repeat(runs[:, column], lengths) for column in (0, 1, 2, 4, 5))
    return (x, y, z + np.arange(len(z)) - np.repeat(lengths.cumsum() - lengths, lengths)), before, after


def _write(
    stored: StoredCase, mask: LiveMask, values: np.ndarray, in_cavity: np.ndarray, is_cavity_growing: bool
) -> dict[str, str]:
    """Save the scheme's values as an editor would, and return the files' hashes."""
    folder, scan = stored.folder, mask.scan
    seg, cavity = folder.image("seg"), folder.image("cavity")
    arrays = {seg: values}
    if not has_cavity(str(stored.record.mask_scheme)) and (cavity.exists() or in_cavity.any()):
        # Where the two overlap, the tumour counts. In this order, a kill between them drops no voxel from both.
        inside = {cavity: in_cavity.astype(np.uint8)}
        arrays = inside | arrays if is_cavity_growing else arrays | inside
    images = {
        path: image_like(apply_orientation(each, file_orientation(scan)), scan.header) for path, each in arrays.items()
    }
    with folder.staged({path: partial(save_nifti, image) for path, image in images.items()}) as partials:
        if folder.mask_hashes() != mask.hashes:  # ITK-SNAP or Slicer does not take our lock
            raise ConflictError(CHANGED_ELSEWHERE)
        hashes = {path.name: file_hash(staged) for path, staged in partials.items()}
        for path, staged in partials.items():
            staged.replace(path)
    make_room(folder.path, mask.hashes.keys() - {seg.name, cavity.name}, set())  # a correction in another format
    return {name: digest for name, digest in mask.hashes.items() if name == cavity.name} | hashes


def _current_file(folder: CaseFolder, mask: LiveMask) -> ImageFile | None:
    """Read the label map that is the mask: the NIfTI file, or a correction in another format that has no segments."""
    if mask.hashes.keys() - {folder.image("cavity").name} == {folder.image("seg").name}:
        return read_source(Source(folder.image("seg")))
    return next((file for file in map(read_source, folder.corrections()) if file.segments is None), None)


def _whole_numbers(file: ImageFile) -> np.ndarray:
    values = file.values()
    return (np.rint(np.nan_to_num(values)) if values.dtype.kind == "f" else values).astype(np.uint8)
