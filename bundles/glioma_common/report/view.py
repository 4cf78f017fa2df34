"""One case's images and mask for the review page, as a script, which is all that a page on disk may load."""

import json
import math
from typing import Any

import numpy as np
import torch
from glioma_common.core.geometry import box_of, grid_of, resample_labels
from glioma_common.core.sequences import display_name
from glioma_common.prediction.predictor import Prediction
from glioma_common.report.picture import as_data_url
from PIL import Image
from torch import Tensor


def view_script(mask: Prediction, mask_version: str) -> str:
    image, scan = mask.prepared.sharpest_image, mask.prepared.scan
    grid = grid_of(image)
    labels = mask.labels if grid.shares_voxels_with(grid_of(mask.labels)) else resample_labels(mask.labels, grid)
    box, flat = box_of(labels, grid), labels.as_tensor()[0].numpy().ravel()
    starts = np.r_[0, np.flatnonzero(np.diff(flat)) + 1]
    sequences = {name: image.as_tensor()[scan.channels.index(name)] for name in scan.sequences}
    view = {
        "version": mask_version,
        "shape": grid.shape,
        "spacing": grid.spacing,
        "sequences": [{"name": display_name(name), **_sheet(values)} for name, values in sequences.items()],
        "mask": {"start": box.start, "shape": box.shape, "starts": starts.tolist(), "labels": flat[starts].tolist()},
    }
    return f"showView({json.dumps(view, separators=(',', ':'))});\n"


def _sheet(values: Tensor) -> dict[str, Any]:
    """Lay the sagittal slices one under another, in 8 bits, which leaves the voxels in their order."""
    sample = values[::4, ::4, ::4].numpy()
    low, middle, bright, high = np.percentile(sample[sample != 0] if sample.any() else [0, 1], [0.05, 50, 99.5, 100])
    scale = 240 / max(min(high, 2 * bright - middle) - low, 1e-9)
    grey = (values - low).mul_(scale).add_(15).clamp_(0, 255).to(torch.uint8).mul_(values != 0)
    rows = grey.flatten(0, 1).numpy()
    # A browser decodes images of only so many rows.
    sheets = [
        as_data_url(Image.fromarray(part), quality=82, optimize=False)
        for part in np.array_split(rows, math.ceil(len(rows) / 16000))
    ]
    return {"sheets": sheets, "white": min(round(15 + 1.1 * (bright - low) * scale), 255)}
