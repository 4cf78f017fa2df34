"""Reading a config as a whole. MONAI's runner gives a config no way to see itself."""

import inspect
import json
from collections.abc import Iterator, Mapping
from typing import Any, TypeVar

from glioma_common.errors import InputError
from glioma_common.prediction.networks import foreign_architecture
from monai.bundle import ConfigParser
from torch import nn

Caller = TypeVar("Caller")

# These steer the runner, and change no result.
_RUNNER_KEYS = ("_meta_", "run", "run_name", "initialize", "finalize")


def caller(kind: type[Caller]) -> Caller | None:
    """Return the nearest object of this kind whose method is waiting for the present call."""
    frame = inspect.currentframe()
    while frame and not isinstance(frame.f_locals.get("self"), kind):
        frame = frame.f_back
    return frame.f_locals["self"] if frame else None


def running_parser() -> ConfigParser:
    parser = caller(ConfigParser)
    if parser is None:
        raise RuntimeError("Only a config can call this.")
    return parser


def leaves(config: object, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each value with its full id. A list of plain values is one value."""
    if isinstance(config, list | tuple) and any(isinstance(item, dict) for item in config):
        config = dict(enumerate(config))
    if isinstance(config, dict):
        for key, value in config.items():
            if prefix or key != "_meta_":
                yield from leaves(value, f"{prefix}#{key}" if prefix else key)
    elif isinstance(config, str):
        yield prefix, config.replace("::", "#")  # the parser rewrites every # so
    else:
        yield prefix, json.loads(json.dumps(config, default=str))


def changes(defaults: Mapping[str, Any], config: Mapping[str, Any]) -> dict[str, Any]:
    """Return each value that differs from its default, by its full id. One that is gone is ``None``."""
    before, after = dict(leaves(defaults)), dict(leaves(config))
    return {key: after.get(key) for key in sorted(before | after) if before.get(key) != after.get(key)}


def resolved_config() -> dict[str, Any]:
    """Return every value of the running config by its id, with the result of each expression that gave a plain one."""
    parser = running_parser()
    values = {key: value for key, value in leaves(parser.get()) if key.split("#")[0] not in _RUNNER_KEYS}
    for key, value in values.items():
        if isinstance(value, str) and value.startswith("$"):
            result = parser.ref_resolver.resolved_content.get(parser.ref_resolver.normalize_id(key), value)
            values[key] = json.loads(json.dumps(result)) if _is_plain(result) else value
    return values


def describe_network(network: nn.Module, config_id: str = "network_def") -> dict[str, Any]:
    """Return the ``architecture`` by which ``model.json`` rebuilds the network that the config made."""
    if hasattr(network, "architecture"):
        return network.architecture  # type: ignore[return-value]
    component = running_parser().ref_resolver.items[config_id].get_config()
    if isinstance(component, dict):
        arguments = {name: value for name, value in component.items() if not name.startswith("_")}
        if _is_plain(arguments):
            return foreign_architecture(network, arguments)
    raise InputError(f"{config_id} must be a _target_ with numbers, text and lists, so that model.json can hold it.")


def _is_plain(value: object) -> bool:
    if isinstance(value, dict | list | tuple):
        return all(map(_is_plain, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str | int | float | None)
