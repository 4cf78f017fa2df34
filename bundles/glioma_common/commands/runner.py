"""What every run id does first under ``python -m monai.bundle run``."""

import gc
import sys
from collections.abc import Mapping
from pathlib import Path
from types import TracebackType
from typing import Any

from glioma_common.commands.allocator import keep_freed_memory
from glioma_common.commands.configs import changes, running_parser
from glioma_common.commands.keys import read_flags, refuse_unread_keys
from glioma_common.commands.recipes import follow_stored_recipe
from glioma_common.errors import InputError, input_error_behind
from monai.bundle import ConfigParser


def prepare_command(config_file: str, overlay_file: str | None = None) -> dict[str, Any]:
    """Check the running config against the bundle's own, before anything is built from it.

    Args:
        config_file: the bundle's config.
        overlay_file: the bundle's config that runs on top of that one, if any.

    Returns:
        Every value that the user's options and overlays changed, by its full id.
    """
    _own_the_process()
    parser, defaults = running_parser(), ConfigParser.load_config_file(config_file)
    if overlay_file:
        defaults = _on_top_of(defaults, ConfigParser.load_config_file(overlay_file))
    refuse_unread_keys(parser.get(), defaults)
    read_flags(parser, defaults)
    if "training" in defaults:
        defaults = follow_stored_recipe(parser, defaults, Path(config_file).parent)
    return changes(defaults, parser.get())


def run_on_top_of(config_file: str, run_id: str) -> Any:
    """Run ``run_id`` with the running config as an overlay on ``config_file``, which it could not name by itself."""
    _own_the_process()
    base, overlay = ConfigParser.load_config_file(config_file), running_parser().get()
    if "train" in overlay:  # given after train.json, as in the zoo; the network is the stored model's all the same
        training = ConfigParser.load_config_file(Path(config_file).with_name("train.json")).keys() - base.keys()
        training -= {"review_dir"}  # which evaluation reads too
        overlay = {key: value for key, value in overlay.items() if key not in {*training, "network_def"}}
    return ConfigParser(_on_top_of(base, overlay)).get_parsed_content(run_id)


def _on_top_of(base: Mapping[str, Any], overlay: Mapping[str, Any]) -> dict[str, Any]:
    return _merged(base, {key: value for key, value in overlay.items() if key not in ("run", "check", "evaluation")})


def _merged(base: Any, overlay: Any) -> Any:
    """A part with its own ``_target_`` replaces the base's. One without adds to it, and lists go by index."""
    if isinstance(base, dict) and isinstance(overlay, dict) and "_target_" not in overlay:
        return base | {key: _merged(base.get(key), value) for key, value in overlay.items()}
    if isinstance(base, list) and isinstance(overlay, list) and any(map(_is_addition, overlay)):
        if any(map(_is_addition, overlay[len(base) :])):
            raise InputError("The overlay's list has more items than the one that it changes. Write each one out.")
        return [*map(_merged, base, overlay), *base[len(overlay) :], *overlay[len(base) :]]
    return base if overlay == {} else overlay


def _is_addition(item: object) -> bool:
    return isinstance(item, dict) and "_target_" not in item


def _own_the_process() -> None:
    if getattr(sys.modules["__main__"].__spec__, "name", None) == "monai.bundle.__main__":
        sys.excepthook = _print_input_error
        keep_freed_memory()
        gc.freeze()  # what MONAI has imported lasts, and need not be searched for garbage


def _print_input_error(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
    if cause := input_error_behind(error):
        print(f"\nError: {cause}", file=sys.stderr)
    else:
        sys.__excepthook__(kind, error, traceback)
