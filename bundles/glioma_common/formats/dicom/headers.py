"""Sorting DICOM files into series, by their headers alone."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from itertools import pairwise
from pathlib import PurePath

import pydicom
from glioma_common.core.privacy import PLACEHOLDER, redact
from glioma_common.core.series import DicomFile, Series, Study, header_values
from glioma_common.formats.dicom.files import Opener, cause_of, inflated_size, starts_as_dicom
from glioma_common.formats.dicom.grouping import Group, group_slices
from glioma_common.formats.dicom.slice_header import Slice, slices_of
from glioma_common.formats.dicom.tags import derived_uid, is_uid
from glioma_common.progress import progress

logger = logging.getLogger(__name__)
logging.getLogger("pydicom").setLevel(logging.CRITICAL)  # its messages quote patients' names

_STUDY_FIELDS = ("uid", "date", "patient_id", "name", "birth_date", "accession")
READ_AHEAD: dict[DicomFile, list[Slice]] = {}  # what another process has read for the next sorting


def read_file(file: DicomFile, stop_before_pixels: bool = False) -> pydicom.Dataset:
    with closing(Opener()) as open_file, open_file(file) as stream:
        return pydicom.dcmread(stream, stop_before_pixels=stop_before_pixels, force=True)


def sort_into_series(files: Sequence[DicomFile]) -> list[Series]:
    """Return the series that the files hold, in an order that does not depend on the files' names."""
    slices, unreadable = [], {}
    with closing(Opener()) as open_file:
        for file in progress(files, "Sorting DICOM files", "file"):
            try:
                slices += READ_AHEAD.pop(file, []) or read_slices(file, open_file)
            except Exception as error:  # pydicom, zipfile and the system each have their own
                unreadable[file] = cause_of(error)
    found = [_as_series(group) for group in group_slices(slices)]
    _repair_study_uids(found)
    _complete_studies(found)
    _share_identifiers(found)
    for series in found:
        series.uid = series.uid or str(derived_uid(series.study.uid, series.number, series.description))
    found.sort(key=_order)
    for earlier, series in pairwise(found):
        series.part = earlier.part + 1 if (earlier.uid, earlier.number) == (series.uid, series.number) else 1
    identifiers = {word for series in found for word in series.study.identifiers} if unreadable else ()
    for file, cause in unreadable.items():
        name = PurePath(file.member or file.path).name
        logger.warning("Not used, since it cannot be read: %s", redact(f"{name} ({cause})", identifiers))
    return found


def read_slices(file: DicomFile, open_file: Opener) -> list[Slice]:
    with open_file.within_limit(file) as stream:
        if not starts_as_dicom(stream):
            return []
        size = max(open_file.size(file), inflated_size(stream))
        dataset = pydicom.dcmread(stream, stop_before_pixels=True, force=True)
    if "SeriesInstanceUID" in dataset or "Rows" in dataset:
        return list(slices_of(dataset, file, size))
    if dataset.preamble is not None:
        raise ValueError("its header is cut off, or does not say which series it belongs to")
    return []


def _as_series(group: Group) -> Series:
    # A SEG takes the patient from the first frame's file.
    slices = sorted(group.slices, key=lambda each: (each.header.study != group.header.study, each.frame.position))
    return Series(
        *header_values(group.header),
        time=min((each.time for each in slices if each.time), default=""),
        b_value=max(each.b_value for each in slices),
        frames=[each.frame for each in slices],
        unreadable=frozenset().union(*(each.unreadable for each in slices)),
        fault=max(each.fault for each in slices),
    )


def _repair_study_uids(found: Sequence[Series]) -> None:
    """A series with no valid study UID joins the one study that has its patient, frame of reference and date."""
    valid = defaultdict(set)
    for series in found:
        if series.frame_of_reference and is_uid(series.study.uid):
            valid[series.study.patient_id, series.frame_of_reference].add((series.study.uid, series.study.date))
    for series in (series for series in found if not is_uid(series.study.uid)):
        study = series.study
        others = valid[study.patient_id, series.frame_of_reference]
        uids = {uid for uid, date in others if not (date and study.date) or date == study.date}
        if len(uids) == 1 and not PLACEHOLDER.fullmatch(study.patient_id):
            series.study = replace(study, uid=uids.pop())


def _complete_studies(found: Sequence[Series]) -> None:
    """Take what a series does not say about its study from the others in its frame of reference, and in its study."""
    for tie in (lambda series: series.frame_of_reference, lambda series: series.study.uid):
        related = defaultdict(list)
        for series in filter(tie, found):
            related[tie(series)].append(series)
        for group in related.values():
            if study := _combined({series.study for series in group}):
                for series in group:
                    series.study = study
    for series in found:
        if not (study := series.study).uid:
            is_nobody = PLACEHOLDER.fullmatch(study.patient_id)
            uid = derived_uid(study.patient_id, study.date, series.frame_of_reference if is_nobody else "")
            series.study = replace(study, uid=str(uid))


def _combined(studies: set[Study]) -> Study | None:
    """Return all that they say, unless they contradict each other."""
    known = {field: {getattr(study, field) for study in studies} - {""} for field in _STUDY_FIELDS}
    for field in ("patient_id", "name"):
        known[field] = {value for value in known[field] if not PLACEHOLDER.fullmatch(value)} or known[field]
    if any(len(values) > 1 for values in known.values()):
        return None
    return replace(min(studies), **{field: values.pop() for field, values in known.items() if values})


def _share_identifiers(found: Sequence[Series]) -> None:
    """A name that was removed from one study of a patient, and not from another, is kept out of both."""
    by_patient: dict[str, set[str]] = defaultdict(set)
    for study in {series.study for series in found}:
        if not PLACEHOLDER.fullmatch(study.patient_id):
            by_patient[study.patient_id] |= study.personal
    for series in found:
        series.study = replace(series.study, known_elsewhere=frozenset(by_patient[series.study.patient_id]))


def _order(series: Series) -> tuple:
    whose = series.study.patient_id, series.study.date, series.study.uid
    which = series.number, series.uid, series.echo_ms, series.technique, series.orientation
    return (*whose, *which, series.description)
