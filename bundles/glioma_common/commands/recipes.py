"""A training run's recipe, and how it follows the run that is resumed or the weights that it starts from."""

import logging
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from glioma_common import __version__
from glioma_common.commands.configs import RUNNER_KEYS, is_wiring, is_within, leaves, overlay_between, resolved_values
from glioma_common.commands.keys import tracking_keys
from glioma_common.errors import InputError
from glioma_common.prediction.model import Model
from glioma_common.prediction.networks import CLASS
from glioma_common.storage.migrations import earlier_defaults
from glioma_common.storage.paths import as_path
from glioma_common.training.run_folder import read_run, refuse_differences
from monai.bundle import ConfigParser

logger = logging.getLogger(__name__)

# The parts whose numbers decide what a run learns: their names in run.json, and their ids in train.json.
_PARTS = {
    "network": "network_def",
    "loss": "loss",
    "optimizer": "optimizer",
    "schedule": "schedule",
    "augmentation": "train#augmentation#transforms",
    "batches": "train#batches",
    "replay_memory": "train#memory",
    "handlers": "train#handlers",
    "trainer": "train#trainer",
    "cleanup": "cleanup",
    "fusion_rules": "fusion_rules",
}
# These change where and how fast a run goes. Data, weights and stages count by their content, among the run's inputs.
_FREE_KEYS = (
    *("bundle_name", "bundle_root", "output_dir", "cache_dir", "device", "num_workers", "compile", "tensorboard"),
    *("dataset_dir", "val_dataset_dir", "review_dir", "series_roles", "series_descriptions", "patient_dates"),
    *("previous_dir", "pretrained_dir", "stages", *RUNNER_KEYS, *tracking_keys()),
    "skip_checks",  # so that a run can go on past a check that is newer than it
)
_MODEL_SETTINGS = (
    *("spacing", "window", "second_look", "narrow_second_look", "spare_voxels", "skip_slices"),
    *("trim_faded_edge", "cleanup", "fusion_rules"),
)


def recipe_of(parser: ConfigParser, changes: Mapping[str, Any]) -> dict[str, Any]:
    """Return the settings, the numbers of the named parts, and whatever else the user changed."""
    recipe: dict[str, Any] = {}
    others = {}
    for id, value in resolved_values(parser).items():
        name = next((name for name, part in _PARTS.items() if id.startswith(f"{part}#")), None)
        if _is_in_recipe(id, value) and "#" not in id:
            recipe[id] = value
        elif _is_in_recipe(id, value) and name:
            recipe.setdefault(name, {})[id.removeprefix(f"{_PARTS[name]}#")] = value
        elif is_within(id, *changes) and not is_within(id, *_FREE_KEYS):
            others[id] = value
    return recipe | {"other_changes": others}


def _is_in_recipe(id: str, value: object) -> bool:
    return not (is_wiring(value) or is_within(id, *_FREE_KEYS) or id.endswith(("_mode_", "_desc_", "_requires_")))


def _settings_in(recipe: Mapping[str, Any]) -> dict[str, Any]:
    """Return a recipe's values by their ids in today's config."""
    by_id = {_PARTS.get(name, name): value for name, value in recipe.items() if name != "other_changes"}
    return dict(leaves(recipe["other_changes"] | by_id))


def refuse_unfit_folder(parser: ConfigParser, recipe: Mapping[str, Any]) -> None:
    """Raise if the output folder holds the starting weights, or a run with another recipe.

    An earlier release's recipe is checked as it is followed.
    """
    folder = as_path("output_dir", parser.get_parsed_content("output_dir"))
    start = parser.get_parsed_content("training_job#earlier")
    if start and folder.resolve().is_relative_to(start.folder.resolve()):
        raise InputError(f"--output_dir must lie outside {start.folder}, so that the starting weights are not changed.")
    if (run := read_run(folder)) and run["written_by"] == __version__:
        _refuse_changes(folder, parser, _settings_in(run["recipe"]), _settings_in(recipe))


def _refuse_changes(folder: Path, parser: ConfigParser, before: Mapping[str, Any], now: Mapping[str, Any]) -> None:
    """Name the changed keys as they are typed, and not the values that the config computes from them."""
    changed = [id for id in {*before, *now} if before.get(id) != now.get(id)]
    computed = [id for id, value in leaves(parser.get()) if is_wiring(value)]
    typed = [id for id in changed if not is_within(id, *computed)] or changed
    refuse_differences(folder, *({f"--{id}": each.get(id) for id in typed} for each in (before, now)))


def follow_stored_settings(parser: ConfigParser, defaults: dict[str, Any], bundle_root: Path) -> None:
    """Take each value that the user did not give from the run that is resumed, or else from the starting weights."""
    folder = as_path("output_dir", parser.get_parsed_content("output_dir"))
    run, changes = read_run(folder), overlay_between(defaults, parser.get())
    start_key, loader = ("previous", "starting_network") if "previous" in defaults else ("pretrained", "network")
    start = parser.get_parsed_content(start_key)
    if run and run["written_by"] != __version__:
        logger.info(
            "%s was started with release %s, so it goes on with that release's settings.", folder, run["written_by"]
        )
        refuse_differences(folder, {"bundle": run["inputs"]["bundle"]}, {"bundle": defaults["bundle_name"]})
        _follow_earlier_release(parser, ConfigParser(defaults), changes, run, folder)
        is_shipped = start and start.folder.resolve() == (bundle_root / "models").resolve()
        if is_shipped and run["inputs"]["starting weights"] and (folder / "checkpoint.pt").exists():
            # A release may have replaced the shipped weights since. The checkpoint has all that is needed of them.
            parser.update({f"{loader}#earlier": None, "training_job#earlier": None})
            parser["training_job#inputs#starting weights"] = run["inputs"]["starting weights"]
            return
    is_own_network = _target(parser, "network_def#") == defaults["network_def"]["_target_"]
    if start and CLASS not in start.architecture and is_own_network:
        _, lacking = earlier_defaults(defaults["bundle_name"], start.description.get("written_by", ""))
        parser.update(_not_given(settings_of_model(start, parser.get()), changes.keys() - lacking))


def settings_of_model(model: Model, config: Mapping[str, Any]) -> dict[str, Any]:
    """Return the overlay that fits ``train.json``, given as ``config``, to a model of the bundle's own network."""
    settings = {key: getattr(model, key) for key in _MODEL_SETTINGS if key in config}
    for name, value in model.architecture.items():
        settings[name if config["network_def"].get(name) == f"@{name}" else f"network_def#{name}"] = value
    return settings


def _follow_earlier_release(
    parser: ConfigParser, defaults: ConfigParser, changes: Mapping[str, Any], run: Mapping[str, Any], folder: Path
) -> None:
    """Take that release's defaults and the run's own settings, and refuse any change that contradicts them."""
    released, lacking = earlier_defaults(run["inputs"]["bundle"], run["written_by"])
    stored = {
        id: value
        for id, value in _settings_in(run["recipe"]).items()
        if _is_in_recipe(id, value)
        and (id in parser or is_within(id, *_PARTS.values()))  # the rest belonged to wiring that is gone
    }
    changes = {id: value for id, value in changes.items() if id not in lacking}
    for id, value in _not_given(released, changes).items():
        if _target(parser, id) == _target(defaults, id):
            parser.set(value, id)
    for id, value in _not_given(stored, changes).items():
        target = stored.get(f"{id.rpartition('#')[0]}#_target_", _target(defaults, id))
        has_place = target or id in parser or is_within(id, "cleanup")
        if has_place and _target(parser, id) == target and not id.endswith("_target_"):
            parser.set(value, id)
    now = dict(leaves(parser.get()))
    before = dict(leaves(defaults.get())) | dict(leaves(released)) | run["recipe"]["other_changes"] | stored
    changed = {id for id, value in now.items() if _is_in_recipe(id, value) and is_within(id, *changes)}
    changed |= {id for id, value in changes.items() if str(value).startswith("$") and _is_in_recipe(id, None)}
    for id in stored:
        if is_wiring(now.get(id)) and not id.endswith("_target_"):  # its result was stored
            now |= leaves(parser.get_parsed_content(id), id)
    _refuse_changes(folder, parser, *({id: each.get(id) for id in changed | stored.keys()} for each in (before, now)))


def _not_given(settings: Mapping[str, Any], changed: Collection[str]) -> dict[str, Any]:
    replaced = [id for id in changed if not id.startswith("+")]
    return {
        id: value
        for id, value in settings.items()
        if not is_within(id, *replaced) and not any(is_within(each, id) for each in replaced)
    }


def _target(parser: ConfigParser, id: str) -> object:
    """Return the class that ``id`` is an argument of, if it is one."""
    return parser.get(f"{id.rpartition('#')[0]}#_target_") if "#" in id else None
