"""The DICOM cases of a folder, which may hold zips and converted images too."""

import logging
from collections import defaultdict
from itertools import chain
from pathlib import Path

from glioma_common.cases.dicom.chosen import SeriesChoices
from glioma_common.cases.dicom.visits import dicom_cases
from glioma_common.cases.extras import Extras
from glioma_common.core.case import WHOLE_CASE, Case, Cohort, SeriesUse
from glioma_common.core.privacy import redact
from glioma_common.core.series import DicomFile
from glioma_common.errors import InputError
from glioma_common.formats.dicom.files import candidate_files
from glioma_common.formats.dicom.headers import sort_into_series

logger = logging.getLogger(__name__)

_CONVERTED = "This exam was read from the converted images in the same folder."


def add_exported_cases(
    converted: list[Case], listing: dict[Path, list[Path]], root: Path, choices: SeriesChoices, extras: Extras
) -> Cohort:
    """Return the DICOM cases and the ``converted`` ones. A visit that is there in both forms counts once."""
    sources = root / "sourcedata" if converted else None  # BIDS keeps what it was made from there
    files: list[DicomFile] = []
    faults = {}
    for path in chain(*(paths for folder, paths in listing.items() if sources not in (folder, *folder.parents))):
        try:
            files += candidate_files([path])
        except InputError as error:
            if path == root:
                raise
            faults[path] = str(error)
    found = sort_into_series(files)
    cases = _each_visit_once(dicom_cases(found, choices.roles_of(found, extras), extras), converted)
    identifiers = {word for series in found for word in series.study.identifiers} if faults else ()
    for number, (path, fault) in enumerate(faults.items(), start=1):
        logger.warning("Not used: %s", redact(fault.replace(str(path), path.name), identifiers))
        if not converted:  # or else it is most likely their download
            fault = f"{fault.replace(str(path), '….zip')} Only the console shows its name, which may name a patient."
            cases.append(Case(name := f"unreadable-zip-{number}", Path(name), name, problems={WHOLE_CASE: fault}))
    return cases


def _each_visit_once(exported: Cohort, converted: list[Case]) -> Cohort:
    """Of an exam in both forms, use the converted one, unless it has fewer sequences or shows the patient's name."""
    inside: dict[Path, list[Case]] = defaultdict(list)
    for case in exported:
        for folder in {above for use in case.series for above in use.series.files[0].path.parents}:
            inside[folder].append(case)
    dropped = set()
    for case in converted:
        if len(inside[case.folder]) == 1:
            (exam,) = inside[case.folder]
            is_named = redact(case.name, exam.series[0].series.study.identifiers) != case.name
            dropped.add(id(case if is_named or len(exam.sequences) > len(case.sequences) else exam))
    cases = Cohort(case for case in (*exported, *converted) if id(case) not in dropped)
    passed_over = (use for case in exported if id(case) in dropped for use in case.series)
    cases.other_series = [*exported.other_series, *(SeriesUse(use.series, None, _CONVERTED) for use in passed_over)]
    return cases
