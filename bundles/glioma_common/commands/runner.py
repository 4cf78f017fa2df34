"""The one entry point of every run id: check the user's settings, then build the job from them and run it."""

import copy
import gc
import sys
from collections.abc import Callable, Collection
from functools import cached_property
from itertools import permutations
from pathlib import Path
from types import TracebackType
from typing import Any

from glioma_common.commands.configs import (
    apply_overlay,
    as_json,
    is_plain,
    is_wiring,
    is_within,
    on_top_of_inference,
    overlay_between,
    resolved_values,
)
from glioma_common.commands.keys import read_flags, read_paths, refuse_unread_keys
from glioma_common.commands.owners import find_owner
from glioma_common.commands.process import tune_process
from glioma_common.errors import InputError, input_error_behind
from glioma_common.prediction.networks import foreign_architecture
from glioma_common.progress import working_on
from glioma_common.results.record import is_study
from glioma_common.results.store import ResultStore
from glioma_common.storage.paths import as_path
from glioma_common.workflows.upgrade import open_study
from monai.bundle import ConfigParser, ConfigWorkflow
from torch import nn


class Command:
    """Runs a job of the config that it is part of, for which it finds that config's parser.

    Args:
        config_file: the bundle's file, of which the running config is a copy with the user's changes.
        built: returns the parts that have been built so far, which MONAI gives an expression as ``__local_refs``.
    """

    def __init__(self, config_file: str, built: Callable[[], dict]) -> None:
        self.config_file, self._built = Path(config_file), built

    @cached_property
    def _parser(self) -> ConfigParser:
        built = self._built()
        parser = find_owner(ConfigParser, lambda own: own["ref_resolver"].resolved_content is built)
        if parser is None:
            raise RuntimeError("Only a ConfigParser can run this config.")
        return parser

    def run(self, job: str, overlay: str | None = None) -> None:
        parser = self._parser
        workflow = find_owner(ConfigWorkflow, lambda own: own.get("parser") is parser)
        steps = (workflow.init_id, workflow.run_id, workflow.final_id) if workflow else ()
        if _is_monais_command_line():
            sys.excepthook = _print_input_error
            tune_process()
            gc.freeze()  # what MONAI has imported lasts, and need not be searched for garbage
        run_job(parser, self.config_file, job, overlay, steps)

    def describe_network(self, network: nn.Module) -> dict[str, Any]:
        """Return the ``architecture`` by which ``model.json`` rebuilds the config's ``network_def``."""
        if hasattr(network, "architecture"):
            return network.architecture  # type: ignore[return-value]
        component = self._parser.ref_resolver.items["network_def"].get_config()  # with its references filled in
        if isinstance(component, dict):
            arguments = {name: value for name, value in component.items() if not name.startswith("_")}
            if is_plain(arguments):
                return foreign_architecture(network, arguments)
        raise InputError(
            "network_def must be a _target_ with only numbers, text and lists, for model.json to store it."
        )


def run_job(
    parser: ConfigParser, config_file: Path, job: str, overlay: str | None = None, steps: Collection[str] = ()
) -> None:
    """Run a job of a config. Nothing is built before the settings are checked, so their order does not matter.

    Args:
        parser: holds ``config_file`` with the user's options and overlays.
        config_file: the bundle's own config, which has the defaults.
        job: the id of the function to call.
        overlay: the id of an overlay that this run id needs.
        steps: further ids that MONAI's runner reads.
    """
    defaults = ConfigParser.load_config_file(config_file)
    if job not in defaults:
        parser, defaults = _whole_evaluation(parser, defaults, config_file.parent)
    refuse_unread_keys(parser.get(), defaults, steps)
    read_flags(parser, defaults)
    read_paths(parser, defaults, from_command_line=_is_monais_command_line())
    _use_studies(parser, defaults)
    if "training_job" in defaults:
        from glioma_common.commands import recipes  # imports the training code, which other jobs do not need

        recipes.follow_stored_settings(parser, defaults, config_file.parent.parent)
    changes = overlay_between(defaults, parser.get())
    if overlay:
        apply_overlay(parser, {id: value for id, value in copy.deepcopy(parser[overlay]).items() if id not in changes})
    changes = as_json(changes)
    with working_on("Finding the cases"):
        call = parser.get_parsed_content(job)
    if job == "training_job":
        recipe = recipes.recipe_of(parser, changes)
        recipes.refuse_unfit_folder(parser, recipe)
        call(recipe=recipe)
    elif job == "inference_job":
        call(changed_settings=changes, config=resolved_values(parser))
    else:
        call()


def _use_studies(parser: ConfigParser, defaults: dict[str, Any]) -> None:
    """To train or evaluate, a study folder gives both the images and the reviewed masks, under either key."""
    keys = ("dataset_dir", "review_dir", "val_dataset_dir")
    given = {
        key: parser.get_parsed_content(key) if is_wiring(parser[key]) else parser[key]
        for key in keys
        if key in defaults
    }
    studies = {key: path for key in given if given[key] is not None and is_study(path := as_path(key, given[key]))}
    for path in studies.values():
        open_study(ResultStore(path))
    for key, other in permutations(keys[:2]):
        if key in studies and other in given and given[other] is None:
            parser[other] = studies[key]


def _whole_evaluation(parser: ConfigParser, own: dict[str, Any], configs: Path) -> tuple[ConfigParser, dict]:
    """Give ``inference.json`` the keys of ``evaluate.json``, and the changes that the user made to that file."""
    defaults = on_top_of_inference(own, configs)
    unused = []
    if "train" in parser:  # given after train.json, as in the zoo; the network is the stored model's all the same
        training = ConfigParser.load_config_file(configs / "train.json")
        unused = ["network_def", "check_job", *training.keys() - defaults.keys()]
    changes, whole = overlay_between(own, parser.get()), ConfigParser(copy.deepcopy(defaults))
    apply_overlay(whole, {id: copy.deepcopy(value) for id, value in changes.items() if not is_within(id, *unused)})
    return whole, defaults


def _is_monais_command_line() -> bool:
    return getattr(sys.modules["__main__"].__spec__, "name", None) == "monai.bundle.__main__"


def _print_input_error(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
    if cause := input_error_behind(error):
        print(f"\nError: {cause}", file=sys.stderr)
    else:
        sys.__excepthook__(kind, error, traceback)
