"""A case's files to its sequences, each told apart from its background."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from glioma_common.core.case import BRAIN_MASK, LABEL, MASK, Case, Source, role_of
from glioma_common.core.finding import Finding, FindingCode
from glioma_common.core.sequences import is_sequence
from glioma_common.core.series import Series
from glioma_common.core.threads import in_parallel
from glioma_common.errors import InputError
from glioma_common.formats import read_source
from glioma_common.formats.foreground import foreground
from glioma_common.formats.nifti import ImageFile
from glioma_common.prepare.exam import Acquisition, Exam, Memo, NoSequenceLeftError, left_out_finding
from glioma_common.prepare.label_maps import add_label_map

LARGEST_TUMOUR_ML = 600


def read_exam(
    case: Case, roles: Sequence[str] | Mapping[str, str], memo: Memo | None = None
) -> tuple[Exam, list[Finding]]:
    """Read the files that the case has for ``roles``. A label map has to be there if it is among them.

    A mapping says for each role under which key the case lists the file.
    """
    keys = dict(roles) if isinstance(roles, Mapping) else {role: role for role in roles}
    listed, kept = case.sources(keys.values()), Memo() if memo is None else memo
    sources = {role: listed[key] for role, key in keys.items() if key in listed}

    def file_key(source: Source) -> tuple[str, Path, int]:
        return "file", source.path, id(source.content)  # the volumes of a 4D file share one reading

    def acquire(role: str) -> Acquisition | None:
        return kept.recall(("voxels", keys[role]), lambda: _acquisition(keys[role], files[role], sources[role]))

    unread = {file_key(source): source for source in sources.values() if file_key(source) not in kept}
    kept.update(zip(unread, in_parallel(lambda source: _read(source, case), unread.values()), strict=True))
    outcomes = {role: kept[file_key(source)] for role, source in sources.items()}
    files = {role: file for role, file in outcomes.items() if isinstance(file, ImageFile)}
    sequences = [role for role in files if is_sequence(role)]
    found = {role: replace(each) for role, each in zip(sequences, in_parallel(acquire, sequences), strict=True) if each}
    left_out = {keys[role]: fault for role, fault in outcomes.items() if isinstance(fault, Finding)}
    for role in (role for role in sequences if role not in found):
        message = f"The {role_of(keys[role])} in {files[role].path.name} is all zero, or has only one value."
        left_out[keys[role]] = FindingCode.EMPTY_SEQUENCE.finding(message, files[role].path)
    if not found:
        raise NoSequenceLeftError(left_out)
    drawn = {role: file for role, file in files.items() if not is_sequence(role)}
    exam = Exam(found, drawn, left_out=left_out, memo=kept)
    if BRAIN_MASK in files and sources[BRAIN_MASK].is_guess and not _is_brain_mask(files[BRAIN_MASK], exam):
        del exam.drawn[BRAIN_MASK]
    exam.is_one_study = all(isinstance(sources[role].content, Series) for role in found)
    findings = list(map(left_out_finding, left_out.values()))
    if LABEL in roles and LABEL not in files:
        place = "beside its DICOM files, or a DICOM SEG" if case.series else f"in {case.folder}"
        raise InputError(f"The case has no label map, such as {case.name}_seg.nii.gz {place}.")
    if MASK in files and _is_of_other_images(sources[MASK], exam):
        message = f"{files[MASK].path.name} was corrected on images that the case no longer has, so it was not used."
        findings.append(FindingCode.CORRECTION_SET_ASIDE.finding(message, exam.drawn.pop(MASK).path))
    for role in (LABEL, MASK):
        if role in exam.drawn:
            findings += add_label_map(exam, case, role)
    return exam, findings + [finding for role in files for finding in (*sources[role].findings, *files[role].findings)]


def _read(source: Source, case: Case) -> ImageFile | Finding:
    """A damaged file fails its case, since the user can repair it. A damaged series is all that the archive has."""
    try:
        return read_source(source, [use.series for use in case.series])
    except InputError as error:
        if isinstance(source.content, Series) and source.content.modality != "SEG":
            return FindingCode.SERIES_LEFT_OUT.finding(str(error), source.path)
        raise


def _acquisition(key: str, file: ImageFile, source: Source) -> Acquisition | None:
    volume = foreground(file, source.channel, source.channels)
    if volume is None:
        return None
    fingerprint = source.fingerprint or volume.fingerprint()
    return Acquisition(key, file, volume, fingerprint, source.is_guess, source.is_chosen, unit=volume.unit)


def _is_of_other_images(source: Source, exam: Exam) -> bool:
    return bool(source.drawn_on) and all(each.fingerprint not in source.drawn_on for each in exam.sequences.values())


def _is_brain_mask(file: ImageFile, exam: Exam) -> bool:
    is_on_a_grid = any(file.grid.coincides(each.file.grid) for each in exam.sequences.values())
    return is_on_a_grid and int(np.count_nonzero(file.stored)) * file.grid.voxel_ml > LARGEST_TUMOUR_ML
