"""What a run remembers of its stages: a training buffer and a validation buffer for each."""

from pathlib import Path

import numpy as np
import torch
from glioma_common.errors import InputError
from glioma_common.storage.files import copy_file
from glioma_common.storage.ranks import first_rank_only, gather, share_of
from glioma_common.training.run_folder import RunFolder
from glioma_hypergraph.losses import IncrementalLoss, StageLogits
from glioma_hypergraph.replay import select_by_median, select_evenly
from glioma_hypergraph.slices import SliceBuffer, Slices
from monai.networks import eval_mode
from torch import nn

TRAINING, VALIDATION = "training", "validation"


class ReplayMemory:
    """The buffers in a run's ``replay`` folder. Stages count from 1, earlier runs' stages included.

    Args:
        run_folder: the run's folder.
        replay: false keeps and replays no training slices.
        share: the share of a stage's training slices to keep.
        val_share: the share of its validation slices to keep; 0 keeps none.
        stratified: select within each patient's slices with and without tumour. False is the paper's form.
    """

    def __init__(
        self, run_folder: RunFolder, *, replay: bool, share: float, val_share: float, stratified: bool = True
    ) -> None:
        for key, value in (("replay_share", share), ("val_replay_share", val_share)):
            if not isinstance(value, int | float) or not 0 <= value <= 1:
                raise InputError(f"--{key} must lie between 0 and 1, such as 0.1 for 10%, not '{value}'.")
        self.folder = run_folder.path / "replay"
        self.share, self.val_share, self.stratified = share if replay else 0, val_share, stratified

    def path(self, kind: str, stage: int) -> Path:
        return self.folder / f"{kind}-{stage}.pt"

    def buffers(self, kind: str, stages: int) -> list[Slices]:
        """Open the existing buffers of the first ``stages`` stages."""
        paths = (self.path(kind, stage) for stage in range(1, stages + 1))
        return [SliceBuffer(path) for path in paths if path.exists() and (kind == VALIDATION or self.share)]

    def remembered(self, previous_folder: Path) -> set[str]:
        """Return the sequences of an earlier run that this one can replay."""
        paths = (previous_folder / "replay").glob(f"{TRAINING}-*.pt") if self.share else ()
        return {SliceBuffer(path).sequence for path in paths}

    @first_rank_only
    def discard_leftovers(self) -> None:
        """A run that failed in its first epoch may have left buffers of other cases, or of another earlier run."""
        if not (self.folder.parent / "model.json").exists():
            for path in (path for kind in (TRAINING, VALIDATION) for path in self.folder.glob(f"{kind}-*.pt")):
                path.unlink()

    @first_rank_only
    def copy_forward(self, previous_folder: Path, stages: int) -> None:
        kinds = [kind for kind, share in ((TRAINING, self.share), (VALIDATION, self.val_share)) if share]
        for path in (self.path(kind, stage) for kind in kinds for stage in range(1, stages + 1)):
            if (source := previous_folder / "replay" / path.name).exists() and not path.exists():
                copy_file(source, path)

    def keep_validation(self, stage: int, slices: Slices) -> None:
        if self.val_share:
            kept = [own[select_evenly(len(own), self.val_share)] for own in slices.by_patient.values()]
            SliceBuffer.keep(slices, np.concatenate(kept), self.path(VALIDATION, stage))

    def keep_training(
        self,
        stage: int,
        slices: Slices,
        replayed: list[Slices],
        network: nn.Module,
        frozen: nn.Module | None,
        loss: IncrementalLoss,
    ) -> None:
        if self.share == 1:
            SliceBuffer.keep(slices, np.arange(len(slices)), self.path(TRAINING, stage))
        elif self.share:
            groups = 2 * np.unique(slices.patient, return_inverse=True)[1] + slices.has_tumour
            losses = _total_losses(slices, network, frozen, replayed, loss)
            kept = select_by_median(losses, self.share, groups if self.stratified else None)
            SliceBuffer.keep(slices, kept, self.path(TRAINING, stage))


def _facts(slices: Slices, indices: list[int]) -> dict[str, torch.Tensor]:
    return {"patient": torch.tensor(slices.patient[indices]), "outlined": slices.outlined[indices]}


def _total_losses(
    slices: Slices, network: nn.Module, frozen: nn.Module | None, buffers: list[Slices], loss: IncrementalLoss
) -> np.ndarray:
    """Return each slice's L_total as a batch of one, whose TAC partner is a replayed slice drawn at random."""
    device = next(network.parameters()).device
    losses = np.zeros(len(slices))
    parts = np.array_split(np.arange(len(slices)), 1 + len(slices) // 16)
    with eval_mode(network):
        for part in share_of(parts):
            images, labels = (values.to(device) for values in slices.read(part.tolist()))
            partner, partner_batch = None, {}
            if frozen is not None and buffers and loss.tac_weight:
                random = np.random.default_rng(part[0])
                buffer = buffers[random.integers(len(buffers))]
                drawn = [int(random.integers(len(buffer)))]
                partner = frozen(buffer.read(drawn)[0].to(device))
                partner_batch = {f"replay_{key}": value.to(device) for key, value in _facts(buffer, drawn).items()}
            for index, logits, label in zip(part, network(images), labels, strict=True):
                own = {key: value.to(device) for key, value in _facts(slices, [index]).items()}
                batch = {"label": label[None], **own, **partner_batch}
                losses[index] = loss(StageLogits(logits[None], frozen=partner), batch).item()
    return np.sum(gather(losses), axis=0)
