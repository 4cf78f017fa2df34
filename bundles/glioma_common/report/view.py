"""One case's images and mask for the review page, as a script, which is all that a page on disk may load."""

import io
import json
import math
from base64 import b64encode
from typing import Any

import numpy as np
import torch
from glioma_common.core.box import Box
from glioma_common.core.geometry import box_of, crop, grid_of, resample
from glioma_common.core.grid import Grid
from glioma_common.core.labels import TUMOUR
from glioma_common.core.percentiles import percentiles
from glioma_common.core.scan import Scan
from glioma_common.core.sequences import display_name
from glioma_common.prediction.predictor import Prediction
from glioma_common.report.picture import as_jpeg, from_data_url
from isal import isal_zlib
from monai.data import MetaTensor
from nibabel.orientations import io_orientation
from PIL import Image
from torch import Tensor

LEAST_PROBABILITY = 0.015  # below the page's lowest threshold
_SLAB = 8  # planes, which stay in the processor's cache
_SAME_AXES = [[0, 1], [1, 1], [2, 1]]


def view_script(mask: Prediction, mask_version: str, predicted: Prediction | None = None) -> str:
    """``predicted`` is the model's own mask, with its logits, if a model made one."""
    image, scan = mask.prepared.sharpest_image, mask.prepared.scan
    # The page edits the mask's own voxels, so the images must lie on them.
    if not scan.grid.shares_voxels_with(grid_of(image)) or np.any(_axes(grid_of(image), scan.grid) != _SAME_AXES):
        image = resample(image, scan.grid)
    grid, orientation = grid_of(image), file_orientation(scan)
    sequences = {name: image.as_tensor()[scan.channels.index(name)] for name in scan.sequences}
    view = {
        "shape": grid.shape,
        "affine": grid.affine.tolist(),
        "spacing": grid.spacing,
        "grid": {
            "shape": scan.grid.shape,
            "affine": scan.grid.affine.tolist(),
            "voxel_ml": scan.grid.voxel_ml,
            "start": box_of(image, scan.grid).start,
            "file_axes": orientation[:, 0].astype(int).tolist(),
            "is_reversed": (orientation[:, 1] < 0).tolist(),
        },
        "sequences": [{"name": display_name(name), **_sheet(values)} for name, values in sequences.items()],
        "model": mask_runs(predicted.labels, grid) if predicted else None,
        "probabilities": _probabilities(predicted) if predicted else None,
    }
    return _script(view, mask, mask_version)


def file_orientation(scan: Scan) -> np.ndarray:
    """Return for each axis of the scan's grid the axis of its file, and -1 if that runs the other way."""
    return _axes(scan.grid, scan.file_grid)


def mask_runs(labels: MetaTensor, grid: Grid) -> dict[str, Any]:
    """Pack labels whose voxels are voxels of ``grid``: their box, and the first index of each run of equal labels."""
    tight = crop(labels, Box.around(labels.as_tensor()[0].numpy()))
    box, flat = box_of(tight, grid), tight.as_tensor()[0].numpy().ravel()
    starts = np.r_[0, np.flatnonzero(np.diff(flat)) + 1]
    return {"start": box.start, "shape": box.shape, "starts": starts.tolist(), "labels": flat[starts].tolist()}


def with_mask(script: str, mask: Prediction, mask_version: str) -> str:
    """Return the view with the same images and another mask."""
    return _script(view_in(script), mask, mask_version)


def read_images(script: str) -> MetaTensor | None:
    """Return the view's sequences ``(sequences, X, Y, Z)`` in 8 bits, unless it does not say where they lie."""
    view = view_in(script)
    if "affine" not in view:
        return None
    return MetaTensor(sequences_in(view), affine=torch.tensor(view["affine"], dtype=torch.float64))


def sequences_in(view: dict[str, Any]) -> torch.Tensor:
    volumes = [
        np.concatenate([np.asarray(Image.open(io.BytesIO(from_data_url(sheet)))) for sheet in each["sheets"]])
        for each in view["sequences"]
    ]
    values = torch.from_numpy(np.stack(volumes).reshape(-1, *view["shape"]))
    return values * (values >= 10)  # the rest is the compression's noise in the background


def view_in(script: str) -> dict[str, Any]:
    return json.loads(script[script.index("(") + 1 : script.rindex(")")])


def _script(view: dict[str, Any], mask: Prediction, mask_version: str) -> str:
    grid = Grid(tuple(view["shape"]), np.array(view["affine"]))
    runs = mask_runs(mask.labels, grid)
    return f"showView({json.dumps(view | {'version': mask_version, 'mask': runs}, separators=(',', ':'))});\n"


def _axes(grid: Grid, other: Grid) -> np.ndarray:
    return io_orientation(np.linalg.solve(other.affine, grid.affine))


def _probabilities(predicted: Prediction) -> dict[str, Any] | None:
    """Pack each tumour region's probabilities in 8 bits, on the network's grid and only where any is noticeable."""
    if predicted.logits is None:
        return None
    least = math.log(LEAST_PROBABILITY / (1 - LEAST_PROBABILITY))
    box = Box.around((predicted.logits.as_tensor()[: len(TUMOUR)].amax(dim=0) > least).numpy(), margin=1)
    if box is None:
        return None
    logits = crop(predicted.logits, box)
    values = logits.as_tensor()[: len(TUMOUR)].float().sigmoid().mul_(255).round_().to(torch.uint8).numpy()
    return {
        "shape": box.shape,
        "from_mask": np.linalg.solve(grid_of(logits).affine, predicted.prepared.scan.grid.affine).tolist(),
        "regions": {
            region: b64encode(isal_zlib.compress(values[channel].tobytes())).decode()
            for channel, region in enumerate(TUMOUR.regions)
            if region in predicted.regions
        },
    }


def _sheet(values: Tensor) -> dict[str, Any]:
    """Lay the sagittal slices one under another, in 8 bits, which leaves the voxels in their order."""
    sample = values[::4, ::4, ::4].numpy()
    low, middle, bright, high = percentiles(sample[sample != 0] if sample.any() else np.arange(2), 0.05, 50, 99.5, 100)
    scale = 240 / max(min(high, 2 * bright - middle) - low, 1e-9)
    grey = np.empty(values.shape, np.uint8)
    for start in range(0, len(grey), _SLAB):
        own, slab = values[start : start + _SLAB].numpy(), grey[start : start + _SLAB]
        scaled = own * scale
        scaled += 15 - low * scale
        slab[:] = scaled.clip(0, 255, out=scaled)
        slab *= own != 0
    rows = grey.reshape(-1, grey.shape[2])
    # A browser decodes images of only so many rows.
    parts = np.array_split(rows, math.ceil(len(rows) / 16000))
    jpegs = (as_jpeg(Image.fromarray(part), quality=82, optimize=False) for part in parts)
    sheets = [f"data:image/jpeg;base64,{b64encode(jpeg).decode()}" for jpeg in jpegs]
    return {"sheets": sheets, "white": min(round(15 + 1.1 * (bright - low) * scale), 255)}
