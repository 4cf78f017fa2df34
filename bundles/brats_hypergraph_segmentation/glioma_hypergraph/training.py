"""A training step: slices of different patients, replayed slices, and the frozen previous model."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from glioma_common.training.samples import SeededBatches, stack
from glioma_hypergraph.losses import StageLogits
from glioma_hypergraph.network import path_of
from glioma_hypergraph.slices import Slices
from monai.transforms import Compose, Randomizable, Transform
from torch import Tensor, nn
from torch.nn import functional as F

_KEYS = ("image", "label", "outlined", "patient")


class RandSliceViewd(Randomizable, Transform):
    """Cut a view of ``size`` from a slice, and in the share ``warp`` of draws also turn and zoom it.

    It moves as far as the slice leaves room, and at least by up to ``shift`` pixels.
    """

    def __init__(
        self, size: Sequence[int], *, warp: float = 0.5, degrees: float = 25, zoom: float = 1.3, shift: int = 8
    ) -> None:
        self.size, self.warp, self.degrees, self.zoom, self.shift = np.array(size), warp, degrees, zoom, shift

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        shape = np.array(data["image"].shape[1:])
        matrix = np.eye(2)
        if self.R.rand() < self.warp:
            angle = np.radians(self.R.uniform(-self.degrees, self.degrees))
            matrix = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
            matrix *= self.zoom ** self.R.uniform(-1, 1)
        shift = np.rint(self.R.uniform(-1, 1, 2) * np.maximum((shape - self.size) / 2, self.shift))
        theta = np.c_[(matrix * self.size / shape[:, None])[:, ::-1], 2 * shift / shape][::-1]  # axes count backwards
        grid = F.affine_grid(torch.tensor(theta.copy()).float()[None], [1, 1, *self.size.tolist()], align_corners=False)
        image = F.grid_sample(data["image"][None], grid, align_corners=False)[0]
        label = F.grid_sample(data["label"][None].float(), grid, mode="nearest", align_corners=False)[0]
        return {"image": image, "label": label.to(torch.uint8)}


class SliceBatches(SeededBatches):
    """Batches of the stage's ``current`` slices and, under ``replay_`` keys, of the earlier stages' ``buffers``.

    No patient is drawn twice before every patient has been drawn once.

    Args:
        batch_size: the slices that the network trains on in a step.
        augmentation: applied to each slice.
        seed: the run's seed.
        supervised_replay: replayed slices are part of the batch. Otherwise they come on top, for TAC alone.
        foreground: the chance of choosing among a patient's slices with tumour, and not among all.
        replayed: their share of the batch.
    """

    current: Slices

    def __init__(
        self,
        batch_size: int,
        augmentation: Compose,
        seed: int,
        *,
        supervised_replay: bool,
        foreground: float = 0.45,
        replayed: float = 0.5,
    ) -> None:
        super().__init__(batch_size, augmentation, seed)
        self.supervised_replay, self.foreground, self.replayed = supervised_replay, foreground, replayed
        self.buffers: list[Slices] = []

    def draw(self, random: np.random.Generator, step: int) -> dict[str, Tensor]:
        wanted = max(int(self.batch_size * self.replayed), 1) if self.supervised_replay else self.batch_size
        replayed = min(wanted, sum(map(len, self.buffers)))
        new = max(self.batch_size - replayed, 1) if self.supervised_replay else self.batch_size
        # Earlier stages take turns, whatever the sizes of their buffers.
        turns = np.resize(random.permutation(len(self.buffers)), replayed)
        drawn: list[int] = []
        samples = [self._sample(self.buffers[turn], drawn, random) for turn in turns]
        batch = stack([self._sample(self.current, drawn, random) for _ in range(new)], _KEYS)
        if samples:
            batch |= {f"replay_{key}": value for key, value in stack(samples, _KEYS).items()}
        return batch

    def _sample(self, slices: Slices, drawn: list[int], random: np.random.Generator) -> dict[str, Any]:
        patient = min(random.permutation(list(slices.by_patient)).tolist(), key=drawn.count)
        drawn.append(patient)
        indices = slices.by_patient[patient]
        if random.random() < self.foreground and slices.has_tumour[indices].any():
            indices = indices[slices.has_tumour[indices]]
        index = random.choice(indices)
        images, labels = slices.read([index])
        view = self.augmentation({"image": images[0], "label": labels[0]})
        return {**view, "outlined": slices.outlined[index], "patient": patient}


class ReplayPass:
    """Runs the network on a batch, and the ``frozen`` previous model, on the replayed slices.

    Each stage sets that model and its ``sequence``, whose path alone is run, and so trained. If it ``holds_regions``,
    the frozen model also runs on the stage's own slices, so that a region that no case has is not forgotten.
    """

    def __init__(self, supervised_replay: bool) -> None:
        self.supervised_replay = supervised_replay
        self.frozen: nn.Module | None = None
        self.sequence, self.holds_regions = "", False

    def __call__(self, batch: dict[str, Tensor], network: nn.Module) -> StageLogits:
        network, replays = path_of(network, self.sequence), "replay_image" in batch
        with torch.no_grad():
            frozen = self.frozen(batch["replay_image"]) if self.frozen is not None and replays else None
            held = self.frozen(batch["image"]) if self.frozen is not None and self.holds_regions else None
        if not (replays and self.supervised_replay):
            return StageLogits(network(batch["image"]), None, frozen, held)
        # One pass, so that the hypergraph joins old and new sequences too.
        logits = network(torch.cat([batch["image"], batch["replay_image"]]))
        return StageLogits(logits[: len(batch["image"])], logits[len(batch["image"]) :], frozen, held)
