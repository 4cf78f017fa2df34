"""A model folder: the weights in ``model.pt`` and their description in ``model.json``."""

import hashlib
import logging
from collections.abc import Mapping
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any

import torch
from glioma_common import __version__
from glioma_common.core.labels import TUMOUR, LabelSet, regions_in_order
from glioma_common.core.scan import Scan
from glioma_common.core.sequences import Subset, in_order
from glioma_common.errors import InputError
from glioma_common.storage.files import read_json, read_tensors, require_format, write_json, write_tensors
from glioma_common.storage.migrations import upgrade_model
from glioma_common.storage.paths import existing_path, existing_paths
from torch import Tensor, nn

logger = logging.getLogger(__name__)

MODEL_FORMAT = 2
UNFINISHED = "unfinished.txt"  # in a run's folder until its training ends


def weights_hash(weights: Mapping[str, Tensor]) -> str:
    """Hash the values, which unlike the file's bytes are the same however they were saved."""
    digest = hashlib.sha256()
    for name, tensor in sorted(weights.items()):
        digest.update(name.encode())
        digest.update(tensor.detach().cpu().numpy().tobytes())
    return digest.hexdigest()


def save_model(folder: Path, weights: Mapping[str, Tensor], description: Mapping[str, Any]) -> None:
    """Write ``model.pt`` and a ``model.json`` that belongs to exactly these weights."""
    plain = {name: value.detach().cpu().clone(memory_format=torch.contiguous_format) for name, value in weights.items()}
    stamp = {"format_version": MODEL_FORMAT, "written_by": __version__, "weights_sha256": weights_hash(plain)}
    write_tensors(folder / "model.pt", plain)
    write_json(folder / "model.json", {**stamp, **description, **stamp})


class Model:
    """A model folder that the named bundle wrote. ``key`` is the setting that gave the folder, for messages."""

    def __init__(self, model_dir: object, bundle: str, key: str = "model_dir") -> None:
        self.folder = existing_path(key, model_dir)
        if (self.folder / UNFINISHED).exists():
            unfinished = f"--{key}: the training in {self.folder} is still running, or was interrupted"
            if not (self.folder / "model.json").exists():
                raise InputError(f"{unfinished}, and has no weights yet. Wait for it, or repeat its command.")
            logger.warning("%s. Its best weights so far are used. To finish it, repeat its command.", unfinished)
        for name in ("model.pt", "model.json"):
            if not (self.folder / name).is_file():
                raise InputError(
                    f"--{key}: {self.folder / name} is missing. Give a training run's folder, "
                    "which holds model.pt and model.json."
                )
        path = self.folder / "model.json"
        self.description: dict[str, Any] = read_json(path)
        require_format(self.description, MODEL_FORMAT, path)
        if missing := {"bundle", "architecture", "spacing", "window", "sequences"} - self.description.keys():
            raise InputError(f"{path} lacks {', '.join(sorted(missing))}.")
        if self.description["bundle"] != bundle:
            raise InputError(f"{path} is a model of {self.description['bundle']}, not of {bundle}.")
        self.description = upgrade_model(self.description)
        self.architecture: dict[str, Any] = self.description["architecture"]
        self.spacing: list[float] = self.description["spacing"]
        self.window: list[int] = self.description["window"]
        self.sequences: Subset = in_order(self.description["sequences"])
        self.labels = LabelSet.from_json(self.description.get("labels", TUMOUR.to_json()), path)
        trained = self.description.get("trained_regions", self.labels.regions)
        self.regions = regions_in_order({*trained} & {*self.labels.regions})
        self.series_descriptions: dict[str, str] = self.description.get("series_descriptions", {})
        self.fusion: dict[str, dict[str, float]] = self.description.get("fusion", {})
        self.fusion_rules: dict[str, Any] = self.description.get("fusion_rules", {})
        self.second_look: bool = self.description["second_look"]
        self.narrow_second_look: bool = self.description.get("narrow_second_look", False)
        self.spare_voxels: int = self.description.get("spare_voxels", 0)
        self.skip_slices: bool = self.description.get("skip_slices", False)
        self.trim_faded_edge: bool = self.description["trim_faded_edge"]
        self.cleanup: dict[str, Any] = self.description["cleanup"]
        self.calibration: dict[str, Any] | None = self.description.get("validation", {}).get("calibration")

    @cached_property
    def weights(self) -> dict[str, Tensor]:
        path = self.folder / "model.pt"
        weights = read_tensors(path)
        if not isinstance(weights, dict) or not all(isinstance(value, Tensor) for value in weights.values()):
            raise InputError(f"{path} is not a plain state dict of weights.")
        if not all(value.isfinite().all() for value in weights.values()):
            raise InputError(f"{path} holds weights that are not finite. Use another model.")
        if self.description.get("weights_sha256") not in (None, weights_hash(weights)):
            raise InputError(
                f"{path} does not match the model.json beside it: these are other weights than it describes. "
                "Copy both from one run, or let an interrupted run finish."
            )
        return weights

    @cached_property
    def weights_sha256(self) -> str:
        return weights_hash(self.weights)

    def has_seen(self, scan: Scan) -> bool:
        return not set(scan.fingerprints.values()).isdisjoint(self.description.get("trained_on", []))

    def was_chosen_on(self, scan: Scan) -> bool:
        """True if this scan validated the run, and so helped to choose its epoch."""
        return not set(scan.fingerprints.values()).isdisjoint(self.description.get("validated_on", []))

    def held_out(self, scan: Scan) -> bool:
        """True if no run trained on this scan, not even one that ended by keeping its starting weights."""
        tried_on = self.description.get("fine_tuning", {}).get("tried_on", [])
        return not self.has_seen(scan) and set(scan.fingerprints.values()).isdisjoint(tried_on)

    def load_into(self, network: nn.Module, weights: Mapping[str, Tensor] | None = None) -> nn.Module:
        """Load every weight, or ``weights`` made from them, into ``network``, or fail."""
        try:
            network.load_state_dict(weights or self.weights)
        except RuntimeError as error:
            detail = str(error).splitlines()[1].strip()[:200]
            raise InputError(
                f"{self.folder / 'model.pt'} does not match the network's architecture. "
                f"Use the overlay and settings that trained it. {detail}"
            ) from error
        return network


def open_models(model_dir: object, bundle: str) -> list[Model]:
    """Open the model in one folder, or those of an ensemble. The first says how a case is prepared and cleaned up."""
    first, *others = models = [Model(folder, bundle) for folder in existing_paths("model_dir", model_dir)]
    for other, key in product(others, ("spacing", "sequences")):
        if getattr(other, key) != getattr(first, key):
            raise InputError(
                f"--model_dir: {other.folder} has the {key} {getattr(other, key)}, and {first.folder} "
                f"{getattr(first, key)}. The models of an ensemble must agree in that."
            )
    return models
