"""A later input that lacks some of a case's sequences does not replace the results that were made from them all."""

import logging
from collections.abc import Collection
from dataclasses import asdict

from glioma_common.core.case import WHOLE_CASE, Case, role_of
from glioma_common.core.finding import NOTE, Finding, FindingCode
from glioma_common.core.sequences import SEQUENCES, display_name, in_order
from glioma_common.results.matching import Arrival
from glioma_common.results.record import CaseRecord
from glioma_common.results.store import ResultStore

logger = logging.getLogger(__name__)


def keep_fuller_case(store: ResultStore, arrival: Arrival, modalities: Collection[str], dataset: str | None) -> bool:
    """Return True if the study's case is to stay as it is, and give it the finding that says so or take that away.

    Args:
        modalities: the sequences that this run asks for.
        dataset: the hash of this run's input.
    """
    folder = store[arrival.case.name]
    record = folder.record
    missing = [sequence for sequence in _missing_sequences(arrival, record) if sequence in modalities]
    if _uses_unwanted_image(record, arrival.case, modalities):
        missing = []
    found = [_finding(arrival, record, missing, dataset)] if missing else []
    for finding in found:
        logger.warning("%s: %s %s", arrival.case.name, finding, finding.advice)
    if found or any(each["code"] == FindingCode.FEWER_SEQUENCES for each in record.result.get("findings", ())):
        with store.changing_cases():
            others = [each for each in folder.record.result["findings"] if each["code"] != FindingCode.FEWER_SEQUENCES]
            folder.change_result(findings=[*others, *map(asdict, found)])
    return bool(missing)


def _uses_unwanted_image(record: CaseRecord, case: Case, modalities: Collection[str]) -> bool:
    """True if ``--modalities`` or ``--series_roles`` now rules out an image that the stored mask was made from."""
    for sequence, key in record.result.get("given_as", {}).items():
        uses = [use for use in case.series if use.series.uid == record.input_files.get(key, {}).get("series_uid")]
        is_overruled = any(use.is_chosen for use in uses) and all(use.role != sequence for use in uses)
        if is_overruled or (sequence in SEQUENCES and sequence not in modalities):
            return True
    return False


def _missing_sequences(arrival: Arrival, record: CaseRecord) -> list[str]:
    """Return the stored sequences that the input neither has, nor replaces, nor leaves out at the user's wish."""
    case, given_as = arrival.case, record.result.get("given_as", {})
    if not record.result.get("volumes") or case.files.keys() >= set(given_as.values()):
        return []
    if WHOLE_CASE in case.problems and case.sequences:
        return []  # the case fails, and its error says more
    voxels, replaced = arrival.voxels(case.candidates), _roles_of_new_images(arrival, record)
    files = {digest.partition("#")[0] for digest in arrival.hashes.values()}  # with the channels that are skipped
    chosen = {use.series.uid for use in case.series if use.is_chosen}

    def is_missing(sequence: str, key: str) -> bool:
        file = record.input_files.get(key, {})
        is_in_input = file.get("sha256", "").partition("#")[0] in files or file.get("series_uid") in chosen
        has_same_voxels = record.scan.get("fingerprints", {}).get(sequence) in voxels
        return not is_in_input and not has_same_voxels and replaced.isdisjoint((sequence, role_of(key)))

    return [sequence for sequence, key in given_as.items() if is_missing(sequence, key)]


def _roles_of_new_images(arrival: Arrival, record: CaseRecord) -> set[str]:
    return {role for role in arrival.case.sequences if arrival.fingerprint(role) not in record.voxels}


def _finding(arrival: Arrival, record: CaseRecord, missing: list[str], dataset: str | None) -> Finding:
    lacking, new = _listed(missing), _listed(_roles_of_new_images(arrival, record))
    message = f"The latest input has no {lacking} of this exam, so the earlier, fuller results were kept."
    if new:
        message += f" The new {new} in that input was not used."
    # A further copy of a part of the exam needs no action. A file that was removed from the same input may.
    is_harmless = not new and record.dataset != dataset
    return FindingCode.FEWER_SEQUENCES.finding(message, severity=NOTE if is_harmless else None)


def _listed(sequences: Collection[str]) -> str:
    return ", ".join(map(display_name, in_order(sequences)))
