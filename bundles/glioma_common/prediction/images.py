"""A prediction as images on the grid of the input's file."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from glioma_common.core.box import Box, move
from glioma_common.core.geometry import box_of, fill, resample
from glioma_common.core.labels import CAVITY, TUMOUR, TUMOUR_REGIONS
from glioma_common.core.scan import Scan
from glioma_common.core.schemes import encode_labels, has_cavity
from glioma_common.formats.nifti import image_like
from glioma_common.prediction.postprocess import probabilities_on
from glioma_common.prediction.predictor import Prediction
from monai.data import MetaTensor
from nibabel import Nifti1Image


def on_file_grid(mask: Prediction, values: np.ndarray | None = None) -> np.ndarray:
    """Return the mask's labels, or other ``values`` of its voxels, for the whole of the input's grid."""
    image = mask.labels if values is None else MetaTensor(values, affine=mask.labels.affine)
    return as_in_file(image, mask.prepared.scan)


def as_in_file(image: MetaTensor, scan: Scan) -> np.ndarray:
    """Return an image's one channel on the whole of the input's grid, laid out in memory as NIfTI has it."""
    part, grid = resample(image, scan.file_grid), scan.file_grid
    return move(part.as_tensor()[0].numpy(), box_of(part, grid), Box.whole(grid.shape), order="F")


def mask_images(mask: Prediction, scheme: str) -> tuple[Nifti1Image, Nifti1Image | None]:
    """Return the mask in ``scheme``, and its cavity if there is one for which that has no value."""
    labels, header = mask.labels.as_tensor().numpy(), mask.prepared.scan.header
    image, cavity = image_like(on_file_grid(mask, encode_labels(labels, scheme)), header), labels == CAVITY
    if has_cavity(scheme) or not cavity.any():
        return image, None
    return image, image_like(on_file_grid(mask, cavity.astype(np.uint8)), header)


def sequence_image(image: MetaTensor, scan: Scan) -> Nifti1Image:
    """Return one sequence in 16 bits. The step is a power of two, so that whole intensities stay as they are."""
    step = 2.0 ** math.ceil(math.log2(max(float(image.as_tensor().abs().max()), 1e-30) / 32767))
    values = MetaTensor((image.as_tensor() / step).round_().to(torch.int16), affine=image.affine)
    saved = image_like(as_in_file(values, scan).astype(np.int16, copy=False), scan.header)
    saved.header.set_slope_inter(step, 0)
    return saved


def probability_images(logits: MetaTensor | None, regions: Sequence[str], scan: Scan) -> dict[str, Nifti1Image]:
    if logits is None:
        return {}
    values = fill(probabilities_on(logits, scan.file_grid), scan.file_grid)
    tumour = (region for region in TUMOUR_REGIONS if region in regions)
    return {region: image_like(values[TUMOUR.channel(region)].clip(0, 1), scan.header) for region in tumour}
