"""Cases whose label maps are the reviewed masks of an output folder."""

import logging
from collections import Counter
from collections.abc import Sequence

from glioma_common.cases.schemes import settle_schemes
from glioma_common.core.case import LABEL, Case
from glioma_common.errors import InputError
from glioma_common.results.store import ResultStore
from glioma_common.storage.paths import as_path, existing_path

logger = logging.getLogger(__name__)


def reviewed_cases(cases: Sequence[Case], review_dir: object) -> list[Case]:
    """Return the cases whose masks in ``review_dir`` were corrected or accepted, with those as their label maps."""
    root = existing_path("review_dir", review_dir)
    store, kept, kinds = ResultStore(root), [], Counter[str]()
    store.load_verdicts()
    for case in cases:
        if not (masks := store.reviewed_masks(case)):
            continue
        kind = "model-labelled" if masks[0].findings else "corrected"
        case.files.pop(LABEL, None)
        case.problems.pop(LABEL, None)
        for source in masks:
            case.add(LABEL, source)
        case.scheme, kinds[kind] = masks[0].scheme, kinds[kind] + 1
        kept.append(case)
    if not kept:
        raise InputError(f"--review_dir: {root} has no corrected or accepted mask of these cases. Is review.csv there?")
    logger.info("Of %d cases, these are used: %s.", len(cases), ", ".join(f"{n} {kind}" for kind, n in kinds.items()))
    return kept


def cases_to_score(cases: Sequence[Case], review_dir: object, output_dir: object) -> Sequence[Case]:
    """Return the cases as they are or, with ``review_dir``, with the reviewed masks as their truth."""
    if review_dir is None:
        settle_schemes(cases)
        return cases
    if as_path("output_dir", output_dir).resolve() == existing_path("review_dir", review_dir).resolve():
        raise InputError("--output_dir is the --review_dir, whose masks are the truth. Choose another folder.")
    return reviewed_cases(cases, review_dir)
