"""Several models of one bundle as one."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from glioma_common.core.box import Box
from glioma_common.core.sequences import Subset
from glioma_common.errors import InputError
from glioma_common.prediction.inferer import SubsetInferer
from glioma_common.prediction.model import Model
from glioma_common.storage.files import content_hash
from glioma_common.storage.paths import existing_paths
from torch import Tensor, nn


class Ensemble(Model):
    """The first of ``models`` says how a case is prepared and cleaned up. No member's figures hold for the whole."""

    def __init__(self, models: Sequence[Model]) -> None:
        first, *others = self.models = models
        super().__init__(first.folder, first.description["bundle"])
        for other in others:
            for key in ("spacing", "sequences", "labels"):
                if getattr(other, key) != getattr(first, key):
                    raise InputError(
                        f"--model_dir: {other.folder} has the {key} {getattr(other, key)}, and {first.folder} "
                        f"{getattr(first, key)}. The models of an ensemble must agree in that."
                    )
        self.description = {"members": [model.description for model in models]}
        self.calibration = None

    @cached_property
    def weights_sha256(self) -> str:
        return content_hash([model.weights_sha256 for model in self.models])


def open_models(model_dir: object, bundle: str) -> Model:
    """Open the model in one folder, or the ensemble of several."""
    models = [Model(folder, bundle) for folder in existing_paths("model_dir", model_dir)]
    return Ensemble(models) if len(models) > 1 else models[0]


@dataclass(frozen=True)
class Member:
    model: Model
    network: nn.Module
    inferer: SubsetInferer


class EnsembleInferer(SubsetInferer):
    """Averages the members' probabilities. Each brings its own network."""

    def __init__(self, members: Sequence[Member]) -> None:
        self.members, self.channels = members, members[0].inferer.channels

    def predict(self, image: Tensor, network: Any, subsets: Sequence[Subset]) -> Iterator[tuple[Subset, Tensor, Box]]:
        if len(self.members) == 1:
            yield from self.members[0].inferer.predict(image, self.members[0].network, subsets)
            return
        totals = {subset: torch.zeros(len(self.members[0].model.labels), *image.shape[1:]) for subset in subsets}
        for member in self.members:
            for subset, logits, box in member.inferer.predict(image, member.network, subsets):
                totals[subset][:, *box.slices] += logits.float().sigmoid().cpu()
        for subset, total in totals.items():
            yield subset, total.div_(len(self.members)).logit_(eps=1e-7), Box.whole(image.shape[1:])
