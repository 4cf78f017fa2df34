"""The bundles that are installed."""

from importlib.util import find_spec
from pathlib import Path

from glioma_common.errors import InputError
from glioma_common.storage.files import read_json
from glioma_common.storage.paths import bundle_folder, existing_path

PACKAGES = {"brats_graph_segmentation": "glioma_graph", "brats_hypergraph_segmentation": "glioma_hypergraph"}


def locate_bundle(name: str) -> tuple[Path, Path]:
    """Return a bundle's package and its folder, without importing it."""
    spec = find_spec(PACKAGES[name])
    if spec is None or spec.origin is None:
        raise InputError(f"The package {PACKAGES[name]} is not installed.")
    return Path(spec.origin).parent, Path(bundle_folder(spec.origin))


def bundle_of(model_dir: Path) -> str:
    """Return the name of the bundle that a model belongs to."""
    path = existing_path("model_dir", model_dir) / "model.json"
    if (name := read_json(path).get("bundle")) not in PACKAGES:
        raise InputError(f"{path} does not describe a model of the graph bundle or of the hypergraph bundle.")
    return name
