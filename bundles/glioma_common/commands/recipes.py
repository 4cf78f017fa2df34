"""Training's defaults follow what is stored: the run that is resumed, or the weights that it starts from."""

import copy
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from glioma_common.commands.configs import changes
from glioma_common.prediction.model import Model
from glioma_common.prediction.networks import CLASS
from glioma_common.storage.files import read_json
from glioma_common.storage.paths import as_path
from monai.bundle import ConfigParser

logger = logging.getLogger(__name__)


def follow_stored_recipe(parser: ConfigParser, defaults: dict[str, Any], configs: Path) -> dict[str, Any]:
    """Change the values that the user left alone, and return the defaults that then hold."""
    folder = as_path("output_dir", parser.get_parsed_content("output_dir"))
    run = read_json(folder / "run.json") if (folder / "run.json").is_file() else {}
    start_key = "previous" if "previous" in defaults else "pretrained"
    changed, start = changes(defaults, parser.get()), parser.get_parsed_content(start_key)
    if run.get("format_version") == 1:
        logger.info("%s began with release 0.1, and keeps that release's recipe.", folder)
        recipe = ConfigParser.load_config_file(configs / "stored" / "run_format_1.yaml")
        later = recipe.pop("added_later")
        for key, value in (recipe | later).items():
            if (key in later or key not in changed) and _same_component(parser, defaults, key):
                parser[key] = run["settings"].get(key, value)
        released = ConfigParser(copy.deepcopy(defaults))
        released.update(recipe | later)
        defaults = released.get()
    elif start and _same_component(parser, defaults, "network_def#") and CLASS not in start.architecture:
        _take_architecture(parser, start, changed)
    if (
        start
        and start.folder.resolve() == (configs.parent / "models").resolve()
        and (folder / "checkpoint.pt").exists()
    ):
        # A release may have replaced the shipped weights since. The checkpoint has all that is needed of them.
        loader = "starting_network" if "starting_network" in defaults else "network"
        parser.update({f"{loader}#earlier": None, "training#earlier": None})
        parser["training#settings#starting weights"] = run.get("settings", {}).get("starting weights")
    parser.parse()
    return defaults


def _same_component(parser: ConfigParser, defaults: Mapping[str, Any], key: str) -> bool:
    """Tell whether ``key`` is still an argument of the component that it is one of by default."""
    if "#" not in key:
        return True
    target = f"{key.rpartition('#')[0]}#_target_"
    return target in parser and parser[target] == ConfigParser(defaults)[target]


def _take_architecture(parser: ConfigParser, start: Model, changed: Mapping[str, Any]) -> None:
    network = parser["network_def"]
    for name in network.keys() - start.architecture.keys() - {"_target_"}:
        del network[name]  # the weights are older than this argument
    values = {key: getattr(start, key) for key in ("spacing", "window", "second_look", "cleanup")}
    for name, value in start.architecture.items():
        values[name if network.get(name) == f"@{name}" else f"network_def#{name}"] = value
    own = {*changed, *("cleanup" for key in changed if key.startswith("cleanup#"))}
    parser.update({key: value for key, value in values.items() if key not in own})
