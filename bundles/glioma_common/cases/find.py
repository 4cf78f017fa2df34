"""From what the user points at to a list of cases with distinct names."""

import logging
import os
from dataclasses import replace
from pathlib import Path

from glioma_common.cases.bids import bids_cases, is_bids
from glioma_common.cases.description import Description, description_near, parse_channels
from glioma_common.cases.dicom.beside import add_files_beside, unnamed_source
from glioma_common.cases.dicom.export import add_exported_cases
from glioma_common.cases.dicom.roles import reasons
from glioma_common.cases.distinct import tell_apart
from glioma_common.cases.extras import NO_EXTRAS, Extras
from glioma_common.cases.folders import Names, gather_series_folders, is_label_folder, is_tools_copy
from glioma_common.cases.listed import csv_cases, datalist_cases
from glioma_common.cases.named import folder_cases
from glioma_common.cases.numbered import is_numbered, numbered_cases
from glioma_common.cases.order import name_visits
from glioma_common.cases.patient_dates import add_patient_dates
from glioma_common.cases.schemes import propose_scheme
from glioma_common.cases.versions import attach_labels, join_versions, label_name
from glioma_common.cases.walk import image_files, walk
from glioma_common.core.case import BRAIN_MASK, LABEL, WHOLE_CASE, Case, Cohort
from glioma_common.core.schemes import parse_scheme
from glioma_common.core.segments import parse_segments
from glioma_common.errors import InputError
from glioma_common.formats.cavity import cavity_file, is_cavity_file
from glioma_common.results.record import own_outputs
from glioma_common.storage.files import read_json
from glioma_common.storage.paths import existing_path

logger = logging.getLogger(__name__)

_WHAT_A_CASE_IS = (
    "A case is a DICOM study, or NIfTI, NRRD or MHA files with the sequence in their names, such as "
    "patient1/patient1_flair.nii.gz. A zip is searched for DICOM only."
)


def find_cases(
    dataset_dir: object,
    *,
    channels: object = None,
    labels: object = None,
    segments: object = None,
    series_roles: object = None,
    patient_dates: object = None,
    extras: Extras = NO_EXTRAS,
    key: str = "dataset_dir",
) -> Cohort:
    """Find the cases in a folder, a zip, a CSV or a MONAI datalist, and log the images that belong to none.

    Args:
        dataset_dir: the folder or file.
        channels: the order of numbered or 4D channels, such as ``flair,t1,t1c,t2``.
        labels: the scheme of the label maps, or the one region that those with a single value outline.
        segments: which part of a tumour each segment is, if its name does not say so.
        series_roles: a table that overrules the roles of DICOM series.
        patient_dates: a table of each patient's ``surgery_date`` and ``baseline_date``.
        extras: the sequences to look for besides the four.
        key: the setting that ``dataset_dir`` came from, for messages.
    """
    if dataset_dir is None:
        return Cohort()  # MONAI's tools build a workflow with no data; running one refuses that
    root = Path(os.path.normpath(existing_path(key, dataset_dir)))
    given, parts = Description(parse_channels(channels, extras.channels), extras=extras), parse_segments(segments)
    scheme = None if labels is None else parse_scheme(labels)
    if _lists_files(root / "dataset.json"):
        cases = Cohort(datalist_cases(root / "dataset.json", given))
    elif root.is_dir() or root.suffix.lower() == ".zip":
        cases = _search(root, given, series_roles)
    elif root.suffix.lower() in (".csv", ".tsv", ".txt"):
        cases = Cohort(csv_cases(root, given))
    elif root.suffix.lower() == ".json":
        cases = Cohort(datalist_cases(root, given))
        if not cases and root.name == "dataset.json":  # nnU-Net 2's only describes the folders beside it
            cases = _search(root.parent, given, series_roles)
    else:
        raise InputError(f"--{key}: {root} is neither a folder, a zip, a CSV file nor a JSON datalist.")
    if not cases:
        place = "this export" if cases.other_series else root  # whose folder may be named after a patient
        raise InputError(f"--{key}: no cases in {place}. {reasons(cases.other_series) or _WHAT_A_CASE_IS}")
    for case in cases:
        case.segments = parts
        propose_scheme(case, scheme)
    tell_apart(cases)
    name_visits(cases)
    add_patient_dates(cases, patient_dates)
    logger.info("Found %d visits of %d patients in --%s.", len(cases), len({case.patient for case in cases}), key)
    cases.sort(key=lambda case: case.name)
    return cases


def _lists_files(path: Path) -> bool:
    try:
        return path.is_file() and isinstance(read_json(path).get("dataset"), dict)
    except (InputError, AttributeError):  # each case reports that
        return False


def _search(root: Path, given: Description, series_roles: object) -> Cohort:
    listing = {
        folder: paths for folder, paths in walk(root).items() if root.is_file() or not is_tools_copy(folder, root)
    }
    for folder, paths in listing.items():
        if ours := own_outputs(folder):
            listing[folder] = [path for path in paths if path not in ours]
    images = image_files(listing)
    converted = _converted_cases(images, given, root)
    cases = add_exported_cases(converted, listing, root, series_roles, given.extras)
    add_files_beside([case for case in cases if case.series], _unused(images, cases))
    cavities = {folder: list(filter(is_cavity_file, paths)) for folder, paths in listing.items()}
    _report_unused(_unused(images, cases) + _unused(cavities, cases), [case for case in cases if case.series])
    return cases


def _report_unused(paths: list[Path], exported: list[Case]) -> None:
    labels = [path for path in paths if label_name(path)]
    # Beside DICOM files, the folders may be named after patients.
    shown = {path: unnamed_source(path, *exported).path if exported else path for path in paths}
    for path in sorted(set(paths) - set(labels)):
        logger.warning("Not used, since its name fits no sequence of a case: %s", shown[path])
    if labels:
        logger.warning(
            "%d label map%s could not be attached to a case, and will be neither trained on nor scored:%s",
            len(labels),
            "s" * (len(labels) > 1),
            "".join(f"\n  {shown[path]}" for path in labels),
        )


def _converted_cases(images: dict[Path, list[Path]], given: Description, root: Path) -> list[Case]:
    bids = {path for paths in images.values() for path in paths if is_bids(path, root, given.extras)}
    others = {
        folder: rest for folder, paths in images.items() if (rest := [path for path in paths if path not in bids])
    }
    cases = [
        case
        for folder, names in gather_series_folders(others, root, given.extras).items()
        for case in _cases_in(folder, names, given, root)
    ]
    cases = join_versions([case for case in cases if _has_image(case)], root)
    attach_labels(cases, _unused(others, cases), root, given)
    return cases + [case for case in bids_cases(sorted(bids), root, given.extras) if _has_image(case)]


def _unused(images: dict[Path, list[Path]], cases: list[Case]) -> list[Path]:
    sources = [source for case in cases for source in case.files.values()]
    sources += [cavity for case in cases if LABEL in case.files and (cavity := cavity_file(case, LABEL))]
    used = {path for source in sources for path in source.locations}
    used |= {path for case in cases for path in case.passed_over}
    return [path for paths in images.values() for path in paths if path not in used]


def _cases_in(folder: Path, names: Names, given: Description, root: Path) -> list[Case]:
    try:
        description, problems = description_near(folder, root, given), {}
    except InputError as error:
        description, problems = Description(), {WHOLE_CASE: str(error)}
    cases = [case for case in folder_cases(folder, names, given.extras, is_root=folder == root) if _has_image(case)]
    for case in cases:
        replace(description, skipped=()).apply_to(case)
    # Beside named sequences, a 4D file is some other scan.
    only_numbered = all(is_numbered(case.files[sequence].path) for case in cases for sequence in case.sequences)
    if (not cases or (description.channels and only_numbered)) and not (
        folder.name.lower().startswith("labels") or is_label_folder(folder.name)
    ):
        cases = numbered_cases(folder, list(names), description) or cases
    for case in cases:
        case.problems |= problems
    return cases


def _has_image(case: Case) -> bool:
    return bool(case.files.keys() - {LABEL, BRAIN_MASK})
