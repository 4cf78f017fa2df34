"""From logits on the network's grid to nested labels on the input's.

Along the way, ``pred`` is a ``MetaTensor`` of labels ``(1, X, Y, Z)`` that covers a box around the tumour.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from glioma_common.core.box import Box
from glioma_common.core.geometry import box_of, crop, fill, grid_of, place, resample, resample_labels, resampling_reach
from glioma_common.core.grid import Grid
from glioma_common.core.labels import BACKGROUND, CAVITY, LabelSet
from glioma_common.core.schemes import SCHEMES, decode_labels, encode_labels, has_cavity
from glioma_common.errors import one_of
from glioma_common.prediction.cavities import SureCavities
from monai.data import MetaTensor
from monai.transforms import MapTransform

_SCHEME, _BEFORE_ENCODING = "label_scheme", "labels_before_encoding"


class ToLabelsd(MapTransform):
    """Turn the logits in ``pred`` into labels on the reference's grid, and keep them as ``logits``.

    A voxel takes the innermost region that is more likely than ``threshold``, so the regions nest. It is cavity only
    if it is no tumour, unless ``cavities`` decides between the two.
    """

    def __init__(self, threshold: float = 0.5, cavities: SureCavities | None = None) -> None:
        super().__init__("pred")
        self.threshold, self.cavities = threshold, cavities

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        logits, grid = data["pred"].cpu(), data["scan"].grid
        if self.cavities:
            logits = self.cavities(logits, data["scan"].is_after_surgery)
        likely = (logits.as_tensor().amax(dim=0) > torch.logit(torch.tensor(float(self.threshold)))).numpy()
        inner = Box.around(likely, margin=resampling_reach(grid_of(logits), grid))
        if inner is None:
            labels = place(np.zeros((1, 1, 1, 1), np.uint8), Box.whole((1, 1, 1)), grid)
        else:
            labels = _nested(probabilities_on(crop(logits, inner), grid), self.threshold)
        return {**data, "pred": labels, "logits": logits}


class ToInputLayoutd(MapTransform):
    """Give ``pred`` the size and the order of axes of the input, and the labels of the scheme ``output_labels``."""

    def __init__(self, output_labels: object = "brats2018") -> None:
        super().__init__("pred")
        self.scheme = one_of("output_labels", output_labels, SCHEMES)

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        grid = data["scan"].file_grid
        labels = labels_of(data["pred"], grid)
        values = MetaTensor(encode_labels(labels.as_tensor().numpy(), self.scheme), affine=labels.affine)
        pred = place(fill(values, grid), Box.whole(grid.shape), grid)
        pred.meta[_SCHEME] = self.scheme
        return {**data, "pred": pred, _BEFORE_ENCODING: labels}


def final_labels(data: Mapping[str, Any], grid: Grid) -> MetaTensor:
    """Return the labels that post-processing left, with the cavity that a scheme without one has dropped."""
    labels = labels_of(data["pred"], grid)
    if _BEFORE_ENCODING not in data or data[_BEFORE_ENCODING].max() < CAVITY:
        return labels
    earlier = resample_labels(data[_BEFORE_ENCODING], grid)
    box = Box.union(box_of(each, grid) for each in (labels, earlier))
    values = fill(labels, grid, box)
    if not has_cavity(data["pred"].meta.get(_SCHEME, "brats2018")):
        values[(fill(earlier, grid, box) == CAVITY) & (values == BACKGROUND)] = CAVITY
    return place(values, box, grid)


def probabilities_on(logits: MetaTensor, grid: Grid) -> MetaTensor:
    return resample(MetaTensor(logits.as_tensor().float().sigmoid(), affine=logits.affine), grid)


def labels_of(pred: MetaTensor, grid: Grid) -> MetaTensor:
    """Return as labels on ``grid`` what post-processing left: labels, a scheme's labels, or each region's mask."""
    if len(pred) > 1:
        pred = _nested(pred, 0.5)
    elif scheme := pred.meta.get(_SCHEME):
        pred = crop(pred, Box.around(pred.as_tensor()[0].numpy()))
        pred = MetaTensor(decode_labels(pred.as_tensor().numpy(), scheme, "The mask").values, affine=pred.affine)
    return resample_labels(pred, grid)


def _nested(probabilities: MetaTensor, threshold: float) -> MetaTensor:
    labels = LabelSet.of_channels(len(probabilities)).labels_from(probabilities.as_tensor(), threshold)
    return MetaTensor(labels[None], affine=probabilities.affine)
