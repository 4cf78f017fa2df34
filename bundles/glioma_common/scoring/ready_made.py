"""Masks that another tool, or an earlier run, has made."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from glioma_common.cases.layouts.published import role_by_name
from glioma_common.cases.schemes import read_values
from glioma_common.cases.walk import image_files, walk
from glioma_common.core.case import LABEL, MASK, Case, Source
from glioma_common.core.labels import CORE
from glioma_common.core.schemes import ONE_REGION, SCHEMES
from glioma_common.core.sequences import SEQUENCES
from glioma_common.errors import InputError, one_of
from glioma_common.formats import read_source
from glioma_common.results.record import CaseRecord, own_outputs
from glioma_common.storage.paths import existing_path, stem

logger = logging.getLogger(__name__)

SAMPLE = 16  # masks are read beforehand, to see whether the scheme fits them
_MASK_WORD = r"(?:tumou?r[-_. ]?)?(?:seg(?:m|mentation)?|pred(?:iction)?|mask|labels?)"


class ReadyMadeMasks:
    """The masks in ``prediction_dir``, each named after its case or lying in a folder that is.

    Args:
        cases: the cases, which are given their masks.
        scheme: the masks' label scheme, or the one region that they outline.
        is_scored: the cases' label maps are the truth, and so cannot be these masks.
    """

    def __init__(self, prediction_dir: object, cases: Sequence[Case], scheme: object, is_scored: bool = False) -> None:
        self.is_scored = is_scored
        self.folder = existing_path("prediction_dir", prediction_dir)
        self.scheme = one_of("output_labels", scheme, (*SCHEMES, *ONE_REGION))
        # P1/visit1 is the case P1_visit1, and may go by visit1 alone if no other case does.
        counts = Counter(case.short_name.casefold() for case in cases if case.short_name)
        names = {case.short_name.casefold(): case.name for case in cases if counts[case.short_name.casefold()] == 1}
        names |= {case.name.casefold(): case.name for case in cases}
        self.paths: dict[str, list[Path]] = defaultdict(list)
        for folder, paths in image_files(walk(self.folder)).items():
            for path in paths:
                # A mask that this product has moved to MNI space, or has made from fewer sequences.
                if re.fullmatch(rf"{re.escape(folder.name)}_(?:mni|seg_from_.+)", stem(path)):
                    continue
                bare = re.sub(rf"^(?:{_MASK_WORD})[-_. ]|(?:^|[-_. ])(?:{_MASK_WORD})$", "", stem(path), flags=re.I)
                is_mask = role_by_name(path) == LABEL or not bare or len(paths) == 1
                # P1/P7_seg is not P1's.
                is_mask &= set(re.findall(r"\d+", bare)) <= set(re.findall(r"\d+", folder.name))
                by_folder = (f"{folder.parent.name}_{folder.name}", folder.name) if is_mask else ()
                owners = [name.casefold() for name in (stem(path), bare, f"{folder.name}_{bare}", *by_folder)]
                if owner := next((owner for owner in owners if owner in names), None):
                    self.paths[names[owner].casefold()].append(path)
                elif is_mask or (path not in own_outputs(folder) and role_by_name(path) not in SEQUENCES):
                    logger.warning("Not used, because its name matches no case: %s", path)
        for case in cases:
            self._give(case, self.paths.get(case.name.casefold(), []))
        if SCHEMES.get(self.scheme, {}).get(1) == CORE and self._are_binary():
            raise InputError(
                f"The masks in {self.folder} have the value 1 only, so it is unclear which region they outline. "
                "Give --output_labels whole, core or enhancing."
            )
        if self.scheme in SCHEMES:
            self._refuse_another_scheme()

    def _refuse_another_scheme(self) -> None:
        """A mask that fits the wrong scheme by chance would be misread: a cavity's 4 as enhancing tumour, say."""
        paths = sorted(path for paths in self.paths.values() for path in paths)
        sample = (path for path in paths[:: len(paths) // SAMPLE + 1] if not CaseRecord.of_mask(path).mask_scheme)
        examples = {value: path for path in reversed(list(sample)) for value in read_values(Source(path)) or ()}
        fitting = [name for name, labels in SCHEMES.items() if examples.keys() <= labels.keys()]
        if fitting and self.scheme not in fitting:
            value = min(examples.keys() - SCHEMES[self.scheme].keys())
            raise InputError(
                f"{examples[value]} holds the value {value:g}, which is not in the scheme {self.scheme}. Name the "
                f"masks' scheme with --output_labels. Their values fit {', '.join(fitting)}."
            )

    def _are_binary(self) -> bool:
        """The first mask with another value settles it, so full label maps are not all read."""
        found = False
        for path in (path for paths in self.paths.values() for path in paths):
            if CaseRecord.of_mask(path).mask_scheme:  # this product wrote it, and recorded its scheme
                return False
            with suppress(InputError):  # reading the case reports it
                file = read_source(Source(path))
                if file.segments is not None or not np.isin(np.nan_to_num(file.values()).round(), (0, 1)).all():
                    return False
                found |= bool(file.values().any())
        return found

    def _give(self, case: Case, paths: list[Path]) -> None:
        for path in paths:
            case.add(MASK, Source(path, scheme=self.scheme))
        if not paths:
            case.problems[MASK] = f"The mask is missing: {self.folder} has no file like {case.name}_seg.nii.gz."
            return
        if self.is_scored and LABEL in case.files and paths[0].resolve() == case.files[LABEL].locations[0].resolve():
            case.problems[MASK] = f"{paths[0]} is the reference label map itself. Give another folder of masks."
        if (written_as := CaseRecord.of_mask(paths[0]).mask_scheme) not in (None, self.scheme):
            message = f"{paths[0]} was written in the scheme {written_as}."
            case.problems[MASK] = f"{message} Give --output_labels {written_as}."
