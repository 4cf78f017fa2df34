"""What the user did to an output folder's masks: corrections, and verdicts."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from glioma_common.cases.cavity import is_cavity_file
from glioma_common.cases.hashes import case_hashes
from glioma_common.cases.names import is_image, stem
from glioma_common.cases.schemes import settle_schemes
from glioma_common.core.case import LABEL, MASK, Case, Source
from glioma_common.core.finding import FindingCode
from glioma_common.errors import InputError
from glioma_common.formats import read_source
from glioma_common.storage.paths import as_path, existing_path
from glioma_common.storage.record import own_outputs, read_record
from glioma_common.storage.verdicts import ACCEPT, read_verdicts

logger = logging.getLogger(__name__)


def corrections(folder: Path) -> list[Source]:
    """Return the masks in a case's output folder that the user has changed, or saved there in another format."""
    record, ours = read_record(folder), own_outputs(folder)
    paths = [path for path in sorted(folder.glob("*")) if _is_named_as_mask(path) and path not in ours]
    scheme = record.get("correction_scheme") or record.get("scheme")
    return [Source(path, scheme=scheme) for path in paths if scheme and not _only_saved_again(path, record)]


def _is_named_as_mask(path: Path) -> bool:
    return is_image(path) and stem(path) in (f"{path.parent.name}_seg", f"{path.parent.name}_seg.seg")


def _only_saved_again(path: Path, record: dict) -> bool:
    try:
        return read_source(Source(path)).label_hash() == record.get("label_hash")
    except InputError:  # reading the case reports it
        return False


def _made_from(record: dict, case: Case) -> bool:
    """Tell whether a record is of one of the case's files, byte for byte."""
    hashes = case_hashes(case)
    return any(hashes[sequence] in record.get("inputs", ()) for sequence in case.sequences)


def add_correction(case: Case, folder: Path, scheme: str) -> None:
    """Make the user's correction in ``folder``, if there is one, the case's mask."""
    others = [
        path for path in folder.glob("[!.]*") if is_image(path) and not path.name.startswith(("kept-", "outdated-"))
    ]
    known = {*read_record(folder).get("files", ()), *(path.name for path in others if _is_named_as_mask(path))}
    for name in sorted({path.name for path in others if not is_cavity_file(path)} - known):
        case.warn(
            FindingCode.UNUSED_FILE,
            f"{name} in its output folder was not used. Save a correction as {case.name}_seg.nii.gz.",
        )
    if found := corrections(folder):
        record = read_record(folder)
        # Files that were packed anew may still hold the same voxels, which reading them will show.
        drawn_on = () if _made_from(record, case) else tuple(record.get("voxels", ()))
        for source in found:
            message = f"{source.path.name} is in the scheme {source.scheme}, and the colour tables in {scheme}."
            findings = (FindingCode.CORRECTION_SCHEME.finding(message, source.path),) * (source.scheme != scheme)
            case.add(MASK, replace(source, drawn_on=drawn_on, findings=findings))


def reviewed_cases(cases: Sequence[Case], review_dir: object) -> list[Case]:
    """Return the cases whose masks in ``review_dir`` were corrected or accepted, with those as their label maps."""
    root = existing_path("review_dir", review_dir)
    verdicts, kept, kinds = read_verdicts(root), [], Counter[str]()
    for case in cases:
        folder, record = root / case.name, read_record(root / case.name)
        if not record or not _made_from(record, case):
            continue
        result, corrected, own = record.get("result", {}), corrections(folder), folder / f"{case.name}_seg.nii.gz"
        verdict = verdicts.get(result.get("mask_version"))
        word = verdict.verdict if verdict and (result["mask_source"] == "corrected") == bool(corrected) else ""
        if corrected and word in ("", ACCEPT):
            masks, kind = corrected, "corrected"
        elif word == ACCEPT and own.exists() and not corrected:
            finding = FindingCode.MODEL_LABELLED.finding(
                "Its label map is a model's, which a reviewer accepted as it was."
            )
            masks, kind = [Source(own, scheme=record["scheme"], findings=(finding,))], "model-labelled"
        else:
            continue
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
