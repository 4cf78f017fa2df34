"""A training run's folder: whose it is, and its checkpoint."""

import re
import shutil
from collections.abc import Mapping
from typing import Any

from glioma_common.errors import InputError
from glioma_common.prediction.model import save_model
from glioma_common.storage.files import read_json, read_tensors, require_format, write_json, write_tensors
from glioma_common.storage.lock import FolderLock
from glioma_common.storage.paths import as_path
from glioma_common.storage.ranks import first_rank_only
from torch import Tensor

RUN_FORMAT = 2
CHECKPOINT_FORMAT = 1
# These change where and how fast a run goes, not what it learns. Data counts by its content, not by its path.
_FREE_KEYS = {"bundle_root", "output_dir", "cache_dir", "device", "num_workers", "compile", "run_name", "initialize"}
_FREE_KEYS |= {"dataset_dir", "val_dataset_dir", "previous_dir", "pretrained_dir", "finalize", "run", "training"}
_FREE_KEYS |= {"tensorboard", "imports", "review_dir", "series_roles", "series_descriptions", "patient_dates"}


class RunFolder:
    """The folder that training writes to.

    Args:
        output_dir: the folder.
        bundle_root: the bundle's own folder, which training never writes into.
        cache_dir: where preprocessed cases go and stay. By default they go in the run's folder until it finishes.
    """

    def __init__(self, output_dir: object, bundle_root: object, cache_dir: object = None) -> None:
        self.path = as_path("output_dir", output_dir)
        if self.path.resolve().is_relative_to(as_path("bundle_root", bundle_root).resolve()):
            raise InputError(f"--output_dir: {self.path} is inside the bundle's folder. Choose one outside it.")
        self.cache_dir = self.path / "preprocessed_cache" if cache_dir is None else as_path("cache_dir", cache_dir)
        self._keeps_cache = cache_dir is not None
        self._lock = FolderLock(self.path)

    def refuse_other_run(self, settings: Mapping[str, Any], changed_settings: Mapping[str, Any]) -> None:
        """Raise unless the folder is free, or holds a run with these settings.

        Format 1 kept only the settings that differed from their defaults, which are ``changed_settings``.
        """
        if self.path.is_file():
            raise InputError(f"--output_dir: {self.path} is a file.")
        path = self.path / "run.json"
        if not path.exists():
            if held := [file.name for name in ("model.*", "checkpoint*.pt") for file in self.path.glob(name)]:
                raise InputError(f"{self.path} already holds {held[0]} of another run. Choose another --output_dir.")
            return
        saved = read_json(path)
        require_format(saved, RUN_FORMAT, path)
        before, now = saved["settings"], _binding(settings)
        if saved["format_version"] == 1:
            before, now = _without_wiring(before), _without_wiring(_binding(changed_settings))
        # The settings that users type come before those that follow from them.
        keys = sorted(before | now, key=lambda key: (key.count("#"), key))
        if changed := [key for key in keys if before.get(key) != now.get(key)]:
            details = "; ".join(_difference(key, before.get(key), now.get(key)) for key in changed[:5])
            raise InputError(
                f"{self.path} holds a run made with other settings ({details}). "
                "Repeat its command to resume it, or choose another --output_dir."
            )

    @first_rank_only
    def lock(self) -> None:
        self._lock.acquire()

    def unlock(self) -> None:
        self._lock.release()

    @first_rank_only
    def claim(self, settings: Mapping[str, Any], split: Mapping[str, list[str]]) -> None:
        if not (self.path / "run.json").exists():
            write_json(self.path / "split.json", split)
            write_json(self.path / "run.json", {"format_version": RUN_FORMAT, "settings": _binding(settings)})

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
    def remove_cache(self) -> None:
        """The cache holds patients' images, so it does not outlast the run unless the user chose its place."""
        if not self._keeps_cache:
            shutil.rmtree(self.cache_dir, ignore_errors=True)


def _binding(settings: Mapping[str, Any]) -> dict[str, Any]:
    kept = {key: value for key, value in settings.items() if key.split("#")[0] not in _FREE_KEYS}
    # The starting weights count by their hash. A run that resumes from the shipped ones no longer loads them.
    kept = {key: value for key, value in kept.items() if not key.endswith("#earlier")}
    return {key: list(value) if isinstance(value, tuple) else value for key, value in kept.items()}


def _without_wiring(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Format 1 also kept each reference to a nested part of the config, changed or not."""
    return {key: value for key, value in settings.items() if not re.search(r"@\w+(::|#)", str(value))}


def _difference(key: str, before: object, now: object) -> str:
    if isinstance(before, dict) and isinstance(now, dict):
        return f"the {key} differ, first in {next(n for n in sorted(before | now) if before.get(n) != now.get(n))}"
    before, now = ("the default" if value is None else value for value in (before, now))
    return f"{key} was {before}, and is now {now}"
