"""Masks that another tool, or an earlier run, has made."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from glioma_common.cases.names import read_name, stem
from glioma_common.cases.walk import image_files, walk
from glioma_common.checks.values import check_labels
from glioma_common.core.box import Box
from glioma_common.core.case import LABEL, Case, Source
from glioma_common.core.geometry import crop, place
from glioma_common.core.labels import SCHEMES
from glioma_common.core.volume import regrid
from glioma_common.errors import InputError, one_of
from glioma_common.formats import read_source
from glioma_common.prepare.read import label_depths
from glioma_common.storage.paths import existing_path
from glioma_common.storage.record import own_outputs, read_record

logger = logging.getLogger(__name__)

_MASK_WORD = r"seg(?:m|mentation)?|pred(?:iction)?|mask|labels?"


class ReadyMadeMasks:
    """The masks in ``prediction_dir``, each named after its case or lying in a folder that is.

    Args:
        prediction_dir: the folder.
        cases: the cases to find masks for.
        scheme: the masks' label scheme.
    """

    def __init__(self, prediction_dir: object, cases: Sequence[Case], scheme: object) -> None:
        self.folder = existing_path("prediction_dir", prediction_dir)
        self.scheme = one_of("output_labels", scheme, SCHEMES)
        names = {case.name.casefold() for case in cases}
        self.paths: dict[str, list[Path]] = defaultdict(list)
        for folder, paths in image_files(walk(self.folder)).items():
            for path in paths:
                bare = re.sub(rf"^(?:{_MASK_WORD})[-_. ]|(?:^|[-_. ])(?:{_MASK_WORD})$", "", stem(path), flags=re.I)
                is_mask = read_name(stem(path)).role == LABEL or not bare or len(paths) == 1
                # P1/P7_seg is not P1's.
                is_mask &= set(re.findall(r"\d+", bare)) <= set(re.findall(r"\d+", folder.name))
                owners = [name.casefold() for name in (stem(path), bare, folder.name if is_mask else "")]
                if owner := next((owner for owner in owners if owner in names), None):
                    self.paths[owner].append(path)
                elif path not in own_outputs(folder) or is_mask:  # our probability maps are no surprise
                    logger.warning("Not scored, since it is no case's mask: %s", path)

    def candidates(self, case: Case) -> list[Path]:
        return self.paths.get(case.name.casefold(), [])

    def __call__(self, data: dict[str, Any]) -> Iterator[dict[str, Any]]:
        """Yield the case's one prediction, as the network's would be."""
        case, scan = data["case"], data["scan"]
        paths = self.candidates(case)
        if not paths:
            raise InputError(f"Its prediction is missing: {self.folder} has no {case.name}_seg.nii.gz or the like.")
        if len(paths) > 1:
            raise InputError(f"Two files could be its prediction: {paths[0]} and {paths[1]}.")
        if paths[0].resolve() == case.files[LABEL].locations[0].resolve():
            raise InputError(f"{paths[0]} is the truth itself. Give another --prediction_dir.")
        written_as = read_record(paths[0].parent).get("scheme", self.scheme)
        if written_as != self.scheme and paths[0] in own_outputs(paths[0].parent):
            raise InputError(f"{paths[0]} was written in the scheme {written_as}. Give --output_labels {written_as}.")
        file = read_source(Source(paths[0]))
        if file.segments is None and not file.grid.coincides(scan.grid):
            raise InputError(f"{paths[0]} lies on another grid (size or affine) than the case's reference sequence.")
        values = label_depths(file, self.scheme, case.segments, "output_labels")
        values = regrid(values, file.grid, scan.grid, np.eye(4), order=0)  # Slicer crops its segmentations
        depths = crop(place(values[None], Box.whole(values.shape), scan.grid), Box.around(values))
        scan = replace(scan, findings=[*scan.findings, *check_labels(values, file)])
        yield {**data, "scan": scan, "pred": depths, "subset": scan.sequences}
