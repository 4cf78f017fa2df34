"""Cases as MONAI's tools hand them over and expect them: as dictionaries with an ``image``."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
import torch
from glioma_common.cases.description import Description
from glioma_common.cases.dicom.chosen import SeriesAt
from glioma_common.cases.extras import NO_EXTRAS, Extras
from glioma_common.cases.listed import IMAGE, listed_case
from glioma_common.cases.names import read_name
from glioma_common.cases.schemes import propose_scheme
from glioma_common.core.case import BRAIN_MASK, LABEL, Case, Source
from glioma_common.core.sequences import SKIP, Subset, is_sequence
from glioma_common.errors import InputError
from glioma_common.storage.paths import stem


def as_entries(cases: Sequence[Case], cohort: Sequence[Case]) -> list[dict[str, Any]]:
    """Make a datalist of ``cases``, whose ``image`` has as many channels throughout the ``cohort``.

    Those are the sequences that all of the cohort has or, if there is none, each case's first.
    """
    shared = [
        sequence for case in cohort[:1] for sequence in case.sequences if all(sequence in each.files for each in cohort)
    ]
    return [
        {
            "case": case,
            IMAGE: list(dict.fromkeys(str(case.files[sequence].path) for sequence in shared or case.sequences[:1])),
            **({LABEL: str(case.files[LABEL].path)} if LABEL in case.files else {}),
        }
        for case in cases
    ]


def as_case(entry: Case | Mapping[str, Any], channels: Subset | None = None, extras: Extras = NO_EXTRAS) -> Case:
    """Accept a datalist's entry, or an application's request, where a case is wanted.

    Unless ``channels`` or its name says otherwise, a single ``image`` has the channels that the bundle declares.
    """
    if isinstance(entry, Case):
        return entry
    if isinstance(entry.get("case"), Case):
        return entry["case"]
    image = entry.get(IMAGE)
    if isinstance(image, np.ndarray | torch.Tensor):
        return _case_in_memory(image, channels or extras.channels)
    path = Path(image) if isinstance(image, str | PathLike) else None
    if path and not is_sequence(extras.read_name(stem(path), path.parent.name).role):
        channels = channels or extras.channels
    known = ("case", "patient", IMAGE, *extras.channels, LABEL, BRAIN_MASK)
    fields = [(key, value) for key, value in entry.items() if key in known or read_name(key).role == LABEL]
    case = listed_case(fields, Path.cwd(), Description(channels, extras=extras), "An entry", SeriesAt())
    propose_scheme(case, None)
    return case


def _case_in_memory(image: Any, channels: tuple[str, ...]) -> Case:
    meta, values = getattr(image, "meta", {}), np.asarray(torch.as_tensor(image).cpu())
    if "affine" not in meta or (np.array_equal(meta["affine"], np.eye(4)) and "original_affine" not in meta):
        raise InputError("The image has no affine, so its voxel size and sides are unknown. Pass it with its affine.")
    if values.ndim == 4 and values.shape[0] == len(channels):
        values = np.moveaxis(values, 0, -1)
    sides = [-1, -1, 1, 1] if meta.get("space") == "LPS" else [1, 1, 1, 1]
    nifti = nib.Nifti1Image(values, np.diag(sides) @ np.asarray(meta["affine"]), dtype=values.dtype)
    files = {
        sequence: Source(Path(IMAGE), index, len(channels), nifti)
        for index, sequence in enumerate(channels)
        if sequence != SKIP
    }
    return Case("case", Path.cwd(), files=files)
