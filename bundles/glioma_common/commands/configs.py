"""A config as plain data: its values by id, and how it differs from another."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from glioma_common.errors import InputError
from glioma_common.storage.files import read_json

if TYPE_CHECKING:  # a mistyped option should not wait for MONAI
    from monai.bundle import ConfigParser

RUN_IDS = ("run", "check", "inference", "evaluation", "measurement", "training")
# These are for MONAI's runner, and change no result.
RUNNER_KEYS = ("_meta_", "_desc_", "imports", "initialize", "finalize", "run_name", *RUN_IDS)


def as_json(value: object) -> Any:
    """Return a copy in JSON's types. The parser rewrites every # as ::, which this undoes."""
    return json.loads(json.dumps(value, default=str).replace("::", "#"))


def is_plain(value: object) -> bool:
    if isinstance(value, dict | list | tuple):
        return all(map(is_plain, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str | int | float | None)


def is_wiring(value: object) -> bool:
    """True for a reference, an expression or one of this product's classes, and for a list that holds one."""
    if isinstance(value, list):
        return any(map(is_wiring, value))
    return isinstance(value, str) and value.startswith(("@", "$", "glioma_"))


def is_within(id: str, *parts: str) -> bool:
    """True if ``id`` is one of ``parts``, or lies inside one."""
    return f"{id.lstrip('+')}#".startswith(tuple(f"{part.lstrip('+')}#" for part in parts))


def leaves(config: object, id: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each value with its full id. A list of plain values is one value."""
    if isinstance(config, list | tuple) and any(isinstance(item, dict) for item in config):
        config = dict(enumerate(config))
    if isinstance(config, dict):
        for key, value in config.items():
            yield from leaves(value, f"{id}#{key}" if id else str(key))
    else:
        yield id, as_json(config)


def overlay_between(default: Any, config: Any, id: str = "") -> dict[str, Any]:
    """Return the overlay, in MONAI's language, that turns ``default`` into ``config``."""
    if id == "_meta_" or as_json(default) == as_json(config):
        return {}
    overlay: dict[str, Any] = {}
    if isinstance(default, dict) and isinstance(config, dict) and (not id or _extends(config, default)):
        for key, value in config.items():
            inner = f"{id}#{key}" if id else key
            overlay |= overlay_between(default.get(key, ...), value, inner)
    elif _is_list_of_parts(default) and isinstance(config, list) and len(config) >= len(default):
        for index, part in enumerate(default):
            overlay |= overlay_between(part, config[index], f"{id}#{index}")
        if added := config[len(default) :]:
            overlay[f"+{id}"] = added
    else:
        overlay[id] = config
    return overlay


def _extends(config: Mapping[str, Any], default: Mapping[str, Any]) -> bool:
    return config.keys() >= default.keys() and config.get("_target_") == default.get("_target_")


def _is_list_of_parts(value: object) -> bool:
    return isinstance(value, list) and any(isinstance(item, dict) for item in value)


def on_top_of_inference(evaluation: Mapping[str, Any], configs: Path) -> dict[str, Any]:
    """Return ``inference.json`` with the keys of ``evaluate.json``, whose empty parts replace nothing."""
    config = read_json(configs / "inference.json")
    return config | {key: own for key, own in evaluation.items() if key not in config or not isinstance(own, dict)}


def apply_overlay(parser: "ConfigParser", overlay: Mapping[str, Any]) -> None:
    from monai.bundle.utils import merge_kv

    for id, value in overlay.items():
        try:
            merge_kv(parser, id, value)
        except (KeyError, IndexError, ValueError, TypeError) as error:
            raise InputError(f"--{id} names no part of this command's config.") from error


def resolved_values(parser: "ConfigParser") -> dict[str, Any]:
    """Return every value by its id. An expression that has been run gives its result, if that is plain."""
    values = {id: value for id, value in leaves(parser.get()) if not is_within(id, *RUNNER_KEYS)}
    for id, value in values.items():
        if is_wiring(value):
            result = parser.ref_resolver.resolved_content.get(parser.ref_resolver.normalize_id(id), value)
            values[id] = as_json(result) if is_plain(result) else value
    return values
