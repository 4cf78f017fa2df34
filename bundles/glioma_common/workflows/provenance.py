"""``provenance.json``: what a run's results were made of."""

import platform
import sys
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

from glioma_common import __version__
from glioma_common.core.result import CaseResult
from glioma_common.prediction.model import Model
from glioma_common.storage.files import content_hash, file_hash

PROVENANCE_FORMAT = 1
_LIBRARIES = (
    *("monai", "torch", "ignite", "numpy", "scipy", "nibabel", "surface_distance", "openvino"),
    *("SimpleITK", "pydicom", "highdicom", "deepbet"),
)
_PACKAGE_NAMES = {"ignite": "pytorch-ignite", "surface_distance": "surface-distance"}


def describe_run(
    bundle: str,
    models: Sequence[Model],
    settings: Mapping[str, Any],
    inputs: Mapping[str, Any],
    results: Sequence[CaseResult],
) -> dict[str, Any]:
    return {
        "format_version": PROVENANCE_FORMAT,
        "bundle": bundle,
        "version": __version__,
        "finished": datetime.now(UTC).isoformat(timespec="seconds"),
        "weights": _describe_weights(models) if models else None,
        "settings": settings,
        "libraries": {"python": platform.python_version(), **_imported_versions()},
        "inputs": dict(sorted(inputs.items())),
        "findings": {result.name: [asdict(finding) for finding in result.findings] for result in results},
    }


def _describe_weights(models: Sequence[Model]) -> dict[str, Any]:
    if len(models) > 1:
        together = content_hash([model.weights_sha256 for model in models])
        return {"members": [_describe_weights([model]) for model in models], "values_sha256": together}
    (model,) = models
    path = model.folder / "model.pt"
    return {"path": path, "sha256": file_hash(path), "values_sha256": model.weights_sha256}


def _imported_versions() -> dict[str, str]:
    """Ask the modules themselves, since the installed packages' records may be of other copies."""
    modules = {_PACKAGE_NAMES.get(name, name): sys.modules.get(name) for name in _LIBRARIES}
    return {name: str(getattr(module, "__version__", 0) or version(name)) for name, module in modules.items() if module}
