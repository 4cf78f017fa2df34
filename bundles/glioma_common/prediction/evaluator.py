"""The engine that goes through cases, for validation, inference and evaluation alike."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch
from glioma_common.core.geometry import grid_of, place
from glioma_common.core.sequences import Subset, subsets_of
from glioma_common.errors import InputError
from glioma_common.prediction.inferer import SubsetInferer, as_subset_inferer
from glioma_common.prediction.partial import predict_around_gaps
from glioma_common.prediction.postprocess import labels_of
from glioma_common.prepare.dataset import CaseLoader, apply_steps, failure
from monai.engines import IterationEvents, SupervisedEvaluator
from torch import nn

NOT_FINITE = "The network's output is not finite."


class CaseEvaluator(SupervisedEvaluator):
    """Predicts one case an iteration, from one or more subsets of its sequences.

    ``MODEL_COMPLETED`` fires for each subset, with ``state.output`` holding the case's data, its ``subset`` and, as
    ``pred``, the depths on the reference's grid. At ``ITERATION_COMPLETED``, a failed case has an ``error``.

    Args:
        device: where the network runs.
        val_data_loader: the cases.
        network: the network.
        inferer: the bundle's inferer, or any of MONAI's.
        postprocessing: from the logits in ``pred`` to labels.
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
        inferer: Callable,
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
        inferer = as_subset_inferer(inferer)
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
            outcome["error"] = failure(error)
        return outcome

    def _predict(self, data: dict[str, Any]) -> Iterator[dict[str, Any]]:
        return self.predict_subsets(data, self.choose_subsets(data["scan"].sequences), self.inferer_for(data))

    def inferer_for(self, data: Mapping[str, Any]) -> SubsetInferer:
        return self.inferer

    def predict_subsets(
        self, data: dict[str, Any], subsets: Sequence[Subset], inferer: SubsetInferer
    ) -> Iterator[dict[str, Any]]:
        image, scan = data["image"], data["scan"]
        predicted = predict_around_gaps(inferer, image.as_tensor(), self.network, subsets, scan.partial)
        with self.mode(self.network), torch.autocast(self.state.device.type, enabled=self.amp):
            for subset, logits, box in predicted:
                if logits.sum().isnan():
                    raise InputError(NOT_FINITE)
                found = {"pred": place(logits.float().cpu(), box, grid_of(image)), "subset": subset}
                with torch.autocast(self.state.device.type, enabled=False):
                    prediction = apply_steps(self.postprocess, {**data, **found})
                    yield {**prediction, "pred": labels_of(prediction["pred"], scan.grid)}
