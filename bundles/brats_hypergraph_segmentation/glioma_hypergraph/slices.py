"""Axial slices of one sequence, from cached cases or from a buffer."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from glioma_common.core.labels import REGION_LABELS, TUMOUR_REGIONS, outlined_flags
from glioma_common.storage.files import content_hash, read_tensors, require_format, write_tensors
from glioma_common.storage.ranks import first_rank_only
from glioma_common.training.cache import CachedCases
from torch import Tensor
from torch.nn import functional as F

BUFFER_FORMAT = 2


class Slices(ABC):
    """Slices of ``sequence``, all of one size.

    Each has its ``patient`` (a hash), whether it ``has_tumour``, and a flag for each region that was ``outlined``.
    """

    sequence: str
    patient: np.ndarray
    has_tumour: np.ndarray
    outlined: Tensor

    @abstractmethod
    def read(self, indices: Sequence[int]) -> tuple[Tensor, Tensor]:
        """Return the images and labels, each ``(len(indices), 1, H, W)``."""

    def __len__(self) -> int:
        return len(self.patient)

    @cached_property
    def by_patient(self) -> dict[int, np.ndarray]:
        order = np.argsort(self.patient, kind="stable")
        patients, starts = np.unique(self.patient[order], return_index=True)
        return dict(zip(patients.tolist(), np.split(order, starts[1:]), strict=True))


class CaseSlices(Slices):
    """Every slice with brain, of the cases that have ``sequence``, centred in ``window``."""

    def __init__(self, cases: CachedCases, sequence: str, window: Sequence[int]) -> None:
        self.cases, self.sequence, self.window = cases, sequence, window
        self.channel = cases.scans[0].channels.index(sequence)
        rows, outlined = [], torch.zeros(len(cases), len(REGION_LABELS), dtype=torch.bool)
        for index, (case, scan) in enumerate(zip(cases.cases, cases.scans, strict=True)):
            if sequence in scan.sequences:
                data = cases.read(index)
                outlined[index] = data["outlined"]
                patient = int(content_hash(case.patient_key or case.name)[:15], 16)
                tumour = data["label"].numpy().any(axis=(0, 1))
                levels = np.flatnonzero((data["image"][self.channel] != 0).numpy().any(axis=(0, 1)))
                rows += [(index, level, patient, tumour[level]) for level in levels]
        self.case, self.level, self.patient, has_tumour = np.array(rows, dtype=np.int64).reshape(-1, 4).T
        self.has_tumour, self.outlined = has_tumour.astype(bool), outlined[self.case]

    def read(self, indices: Sequence[int]) -> tuple[Tensor, Tensor]:
        opened = {case: self.cases.read(case) for case in set(self.case[indices].tolist())}
        places = [(opened[self.case[index]], self.level[index]) for index in indices]
        images = [self._centred(data["image"][self.channel, :, :, level]) for data, level in places]
        labels = [self._centred(data["label"][:, :, level]) for data, level in places]
        return torch.stack(images).float(), torch.stack(labels)

    def _centred(self, values: Tensor) -> Tensor:
        rows, columns = (side - size for side, size in zip(self.window, values.shape, strict=True))
        return F.pad(values, (columns // 2, columns - columns // 2, rows // 2, rows - rows // 2))[None]


class SliceBuffer(Slices):
    """Slices kept in a file, which holds patients' pixels but not their names."""

    def __init__(self, path: Path) -> None:
        content = read_tensors(path, mmap=True)
        require_format(content, BUFFER_FORMAT, path)
        self.sequence, self.images, self.labels = content["sequence"], content["images"], content["labels"]
        self.patient, self.has_tumour = content["patient"].numpy(), content["has_tumour"].numpy()
        in_format_1 = torch.tensor(outlined_flags(TUMOUR_REGIONS)).expand(len(self), -1)
        self.outlined = content.get("outlined", in_format_1)

    @staticmethod
    @first_rank_only
    def keep(slices: Slices, indices: np.ndarray, path: Path) -> None:
        parts = (slices.read(part.tolist()) for part in np.array_split(indices, 1 + len(indices) // 64))
        images, labels = zip(*((image.half(), label) for image, label in parts), strict=True)
        content = {
            "format_version": BUFFER_FORMAT,
            "sequence": slices.sequence,
            "images": torch.cat(images),
            "labels": torch.cat(labels),
            "patient": torch.from_numpy(slices.patient[indices]),
            "has_tumour": torch.from_numpy(slices.has_tumour[indices]),
            "outlined": slices.outlined[indices],
        }
        write_tensors(path, content)

    def read(self, indices: Sequence[int]) -> tuple[Tensor, Tensor]:
        return self.images[list(indices)].float(), self.labels[list(indices)]
