"""Which files make an exported bundle."""

import hashlib
import logging
import shutil
import tempfile
from pathlib import Path

from glioma_common.commands.bundles import PACKAGES, bundle_of, locate_bundle
from glioma_common.commands.export.describe import fit_metadata, fit_training_config, write_own_card
from glioma_common.errors import InputError
from glioma_common.prediction.model import Model, save_model
from glioma_common.prediction.networks import CLASS
from glioma_common.storage.files import atomic, read_json, write_text

logger = logging.getLogger(__name__)

ZOO_FILE_LIMIT = 25_000_000


def export_bundles(folder: Path, *, model_dir: Path | None = None, as_zip: bool = False) -> list[Path]:
    """Write both bundles with their shipped weights or, given ``model_dir``, that run's bundle with its weights."""
    names = list(PACKAGES) if model_dir is None else [bundle_of(model_dir)]
    version = {name: read_json(locate_bundle(name)[1] / "configs" / "metadata.json")["version"] for name in names}
    targets = {name: folder / (f"{name}_v{version[name]}.zip" if as_zip else name) for name in names}
    for target in targets.values():
        if target.exists():
            raise InputError(f"{target} exists already. Remove it, or choose another folder.")
    folder.mkdir(parents=True, exist_ok=True)
    for name, target in targets.items():
        with tempfile.TemporaryDirectory(dir=folder, prefix=".partial-") as staging:
            _assemble(name, Path(staging) / name, model_dir)
            if as_zip:
                with atomic(target) as partial:
                    shutil.make_archive(str(partial.with_suffix("")), "zip", staging, name)
            else:
                (Path(staging) / name).rename(target)
    return list(targets.values())


def _assemble(name: str, target: Path, model_dir: Path | None) -> None:
    package, source = locate_bundle(name)
    model = Model(model_dir or source / "models", name)
    if other := model.architecture.get("baseline") or model.architecture.get(CLASS):
        raise InputError(f"--model_dir: {model.folder} holds a {other}, which the model card does not describe.")
    # Files are picked by kind, so that nothing a user left in these folders can travel with them.
    for tree, patterns in (
        (package, ["**/*.py"]),
        (Path(__file__).parents[2], ["**/*.py", "**/*.jinja", "report/*.css", "report/*.js"]),
        (Path(__file__).parents[2], ["checks/classifier.weights"]),
        (source / "configs", ["metadata.json", "train.json", "inference.json", "evaluate.json", "*.conf"]),
        (source / "configs", ["*.yaml", "ablations/*.yaml", "stored/*.yaml"]),
        (source / "docs", ["README.md", "data_license.txt"]),
    ):
        for path in (path for pattern in patterns for path in tree.glob(pattern)):
            copy = target / tree.name / path.relative_to(tree)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, copy)
    shutil.copyfile(source / "LICENSE", target / "LICENSE")
    if model_dir is None:
        (target / "models").mkdir()
        for file in ("model.pt", "model.json"):
            shutil.copyfile(model.folder / file, target / "models" / file)
    else:
        save_model(target / "models", model.weights, model.description)
        fit_training_config(target, model)
        fit_metadata(target, model, own_data=True)
        write_own_card(target, model)
    _list_large_weights(target)


def _list_large_weights(target: Path) -> None:
    weights = target / "models" / "model.pt"
    if weights.stat().st_size > ZOO_FILE_LIMIT:
        digest = hashlib.md5(weights.read_bytes(), usedforsecurity=False).hexdigest()
        entry = f'  - path: "models/model.pt"\n    url: ""\n    hash_val: "{digest}"\n    hash_type: "md5"\n'
        write_text(target / "large_files.yml", f"large_files:\n{entry}")
        logger.warning("model.pt is over the zoo's 25 MB. To submit it, host it and put its url in large_files.yml.")
