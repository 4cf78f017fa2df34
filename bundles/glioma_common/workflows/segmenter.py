"""Segmenting from Python."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from glioma_common.cases import find_cases
from glioma_common.cases.dicom.chosen import SeriesAt
from glioma_common.checks import HeadMatcher
from glioma_common.core.case import BRAIN_MASK, Case, Source
from glioma_common.core.finding import WARNING, FindingCode
from glioma_common.core.result import CaseResult
from glioma_common.core.sequences import SEQUENCES
from glioma_common.errors import InputError, input_error_behind, nearest
from glioma_common.prepare.dataset import CaseDataset, CaseLoader
from glioma_common.prepare.prepared import FailedCase
from glioma_common.storage.paths import is_image
from glioma_common.workflows.engine import failed_result
from monai.bundle import ConfigParser
from nibabel import Nifti1Image
from nibabel.spatialimages import SpatialImage

Image = str | PathLike | SpatialImage

_SETTINGS = (
    *("model_dir", "device", "engine", "modalities", "channels", "output_labels", "skip_checks"),
    *("registration", "skull_strip", "trust_inputs", "series_roles", "series_descriptions", "patient_dates"),
)


class BundleSegmenter:
    """Loads a model once, and segments case after case by the bundle's ``inference.json``. It writes nothing.

    Args:
        model_dir: a training run's folder, or a list of several for an ensemble; by default the shipped weights.
        device: ``cpu``, ``cuda`` or ``cuda:N``; by default a GPU if there is one.
        settings: further keys, as on the command line. docs/interface.md lists them.
    """

    bundle_root: str

    def __init__(
        self, model_dir: str | PathLike | Sequence[str | PathLike] | None = None, device: object = None, **settings: Any
    ) -> None:
        _refuse_others(settings, _SETTINGS)
        settings |= {"model_dir": _as_paths(model_dir), "device": device}
        parser = ConfigParser()
        parser.read_config(Path(self.bundle_root) / "configs" / "inference.json")
        given = {key: value for key, value in settings.items() if value is not None}
        parser.update({"handlers": [], "save_images": "never", **given})
        try:
            self._engine, self._preprocessing = map(parser.get_parsed_content, ("evaluator", "preprocessing"))
            self._extras = parser.get_parsed_content("extras")
        except RuntimeError as error:
            raise input_error_behind(error) or error from None
        self._reading = {key: settings[key] for key in settings.keys() & {"channels", "series_roles", "patient_dates"}}

    def __call__(self, **images: Image | None) -> CaseResult:
        """Segment one case: any of ``flair``, ``t1``, ``t1c``, ``t2`` and ``brain_mask``, as paths or nibabel images.

        An extra sequence goes by the name that the model learnt it under. A DICOM series is given by its
        folder, or by one of its files.

        Raises:
            InputError: if the case cannot be segmented.
        """
        _refuse_others(images, (*self._extras.channels, BRAIN_MASK))
        files = {role: _source(role, image) for role, image in images.items() if image is not None}
        result = next(self._results([Case("case", Path.cwd(), files=files)]))
        if result.status == "failed":
            error = result.findings[0]
            raise InputError(error.message, error.file, FindingCode[error.code.upper()])
        return result

    def cohort(self, dataset_dir: str | PathLike) -> Iterator[CaseResult]:
        """Segment each case in a folder or list. One that fails has the status ``failed``, and the rest go on."""
        return self._results(find_cases(dataset_dir, **self._reading, extras=self._extras, same_head=HeadMatcher()))

    def _results(self, cases: list[Case]) -> Iterator[CaseResult]:
        for prepared in CaseLoader(CaseDataset(cases, self._preprocessing)):
            done = self._engine.process(prepared)
            yield failed_result(done.case, done.error) if isinstance(done, FailedCase) else done.result


def segment_once(segmenter: type[BundleSegmenter], arguments: Mapping[str, Any]) -> Nifti1Image:
    """Return the mask of the images in ``arguments``, whose other entries are settings, and warn of each doubt."""
    if "model_dir" not in arguments:  # only a user's model can know more than the four
        _refuse_others(arguments, (*SEQUENCES, BRAIN_MASK, *_SETTINGS))
    settings = {name: value for name, value in arguments.items() if name in _SETTINGS}
    result = segmenter(**settings)(**{name: value for name, value in arguments.items() if name not in _SETTINGS})
    for finding in result.findings:
        if finding.severity == WARNING:
            warnings.warn(finding.message, stacklevel=3)
    assert result.mask is not None
    return result.mask


def _as_paths(folders: str | PathLike | Sequence[str | PathLike] | None) -> Path | list[Path] | None:
    """As text, a path that starts with $ or @ would be read by the config's parser as an expression."""
    if isinstance(folders, str | PathLike):
        return Path(folders)
    return None if folders is None else [Path(folder) for folder in folders]


def _source(role: str, image: Image) -> Source:
    if isinstance(image, SpatialImage):
        return Source(Path(f"the {role} image"), content=image)
    if not isinstance(image, str | PathLike):
        raise TypeError(f"{role} must be a path or a nibabel image, which has an affine, not a {type(image).__name__}.")
    path = Path(image).expanduser()
    if is_image(path) or not path.exists():
        return Source(path)
    series = SeriesAt()(path, role, "The case")
    return Source(series.name, content=series)


def _refuse_others(arguments: Mapping[str, Any], valid: tuple[str, ...]) -> None:
    for name in arguments.keys() - valid:
        raise TypeError(f"There is no argument '{name}'.{nearest(name, valid)}")
