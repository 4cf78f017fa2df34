"""From what the user points at to a list of cases with distinct names."""

import logging
import os
from itertools import chain
from pathlib import Path

from glioma_common.cases.description import Description, parse_channels
from glioma_common.cases.dicom.beside import add_files_beside, unnamed_source
from glioma_common.cases.dicom.chosen import SeriesChoices
from glioma_common.cases.dicom.export import add_exported_cases
from glioma_common.cases.dicom.roles import reasons
from glioma_common.cases.distinct import tell_apart
from glioma_common.cases.extras import NO_EXTRAS, Extras
from glioma_common.cases.folders import gather_series_folders
from glioma_common.cases.heads import SameHead, not_compared
from glioma_common.cases.layouts.bids import Bids
from glioma_common.cases.layouts.general import Layout
from glioma_common.cases.layouts.nnunet import NnUnet
from glioma_common.cases.layouts.published import PUBLISHED, is_passed_over
from glioma_common.cases.listed import csv_cases, datalist_cases
from glioma_common.cases.order import name_visits
from glioma_common.cases.patient_dates import add_patient_dates
from glioma_common.cases.reviewed import study_cases
from glioma_common.cases.schemes import propose_scheme
from glioma_common.cases.versions import attach_labels, join_versions, label_name, unused
from glioma_common.cases.walk import image_files, walk
from glioma_common.core.case import BRAIN_MASK, LABEL, Case, Cohort
from glioma_common.core.schemes import parse_scheme
from glioma_common.core.segments import parse_segments
from glioma_common.errors import InputError
from glioma_common.formats.cavity import is_cavity_file
from glioma_common.results.record import is_study, own_outputs
from glioma_common.storage.files import json_field
from glioma_common.storage.paths import existing_path
from glioma_common.wording import counted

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
    same_head: SameHead = not_compared,
    key: str = "dataset_dir",
) -> Cohort:
    """Find the cases in a folder, a zip, a CSV, a MONAI datalist or a study, and log the images that belong to none.

    Args:
        channels: the order of numbered or 4D channels, such as ``flair,t1,t1c,t2``.
        labels: the scheme of the label maps, or the one region that those with a single value outline.
        segments: which part of a tumour each segment is, if its name does not say so.
        series_roles: a table that overrules the roles of DICOM series.
        patient_dates: a table of each patient's ``surgery_date`` and ``baseline_date``.
        extras: the sequences to look for besides the four.
        same_head: compares two cases' images, where the names do not tell whether they are of one patient.
        key: the setting that ``dataset_dir`` came from, for messages.
    """
    if dataset_dir is None:
        return Cohort()  # MONAI's tools build a workflow with no data; running one refuses that
    root = Path(os.path.normpath(existing_path(key, dataset_dir)))
    if is_study(root):
        cases = study_cases(root)
        add_patient_dates(cases, patient_dates)
        return cases
    given, parts = Description(parse_channels(channels, extras.channels), extras=extras), parse_segments(segments)
    scheme = None if labels is None else parse_scheme(labels)
    if isinstance(json_field(root / "dataset.json", "dataset"), dict):  # nnU-Net's list of files
        cases = Cohort(datalist_cases(root / "dataset.json", given))
    elif root.is_dir() or root.suffix.lower() == ".zip":
        cases = _search(root, given, series_roles, same_head)
    elif root.suffix.lower() in (".csv", ".tsv", ".txt"):
        cases = Cohort(csv_cases(root, given))
    elif root.suffix.lower() == ".json":
        cases = Cohort(datalist_cases(root, given))
        if not cases and root.name == "dataset.json":  # nnU-Net 2's only describes the folders beside it
            root = root.parent
            cases = _search(root, given, series_roles, same_head)
    else:
        raise InputError(f"--{key}: {root} is not a folder, a zip, a CSV file or a JSON datalist.")
    if not cases:
        place = "this export" if cases.other_series else root  # whose folder may be named after a patient
        raise InputError(f"--{key}: no cases in {place}. {reasons(cases.other_series) or _WHAT_A_CASE_IS}")
    for case in cases:
        case.segments = parts
        propose_scheme(case, scheme)
    tell_apart(cases, root, same_head)
    name_visits(cases)
    add_patient_dates(cases, patient_dates)
    patients = counted(len({case.patient for case in cases}), "patient")
    logger.info(
        "Found %s of %s%s.", counted(len(cases), "case"), patients, "" if key == "dataset_dir" else f" in --{key}"
    )
    cases.sort(key=lambda case: case.name)
    return cases


def _search(root: Path, given: Description, series_roles: object, same_head: SameHead) -> Cohort:
    listing = walk(root)
    for folder, paths in listing.items():
        ours = own_outputs(folder)
        listing[folder] = [path for path in paths if path not in ours and not is_passed_over(path, root)]
    images = image_files(listing)
    converted = _converted_cases(images, root, given, same_head)
    choices = series_roles if isinstance(series_roles, SeriesChoices) else SeriesChoices(series_roles)
    cases = add_exported_cases(converted, listing, root, choices, given.extras)
    exported, paths = [case for case in cases if case.series], list(chain(*images.values()))
    add_files_beside(exported, unused(paths, cases))
    _report_unused(unused([*paths, *filter(is_cavity_file, chain(*listing.values()))], cases), exported)
    return cases


def _converted_cases(images: dict[Path, list[Path]], root: Path, given: Description, same_head: SameHead) -> list[Case]:
    """Give each file to the first layout that it matches, and return the cases that the layouts make of theirs."""
    left = gather_series_folders(images, root, given.extras)
    complete, cases, paths = list[Case](), list[Case](), list[Path]()
    for layout in (kind(root, given, same_head) for kind in (Bids, NnUnet, *PUBLISHED, Layout)):
        own = {folder: found for folder, names in left.items() if names and (found := layout.matches(folder, names))}
        left |= {folder: {p: name for p, name in left[folder].items() if p not in own[folder]} for folder in own}
        made = [case for case in layout.cases(own) if case.files.keys() - {LABEL, BRAIN_MASK}]
        if layout.makes_complete_cases:
            complete += made
        else:
            cases, paths = cases + made, paths + [path for names in own.values() for path in names]
    cases = join_versions(cases, root)
    attach_labels(cases, unused(paths, cases), root)
    return cases + complete


def _report_unused(paths: list[Path], exported: list[Case]) -> None:
    labels = [path for path in paths if label_name(path)]
    # Beside DICOM files, the folders may be named after patients.
    shown = {path: unnamed_source(path, *exported).path if exported else path for path in paths}
    for path in sorted(set(paths) - set(labels)):
        logger.warning("Not used, because its name does not say which sequence of which case it is: %s", shown[path])
    if labels:
        count = counted(len(labels), "label map")
        names = "".join(f"\n  {shown[path]}" for path in labels)
        logger.warning(
            "%s could not be attached to a case, and will not be used for training or scoring:%s", count, names
        )
