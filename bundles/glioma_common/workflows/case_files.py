"""The files that show a case's mask, which segmenting writes and a correction renews."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from glioma_common.core.labels import ENHANCING, LabelMap
from glioma_common.core.result import CaseResult
from glioma_common.formats.nifti import from_nibabel, save_nifti
from glioma_common.prediction.images import mask_images, on_file_grid
from glioma_common.prediction.predictor import Prediction
from glioma_common.report.axial import draw_lesions
from glioma_common.report.picture import as_jpeg, case_picture
from glioma_common.results.case_folder import CaseFolder, Saver
from glioma_common.results.stored_masks import CURRENT, MASKS_NAME, MODELS, save_masks


def mask_files(
    folder: CaseFolder, mask: Prediction, predicted: Prediction | None, scheme: str
) -> tuple[dict[Path, Saver], dict[str, Any]]:
    """Return what saves the model's mask and the hidden copies, and the hashes of that mask for the record.

    A correction keeps its name and its bytes, and the model's own mask goes beside it.
    """
    masks = {CURRENT: mask} | ({MODELS: predicted} if predicted else {})
    copies = {name: LabelMap(each.labels, each.regions) for name, each in masks.items()}
    files: dict[Path, Saver] = {folder.path / MASKS_NAME: partial(save_masks, masks=copies)}
    hashes: dict[str, Any] = {"label_hash": None, "cavity_hash": None}
    if predicted:
        endings = ("seg", "cavity") if predicted is mask else ("model", "model_cavity")
        for ending, key, image in zip(endings, list(hashes), mask_images(predicted, scheme), strict=True):
            if image is not None:
                files[folder.image(ending)] = partial(save_nifti, image)
                hashes[key] = from_nibabel(image, Path()).label_hash() if predicted is mask else None
    return files, hashes


def seg_content(mask: Prediction, result: CaseResult) -> tuple[np.ndarray, tuple[str, ...], tuple[int, ...], bool]:
    """Return a DICOM SEG's labels, its regions, the labels that are estimates, and whether it was corrected."""
    estimated = (ENHANCING,) if "ET_estimate" in result.volumes else ()
    return on_file_grid(mask), mask.regions, estimated, result.mask_source == "corrected"


def picture_files(folder: CaseFolder, mask: Prediction, result: CaseResult) -> dict[Path, Saver]:
    prepared = mask.prepared
    drawn = {"pred": mask.labels} | ({"truth": prepared.truth.values} if prepared.truth else {})
    pictures = {name: case_picture(prepared, labels) for name, labels in drawn.items()}
    if result.lesions:
        pictures["lesions"] = draw_lesions(mask, result.lesions)
    return {folder.picture(name): partial(Path.write_bytes, data=as_jpeg(each)) for name, each in pictures.items()}
