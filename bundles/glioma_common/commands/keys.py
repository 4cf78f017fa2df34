"""Refusing keys that nothing reads. MONAI's runner merges any ``--key`` into a config without a word."""

import inspect
import json
import re
from collections.abc import Collection, Mapping
from difflib import get_close_matches
from pydoc import locate
from typing import Any

from glioma_common.commands.configs import caller
from glioma_common.errors import InputError
from monai.bundle import ConfigParser, ConfigWorkflow
from monai.bundle.utils import DEFAULT_MLFLOW_SETTINGS

RUN_IDS = ("run", "check", "inference", "evaluation", "measurement", "training")
_TRACKING: Any = DEFAULT_MLFLOW_SETTINGS
# The runner, its tracking or MONAI's applications set these, and read them themselves.
_MONAI_KEYS = {"_meta_", "_desc_", "imports", "initialize", "finalize", "run_name", *_TRACKING["configs"]}
# Each config has one of these. Ignoring another would start from the wrong weights, or from none.
_WEIGHTS_KEYS = {"model_dir", "pretrained_dir", "previous_dir"}
_FLAGS = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}


def refuse_unread_keys(config: Mapping[str, Any], defaults: Mapping[str, Any]) -> None:
    workflow = caller(ConfigWorkflow)
    steps = (workflow.init_id, workflow.run_id, workflow.final_id) if workflow else ()
    references = re.findall(r"[@%]([\w#:]+)", json.dumps(config, default=str))
    read = {reference.replace("::", "#") for reference in references} | {*_MONAI_KEYS, *RUN_IDS, *steps}
    _check_section(config, defaults, "", read)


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
        elif not any(_overlap(name, reference) for reference in read) and prefix in ("", "train#", "validate#"):
            public = [known for known, default in defaults.items() if prefix or _is_setting(known, default)]
            public = [known for known in public if not known.startswith("_")]
            same_purpose = _WEIGHTS_KEYS.intersection(public) if key in _WEIGHTS_KEYS else ()
            raise _no_such_key(key, prefix, same_purpose or public)


def _is_setting(key: str, default: object) -> bool:
    """Tell the keys that users type from the config's wiring."""
    return key in ("device", "output_dir", "model_dir") or not re.search(r"[@$]|_target_|^brats_", str(default))


def _overlap(name: str, reference: str) -> bool:
    return f"{reference}#".startswith(f"{name}#")


def _check_argument(target: object, key: str, prefix: str) -> None:
    component = locate(target) if isinstance(target, str) and target.startswith("glioma_") else None
    if callable(component) and not key.startswith("_"):
        parameters = inspect.signature(component).parameters
        if key not in parameters and all(part.kind != part.VAR_KEYWORD for part in parameters.values()):
            raise _no_such_key(key, prefix, parameters)


def _no_such_key(key: str, prefix: str, valid: Collection[str]) -> InputError:
    message = f"This command has no key --{prefix}{key}."
    if len(valid) == 1 or get_close_matches(key.lower(), valid, cutoff=0.7):
        return InputError(f"{message} Did you mean --{prefix}{get_close_matches(key.lower(), valid, 1, 0)[0]}?")
    by_likeness = get_close_matches(key.lower(), valid, n=max(len(valid), 1), cutoff=0)
    return InputError(
        f"{message} Its keys are, nearest first: {', '.join(f'--{prefix}{name}' for name in by_likeness)}."
    )


def read_flags(parser: ConfigParser, defaults: Mapping[str, Any]) -> None:
    """The runner passes ``--key false`` as text, which Python would take as true."""
    for key, default in defaults.items():
        if (isinstance(default, bool) or key == "amp") and not isinstance(parser.get(key), bool | None):
            value = parser.get_parsed_content(key)
            if str(value).lower() not in _FLAGS:
                raise InputError(f"--{key} must be true or false, not '{value}'.")
            parser.get()[key] = parser.ref_resolver.resolved_content[key] = _FLAGS[str(value).lower()]
