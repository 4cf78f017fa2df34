"""The bundles that are installed."""

from importlib.util import find_spec
from pathlib import Path

from glioma_common.errors import InputError
from glioma_common.storage.paths import bundle_folder

PACKAGES = {"brats_graph_segmentation": "glioma_graph", "brats_hypergraph_segmentation": "glioma_hypergraph"}


def locate_bundle(name: str) -> tuple[Path, Path]:
    """Return a bundle's package and its folder, without importing it."""
    spec = find_spec(PACKAGES[name])
    if spec is None or spec.origin is None:
        raise InputError(f"The package {PACKAGES[name]} is not installed.")
    return Path(spec.origin).parent, Path(bundle_folder(spec.origin))
