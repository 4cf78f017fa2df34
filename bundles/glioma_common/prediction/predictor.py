"""From a prepared case to its mask, by one model or an ensemble."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import torch
from glioma_common.core.box import Box
from glioma_common.core.geometry import grid_of, place
from glioma_common.core.labels import REGION_LABELS, TUMOUR_AND_CAVITY, LabelSet, regions_in_order
from glioma_common.core.sequences import Subset
from glioma_common.errors import InputError
from glioma_common.prediction.cleanup import without_cavity
from glioma_common.prediction.inferer import NO_TUMOUR_LOGIT, MirroredInferer, SubsetInferer
from glioma_common.prediction.model import Model
from glioma_common.prediction.partial import predict_around_gaps
from glioma_common.prediction.postprocess import final_labels
from glioma_common.prepare.dataset import apply_steps
from glioma_common.prepare.prepared import PreparedCase
from monai.data import MetaTensor
from monai.networks import eval_mode
from torch import Tensor, nn

NOT_FINITE = "The network's output is not finite."
Logits = Iterator[tuple[Subset, Tensor, Box]]


@dataclass(frozen=True)
class Prediction:
    """A mask of a case, from the sequences of ``subset``.

    Attributes:
        labels: ``(1, X, Y, Z)``, in a box of the reference sequence's grid.
        regions: those of which the mask says anything.
        logits: on the network's grid. A mask that was given has none.
    """

    prepared: PreparedCase
    subset: Subset
    labels: MetaTensor
    regions: tuple[str, ...]
    logits: MetaTensor | None = None

    @classmethod
    def given(cls, prepared: PreparedCase) -> Self | None:
        """Return the mask that the case has already, if it has one."""
        mask = prepared.auxiliary.given
        return cls(prepared, prepared.scan.sequences, mask.values, mask.outlined) if mask else None


@dataclass(frozen=True)
class Member:
    """One network of a predictor. While it is being trained, it has no ``model`` yet."""

    network: nn.Module
    inferer: SubsetInferer
    model: Model | None = None

    @property
    def regions(self) -> tuple[str, ...]:
        return self.model.regions if self.model else tuple(REGION_LABELS)


@dataclass(frozen=True)
class Predictor:
    """Predicts masks with one network, or with the mean probabilities of several.

    ``postprocessing`` is MONAI's transforms, from the logits in ``pred`` to labels. ``amp`` is mixed precision.
    """

    members: Sequence[Member]
    postprocessing: Callable
    device: torch.device
    amp: bool = False

    @property
    def models(self) -> list[Model]:
        return [member.model for member in self.members if member.model]

    def members_for(self, case: PreparedCase) -> Sequence[Member]:
        """Score a case by the members that neither trained nor validated on it, or else that did not train on it."""
        untrained = [each for each in self.members if case.truth and each.model and each.model.held_out(case.scan)]
        unbiased = [each for each in untrained if each.model and not each.model.was_chosen_on(case.scan)]
        return unbiased or untrained or self.members

    def predict(self, case: PreparedCase, subset: Subset | None = None, mirror_average: bool = False) -> Prediction:
        """Predict from ``subset``, or else from all of the case's sequences."""
        (output,) = self.run_networks(case, [subset or case.scan.sequences], mirror_average)
        return self.to_prediction(case, *output)

    def run_networks(self, case: PreparedCase, subsets: Sequence[Subset], mirror_average: bool = False) -> Logits:
        """Yield each subset, in any order, with its logits and their box. They share the work on the sequences."""
        members = self.members_for(case)
        each = [self._logits(member, case, subsets, mirror_average) for member in members]
        return each[0] if len(each) == 1 else _average(members, each, case.image.shape[1:])

    def to_prediction(self, case: PreparedCase, subset: Subset, logits: Tensor, box: Box) -> Prediction:
        """Post-process what :meth:`run_networks` gave. This needs no network, so another thread can do it."""
        if logits.sum().isnan():
            raise InputError(NOT_FINITE)
        learnt = {region for member in self.members_for(case) for region in member.regions}
        logits, channels = logits.float().cpu(), LabelSet.of_channels(len(logits)).regions
        untrained = torch.tensor([region not in learnt for region in channels]).view(-1, 1, 1, 1)
        if untrained.any():
            logits = logits.masked_fill(untrained, NO_TUMOUR_LOGIT)
        if case.case.is_before_surgery:  # the cavity becomes core only if the model has learnt the core
            logits = without_cavity(logits).masked_fill(untrained, NO_TUMOUR_LOGIT)
        placed = place(logits, box, grid_of(case.image))
        with torch.no_grad(), torch.autocast(self.device.type, enabled=False):
            data = apply_steps(self.postprocessing, {**case.data, "pred": placed, "subset": subset})
            labels = final_labels(data, case.scan.grid)
        return Prediction(case, subset, labels, regions_in_order(learnt & {*channels}), data.get("logits"))

    def _logits(self, member: Member, case: PreparedCase, subsets: Sequence[Subset], mirror_average: bool) -> Logits:
        inferer = MirroredInferer(member.inferer) if mirror_average else member.inferer
        with eval_mode(member.network), torch.autocast(self.device.type, enabled=self.amp):
            yield from predict_around_gaps(inferer, case.image.as_tensor(), member.network, subsets, case.scan.partial)


def _average(members: Sequence[Member], outputs: Sequence[Logits], shape: Sequence[int]) -> Logits:
    """Average each region's probability over the members that have learnt that region."""
    regions = TUMOUR_AND_CAVITY.regions
    totals: dict[Subset, Tensor] = {}
    counts, channels = torch.zeros(len(regions), 1, 1, 1), 0
    for member, output in zip(members, outputs, strict=True):
        learnt = torch.tensor([float(region in member.regions) for region in regions]).view_as(counts)
        for subset, logits, box in output:
            total = totals.setdefault(subset, torch.zeros(len(regions), *shape))
            total[: len(logits), *box.slices] += logits.float().sigmoid().cpu() * learnt[: len(logits)]
        counts[: len(logits)] += learnt[: len(logits)]
        channels = max(channels, len(logits))
    for subset, total in totals.items():
        yield subset, (total / counts.clamp(min=1))[:channels].logit_(eps=1e-7), Box.whole(shape)
