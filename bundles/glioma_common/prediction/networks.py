"""The ``architecture`` of a ``model.json``: the arguments of the bundle's own network, or any other network's class."""

from collections.abc import Mapping
from pydoc import locate
from typing import Any

from glioma_common.errors import InputError
from monai.utils import instantiate
from torch import nn

CLASS, ARGUMENTS = "class", "arguments"


def foreign_architecture(network: nn.Module, arguments: Mapping[str, Any]) -> dict[str, Any]:
    return {CLASS: f"{type(network).__module__}.{type(network).__qualname__}", ARGUMENTS: dict(arguments)}


def build_network(network_class: str, architecture: Mapping[str, Any], **overrides: Any) -> nn.Module:
    """Build the network that ``architecture`` describes, which is a ``network_class`` unless it names another."""
    if CLASS not in architecture:
        return instantiate(network_class, "default", **{**architecture, **overrides})
    # A model folder may come from a stranger, so it cannot have just anything called.
    found = locate(architecture[CLASS])
    if not isinstance(found, type) or not issubclass(found, nn.Module):
        raise InputError(
            f"model.json names the network {architecture[CLASS]}, which is not an installed network class."
        )
    return found(**{**architecture[ARGUMENTS], **overrides})
