"""Finding the brain in a head, with deepbet (Fisch et al., Computers in Biology and Medicine 179:108845, 2024)."""

import threading
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from glioma_common.core.morphology import fill_holes, largest_piece
from glioma_common.core.volume import Volume
from torch import Tensor, nn

_LOCK = threading.Lock()  # the extractor keeps state, and two at once would double the memory

Run = Callable[[nn.Module, Tensor], Tensor]


class BrainFinder:
    """Maps a head to the mask of its brain, or to ``None`` if it has none.

    Args:
        runtime: runs a network on an input, on the CPU. By default that is plain PyTorch.
    """

    def __init__(self, runtime: Run = nn.Module.__call__) -> None:
        self.runtime = runtime

    def __call__(self, head: Volume) -> Volume | None:
        with _LOCK:
            try:
                inside = self._extractor.run_model(np.ascontiguousarray(head.values)) > 0.5
            except (AssertionError, ValueError):  # how it says that it found nothing
                return None
        mask = replace(head, values=inside).cropped()
        return mask and replace(mask, values=fill_holes(largest_piece(mask.values))).cropped()

    @cached_property
    def _extractor(self) -> Any:
        from deepbet import BrainExtraction  # a stripped case never needs it
        from deepbet.utils import DATA_PATH

        # On Windows, PyTorch cannot open a path with letters such as ü. The CPU gives the same mask on every machine.
        folder = Path(DATA_PATH) / "models"
        with (folder / "model.pt").open("rb") as fine, (folder / "bbox_model.pt").open("rb") as coarse:
            extractor = BrainExtraction(no_gpu=True, model_path=fine, bbox_model_path=coarse)
        extractor.model = _InRuntime(extractor.model, self.runtime)
        extractor.bbox_model = _InRuntime(extractor.bbox_model, self.runtime)
        return extractor


class _InRuntime(nn.Module):
    def __init__(self, network: nn.Module, runtime: Run) -> None:
        super().__init__()
        self.network, self.runtime = network.to(memory_format=torch.channels_last_3d), runtime  # type: ignore[call-overload]

    def forward(self, head: Tensor) -> Tensor:
        return self.runtime(self.network, head)
