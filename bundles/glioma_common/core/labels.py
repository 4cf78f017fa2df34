"""Tumour regions, and the label schemes that files use for them.

Inside the product a label map holds each voxel's *depth* in the nested regions: 0 outside the tumour, 1 oedema,
2 core that does not enhance, 3 enhancing. A region is then every voxel at its depth or deeper.
"""

from collections.abc import Mapping

import numpy as np
import torch
from glioma_common.errors import InputError
from torch import Tensor

REGIONS = ("TC", "WT", "ET")  # the networks' channel order
REGION_DEPTH = {"WT": 1, "TC": 2, "ET": 3}  # the order of tables
OEDEMA, CORE, ENHANCING = REGION_DEPTH.values()

SCHEMES = {
    "brats2018": {0: 0, 1: CORE, 2: OEDEMA, 4: ENHANCING},
    "brats2023": {0: 0, 1: CORE, 2: OEDEMA, 3: ENHANCING},
    "brats2024": {0: 0, 1: CORE, 2: OEDEMA, 3: ENHANCING, 4: 0},  # 4 is a resection cavity
    "brats_ped": {0: 0, 1: ENHANCING, 2: CORE, 3: CORE, 4: OEDEMA},  # 3 is a cyst
    "decathlon": {0: 0, 1: OEDEMA, 2: CORE, 3: ENHANCING},
}
PARTS = {"ignore": 0, "oedema": OEDEMA, "core": CORE, "enhancing": ENHANCING}


def scheme_of(depths: Mapping[int, int]) -> str:
    """Name the scheme that gives values these depths, or else spell it out, as in ``1=oedema,2=enhancing``."""
    spelt = ",".join(f"{value}={list(PARTS)[depth]}" for value, depth in sorted(depths.items()) if value)
    return next((name for name, scheme in SCHEMES.items() if scheme == depths), spelt)


def _depths_by_value(scheme: str) -> Mapping[int, int]:
    if scheme in SCHEMES:
        return SCHEMES[scheme]
    return {0: 0} | {int(value): PARTS[part] for value, part in (pair.split("=") for pair in scheme.split(","))}


def decode_labels(values: np.ndarray, scheme: str, path: object, key: str = "labels") -> np.ndarray:
    """Turn the values of the label map ``path`` into depths. ``key`` is the setting that chooses its scheme."""
    depth_at = _depths_by_value(scheme)
    labelled = (values != 0) & ~np.isnan(values)
    found = values[labelled].astype(np.float64)
    rounded = np.rint(found)
    # Scaled integers give whole numbers only nearly.
    foreign = ~np.isin(rounded, list(depth_at)) | ~np.isclose(found, rounded, rtol=0, atol=0.02)
    if foreign.any():
        examples = ", ".join(f"{value:g}" for value in np.unique(found[foreign])[:4])
        raise InputError(
            f"{path} holds the value {examples}, but the scheme {scheme} has only {sorted(depth_at)}. "
            f"If it uses another scheme, set --{key} to one of {', '.join(SCHEMES)}.",
            path,
        )
    depths = np.zeros_like(values, dtype=np.uint8)
    depths[labelled] = np.array([depth_at.get(value, 0) for value in range(max(depth_at) + 1)])[rounded.astype(int)]
    return depths


def encode_labels(depths: np.ndarray, scheme: str) -> np.ndarray:
    value_at = {depth: value for value, depth in reversed(SCHEMES[scheme].items()) if depth}
    return np.array([value_at.get(depth, 0) for depth in range(4)], dtype=np.uint8)[depths]


def region_masks(depths: Tensor, dim: int = 0) -> Tensor:
    """Stack the masks of ``REGIONS`` along a new axis ``dim``."""
    return torch.stack([depths >= REGION_DEPTH[region] for region in REGIONS], dim=dim)
