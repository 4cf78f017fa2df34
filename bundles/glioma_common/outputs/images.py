"""A prediction as NIfTI images on the input's own grid."""

from collections.abc import Iterator, Mapping
from typing import Any

import nibabel as nib
import numpy as np

from glioma_common.images.box import Box, move, resample
from glioma_common.labels import REGION_DEPTH, REGIONS, encode_labels
from glioma_common.prediction.trust import uncertainty


def mask_image(data: Mapping[str, Any], scheme: str) -> nib.Nifti1Image:
    return _image(encode_labels(data["pred"].numpy(), scheme), data["pred_box"], data)


def probability_images(data: Mapping[str, Any]) -> Iterator[tuple[str, nib.Nifti1Image]]:
    """Yield each region's probability and the uncertainty, as float32, with the ending of its file's name."""
    probabilities, box = resample(data["probabilities"], data["probabilities_box"], data["scan"].grid.shape)
    for region, values in zip(REGIONS, probabilities.clamp(0, 1), strict=True):
        yield f"prob_{region.lower()}", _image(values.numpy(), box, data)
    yield "uncertainty", _image(uncertainty(probabilities).numpy(), box, data)


def volumes_ml(data: Mapping[str, Any]) -> dict[str, float]:
    depths, voxel_ml = data["pred"].numpy(), data["scan"].grid.voxel_ml
    return {f"{name.lower()}_ml": float((depths >= depth).sum() * voxel_ml) for name, depth in REGION_DEPTH.items()}


def _image(values: np.ndarray, box: Box, data: Mapping[str, Any]) -> nib.Nifti1Image:
    return data["scan"].grid.image(move(values, box, Box.whole(box.grid_shape)))
