"""A case's files to its sequences, each told apart from its background."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch

from glioma_common.core.box import Box
from glioma_common.core.case import LABEL, Case
from glioma_common.core.finding import Finding, warning
from glioma_common.core.labels import SCHEMES, decode_labels
from glioma_common.core.sequences import SEQUENCES
from glioma_common.core.volume import Volume
from glioma_common.errors import InputError
from glioma_common.formats import read_source
from glioma_common.formats.nifti import ImageFile
from glioma_common.prepare.exam import Exam


def read_exam(case: Case, roles: Sequence[str]) -> tuple[Exam, list[Finding]]:
    """Read the files that the case has for ``roles``. A label map has to be there if it is among them."""
    sources = case.sources(roles)
    distinct = {source.path: source for source in sources.values()}
    sequences = [role for role in sources if role in SEQUENCES]
    with ThreadPoolExecutor(min(torch.get_num_threads(), 4)) as pool:
        by_path = dict(zip(distinct, pool.map(read_source, distinct.values()), strict=True))
        files = {role: by_path[source.path] for role, source in sources.items()}
        found = pool.map(lambda role: foreground(files[role], sources[role].channel, sources[role].channels), sequences)
        volumes = {sequence: volume for sequence, volume in zip(sequences, found, strict=True) if volume is not None}
        fingerprints = dict(zip(volumes, pool.map(Volume.fingerprint, volumes.values()), strict=True))
    if not volumes:
        paths = [files[sequence].path for sequence in sequences]
        raise InputError(f"Every image is all zero, or of one value: {', '.join(map(str, paths))}.", paths[0])
    findings = [
        warning("empty_sequence", f"The {role} in {file.path.name} is all zero, so it counts as absent.", file.path)
        for role, file in files.items()
        if role in sequences and role not in volumes
    ]
    findings += [finding for file in by_path.values() for finding in file.findings]
    depths = _depths(case, files) if LABEL in roles else None
    return Exam(files, volumes, fingerprints, depths=depths), findings


def _depths(case: Case, files: dict[str, ImageFile]) -> np.ndarray:
    if LABEL not in files:
        raise InputError(f"It has no label map, such as {case.name}_seg.nii.gz in {case.folder}.")
    path = files[LABEL].path
    if case.scheme is None:
        raise InputError(f"Nothing says which label scheme {path} uses. Set --labels to: {', '.join(SCHEMES)}.", path)
    return decode_labels(files[LABEL].values(), case.scheme, path)


def foreground(file: ImageFile, channel: int = 0, channels: int = 1) -> Volume | None:
    """Return a volume of ``file`` with its background at 0, or ``None`` if it is all background."""
    stored = file.volume(channel, channels)
    background = _background(stored, stored_zero=-file.intercept / file.slope)
    inside = stored != background
    if stored.dtype.kind == "f":
        inside &= np.isfinite(stored)
    box = Box.around(inside)
    if box is None:
        return None
    values = np.where(inside[box.slices], stored[box.slices], background).astype(np.float64, order="K")
    values -= background
    # Any intensity scale has to fit float32, squares included.
    values *= np.sign(file.slope) / max(values.max(), -values.min())
    return Volume(file.path, file.grid, box, values.astype(np.float32, order="C"))


def _background(stored: np.ndarray, stored_zero: float) -> float:
    """Return the value that fills the volume's faces, which is not 0 in a standardised image."""
    faces = np.concatenate([np.moveaxis(stored, axis, 0)[side].ravel() for axis in range(3) for side in (0, -1)])
    values, counts = np.unique(faces[np.isfinite(faces)], return_counts=True)
    return values[counts.argmax()].item() if counts.size and counts.max() > faces.size / 4 else stored_zero
