"""Which files make an exported bundle."""

import json
import shutil
import tempfile
from pathlib import Path

import yaml
from glioma_common.commands.bundles import PACKAGES, bundle_of, locate_bundle
from glioma_common.commands.export.describe import fit_metadata, fit_training_config, write_own_card
from glioma_common.errors import InputError
from glioma_common.prediction.model import Model, save_model
from glioma_common.prediction.networks import CLASS
from glioma_common.progress import progress
from glioma_common.storage.files import atomic, file_hash, read_json, write_text


def export_bundles(
    folder: Path, *, model_dir: Path | None = None, as_zip: bool = False, weights_url: str | None = None
) -> list[Path]:
    """Write both bundles with their shipped weights or, given ``model_dir``, that run's bundle with its weights.

    With ``weights_url``, the folders are for a pull request to the model zoo: the weights to host lie beside them.
    """
    if weights_url is not None and not weights_url.startswith(("https://", "http://")):
        raise InputError("--weights_url must start with https://.")
    if weights_url and as_zip:
        raise InputError("--weights_url writes folders, so it cannot be used with --zip.")
    names = list(PACKAGES) if model_dir is None else [bundle_of(model_dir)]
    version = {name: read_json(locate_bundle(name)[1] / "configs" / "metadata.json")["version"] for name in names}
    targets = {name: folder / (f"{name}_v{version[name]}.zip" if as_zip else name) for name in names}
    hosted = {name: folder / f"{name}_v{version[name]}.pt" for name in names if weights_url}
    for target in (*targets.values(), *hosted.values()):
        if target.exists():
            raise InputError(f"{target} exists already. Remove it, or choose another folder.")
    folder.mkdir(parents=True, exist_ok=True)
    for name, target in progress(targets.items(), "Exporting", "bundle"):
        with tempfile.TemporaryDirectory(dir=folder, prefix=".partial-") as staging:
            _assemble(name, Path(staging) / name, model_dir)
            if weights_url:
                _move_weights_out(Path(staging) / name, hosted[name], weights_url)
            if as_zip:
                with atomic(target) as partial:
                    shutil.make_archive(str(partial.with_suffix("")), "zip", staging, name)
            else:
                (Path(staging) / name).rename(target)
    return [*targets.values(), *hosted.values()]


def _assemble(name: str, target: Path, model_dir: Path | None) -> None:
    package, source = locate_bundle(name)
    model = Model(model_dir or source / "models", name)
    if other := model.architecture.get(CLASS):
        raise InputError(f"--model_dir: {model.folder} holds a {other}, which the model card does not describe.")
    # Files are picked by kind, so that nothing a user left in these folders can travel with them.
    for tree, patterns in (
        (package, ["**/*.py"]),
        (Path(__file__).parents[2], ["**/*.py", "**/*.jinja", "report/**/*.css", "report/**/*.js"]),
        (Path(__file__).parents[2], ["checks/classifier.weights"]),
        (source / "configs", ["metadata.json", "train.json", "inference.json", "evaluate.json", "*.conf"]),
        (source / "configs", ["*.yaml", "ablations/*.yaml"]),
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
        fit_metadata(target, model)
        write_own_card(target, model)
    for path in target.rglob("*.json"):  # as the zoo's hook formats them
        write_text(path, json.dumps(read_json(path), indent=4) + "\n")


def _move_weights_out(bundle: Path, hosted: Path, url: str) -> None:
    """The zoo's repository takes no file over 1 MB, and downloads those that ``large_files.yml`` lists."""
    (bundle / "models" / "model.pt").rename(hosted)
    entry = {"path": "models/model.pt", "url": f"{url.rstrip('/')}/{hosted.name}"}
    entry |= {"hash_val": file_hash(hosted), "hash_type": "sha256"}
    write_text(bundle / "large_files.yml", yaml.safe_dump({"large_files": [entry]}, sort_keys=False))
