"""What the two bundles' inferers have in common."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from monai.inferers import Inferer
from torch import Tensor

from glioma_common.images.box import Box
from glioma_common.sequences import SEQUENCES, Subset


def brain_boxes(image: Tensor) -> dict[str, Box]:
    """Return the box around each sequence of ``image``, ``(4, X, Y, Z)``, that is not all zero."""
    boxes = (Box.around(channel) for channel in image.cpu().numpy() != 0)
    return {sequence: box for sequence, box in zip(SEQUENCES, boxes, strict=True) if box is not None}


class SubsetInferer(Inferer):
    """Predicts a case from several subsets of its sequences, sharing the work between them."""

    @abstractmethod
    def predict(self, image: Tensor, network: Any, subsets: Sequence[Subset]) -> Iterator[tuple[Subset, Tensor, Box]]:
        """Yield, in any order, each subset with its regions' probabilities and the box of ``image`` that they cover.

        A subset's result is what an image with only those sequences would give.
        """

    def __call__(self, inputs: Tensor, network: Any, *args: Any, **kwargs: Any) -> Tensor:
        """Map prepared images ``(B, 4, X, Y, Z)`` to probabilities ``(B, 3, X, Y, Z)``; zero channels are absent."""
        outputs = torch.zeros(len(inputs), 3, *inputs.shape[2:], device=inputs.device)
        for image, output in zip(inputs, outputs, strict=True):
            if present := tuple(brain_boxes(image)):
                for _, probabilities, box in self.predict(image, network, [present]):
                    output[:, *box.slices] = probabilities
        return outputs
