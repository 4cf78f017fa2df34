"""A case to one image on one grid."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from monai.data import MetaTensor
from monai.transforms import MapTransform

from glioma_common.cases.entries import as_case
from glioma_common.cases.numbered import parse_channels
from glioma_common.core.box import Box, move
from glioma_common.core.case import BRAIN_MASK, LABEL, Case
from glioma_common.core.finding import Finding, warning
from glioma_common.core.geometry import place
from glioma_common.core.scan import Scan
from glioma_common.core.sequences import SEQUENCES, Subset, in_order, parse_sequences, subset_name
from glioma_common.errors import InputError
from glioma_common.prepare.exam import Exam
from glioma_common.prepare.read import read_exam

Step = Callable[[Exam], Iterable[Finding]]


class LoadCased(MapTransform):
    """Read a case, take it through ``steps``, and stack its sequences on the grid of the reference one.

    It takes a :class:`Case`, an entry of a datalist, or an ``image`` that an application has loaded, and adds:

    - ``image``: a ``MetaTensor`` ``(4, X, Y, Z)`` around the brain, in RAS order. Background and absent sequences are 0.
    - ``scan``: a :class:`Scan`.
    - ``label`` and ``truth``, if asked for: depths. ``label`` has the image's shape, and is there to be transformed
      with it. ``truth`` stays as it is, for scoring.

    Args:
        steps: each checks or mends the :class:`Exam`, and returns its findings.
        modalities: read only these sequences.
        learnt: the sequences that the model knows; others are left out with a warning.
        channels: the order of the channels of an entry's ``image``.
        with_label: read the label map too, which then has to be there.
    """

    def __init__(
        self,
        steps: Sequence[Step] = (),
        *,
        modalities: object = None,
        learnt: Subset | None = None,
        channels: object = None,
        with_label: bool = False,
    ) -> None:
        super().__init__("image")
        self.steps = list(steps)
        self.modalities = in_order(parse_sequences("modalities", modalities))
        self.learnt = in_order(learnt or SEQUENCES)
        self.channels = parse_channels(channels)
        self.with_label = with_label

    def __call__(self, data: Case | Mapping[str, Any]) -> dict[str, Any]:
        case, given = as_case(data, self.channels), {} if isinstance(data, Case) else data
        sequences, findings = self._usable(case)
        exam, read = read_exam(case, [*sequences, BRAIN_MASK, *([LABEL] if self.with_label else [])])
        findings = [*case.findings, *findings, *read, *(finding for step in self.steps for finding in step(exam))]
        file = exam.files[exam.reference]
        fingerprints = {sequence: exam.fingerprints[sequence] for sequence in exam.volumes}
        header = file.header.binaryblock
        scan = Scan(case.name, exam.grid, file.file_grid, header, tuple(exam.volumes), fingerprints, findings)
        return {**given, **_stack(exam), "scan": scan}

    def _usable(self, case: Case) -> tuple[Subset, list[Finding]]:
        case.raise_problems()
        asked = [sequence for sequence in case.sequences if sequence in self.modalities]
        if not asked:
            raise InputError(
                f"It has {subset_name(case.sequences) or 'no sequence'}, and none of "
                f"the sequences asked for ({subset_name(self.modalities)})."
            )
        usable = tuple(sequence for sequence in asked if sequence in self.learnt)
        unlearnt = subset_name(set(asked) - set(usable))
        if not usable:
            learnt = subset_name(self.learnt)
            raise InputError(f"It has only {unlearnt}, which the model has not learnt; it has learnt {learnt}.")
        left_out = warning("not_learnt", f"{unlearnt} was not used: the model has not learnt it.")
        return usable, [left_out] if unlearnt else []


def _stack(exam: Exam) -> dict[str, MetaTensor]:
    box, grid = Box.union(volume.box for volume in exam.volumes.values()), exam.grid
    image = np.zeros((len(SEQUENCES), *box.shape), dtype=np.float32)
    for sequence, volume in exam.volumes.items():
        if not volume.grid.coincides(grid):
            raise InputError(f"{volume.path} lies on another grid than the reference, and no step aligns it.")
        image[SEQUENCES.index(sequence)] = move(volume.values, volume.box, box)
    stacked, files = {"image": place(image, box, grid)}, {"image": exam.files[exam.reference]}
    if exam.depths is not None:
        files["label"] = exam.files[LABEL]
        depths = exam.on_reference(exam.depths, files["label"])[None]
        tumour = Box.around(depths[0]) or Box((0, 0, 0), (1, 1, 1), grid.shape)
        stacked["label"] = place(depths[:, *box.slices].copy(), box, grid)
        stacked["truth"] = place(depths[:, *tumour.slices].copy(), tumour, grid)
    own = files["image"].file_grid
    for key, file in files.items():  # what MONAI's own loader would have noted, and its applications read
        stacked[key].meta.update(
            filename_or_obj=str(file.path), spatial_shape=np.array(own.shape), original_affine=torch.tensor(own.affine)
        )
    return stacked
