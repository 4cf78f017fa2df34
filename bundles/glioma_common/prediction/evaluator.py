"""A :class:`Predictor` as MONAI's evaluator, which is what its handlers and its federated client expect."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from glioma_common.core.sequences import Subset, subsets_of
from glioma_common.errors import DivergedError, InputError
from glioma_common.prediction.inferer import SubsetInferer, as_subset_inferer
from glioma_common.prediction.model import Model
from glioma_common.prediction.predictor import NOT_FINITE, Member, Predictor
from glioma_common.prepare.dataset import CaseLoader
from glioma_common.prepare.prepared import FailedCase
from glioma_common.progress import progress_bar
from ignite.engine import Events
from monai.engines import IterationEvents, SupervisedEvaluator
from torch import nn


class CaseEvaluator(SupervisedEvaluator):
    """Predicts one case an iteration. ``MODEL_COMPLETED`` fires for each :class:`Prediction`, in ``state.output``.

    Args:
        inferer: the bundle's inferer, or any of MONAI's.
        postprocessing: from the logits in ``pred`` to labels.
        all_subsets: predict every subset of a case's sequences, not only all of them together.
        amp: mixed precision; by default on a GPU only.
        model: the stored model that ``network`` is of, if any.
        members: an ensemble, which predicts in the place of ``network``.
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
        model: Model | None = None,
        members: Sequence[Member] = (),
    ) -> None:
        device, inferer = torch.device(device), as_subset_inferer(inferer)
        amp = device.type == "cuda" if amp is None else amp
        self.cases = val_data_loader
        self.predictor = Predictor(members or [Member(network, inferer, model)], postprocessing, device, amp)
        self.choose_subsets: Callable[[Subset], list[Subset]] = subsets_of if all_subsets else lambda every: [every]
        super().__init__(
            device, val_data_loader, network, inferer=inferer, val_handlers=val_handlers, amp=amp, decollate=False
        )

    def run_on(self, indices: Sequence[int], step: str = "Validating") -> None:
        """Run on these cases of the dataset only, with a progress bar that is named ``step``."""
        self.cases.indices = indices
        self.state.epoch_length = len(indices)
        if indices:
            with (
                progress_bar(step, len(indices)) as advance,
                self.add_event_handler(Events.ITERATION_COMPLETED, advance),
            ):
                self.run()

    def _iteration(self, engine: SupervisedEvaluator, prepared: Any) -> Any:
        try:
            if isinstance(prepared, FailedCase):
                raise InputError(prepared.error.message)
            for output in self.predictor.run_networks(prepared, self.choose_subsets(prepared.scan.sequences)):
                self.state.output = self.predictor.to_prediction(prepared, *output)
                self.fire_event(IterationEvents.MODEL_COMPLETED)
        except InputError as error:
            kind = DivergedError if str(error) == NOT_FINITE else InputError
            raise kind(f"Validation of {prepared.case.name} failed: {error}") from error
