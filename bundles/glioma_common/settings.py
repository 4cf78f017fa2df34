"""Settings as users type them for ``python -m monai.bundle run``."""

import inspect
import json
import os
import re
import sys
from collections.abc import Iterator
from difflib import get_close_matches
from itertools import pairwise
from pathlib import Path
from types import TracebackType
from typing import Any

import torch
from fire.parser import DefaultParseValue
from monai.bundle import ConfigParser, ConfigWorkflow

from glioma_common.allocator import keep_freed_memory
from glioma_common.errors import InputError, nearest

# Each config has one of these. Ignoring another would start from the wrong weights, or from none.
_WEIGHTS_KEYS = {"model_dir", "pretrained_dir", "previous_dir"}


def as_path(key: str, value: object) -> Path:
    """Read the setting ``key`` as a path."""
    if value is None or isinstance(value, bool) or value == "":
        raise InputError(f"Give --{key}.")
    # The runner reads 2024_01 as a number, a,b as a tuple and a#2 as a; the command line still has the text.
    arguments = [part for text in sys.argv for part in (text.split("=", 1) if text.startswith("--") else [text])]
    typed = (text for option, text in pairwise(arguments) if option.replace("-", "_") == f"__{key}")
    text = next((text for text in typed if DefaultParseValue(text) == value and text[0] not in "'\""), str(value))
    return Path(text).expanduser().absolute()


def existing_path(key: str, value: object) -> Path:
    path = as_path(key, value)
    if not path.exists():
        missing = next(part for part in (path, *path.parents) if part.parent.exists())
        siblings = [sibling.name for sibling in missing.parent.glob("*")]
        raise InputError(f"--{key}: {path} does not exist.{nearest(missing.name, siblings)}")
    return path


def at_least(key: str, value: object, least: int = 1) -> int:
    if not isinstance(value, int) or isinstance(value, bool) or value < least:
        raise InputError(f"--{key} must be a whole number, {least} or more, not '{value}'.")
    return value


def choose_device(device: object = None) -> torch.device:
    """Return the named device, or else this process's GPU if there is one."""
    if device is None:
        return torch.device(f"cuda:{os.environ.get('LOCAL_RANK', 0)}" if torch.cuda.is_available() else "cpu")
    try:
        chosen = torch.device(str(device))
    except RuntimeError as error:
        raise InputError(f"--device cannot be '{device}'. Give cpu, cuda or cuda:N.") from error
    if chosen.type == "cuda" and (chosen.index or 0) >= torch.cuda.device_count():
        raise InputError(f"--device is {device}, but PyTorch sees {torch.cuda.device_count()} GPUs. Try --device cpu.")
    return chosen


def prepare_command(config_file: str) -> dict[str, Any]:
    """Check the running workflow's keys against the bundle's own ``config_file``, and keep errors short.

    Returns:
        Every config value that the user's options and overlays changed, by its full id.
    """
    if getattr(sys.modules["__main__"].__spec__, "name", None) == "monai.bundle.__main__":
        sys.excepthook = _print_input_error
        keep_freed_memory()
    parser = _running_parser()
    if parser is None:
        return {}
    defaults = ConfigParser.load_config_file(config_file)
    config = {key: value for key, value in parser.get().items() if key != "_meta_"}
    _refuse_misspelt_keys(config, defaults)
    for key, default in defaults.items():
        # The runner passes --key false as text, which Python would take as true.
        if (isinstance(default, bool) or key == "amp") and not isinstance(config.get(key), bool | None):
            config[key] = parser.ref_resolver.resolved_content[key] = _as_flag(key, parser.get_parsed_content(key))
    before, after = dict(_leaves(defaults)), dict(_leaves(config))
    return {key: after.get(key) for key in sorted(before | after) if before.get(key) != after.get(key)}


def _running_parser() -> ConfigParser | None:
    # The runner gives a config no way to see itself.
    frame = inspect.currentframe()
    while frame and not isinstance(frame.f_locals.get("self"), ConfigWorkflow):
        frame = frame.f_back
    return frame.f_locals["self"].parser if frame else None


def _refuse_misspelt_keys(config: dict[str, Any], defaults: dict[str, Any]) -> None:
    referenced = set(re.findall(r"[@%](\w+)", json.dumps(config, default=str)))
    public = [key for key, value in defaults.items() if not isinstance(value, dict)]
    for key in sorted(config.keys() - defaults.keys() - referenced - {"imports", "initialize", "finalize", "run_name"}):
        same_purpose = list(_WEIGHTS_KEYS.intersection(public)) if key in _WEIGHTS_KEYS else []
        if matches := same_purpose or get_close_matches(key.lower(), public, n=1, cutoff=0.7):
            raise InputError(f"This command has no key --{key}. Did you mean --{matches[0]}?")


def _as_flag(key: str, value: object) -> bool:
    flags = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}
    if str(value).lower() not in flags:
        raise InputError(f"--{key} must be true or false, not '{value}'.")
    return flags[str(value).lower()]


def _leaves(config: object, prefix: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(config, list | tuple) and any(isinstance(item, dict) for item in config):
        config = dict(enumerate(config))
    if isinstance(config, dict):
        for key, value in config.items():
            yield from _leaves(value, f"{prefix}#{key}" if prefix else key)
    else:
        yield prefix, json.loads(json.dumps(config, default=str))


def input_error_behind(error: BaseException | None) -> InputError | None:
    """Find the user's fault under the errors that MONAI's config parser wraps around it."""
    while error is not None and not isinstance(error, InputError):
        error = error.__cause__
    return error


def _print_input_error(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
    if cause := input_error_behind(error):
        print(f"\nError: {cause}", file=sys.stderr)
    else:
        sys.__excepthook__(kind, error, traceback)
