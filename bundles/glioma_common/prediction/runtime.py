"""The engine that runs a network's parts: PyTorch, or on a CPU the faster OpenVINO."""

import logging
import math
import os
import sys
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from importlib.util import find_spec
from typing import Any

import torch
from glioma_common.errors import InputError, one_of
from torch import Tensor, nn

logger = logging.getLogger(__name__)

LARGE_WINDOW = 1_000_000  # voxels, beyond which OpenVINO takes three times PyTorch's memory


def channels_last(network: nn.Module) -> nn.Module:
    """Store the convolutions' weights channels-last, which their outputs then follow."""
    for module in network.modules():
        if isinstance(module, nn.Conv3d | nn.ConvTranspose3d):
            module.to(memory_format=torch.channels_last_3d)  # type: ignore[call-overload]
        elif isinstance(module, nn.Conv2d | nn.ConvTranspose2d):
            module.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    return network


class Runtime:
    """Runs each module as ``prepare`` made it on first use. By default that is in plain PyTorch."""

    def __init__(self, prepare: Callable[[nn.Module], Callable] = channels_last, name: str = "pytorch") -> None:
        self.prepare, self.name = prepare, name
        self._ready: dict[nn.Module, Callable] = {}

    def __call__(self, module: nn.Module, *inputs: Any) -> Any:
        return self._prepared(module)(*inputs)

    def side_by_side(self, calls: Iterable[tuple[nn.Module, Tensor]]) -> list[Any]:
        """Run different modules, each on its input. OpenVINO runs them all at once, which leaves no core waiting."""
        ready = [(self._prepared(module), value) for module, value in calls]
        started = [each.start(value) if hasattr(each, "start") else partial(each, value) for each, value in ready]
        return [result() for result in started]

    def _prepared(self, module: nn.Module) -> Callable:
        if module not in self._ready:
            has_weights = next(module.parameters(), None) is not None
            self._ready[module] = self.prepare(module) if has_weights else module
        return self._ready[module]


def choose_runtime(
    engine: object, device: torch.device | str, compile: bool = False, window: Sequence[int] = ()
) -> Runtime:
    """Return the named engine; ``auto`` is OpenVINO on a CPU where it is installed, unless the ``window`` is large."""
    engine = one_of("engine", engine, ("auto", "openvino", "pytorch"))
    obstacle = None
    if torch.device(device).type != "cpu" or compile:
        obstacle = "it is for --device cpu without --compile"
    elif find_spec("openvino") is None:
        obstacle = "the openvino package is not installed"
    elif sys.modules.get("openvino_telemetry") is not None:
        obstacle = "this process has already loaded it with its telemetry on"
    if engine == "openvino" and obstacle:
        raise InputError(f"--engine openvino cannot be used: {obstacle}.")
    if engine == "pytorch" or obstacle or (engine == "auto" and math.prod(window) > LARGE_WINDOW):
        return Runtime(lambda module: torch.compile(channels_last(module))) if compile else Runtime()
    return Runtime(_in_openvino, "openvino")


def _in_openvino(module: nn.Module) -> Callable:
    from glioma_common.prediction.openvino_runtime import OpenVinoModule  # optional, and slow to import

    return OpenVinoModule(module)


def choose_device(device: object = None) -> torch.device:
    """Return the named device, or else this process's GPU if there is one."""
    if device is None:
        return torch.device(f"cuda:{os.environ.get('LOCAL_RANK', 0)}" if torch.cuda.is_available() else "cpu")
    try:
        chosen = torch.device(str(device))
    except RuntimeError as error:
        raise InputError(f"--device cannot be '{device}'. Give cpu, cuda, cuda:N or mps.") from error
    if chosen.type == "cuda" and (chosen.index or 0) >= torch.cuda.device_count():
        raise InputError(f"--device is {device}, but PyTorch sees {torch.cuda.device_count()} GPUs. Try --device cpu.")
    if chosen.type == "mps":
        if not torch.backends.mps.is_available():
            raise InputError("--device is mps, but this PyTorch has no Apple GPU. Try --device cpu.")
        logger.warning("--device mps is untested. Compare a case with --device cpu before you rely on it.")
    return chosen
