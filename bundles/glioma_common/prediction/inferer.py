"""Predicting a case from subsets of its sequences."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self

import torch
from glioma_common.core.box import Box
from glioma_common.core.labels import TUMOUR
from glioma_common.core.sequences import SEQUENCES, Subset
from glioma_common.prediction.model import Model
from monai.data import MetaTensor
from monai.inferers import Inferer
from torch import Tensor

NO_TUMOUR_LOGIT = -16.0


def brain_boxes(image: Tensor, channels: Subset = SEQUENCES) -> dict[str, Box]:
    """Return the box around each sequence of ``image``, ``(channels, X, Y, Z)``, that is not all zero."""
    boxes = (Box.around(channel) for channel in image.cpu().numpy() != 0)
    return {sequence: box for sequence, box in zip(channels, boxes, strict=True) if box is not None}


def padded(logits: Tensor, box: Box) -> Tensor:
    """Extend the logits of a box to its whole grid, with no tumour outside the box."""
    whole = logits.new_full((len(logits), *box.grid_shape), NO_TUMOUR_LOGIT)
    whole[:, *box.slices] = logits
    return whole


class SubsetInferer(Inferer):
    """Predicts a case from several subsets of its sequences, sharing the work between them."""

    channels: Subset = SEQUENCES
    model_settings: tuple[str, ...] = ()  # the arguments that a model's description gives
    _options: dict[str, Any] | None = None

    @classmethod
    def of_model(cls, model: Model, **options: Any) -> Self:
        """Make the inferer that ``model`` describes, with ``options`` as its other arguments, or over the model's."""
        inferer = cls(**{name: getattr(model, name) for name in cls.model_settings} | options)
        inferer._options = options
        return inferer

    def with_model(self, model: Model) -> Self:
        """Return an inferer with the same options for another model."""
        return self if self._options is None else self.of_model(model, **self._options)

    @abstractmethod
    def predict(self, image: Tensor, network: Any, subsets: Sequence[Subset]) -> Iterator[tuple[Subset, Tensor, Box]]:
        """Yield, in any order, each subset with its regions' logits and the box of ``image`` that they cover.

        A subset's result is what an image with only those sequences would give.
        """

    def warm_up(self, network: Any, subset: Subset) -> None:
        """Do now whatever would make the first prediction from ``subset`` slower than later ones."""

    @torch.no_grad()
    def __call__(self, inputs: Tensor, network: Any, *args: Any, **kwargs: Any) -> Tensor:
        """Map prepared images ``(B, channels, X, Y, Z)`` to logits ``(B, regions, X, Y, Z)``. Absent is all 0."""
        images = inputs.as_subclass(Tensor)
        found = [self._from_all_sequences(image, network) for image in images]
        channels = max((len(logits) for logits in found if logits is not None), default=len(TUMOUR))
        blank = images.new_full((channels, *images.shape[2:]), NO_TUMOUR_LOGIT)
        outputs = torch.stack([blank if logits is None else logits.to(blank) for logits in found])
        return MetaTensor(outputs).copy_meta_from(inputs) if isinstance(inputs, MetaTensor) else outputs

    def _from_all_sequences(self, image: Tensor, network: Any) -> Tensor | None:
        present = tuple(brain_boxes(image, self.channels))
        if not present:
            return None
        ((_, logits, box),) = self.predict(image, network, [present])
        return padded(logits, box)


class EachSubsetInferer(SubsetInferer):
    """Gives any of MONAI's inferers one subset at a time, with zeros for the other sequences."""

    def __init__(self, inferer: Callable) -> None:
        self.inferer = inferer

    def predict(self, image: Tensor, network: Any, subsets: Sequence[Subset]) -> Iterator[tuple[Subset, Tensor, Box]]:
        device = next(network.parameters()).device
        for subset in subsets:
            kept = image.new_tensor([sequence in subset for sequence in SEQUENCES]).view(-1, 1, 1, 1)
            yield subset, self.inferer((image * kept)[None].to(device), network)[0], Box.whole(image.shape[1:])


def as_subset_inferer(inferer: Callable) -> SubsetInferer:
    return inferer if isinstance(inferer, SubsetInferer) else EachSubsetInferer(inferer)


class MirroredInferer(SubsetInferer):
    """Averages an inferer's logits over the image and its three mirror images in the axial plane."""

    def __init__(self, inferer: SubsetInferer) -> None:
        self.inferer, self.channels = inferer, inferer.channels

    def predict(self, image: Tensor, network: Any, subsets: Sequence[Subset]) -> Iterator[tuple[Subset, Tensor, Box]]:
        mirrors = ((), (1,), (2,), (1, 2))
        totals: dict[Subset, Tensor] = {}
        for axes in mirrors:
            for subset, logits, box in self.inferer.predict(image.flip(axes), network, subsets):
                totals[subset] = totals.get(subset, 0) + padded(logits.float().cpu(), box).flip(axes)
        for subset, total in totals.items():
            yield subset, total / len(mirrors), Box.whole(image.shape[1:])
