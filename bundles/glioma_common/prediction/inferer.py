"""Predicting a case from subsets of its sequences."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from glioma_common.core.box import Box
from glioma_common.core.labels import REGIONS
from glioma_common.core.sequences import SEQUENCES, Subset
from monai.data import MetaTensor
from monai.inferers import Inferer
from torch import Tensor

NO_TUMOUR_LOGIT = -16.0


def brain_boxes(image: Tensor, channels: Subset = SEQUENCES) -> dict[str, Box]:
    """Return the box around each sequence of ``image``, ``(channels, X, Y, Z)``, that is not all zero."""
    boxes = (Box.around(channel) for channel in image.cpu().numpy() != 0)
    return {sequence: box for sequence, box in zip(channels, boxes, strict=True) if box is not None}


class SubsetInferer(Inferer):
    """Predicts a case from several subsets of its sequences, sharing the work between them."""

    channels: Subset = SEQUENCES

    @abstractmethod
    def predict(self, image: Tensor, network: Any, subsets: Sequence[Subset]) -> Iterator[tuple[Subset, Tensor, Box]]:
        """Yield, in any order, each subset with its regions' logits and the box of ``image`` that they cover.

        A subset's result is what an image with only those sequences would give.
        """

    @torch.no_grad()
    def __call__(self, inputs: Tensor, network: Any, *args: Any, **kwargs: Any) -> Tensor:
        """Map prepared images ``(B, channels, X, Y, Z)`` to logits ``(B, 3, X, Y, Z)``; zero channels are absent."""
        images = inputs.as_subclass(Tensor)
        outputs = images.new_full((len(images), len(REGIONS), *images.shape[2:]), NO_TUMOUR_LOGIT)
        for image, output in zip(images, outputs, strict=True):
            if present := tuple(brain_boxes(image, self.channels)):
                for _, logits, box in self.predict(image, network, [present]):
                    output[:, *box.slices] = logits
        return MetaTensor(outputs).copy_meta_from(inputs) if isinstance(inputs, MetaTensor) else outputs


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
        totals = {subset: torch.zeros(len(REGIONS), *image.shape[1:]) for subset in subsets}
        for axes in mirrors:
            for subset, logits, box in self.inferer.predict(image.flip(axes), network, subsets):
                whole = torch.full_like(totals[subset], NO_TUMOUR_LOGIT)
                whole[:, *box.slices] = logits
                totals[subset] += whole.flip(axes)
        for subset, total in totals.items():
            yield subset, total / len(mirrors), Box.whole(image.shape[1:])
