"""A case's files to one array on one grid."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import torch
from monai.transforms import Transform

from glioma_common.cases.case import BRAIN_MASK, LABEL, Case, Source
from glioma_common.cases.listed import as_case
from glioma_common.errors import InputError, one_of
from glioma_common.images.box import Box, move
from glioma_common.images.nifti import Grid, NiftiFile, read_nifti
from glioma_common.images.registration import measure_fit, register
from glioma_common.images.volume import Volume, foreground, regrid
from glioma_common.labels import CORE, SCHEMES, decode_labels
from glioma_common.sequences import SEQUENCES, Subset, in_order, parse_sequences, subset_name

REFERENCE_ORDER = ("t1c", "t1", "flair", "t2")
FEW_VALUES = 6
SMALLEST_BRAIN_ML = 500

# Grids with the map from the reference's world to their own; the reference comes first.
Placements = list[tuple[Grid, np.ndarray]]


@dataclass(frozen=True)
class Scan:
    """What reading a case found out. ``grid`` is its reference sequence's, where the mask belongs."""

    name: str
    grid: Grid
    sequences: Subset
    fingerprints: dict[str, str]
    warnings: list[str]


class LoadCased(Transform):
    """Read a :class:`Case`, or an entry of a datalist, onto the grid of its reference sequence.

    The result has ``image``, ``(4, X, Y, Z)`` with zeros for background and absent sequences; ``box``, the part of
    the grid that the image covers; ``scan``; and, if asked for, ``label`` (depths) with its ``label_box``.

    Args:
        modalities: read only these sequences.
        learnt: the sequences that the model knows; others are left out with a warning.
        registration: ``auto`` registers sequences on other grids, ``always`` all, and ``never`` trusts the headers.
        with_label: read the label map too, which then has to be there.
    """

    def __init__(
        self,
        *,
        modalities: object = None,
        learnt: Subset | None = None,
        registration: object = "auto",
        with_label: bool = False,
    ) -> None:
        self.modalities = in_order(parse_sequences("modalities", modalities))
        self.learnt = in_order(learnt or SEQUENCES)
        flags = {"true": "always", "false": "never"}
        mode = flags.get(str(registration).lower(), registration)
        self.registration = one_of("registration", mode, ("auto", "always", "never"))
        self.with_label = with_label

    def __call__(self, data: Case | Mapping[str, Any]) -> dict[str, Any]:
        case = as_case(data)
        warnings = list(case.warnings)
        sources = case.sources([*self._usable(case, warnings), BRAIN_MASK, *([LABEL] if self.with_label else [])])
        paths = list(dict.fromkeys(source.path for source in sources.values()))
        with ThreadPoolExecutor(min(torch.get_num_threads(), 4)) as pool:
            files = dict(zip(paths, pool.map(read_nifti, paths), strict=True))
            volumes = _sequences(sources, files, pool, warnings)
            fingerprints = dict(zip(volumes, pool.map(Volume.fingerprint, volumes.values()), strict=True))
        warnings += [warning for file in files.values() for warning in file.warnings]
        warnings += [
            f"{first} and {second} have the same voxels, so one of them is probably the wrong file."
            for first, second in combinations(volumes, 2)
            if fingerprints[first] == fingerprints[second]
        ]

        reference = next(volumes[sequence] for sequence in REFERENCE_ORDER if sequence in volumes)
        # What was drawn on a sequence's grid moves with that sequence.
        placements = [(reference.grid, np.eye(4))]
        for sequence, volume in volumes.items():
            if volume is not reference and (self.registration == "always" or not volume.grid.coincides(reference.grid)):
                volumes[sequence], placement = self._align(volume, reference, warnings)
                placements.append((volume.grid, placement))
        if BRAIN_MASK in sources:
            volumes = _strip_skull(volumes, files[sources[BRAIN_MASK].path], placements, warnings)
        if heads := [volume.path.name for volume in volumes.values() if volume.seems_to_have_skull()]:
            warnings.append(
                f"The skull or background seems to be in {', '.join(dict.fromkeys(heads))}. The networks expect "
                "skull-stripped images: strip them, or put a brain_mask file beside them."
            )

        box = Box.union(volume.box for volume in volumes.values())
        image = np.zeros((len(SEQUENCES), *box.shape), dtype=np.float32)
        for sequence, volume in volumes.items():
            image[SEQUENCES.index(sequence)] = move(volume.values, volume.box, box)
        scan = Scan(case.name, reference.grid, tuple(volumes), fingerprints, warnings)
        loaded = {"image": torch.from_numpy(image), "box": box, "scan": scan}
        if self.with_label:
            loaded |= _label(case, files, placements, warnings)
        return loaded

    def _usable(self, case: Case, warnings: list[str]) -> Subset:
        case.sources([])
        asked = [sequence for sequence in case.sequences if sequence in self.modalities]
        if not asked:
            raise InputError(
                f"It has {subset_name(case.sequences) or 'no sequence'}, and none of "
                f"the sequences asked for ({subset_name(self.modalities)})."
            )
        usable = tuple(sequence for sequence in asked if sequence in self.learnt)
        if unlearnt := subset_name(set(asked) - set(usable)):
            learnt = subset_name(self.learnt)
            if not usable:
                raise InputError(f"It has only {unlearnt}, which the model has not learnt; it has learnt {learnt}.")
            warnings.append(f"{unlearnt} was not used: the model has not learnt it.")
        return usable

    def _align(self, volume: Volume, reference: Volume, warnings: list[str]) -> tuple[Volume, np.ndarray]:
        placement = np.eye(4) if self.registration == "never" else register(volume, reference)
        aligned = volume.on_grid(reference.grid, placement)
        if aligned is None:
            raise InputError(f"{volume.path} lies on another grid than {reference.path}, and does not overlap it.")
        if self.registration == "never":
            warnings.append(
                f"{volume.path.name} lies on another grid than {reference.path.name}. "
                "Registration is off, so it was placed by its header alone."
            )
        fit = measure_fit(aligned, reference)
        if fit.poor:
            warnings.append(
                f"Poor registration of {volume.path.name} to {reference.path.name} (overlap {fit.overlap:.2f}, "
                f"sharpness {fit.sharpness:.1f}). Check that they are one patient's, and look at the mask."
            )
        return aligned, placement


def _sequences(
    sources: dict[str, Source], files: dict[Path, NiftiFile], pool: ThreadPoolExecutor, warnings: list[str]
) -> dict[str, Volume]:
    images = {role: source for role, source in sources.items() if role in SEQUENCES}
    found = pool.map(lambda source: foreground(files[source.path], source.channel, source.channels), images.values())
    volumes = {sequence: volume for sequence, volume in zip(images, found, strict=True) if volume is not None}
    if not volumes:
        raise InputError(
            f"Every image is all zero, or of one value: {', '.join(str(source.path) for source in images.values())}."
        )
    for sequence, volume in volumes.items():
        # A thin sample settles it for any real image.
        if len(np.unique(volume.values[::5, ::5, ::5])) <= FEW_VALUES:
            levels = np.count_nonzero(np.unique(volume.values))
            if levels == 1:
                raise InputError(f"{volume.path} has one intensity only, so it is a mask and no {sequence} image.")
            if levels < FEW_VALUES:
                warnings.append(f"{volume.path.name} has only {levels} intensities. Is it a label map?")
    warnings += [
        f"The {sequence} in {source.path.name} is all zero, so it counts as absent."
        for sequence, source in images.items()
        if sequence not in volumes
    ]
    return volumes


def _on_reference(values: np.ndarray, file: NiftiFile, placements: Placements) -> np.ndarray:
    reference = placements[0][0]
    if file.grid.coincides(reference):
        return values
    for grid, placement in placements:
        if file.grid.coincides(grid):
            return regrid(values, file.grid, reference, placement, order=0)
    raise InputError(f"{file.path} lies on another grid (size or affine) than each of the case's sequences in use.")


def _strip_skull(
    volumes: dict[str, Volume], file: NiftiFile, placements: Placements, warnings: list[str]
) -> dict[str, Volume]:
    mask = _on_reference((file.values() >= 0.5).astype(np.uint8), file, placements)
    if (kept_ml := np.count_nonzero(mask) * placements[0][0].voxel_ml) < SMALLEST_BRAIN_ML:
        warnings.append(f"The brain mask {file.path.name} covers only {kept_ml:.0f} mL. Is it of the whole brain?")
    stripped = {}
    for sequence, volume in volumes.items():
        if (brain := volume.masked(mask)) is None:
            raise InputError(f"The brain mask {file.path} leaves nothing of {volume.path}.")
        stripped[sequence] = brain
    return stripped


def _label(case: Case, files: dict[Path, NiftiFile], placements: Placements, warnings: list[str]) -> dict[str, Any]:
    if LABEL not in case.files:
        raise InputError(f"It has no label map, such as {case.name}_seg.nii.gz in {case.folder}.")
    file = files[case.files[LABEL].path]
    if case.scheme is None:
        raise InputError(f"Nothing says which label scheme {file.path} uses. Set --labels to: {', '.join(SCHEMES)}.")
    depths, box = cropped_depths(_on_reference(decode_labels(file.values(), case.scheme, file.path), file, placements))
    warnings += binary_mask_warning(depths, file.path)
    return {"label": depths, "label_box": box}


def cropped_depths(depths: np.ndarray) -> tuple[torch.Tensor, Box]:
    box = Box.around(depths) or Box((0, 0, 0), (1, 1, 1), depths.shape)
    return torch.from_numpy(depths[box.slices].copy()), box


def binary_mask_warning(depths: torch.Tensor, path: Path) -> list[str]:
    if set(depths.unique().tolist()) - {0} != {CORE}:
        return []
    return [f"{path.name} has one label only, which its scheme takes as core. Is it a mask of the whole tumour?"]
