"""The cases of an output folder as an input, and its reviewed masks as label maps."""

import logging
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from glioma_common.cases.schemes import settle_schemes
from glioma_common.core.case import LABEL, Case, Cohort, Source
from glioma_common.core.finding import FindingCode
from glioma_common.core.verdict import ACCEPT
from glioma_common.errors import InputError
from glioma_common.results.case_folder import REGISTERED_NAMES
from glioma_common.results.matching import Arrival, find_in_study
from glioma_common.results.store import ResultStore
from glioma_common.results.stored_case import StoredCase
from glioma_common.results.verdict_files import read_verdicts
from glioma_common.results.verdicts import apply_verdicts
from glioma_common.storage.paths import as_path, existing_path
from glioma_common.wording import counted

logger = logging.getLogger(__name__)

MODEL_LABELLED = "The label map is a model's mask that a reviewer accepted without changes."


def study_cases(folder: Path) -> Cohort:
    """Return an output folder's cases that have a mask, with the images saved there or else the input's."""
    cases = Cohort(each.with_images() for each in ResultStore(folder).cases() if each.result.volumes)
    if not cases:
        raise InputError(f"{folder} is an output folder with no masks. Segment some cases into it first.")
    return cases


def reviewed_cases(cases: Sequence[Case], review_dir: object) -> list[Case]:
    """Return the cases whose masks in ``review_dir`` were corrected or accepted, with those as their label maps."""
    store = ResultStore(existing_path("review_dir", review_dir))
    stored = {each.result.name: each for each in store.cases()}
    apply_verdicts([each.result for each in stored.values()], read_verdicts(store.path))
    names = {id(case): case.name for case in cases if case.folder.resolve() == store[case.name].path.resolve()}
    arrivals = [Arrival(case) for case in cases if id(case) not in names]
    found = find_in_study(arrivals, {name: each.record for name, each in stored.items()}, by_place=False)
    names |= {id(arrival.case): name for arrival, name in found.items()}
    kept, kinds = [], Counter[str]()
    for case in cases:
        if id(case) not in names or not (masks := _reviewed_masks(stored[names[id(case)]], case)):
            continue
        kind = "accepted without changes (model-labelled)" if masks[0].findings else "corrected"
        case.files.pop(LABEL, None)
        case.problems.pop(LABEL, None)
        for source in masks:
            case.add(LABEL, source)
        case.scheme, kinds[kind] = masks[0].scheme, kinds[kind] + 1
        kept.append(case)
    if not kept:
        raise InputError(f"{store.path} has no corrected or accepted mask of these cases. Review them first.")
    used = " and ".join(f"{number} {kind}" for kind, number in kinds.items())
    logger.info("Using %d of %s: %s.", len(kept), counted(len(cases), "case"), used)
    return kept


def _reviewed_masks(stored: StoredCase, case: Case) -> list[Source]:
    """Return the case's correction, unless a reviewer objects to it, or else its mask if that was accepted."""
    folder, corrected = stored.folder, stored.folder.corrections()
    if corrected:
        is_judged = folder.mask_hashes() == stored.record.measured
        has_saved_images = all(case.files[sequence].fingerprint for sequence in case.sequences)
        if is_judged and has_saved_images and REGISTERED_NAMES[0] in stored.record.files:
            corrected = [Source(folder.path / REGISTERED_NAMES[0], scheme=stored.record.mask_scheme)]
        return corrected if not is_judged or stored.result.review in ("", ACCEPT) else []
    if (stored.result.review, stored.result.mask_source) == (ACCEPT, "model") and folder.image("seg").exists():
        findings = (FindingCode.MODEL_LABELLED.finding(MODEL_LABELLED),)
        return [Source(folder.image("seg"), scheme=stored.record.scheme, findings=findings)]
    return []


def cases_to_score(cases: Sequence[Case], review_dir: object, output_dir: object) -> Sequence[Case]:
    """Return the cases as they are or, with ``review_dir``, with the reviewed masks as their truth."""
    if review_dir is None:
        settle_schemes(cases)
        return cases
    if as_path("output_dir", output_dir).resolve() == existing_path("review_dir", review_dir).resolve():
        raise InputError("--output_dir: that folder holds the reviewed masks. Choose another folder for the scores.")
    return reviewed_cases(cases, review_dir)
