"""Masks that another tool, or an earlier run, has made."""

import logging
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from glioma_common.cases.layouts.published import role_by_name
from glioma_common.cases.walk import image_files, walk
from glioma_common.core.case import LABEL, MASK, Case, Source
from glioma_common.core.schemes import SCHEMES
from glioma_common.core.sequences import SEQUENCES
from glioma_common.errors import one_of
from glioma_common.results.record import CaseRecord, own_outputs
from glioma_common.storage.paths import existing_path, stem

logger = logging.getLogger(__name__)

_MASK_WORD = r"seg(?:m|mentation)?|pred(?:iction)?|mask|labels?"


class ReadyMadeMasks:
    """The masks in ``prediction_dir``, each named after its case or lying in a folder that is.

    Args:
        prediction_dir: the folder.
        cases: the cases, which are given their masks.
        scheme: the masks' label scheme.
        is_scored: the cases' label maps are the truth, and so cannot be these masks.
    """

    def __init__(self, prediction_dir: object, cases: Sequence[Case], scheme: object, is_scored: bool = False) -> None:
        self.is_scored = is_scored
        self.folder = existing_path("prediction_dir", prediction_dir)
        self.scheme = one_of("output_labels", scheme, SCHEMES)
        names = {case.name.casefold() for case in cases}
        self.paths: dict[str, list[Path]] = defaultdict(list)
        for folder, paths in image_files(walk(self.folder)).items():
            for path in paths:
                bare = re.sub(rf"^(?:{_MASK_WORD})[-_. ]|(?:^|[-_. ])(?:{_MASK_WORD})$", "", stem(path), flags=re.I)
                is_mask = role_by_name(path) == LABEL or not bare or len(paths) == 1
                # P1/P7_seg is not P1's.
                is_mask &= set(re.findall(r"\d+", bare)) <= set(re.findall(r"\d+", folder.name))
                owners = [name.casefold() for name in (stem(path), bare, folder.name if is_mask else "")]
                if owner := next((owner for owner in owners if owner in names), None):
                    self.paths[owner].append(path)
                elif is_mask or (path not in own_outputs(folder) and role_by_name(path) not in SEQUENCES):
                    logger.warning("Not used, since it is no case's mask: %s", path)
        for case in cases:
            self._give(case, self.paths.get(case.name.casefold(), []))

    def _give(self, case: Case, paths: list[Path]) -> None:
        for path in paths:
            case.add(MASK, Source(path, scheme=self.scheme))
        if not paths:
            case.problems[MASK] = f"Its prediction is missing: {self.folder} has no {case.name}_seg.nii.gz or the like."
            return
        if self.is_scored and LABEL in case.files and paths[0].resolve() == case.files[LABEL].locations[0].resolve():
            case.problems[MASK] = f"{paths[0]} is the truth itself. Give another --prediction_dir."
        written_as = CaseRecord.read(paths[0].parent).mask_scheme or self.scheme
        if written_as != self.scheme and stem(paths[0]) == f"{paths[0].parent.name}_seg":
            message = f"{paths[0]} was written in the scheme {written_as}."
            case.problems[MASK] = f"{message} Give --output_labels {written_as}."
