"""Preprocessed cases on disk, so that memory does not grow with their number."""

import logging
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import torch
from glioma_common import __version__
from glioma_common.core.case import Case
from glioma_common.core.finding import NOTE, Finding
from glioma_common.core.grid import Grid
from glioma_common.core.scan import Scan
from glioma_common.errors import InputError
from glioma_common.formats.hashes import input_hash, training_hash
from glioma_common.prepare.dataset import CaseDataset, CaseLoader
from glioma_common.prepare.prepared import AUXILIARY, FailedCase
from glioma_common.progress import progress
from glioma_common.storage.files import content_hash, read_tensors, write_tensors
from glioma_common.storage.ranks import gather, rank, share_of
from glioma_common.wording import counted
from monai.data import MetaTensor
from monai.transforms import Compose

logger = logging.getLogger(__name__)
torch.serialization.add_safe_globals([Finding, Grid, Scan])


class CachedCases(CaseDataset):
    """Keeps each case's preprocessing in a file that is mapped, so that a crop reads only its own part.

    Unlike MONAI's ``PersistentDataset``, it writes atomically and notices when an input's content changes.

    Args:
        transform: their preprocessing, which must not be random.
        half: store images in half precision.
    """

    def __init__(
        self, data: Sequence[Case | Mapping[str, Any]], transform: Callable, cache_dir: Path, *, half: bool = False
    ) -> None:
        super().__init__(data, transform)
        self.cache_dir = Path(cache_dir)
        self.half = half
        steps = transform.transforms if isinstance(transform, Compose) else [transform]
        self._recipe = [__version__, half, *(_describe(step) for step in steps)]

    @cached_property
    def input_hashes(self) -> dict[str, str]:
        return {case.name: training_hash(case) for case in progress(self.cases, "Reading checksums")}

    @cached_property
    def scans(self) -> list[Scan]:
        """Read every case, which fills the cache, and raise all their faults at once."""
        share = progress(CaseLoader(self, share_of(range(len(self)))), "Preparing the cases")
        own = {each.case.name: each.error if isinstance(each, FailedCase) else each.scan for each in share}
        found: dict[str, Any] = {name: scan for ranks_share in gather(own) for name, scan in ranks_share.items()}
        if faults := [f"\n  {name}: {fault}" for name, fault in found.items() if isinstance(fault, Finding)]:
            raise InputError(
                f"{len(faults)} of {counted(len(self), 'case')} cannot be used for training:{''.join(faults)}"
            )
        if rank() == 0:
            for scan in found.values():
                for finding in scan.findings:
                    level = logging.INFO if finding.severity == NOTE else logging.WARNING
                    logger.log(level, "%s: %s", scan.name, finding)
        return [found[case.name] for case in self.cases]

    def read(self, index: int) -> dict[str, Any]:
        """Return a case's data, or raise its fault."""
        return self.prepare(self.cases[index])

    def prepare(self, case: Case) -> dict[str, Any]:
        reserves = [case.files[key] for sequence in case.sequences for key in case.reserves(sequence)]
        stated: list[object] = [case.problems, case.findings, case.segments, case.binary_kind]
        stated += [(source.is_guess, source.is_chosen) for source in case.files.values()]
        stated += [input_hash(source.content or source.path) for source in reserves]
        key = content_hash([case.name, stated, self.input_hashes[case.name], self._recipe])
        path = self.cache_dir / f"{key[:32]}.pt"
        if not path.exists():
            data = {key: value for key, value in super().prepare(case).items() if key != AUXILIARY}
            write_tensors(path, _plain({**data, "image": data["image"].half() if self.half else data["image"]}))
        data = read_tensors(path, mmap=True)
        return data | {key: MetaTensor(data[key], affine=affine) for key, affine in data.pop("affines").items()}


def _plain(data: dict[str, Any]) -> dict[str, Any]:
    """Keep of MONAI's metadata only the affines; the rest would not load without running code."""
    images = {key: value for key, value in data.items() if isinstance(value, MetaTensor)}
    affines = {key: image.affine for key, image in images.items()}
    return {**data, **{key: image.as_tensor() for key, image in images.items()}, "affines": affines}


def _describe(value: object) -> object:
    """Describe a transform by its class and settings, without the addresses that differ between processes."""
    if isinstance(value, list | tuple):
        return [_describe(item) for item in value]
    if isinstance(value, partial):
        return _describe([value.func, value.args, sorted(value.keywords.items())])
    if hasattr(value, "__qualname__"):
        return value.__qualname__
    if hasattr(value, "__dict__"):
        settings = {name: _describe(item) for name, item in vars(value).items() if not name.startswith("_")}
        return [type(value).__qualname__, settings]
    return str(value)
