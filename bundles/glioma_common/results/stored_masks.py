"""A hidden copy of a case's mask and of the model's own, which stays when the visible files are edited."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from glioma_common.core.box import Box
from glioma_common.core.geometry import crop, grid_of
from glioma_common.core.grid import Grid
from glioma_common.core.labels import LabelMap
from glioma_common.core.result import CaseResult
from glioma_common.core.scan import Scan
from glioma_common.formats.nifti import image_like
from monai.data import MetaTensor

MASKS_NAME = ".masks.npz"
CURRENT, MODELS = "current", "model"


def save_masks(path: Path, masks: Mapping[str, LabelMap[MetaTensor]]) -> None:
    arrays: dict[str, Any] = {}
    for name, mask in masks.items():
        tight = crop(mask.values, Box.around(mask.values.as_tensor()[0].numpy()))
        arrays |= {name: tight.as_tensor().numpy(), f"{name}_affine": grid_of(tight).affine}
        arrays[f"{name}_regions"] = np.array(mask.outlined, dtype=str)
    np.savez_compressed(path, **arrays)


def read_masks(folder: Path) -> dict[str, LabelMap[MetaTensor]]:
    """Return the ``CURRENT`` mask and the ``MODELS`` own, if there is one, each in a box of the scan's grid."""
    with np.load(folder / MASKS_NAME) as arrays:
        return {
            name: LabelMap(
                MetaTensor(torch.from_numpy(arrays[name]), affine=torch.from_numpy(arrays[f"{name}_affine"])),
                tuple(arrays[f"{name}_regions"].tolist()),
            )
            for name in (CURRENT, MODELS)
            if name in arrays
        }


def scan_to_record(scan: Scan) -> dict[str, Any]:
    geometry = image_like(np.zeros((1, 1, 1), np.uint8), scan.header).header  # without the input's free text
    plain = ("fingerprints", "reference", "partial", "skipped_checks", "channels", "is_after_surgery")
    return {
        "header": geometry.binaryblock.hex(),
        **{name: [getattr(scan, name).shape, getattr(scan, name).affine.tolist()] for name in ("grid", "file_grid")},
        **{name: getattr(scan, name) for name in plain},
    }


def scan_from_record(record: Mapping[str, Any], result: CaseResult) -> Scan:
    values: dict[str, Any] = {
        name: tuple(value) if isinstance(value, list) else value for name, value in record.items()
    }
    values |= {name: Grid(tuple(record[name][0]), np.array(record[name][1])) for name in ("grid", "file_grid")}
    values["header"] = bytes.fromhex(record["header"])
    return Scan(result.name, sequences=result.sequences, findings=result.findings, given_as=result.given_as, **values)
