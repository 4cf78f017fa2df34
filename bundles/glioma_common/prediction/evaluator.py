"""The engine that goes through cases, for validation, inference and evaluation alike."""

import logging
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import torch
from monai.data import Dataset
from monai.engines import IterationEvents, SupervisedEvaluator
from monai.transforms import Compose
from torch import nn

from glioma_common.cases.case import Case
from glioma_common.cases.listed import as_case
from glioma_common.errors import InputError
from glioma_common.prediction.inferer import SubsetInferer
from glioma_common.sequences import Subset, subsets_of

logger = logging.getLogger(__name__)


def apply_steps(transform: Callable | None, data: Any) -> Any:
    """Apply a transform. ``Compose`` itself would bury a message for the user under a log of its own."""
    for step in transform.transforms if isinstance(transform, Compose) else filter(None, [transform]):
        data = step(data)
    return data


def explain(error: Exception) -> str:
    """Return an error's message for the user. One that no input explains is also logged in full."""
    if isinstance(error, InputError):
        return str(error)
    logger.error("Unexpected error", exc_info=error)
    return f"{type(error).__name__}: {error}"


class CaseDataset(Dataset):
    """Cases, or datalist entries, and their preprocessing. A case that cannot be read gives an ``error``."""

    def __init__(self, data: Sequence[Case | Mapping[str, Any]], transform: Callable | None = None) -> None:
        self.cases = [as_case(entry) for entry in data]
        super().__init__(self.cases, transform)

    def _transform(self, index: int) -> dict[str, Any]:
        case = self.cases[index]
        try:
            return {**self._prepare(case), "case": case}
        except Exception as error:  # one bad case costs no other
            return {"case": case, "error": explain(error)}

    def _prepare(self, case: Case) -> dict[str, Any]:
        return apply_steps(self.transform, case)


class CaseLoader:
    """Yields a dataset's cases, or those at ``indices``, reading the next in a thread while this one is in use."""

    def __init__(self, dataset: CaseDataset, indices: Sequence[int] | None = None) -> None:
        self.dataset = dataset
        self.indices = range(len(dataset)) if indices is None else indices

    def __len__(self) -> int:
        return len(self.indices)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        with ThreadPoolExecutor(1) as reader:
            ahead: deque[Future] = deque()
            for index in self.indices:
                ahead.append(reader.submit(self.dataset.__getitem__, index))
                if len(ahead) > 1:
                    yield ahead.popleft().result()
            while ahead:
                yield ahead.popleft().result()


class CaseEvaluator(SupervisedEvaluator):
    """Predicts one case an iteration, from one or more subsets of its sequences.

    ``MODEL_COMPLETED`` fires for each subset, with ``state.output`` holding the case's data, its ``subset`` and what
    ``postprocessing`` made. At ``ITERATION_COMPLETED``, the output has ``error`` if the case failed.

    Args:
        device: where the network runs.
        val_data_loader: the cases.
        network: the network.
        inferer: the bundle's inferer.
        postprocessing: from ``probabilities`` to ``pred``.
        all_subsets: predict every subset of a case's sequences, not only all of them together.
        val_handlers: what receives the results.
        amp: mixed precision; by default on a GPU only.
        predictions: yields a case's predictions in the network's stead.
    """

    inferer: SubsetInferer

    def __init__(
        self,
        device: torch.device,
        val_data_loader: CaseLoader,
        network: nn.Module,
        inferer: SubsetInferer,
        postprocessing: Callable,
        *,
        all_subsets: bool = False,
        val_handlers: Sequence | None = None,
        amp: bool | None = None,
        predictions: Callable[[dict[str, Any]], Iterator[dict[str, Any]]] | None = None,
    ) -> None:
        self.cases = val_data_loader
        self.postprocess = postprocessing
        self.predictions = predictions or self._predict
        self.choose_subsets: Callable[[Subset], list[Subset]] = subsets_of if all_subsets else lambda every: [every]
        amp = torch.device(device).type == "cuda" if amp is None else amp
        super().__init__(
            device, val_data_loader, network, inferer=inferer, val_handlers=val_handlers, amp=amp, decollate=False
        )

    def run_on(self, indices: Sequence[int]) -> None:
        """Run on these cases of the dataset only."""
        self.cases.indices = indices
        self.state.epoch_length = len(indices)
        if indices:
            self.run()

    def _iteration(self, engine: SupervisedEvaluator, batchdata: dict[str, Any]) -> dict[str, Any]:
        outcome: dict[str, Any] = {key: batchdata[key] for key in ("case", "scan", "error") if key in batchdata}
        try:
            for prediction in () if "error" in outcome else self.predictions(batchdata):
                self.state.output = prediction
                self.fire_event(IterationEvents.MODEL_COMPLETED)
        except Exception as error:  # one bad case costs no other
            outcome["error"] = explain(error)
        return outcome

    def _predict(self, data: dict[str, Any]) -> Iterator[dict[str, Any]]:
        subsets = self.choose_subsets(data["scan"].sequences)
        with self.mode(self.network), torch.autocast(self.state.device.type, enabled=self.amp):
            for subset, probabilities, box in self.inferer.predict(data["image"], self.network, subsets):
                if probabilities.sum().isnan():
                    raise InputError("The network's output is not finite.")
                found = {"probabilities": probabilities.float().cpu(), "probabilities_box": data["box"].locate(box)}
                with torch.autocast(self.state.device.type, enabled=False):
                    yield apply_steps(self.postprocess, {**data, **found, "subset": subset})
