"""One case's images and mask for the review page, as a script, which is all that a page on disk may load."""

import json
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from glioma_common.core.geometry import box_of, grid_of, resample_labels
from glioma_common.core.sequences import display_name
from glioma_common.prepare.aside import sharpest_image
from glioma_common.report.picture import as_data_url
from PIL import Image
from torch import Tensor

VIEW_NAME = ".view.js"


def view_script(data: Mapping[str, Any], mask_version: str) -> str:
    image = sharpest_image(data)
    grid = grid_of(image)
    pred = data["pred"] if grid.shares_voxels_with(grid_of(data["pred"])) else resample_labels(data["pred"], grid)
    box, depths = box_of(pred, grid), pred.as_tensor()[0].numpy()
    flat = depths.ravel()
    starts = np.r_[0, np.flatnonzero(np.diff(flat)) + 1]
    scan = data["scan"]
    sequences = {name: image.as_tensor()[scan.channels.index(name)] for name in scan.sequences}
    view = {
        "version": mask_version,
        "shape": grid.shape,
        "spacing": grid.spacing,
        "sequences": [{"name": display_name(name), **_sheet(values)} for name, values in sequences.items()],
        "mask": {"start": box.start, "shape": box.shape, "starts": starts.tolist(), "depths": flat[starts].tolist()},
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
