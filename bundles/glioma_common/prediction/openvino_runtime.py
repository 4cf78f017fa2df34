"""Running a module with OpenVINO, with no telemetry."""

import inspect
import sys
import threading
import warnings
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from glioma_common.errors import InputError
from glioma_common.prediction.model import weights_hash
from glioma_common.storage.files import atomic, content_hash, file_hash
from platformdirs import user_cache_path
from torch import Tensor, nn

# OpenVINO reports home as it is imported. Without this module it uses a silent stub, and touches no file to opt out.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]

import openvino as ov  # noqa: E402

# One for the life of the process. The CPU plugin lends its signal stack to the thread that loads it, so if another
# thread unloaded it, the next Ctrl-C or ending child would crash Python.
_CORE = ov.Core()
_CONVERTING = threading.Lock()  # the skull stripper runs in another thread than the segmenter


def _is_feature_map(shape: torch.Size | list[int]) -> bool:
    return len(shape) > 3 and shape[1] >= 8


class ChannelsLastPorts(nn.Module):
    """Takes and gives feature maps with channels last, as OpenVINO holds them, which saves reordering at each end."""

    def __init__(self, module: nn.Module, moved_inputs: list[bool]) -> None:
        super().__init__()
        self.module, self.moved_inputs = module, moved_inputs

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        pairs = zip(inputs, self.moved_inputs, strict=True)
        outputs = self.module(
            *(value.permute(0, -1, *range(1, value.ndim - 1)) if moved else value for value, moved in pairs)
        )
        if isinstance(outputs, Tensor):
            return (outputs,)
        return tuple(value.permute(0, *range(2, value.ndim), 1) for value in outputs)


class OpenVinoModule:
    """A module that maps tensors to logits or to a list of feature maps. A batch's samples run side by side.

    It is converted on first use, for which an empty batch is enough. Its weights must not change afterwards.
    """

    def __init__(self, module: nn.Module) -> None:
        self.module = module
        self._compiled: dict[tuple, tuple[Any, list[Any]]] = {}  # by the inputs' shapes, with a request for each sample

    def __call__(self, *inputs: Tensor) -> Tensor | list[Tensor]:
        return self.start(*inputs)()

    def start(self, *inputs: Tensor) -> Callable[[], Tensor | list[Tensor]]:
        """Begin to run in OpenVINO's own threads. Return a function that waits for the result."""
        moved = [_is_feature_map(value.shape) for value in inputs]
        ports = [
            (value.movedim(1, -1) if move else value).contiguous() for value, move in zip(inputs, moved, strict=True)
        ]
        shapes, count = tuple(tuple(port.shape[1:]) for port in ports), len(ports[0])
        if shapes not in self._compiled:
            self._compiled[shapes] = (
                self._compile([ports[0].new_zeros(1, *shape) for shape in shapes], moved, count),
                [],
            )
        compiled, requests = self._compiled[shapes]
        requests += [compiled.create_infer_request() for _ in range(count - len(requests))]
        outputs = [torch.empty(count, *list(port.shape)[1:]) for port in compiled.outputs]
        for request in requests:
            request.wait()  # in case an error kept the last caller from waiting
        self._in_use = ports, outputs  # OpenVINO works in their memory, even if nobody waits
        for sample, request in enumerate(requests[:count]):
            for bind, values in ((request.set_input_tensor, ports), (request.set_output_tensor, outputs)):
                for index, value in enumerate(values):
                    bind(index, ov.Tensor(value[sample : sample + 1].numpy(), shared_memory=True))
            request.start_async()

        def result() -> Tensor | list[Tensor]:
            for request in requests[:count]:
                request.wait()
            return outputs[0] if len(outputs) == 1 else [value.movedim(-1, 1) for value in outputs]

        return result

    def _compile(self, example: list[Tensor], moved: list[bool], batch_size: int) -> Any:
        threads = torch.get_num_threads()
        streams = min(threads, batch_size or 1)
        options = {
            "INFERENCE_PRECISION_HINT": "f32",  # the default is bfloat16 or float16 on ARM and on newer Xeons
            "INFERENCE_NUM_THREADS": threads,
            "NUM_STREAMS": streams,
            "ENABLE_CPU_PINNING": False,  # the threads that read and write share these cores
        }
        return _CORE.compile_model(self._converted(example, moved), "CPU", options)

    def _converted(self, example: list[Tensor], moved: list[bool]) -> Any:
        """Converting takes seconds, so the result is kept under a hash of all that it depends on."""
        shapes = [list(value.shape) for value in example]
        parts = [(type(part).__qualname__, _plain_settings(part)) for part in self.module.modules()]
        # A module's class may call functions from the files beside its own.
        packages = {Path(inspect.getfile(kind)).parent for kind in {type(self), *map(type, self.module.modules())}}
        code = sorted(file_hash(file) for package in packages for file in package.glob("*.py"))
        key = content_hash([weights_hash(self.module.state_dict()), parts, code, shapes, ov.get_version()])
        path = user_cache_path("glioma-bundles", appauthor=False) / f"{key[:32]}.xml"
        with suppress(OSError, RuntimeError):  # a full disk may have cut it off
            if path.exists() and path.with_suffix(".bin").exists():
                return _CORE.read_model(path)
        with _CONVERTING, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of tracing, about shapes that are fixed here anyway
            if isinstance(self.module, torch.jit.ScriptModule):  # tracing would run it three times, for nothing
                model = ov.convert_model(self.module, input=shapes)
            else:
                wrapped = ChannelsLastPorts(self.module, moved).eval()
                model = ov.convert_model(wrapped, example_input=tuple(example), input=shapes)
        with suppress(OSError, RuntimeError, InputError):  # the cache only saves time
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)  # the weights may be private
            with atomic(path) as graph, atomic(path.with_suffix(".bin")) as weights:
                ov.serialize(model, graph, weights)
        return model


def _plain_settings(module: nn.Module) -> dict[str, Any]:
    return {name: value for name, value in vars(module).items() if isinstance(value, int | float | str | tuple | list)}
