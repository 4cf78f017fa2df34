"""``provenance.json``: what a study's results were made of."""

import platform
import sys
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

from glioma_common import __version__
from glioma_common.core.case import Case, role_of
from glioma_common.core.sequences import is_sequence
from glioma_common.prediction.model import Model
from glioma_common.prediction.networks import CLASS
from glioma_common.results.stored_case import StoredCase
from glioma_common.storage.files import content_hash, file_hash
from glioma_common.wording import counted

PROVENANCE_FORMAT = 1
RUN_KEYS = ("bundle", "version", "weights", "settings", "libraries")
_LIBRARIES = (
    *("monai", "torch", "ignite", "numpy", "scipy", "nibabel", "surface_distance", "openvino"),
    *("SimpleITK", "pydicom", "highdicom", "deepbet"),
)
_PACKAGE_NAMES = {"ignite": "pytorch-ignite", "surface_distance": "surface-distance"}
_PRIVATE_PLACES = {"dataset_dir", "output_dir", "review_dir", "prediction_dir", "series_roles", "patient_dates"}
# These change no case's result, or say where things are; what is there counts by its content.
_NO_PART_OF_A_RESULT = _PRIVATE_PLACES | {"model_dir", "bundle_root", "parts", "part", "location"}
_NO_PART_OF_A_RESULT |= {"series_choices", "cases", "inference_job", "check_job"}


def recipe_hash(models: Sequence[Model], config: Mapping[str, Any]) -> str:
    """Hash the weights, the release and the settings that a case's result depends on."""
    described = [[each.weights_sha256, each.description] for each in models]
    return content_hash([_of_results(config), __version__, described])


def shown_settings(settings: Mapping[str, Any], cases: Sequence[Case]) -> dict[str, Any]:
    """Leave the paths out if there are DICOM cases, since an export's folders are often named after patients."""
    hidden = _PRIVATE_PLACES if any(case.series for case in cases) else ()
    return {key: value for key, value in settings.items() if key not in hidden}


def _of_results(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if _NO_PART_OF_A_RESULT.isdisjoint(key.split("#"))}


def describe_run(bundle: str, models: Sequence[Model], settings: Mapping[str, Any]) -> dict[str, Any]:
    return {
        "bundle": bundle,
        "version": __version__,
        "weights": _describe_weights(models) if models else None,
        "settings": settings,
        "libraries": {"python": platform.python_version(), **_imported_versions()},
    }


def made_with(run: Mapping[str, Any], changed_settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return what each case keeps of the run that made it."""
    weights = run["weights"] and f"{run['bundle'].split('_')[1]}-{run['weights']['values_sha256'][:12]}"
    settings = {
        key: ",".join(map(str, value)) if isinstance(value, list) else value
        for key, value in sorted(_of_results(changed_settings).items())
        if key not in ("probabilities", "save_images")  # which only add files
    }
    return {"bundle": run["bundle"], "version": run["version"], "weights": weights, "settings": settings}


def describe_study(run: Mapping[str, Any], cases: Sequence[StoredCase]) -> dict[str, Any]:
    """Describe the latest ``run``, and what each case was made from and with."""
    return {
        "format_version": PROVENANCE_FORMAT,
        **dict.fromkeys(RUN_KEYS),
        **run,
        "finished": datetime.now(UTC).isoformat(timespec="seconds"),
        "inputs": {each.result.name: _used_inputs(each) for each in cases},
        "findings": {each.result.name: list(map(asdict, each.result.findings)) for each in cases},
        "made_with": {each.result.name: each.result.made_with for each in cases},
    }


def _used_inputs(stored: StoredCase) -> dict[str, Any]:
    """List a case's files by role. Series that were chosen here are listed as what they were finally used for."""
    files, used = stored.record.input_files, stored.result.given_as
    were_chosen_here = any(key != role_of(key) or "series_uid" in file for key, file in files.items())
    if not (were_chosen_here and used):
        return files
    drawn = {key: file for key, file in files.items() if not is_sequence(role_of(key))}
    return {sequence: files[key] for sequence, key in used.items() if key in files} | drawn


def _describe_weights(models: Sequence[Model]) -> dict[str, Any]:
    if len(models) > 1:
        together = content_hash([model.weights_sha256 for model in models])
        return {"members": [_describe_weights([model]) for model in models], "values_sha256": together}
    (model,) = models
    path = model.folder / "model.pt"
    hashes = {"sha256": file_hash(path), "values_sha256": model.weights_sha256}
    return {"path": path, **hashes, "network": model.architecture.get(CLASS), "origin": _origin(model)}


def _origin(model: Model) -> str:
    if (model.folder.parent / "configs" / "metadata.json").is_file() and model.folder.name == "models":
        return "as shipped with the bundle"
    tuning, cases = model.description.get("fine_tuning"), model.description.get("training", {}).get("cases")
    if tuning and tuning.get("best_epoch") == 0:
        return "unchanged by fine-tuning"
    return f"{'fine-tuned' if tuning else 'trained'} on {counted(cases, 'exam')}" if cases else ""


def _imported_versions() -> dict[str, str]:
    """Ask the modules themselves, since the installed packages' records may be of other copies."""
    modules = {_PACKAGE_NAMES.get(name, name): sys.modules.get(name) for name in _LIBRARIES}
    return {name: str(getattr(module, "__version__", 0) or version(name)) for name, module in modules.items() if module}
