"""The training engine of both bundles."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from glioma_common.errors import DivergedError, at_least
from glioma_common.prediction.runtime import channels_last
from glioma_common.training.samples import StepLoader, step_seed
from ignite.engine import Events
from ignite.handlers import ParamScheduler
from monai.engines import IterationEvents, SupervisedTrainer
from monai.handlers import LrScheduleHandler
from torch import Tensor, nn


class TrainingPass(nn.Module):
    """The inferer's whole use of the network as one ``forward``, which is what DDP and ``torch.compile`` wrap."""

    def __init__(self, inferer: Callable, network: nn.Module) -> None:
        super().__init__()
        self.inferer, self.network = inferer, network

    def forward(self, batch: dict[str, Tensor]) -> Any:
        return self.inferer(batch, self.network)


class ResumableTrainer(SupervisedTrainer):
    """A trainer whose every step depends only on the seed, the step's number and its :meth:`snapshot`.

    Args:
        epoch_length: the steps in each epoch.
        inferer: maps a batch and the network to predictions.
        loss_function: maps predictions and the batch to the loss.
        optimizer: the optimizer. Each step sets its rate to the first rate times ``schedule(step)``, unless one of
            the handlers schedules the rate.
        train_handlers: handlers; those that have a ``state_dict`` are part of the snapshot.
        max_gradient_norm: longer gradients are shortened to this.
        fix_statistics_after: from this step on, batch norm uses its running statistics, as it will in inference.
            The statistics of a small batch tell the network things that it cannot rely on later.
        amp: mixed precision, with the loss in float32; by default on a GPU only.
    """

    def __init__(
        self,
        device: torch.device,
        max_epochs: int,
        epoch_length: int,
        train_data_loader: StepLoader,
        network: nn.Module,
        inferer: Any,
        loss_function: Callable,
        optimizer: torch.optim.Optimizer,
        schedule: Callable[[int], float],
        *,
        train_handlers: Sequence = (),
        max_gradient_norm: float = float("inf"),
        fix_statistics_after: float = float("inf"),
        amp: bool | None = None,
        compile: bool = False,
    ) -> None:
        self.loader, self.handlers = train_data_loader, train_handlers
        schedulers = [part.lr_scheduler for part in train_handlers if isinstance(part, LrScheduleHandler)]
        handlers_set_rate = schedulers or any(isinstance(part, ParamScheduler) for part in train_handlers)
        self.schedule = None if handlers_set_rate else schedule
        self.max_gradient_norm = max_gradient_norm
        self.fix_statistics_after = fix_statistics_after
        self._first_rates = [group["lr"] for group in optimizer.param_groups]
        self._stateful = {
            getattr(part, "checkpoint_key", type(part).__name__): part
            for part in (*train_handlers, *schedulers)
            if hasattr(part, "state_dict")
        }
        device = torch.device(device)
        super().__init__(
            device,
            at_least("epochs", max_epochs),
            train_data_loader,
            channels_last(network),
            optimizer,
            loss_function,
            epoch_length=at_least("steps_per_epoch", epoch_length),
            inferer=inferer,
            train_handlers=train_handlers,
            decollate=False,
        )
        self._mixed = device.type == "cuda" if amp is None else amp
        # bfloat16 needs no loss scaling; GPUs without it use float16, which does.
        lacks_bfloat16 = device.type == "cuda" and not torch.cuda.is_bf16_supported(including_emulation=False)
        self._half_type = torch.float16 if lacks_bfloat16 else torch.bfloat16
        self._scaler = torch.amp.GradScaler(device.type, enabled=self._mixed and lacks_bfloat16)
        self._pass: Callable = TrainingPass(inferer, network)
        if torch.distributed.is_initialized():
            # The encoder of a sequence that a batch lacks gets no gradient.
            self._pass = nn.parallel.DistributedDataParallel(self._pass, find_unused_parameters=True)
        if compile:
            self._pass = torch.compile(self._pass)
        self.add_event_handler(Events.EPOCH_STARTED, self._load_epoch)

    def snapshot(self) -> dict[str, Any]:
        """Return all that :meth:`restore` needs to go on from the end of this epoch."""
        return {"epoch": self.state.epoch, **{name: part.state_dict() for name, part in self._parts().items()}}

    def restore(self, snapshot: Mapping[str, Any]) -> None:
        self.state.epoch = snapshot["epoch"]
        self.state.iteration = snapshot["epoch"] * self.state.epoch_length
        for name, part in self._parts().items():
            if name in snapshot:  # a scheduler had no effect, and so no state, in release 0.1
                part.load_state_dict(snapshot[name])

    def _parts(self) -> dict[str, Any]:
        scaler = {"scaler": self._scaler} if self._scaler.is_enabled() else {}
        return {"network": self.network, "optimizer": self.optimizer, **scaler, **self._stateful}

    def _load_epoch(self) -> None:
        self.loader.steps = range(self.state.iteration, self.state.iteration + self.state.epoch_length)
        self.set_data(self.loader)

    def _iteration(self, engine: SupervisedTrainer, batchdata: dict[str, Tensor]) -> dict[str, Any]:
        step, device = self.state.iteration - 1, self.state.device
        torch.manual_seed(step_seed(self.loader.batches.seed, step))
        if self.schedule:
            for group, first_rate in zip(self.optimizer.param_groups, self._first_rates, strict=True):
                group["lr"] = first_rate * self.schedule(step)
        batch = {key: value.to(device, non_blocking=True) for key, value in batchdata.items()}

        self.network.train()
        if step >= self.fix_statistics_after:
            for module in self.network.modules():
                if isinstance(module, nn.BatchNorm2d | nn.BatchNorm3d):
                    module.eval()
        self.optimizer.zero_grad()
        with torch.autocast(device.type, self._half_type, enabled=self._mixed):
            prediction = self._pass(batch)
        self.fire_event(IterationEvents.FORWARD_COMPLETED)
        loss = self.loss_function(prediction, batch)
        self.state.output = {"loss": loss.detach()}
        self.fire_event(IterationEvents.LOSS_COMPLETED)
        self._scaler.scale(loss).backward()
        self._scaler.unscale_(self.optimizer)
        norm = nn.utils.clip_grad_norm_(self.network.parameters(), self.max_gradient_norm)
        self.fire_event(IterationEvents.BACKWARD_COMPLETED)
        # The scaler expects a gradient to overflow now and then, and skips that step.
        if not loss.isfinite() or not (norm.isfinite() or self._scaler.is_enabled()):
            raise DivergedError(
                f"Training stopped at step {step + 1}: the loss or its gradient is not finite (loss {loss.item():g}). "
                "The last good checkpoint and weights are kept. Try a lower --learning_rate in a new --output_dir."
            )
        self._scaler.step(self.optimizer)
        self._scaler.update()
        if torch.distributed.is_initialized() and self.state.iteration % self.state.epoch_length == 0:
            for statistic in self.network.state_dict().values():  # every rank validates the same model
                if statistic.ndim == 1:
                    torch.distributed.broadcast(statistic, 0)
        self.fire_event(IterationEvents.MODEL_COMPLETED)
        return self.state.output
