"""Reading the keys that a user gave. MONAI's runner accepts any ``--key``, even a mistyped one."""

import inspect
import json
import re
from collections.abc import Collection, Mapping
from difflib import get_close_matches
from pathlib import Path
from pydoc import locate
from typing import TYPE_CHECKING, Any

from fire.parser import DefaultParseValue
from glioma_common.commands.configs import RUNNER_KEYS, is_wiring, is_within, leaves
from glioma_common.errors import InputError, true_or_false

if TYPE_CHECKING:  # a mistyped option should not wait for MONAI
    from monai.bundle import ConfigParser

# Settings whose default is an expression or a component, and not a plain value.
_COMPUTED_FLAGS = ("skip_slices", "trim_faded_edge", "cavity")
COMPUTED_SETTINGS = ("device", "output_dir", "model_dir", "small_window_share", *_COMPUTED_FLAGS)
_OTHER_FLAGS = ("amp", "location", *_COMPUTED_FLAGS)
# Each config has one of these. Ignoring another would start from the wrong weights, or from none.
_WEIGHTS_KEYS = {"model_dir", "pretrained_dir", "previous_dir"}


def tracking_keys() -> list[str]:
    """Return the keys that MONAI's experiment tracking sets, and reads itself."""
    from monai.bundle.utils import DEFAULT_MLFLOW_SETTINGS

    return list(DEFAULT_MLFLOW_SETTINGS["configs"])  # type: ignore[call-overload]


def refuse_unread_keys(config: Mapping[str, Any], defaults: Mapping[str, Any], steps: Collection[str]) -> None:
    """Refuse a key that is not in ``defaults``, and that neither the config nor the runner's ``steps`` read."""
    _check_section(config, defaults, "", {*_keys_read_in(json.dumps(config, default=str)), *tracking_keys(), *steps})


def refuse_mistyped_options(options: Mapping[str, Any], defaults: Mapping[str, Any], overlays: str = "") -> None:
    """Do the same for options with plain names, before there is a parser. ``overlays`` is the text of those files."""
    read = _keys_read_in(json.dumps([defaults, options], default=str) + overlays)
    _check_section(dict.fromkeys(filter(str.isidentifier, options)), defaults, "", read)


def _keys_read_in(config: str) -> set[str]:
    return {*RUNNER_KEYS, *(reference.replace("::", "#") for reference in re.findall(r"[@%]([\w#:]+)", config))}


def _check_section(section: Any, defaults: Any, prefix: str, read: set[str]) -> None:
    if isinstance(section, list) and isinstance(defaults, list):
        section, defaults = dict(enumerate(section)), dict(enumerate(defaults))
    if not isinstance(section, dict) or not isinstance(defaults, dict):
        return
    for key, value in section.items():
        name = f"{prefix}{key}"
        if key in defaults:
            _check_section(value, defaults[key], f"{name}#", read)
        elif "_target_" in section:
            _check_argument(section["_target_"], key, prefix)
        elif not any(is_within(reference, name) for reference in read) and prefix in ("", "train#", "validate#"):
            public = [known for known, default in defaults.items() if prefix or _is_setting(known, default)]
            public = [known for known in public if not known.startswith("_")]
            same_purpose = _WEIGHTS_KEYS.intersection(public) if key in _WEIGHTS_KEYS else ()
            raise _no_such_key(key, prefix, same_purpose or public)


def _is_setting(key: str, default: object) -> bool:
    """True for a key that users set, and false for one that connects the config's parts."""
    return key in COMPUTED_SETTINGS or not re.search(r"[@$]|_target_|^brats_", str(default))


def _check_argument(target: object, key: str, prefix: str) -> None:
    component = locate(target) if isinstance(target, str) and target.startswith("glioma_") else None
    if callable(component) and not key.startswith("_"):
        parameters = inspect.signature(getattr(component, "__self__", component)).parameters  # of_model passes them on
        if key not in parameters and all(part.kind != part.VAR_KEYWORD for part in parameters.values()):
            raise _no_such_key(key, prefix, parameters)


def _no_such_key(key: str, prefix: str, valid: Collection[str]) -> InputError:
    message = f"This command has no key --{prefix}{key}."
    if len(valid) == 1 or get_close_matches(key.lower(), valid, cutoff=0.7):
        return InputError(f"{message} Did you mean --{prefix}{get_close_matches(key.lower(), valid, 1, 0)[0]}?")
    return InputError(f"{message} Its keys are: {', '.join(f'--{prefix}{name}' for name in sorted(valid))}.")


def read_flags(parser: "ConfigParser", defaults: Mapping[str, Any]) -> None:
    """The runner passes ``--key false`` as text, which Python would take as true."""
    for key, default in defaults.items():
        value, is_flag = parser.get(key), isinstance(default, bool) or key in _OTHER_FLAGS
        if is_flag and not isinstance(value, bool | None) and value != default:
            parser[key] = true_or_false(key, parser.get_parsed_content(key) if is_wiring(value) else value)
    for id, value in dict(leaves(parser.get())).items():
        if "#" in id and value in ("true", "false"):  # a part's argument, whose default may be in its class
            parser[id] = value == "true"


def is_path_key(key: str) -> bool:
    return key.endswith("_dir") or key in ("series_roles", "patient_dates")


def read_paths(parser: "ConfigParser", defaults: Mapping[str, Any], from_command_line: bool) -> None:
    """The runner reads the names ``2024_01`` and ``1.10`` as numbers, ``a,b`` as a tuple and ``a#2`` as ``a``."""
    for key in filter(is_path_key, defaults):
        value = parser.get(key)
        is_number = type(value) in (int, float)
        is_word = from_command_line and isinstance(value, str) and value.isidentifier()
        if not (is_number or is_word or isinstance(value, tuple)):
            continue
        names = sorted(path.name for path in Path().iterdir() if repr(DefaultParseValue(path.name)) == repr(value))
        if len(names) > 1 or (is_number and not names):
            meant = " or ".join(f"./{name}" for name in names or [value])
            raise InputError(f"--{key}: MONAI's runner read this name as {value!r}. Put ./ before it, as in {meant}.")
        if names and names != [value]:
            parser[key] = Path(names[0])
