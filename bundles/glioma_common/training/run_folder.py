"""A training run's folder: whose it is, and its checkpoint."""

import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from glioma_common import __version__
from glioma_common.errors import InputError
from glioma_common.prediction.model import UNFINISHED, save_model
from glioma_common.storage.files import read_json, read_tensors, require_format, write_json, write_tensors, write_text
from glioma_common.storage.migrations import upgrade_run
from glioma_common.storage.paths import as_path
from glioma_common.storage.ranks import first_rank_only
from torch import Tensor

RUN_FORMAT = 3
CHECKPOINT_FORMAT = 1


class RunFolder:
    """The folder that training writes to.

    Args:
        bundle_root: the bundle's own folder, which training never writes into.
        cache_dir: where preprocessed cases go and stay. By default they go in the run's folder until it finishes.
    """

    def __init__(self, output_dir: object, bundle_root: object, cache_dir: object = None) -> None:
        self.path = as_path("output_dir", output_dir)
        if self.path.resolve().is_relative_to(as_path("bundle_root", bundle_root).resolve()):
            raise InputError(f"--output_dir: {self.path} is inside the bundle's folder. Choose one outside it.")
        self.cache_dir = self.path / "preprocessed_cache" if cache_dir is None else as_path("cache_dir", cache_dir)
        self._keeps_cache = cache_dir is not None

    def refuse_other_run(self, inputs: Mapping[str, Any]) -> None:
        """Raise unless the folder is free, or holds a run with these inputs."""
        if self.path.is_file():
            raise InputError(f"--output_dir: {self.path} is a file.")
        if run := read_run(self.path):
            refuse_differences(self.path, run["inputs"], inputs)
        elif held := [file.name for name in ("model.*", "checkpoint*.pt") for file in self.path.glob(name)]:
            raise InputError(f"{self.path} already holds {held[0]} of another run. Choose another --output_dir.")

    @first_rank_only
    def claim(self, recipe: Mapping[str, Any], inputs: Mapping[str, Any], split: Mapping[str, list[str]]) -> None:
        if not (self.path / "run.json").exists():
            write_text(self.path / UNFINISHED, "This training has not finished. Repeat its command to resume it.\n")
            write_json(self.path / "split.json", split)
            stamp = {"format_version": RUN_FORMAT, "written_by": __version__}
            write_json(self.path / "run.json", {**stamp, "recipe": recipe, "inputs": inputs})

    @first_rank_only
    def save_checkpoint(self, state: Mapping[str, Any]) -> None:
        write_tensors(self.path / "checkpoint.pt", {"format_version": CHECKPOINT_FORMAT, **state})

    @first_rank_only
    def save_model(self, weights: Mapping[str, Tensor], description: Mapping[str, Any]) -> None:
        save_model(self.path, weights, description)

    def load_checkpoint(self) -> dict[str, Any] | None:
        path = self.path / "checkpoint.pt"
        if not path.exists():
            return None
        state = read_tensors(path)
        require_format(state, CHECKPOINT_FORMAT, path)
        return state

    @first_rank_only
    def finish(self) -> None:
        (self.path / UNFINISHED).unlink(missing_ok=True)
        # The cache holds patients' images, so it does not outlast the run unless the user chose its place.
        if not self._keeps_cache:
            shutil.rmtree(self.cache_dir, ignore_errors=True)


def read_run(folder: Path) -> dict[str, Any] | None:
    """Return the folder's ``run.json`` in today's form, if it has one."""
    if not (path := folder / "run.json").is_file():
        return None
    run = read_json(path)
    require_format(run, RUN_FORMAT, path)
    return upgrade_run(run)


def refuse_differences(folder: Path, before: Mapping[str, Any], now: Mapping[str, Any]) -> None:
    # The settings that users type come before those that follow from them.
    if found := sorted(_differences(before, now), key=lambda text: text.count("#")):
        raise InputError(
            f"{folder} holds a run made with other settings ({'; '.join(found[:5])}). "
            "Repeat its command to resume it, or choose another --output_dir."
        )


def _differences(before: Mapping[str, Any], now: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    for key in sorted({*before, *now}):
        old, new = (list(value) if isinstance(value, tuple) else value for value in (before.get(key), now.get(key)))
        if old == new:
            continue
        if key.endswith(" cases"):
            name, _ = min(before[key].items() ^ now[key].items())
            yield f"the {key} differ, first in {name}"
        elif key == "starting weights":
            yield "it began with other starting weights" if old else "it began with no starting weights"
        elif isinstance(old, dict | None) and isinstance(new, dict | None):
            yield from _differences(old or {}, new or {}, f"{prefix}{key}#")
        else:
            old, new = ("the default" if value is None else value for value in (old, new))
            yield f"{prefix}{key} was {old}, and is now {new}"
