"""Whether a case of the input must be processed, or its stored results are still valid."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from glioma_common.core.case import LABEL, MASK, Case
from glioma_common.core.series import Series
from glioma_common.formats.hashes import case_hashes
from glioma_common.results.matching import Arrival
from glioma_common.results.record import RECORD_NAME, CaseRecord, StudyRecord
from glioma_common.results.store import ResultStore
from glioma_common.results.stored_case import add_remembered_dates, visit_of
from glioma_common.storage.files import content_hash


def plan_case(
    store: ResultStore, study: StudyRecord, arrival: Arrival, shared: CaseRecord, scheme: str | None, scored: bool
) -> CaseRecord | None:
    """Give the case its dates and its correction, and return the start of its new record if it has to be done.

    Args:
        shared: has what the records of all this run's cases have in common.
        scheme: that of the masks that this run writes, if it writes any.
    """
    case, folder = arrival.case, store[arrival.case.name]
    add_remembered_dates(case, study)
    hashes = {role: digest for role, digest in arrival.hashes.items() if scored or role != LABEL}
    earlier, masks = folder.record, folder.mask_hashes()
    images = {role: file["sha256"] for role, file in earlier.input_files.items()}
    if (earlier.recipe, images) == (shared.recipe, hashes) and store.is_accepted(earlier.result):
        # A date of surgery changes what counts as a cavity, which is no reason to replace a mask that was accepted.
        case.accepted_timing = earlier.visit.get("timing", "")
    if scheme:
        folder.add_correction(case, scheme, arrival.files)
    key = _key(case, hashes, shared.recipe, scored)
    origin: dict[str, Any] = {"dataset": shared.dataset, "source": content_hash(case.folder), "visit": visit_of(case)}
    origin["input_files"] = _input_files(case, hashes)
    if not folder.is_current(key) or masks != folder.record.measured:
        return replace(shared, key=key, inputs=sorted(arrival.files), measured=masks, **origin)
    if (record := folder.record) != replace(record, **origin):  # its input has moved
        with store.changing_cases():
            replace(folder.record, **origin).write(folder.path / RECORD_NAME)
    return None


def _key(case: Case, hashes: Mapping[str, str], recipe: str, scored: bool) -> str:
    """Hash all that the case's result depends on."""
    about_files = {
        role: [each.is_guess, each.is_chosen, each.findings] for role, each in case.files.items() if role in hashes
    }
    found = [case.problems, case.findings, case.patient, case.visit, scored and case.scheme, about_files]
    dates = [case.date, case.is_before_surgery, case.is_after_surgery]
    given = None
    if MASK in case.files and (scored or case.files[MASK].findings):  # any other correction needs no network
        given = [case.files[MASK].findings, scored and case_hashes(case)[MASK]]
    return content_hash([recipe, hashes, found, dates, given])


def _input_files(case: Case, hashes: Mapping[str, str]) -> dict[str, dict[str, Any]]:
    files: dict[str, dict[str, Any]] = {}
    for role, digest in hashes.items():
        source = case.files[role]
        is_private = role == MASK and case.series  # beside an export, folders are often named after patients
        files[role] = {"path": source.path.name if is_private else str(source.path), "sha256": digest}
        if source.channels > 1:
            files[role] |= {"channel": source.channel, "channels": source.channels}
        if isinstance(source.content, Series):
            files[role]["series_uid"] = source.content.uid
    return files
