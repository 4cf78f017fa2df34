"""Segmenting one case from Python."""

import warnings
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import nibabel as nib
from monai.bundle import ConfigParser

from glioma_common.cases.case import BRAIN_MASK, Case, Source
from glioma_common.errors import nearest
from glioma_common.outputs.images import mask_image
from glioma_common.prediction.evaluator import apply_steps
from glioma_common.sequences import SEQUENCES
from glioma_common.settings import input_error_behind

_SETTINGS = ("model_dir", "output_labels", "registration", "device", "engine")


def segment_files(bundle_root: str, arguments: Mapping[str, str | PathLike | None]) -> nib.Nifti1Image:
    """Run the bundle's ``inference.json`` on the files in ``arguments``, whose other entries are its settings."""
    roles = (*SEQUENCES, BRAIN_MASK)
    given: dict[str, Any] = {name: value for name, value in arguments.items() if value is not None}
    for name in given.keys() - {*roles, *_SETTINGS}:
        raise TypeError(f"segment() has no argument '{name}'.{nearest(name, (*roles, *_SETTINGS))}")
    case = Case("case", Path.cwd(), files={role: Source(Path(given[role])) for role in roles if role in given})
    parser = ConfigParser()
    parser.read_config(Path(bundle_root) / "configs" / "inference.json")
    # The writer is made but never run, so nothing is written.
    parser.update({"cases": [], "output_dir": ".", **{name: given[name] for name in _SETTINGS if name in given}})
    try:
        evaluator, writer = parser.get_parsed_content("evaluator"), parser.get_parsed_content("writer")
    except RuntimeError as error:
        raise input_error_behind(error) or error from None
    (prediction,) = evaluator.predictions(apply_steps(parser.get_parsed_content("preprocessing"), case))
    for warning in prediction["scan"].warnings + ([] if prediction["pred"].any() else ["The mask is empty."]):
        warnings.warn(warning, stacklevel=3)
    return mask_image(prediction, writer.scheme)
