"""From what the user points at to a list of cases with distinct names."""

import logging
import os
import re
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

from glioma_common.cases.bids import bids_cases, is_bids
from glioma_common.cases.listed import csv_cases, datalist_cases
from glioma_common.cases.named import folder_cases
from glioma_common.cases.names import is_nifti, read_name, stem, without_visit
from glioma_common.cases.numbered import Description, description_near, is_numbered, numbered_cases, parse_channels
from glioma_common.core.case import BRAIN_MASK, LABEL, WHOLE_CASE, Case
from glioma_common.core.labels import SCHEMES
from glioma_common.core.sequences import SEQUENCES
from glioma_common.errors import InputError, one_of
from glioma_common.storage.paths import existing_path
from glioma_common.storage.record import own_outputs

logger = logging.getLogger(__name__)

_PLAIN_FOLDERS = {"anat", "data", "images", "mr", "mri", "nifti", "nii", "preprocessed", "processed", "raw", "scans"}


def find_cases(
    dataset_dir: object, *, channels: object = None, labels: object = None, key: str = "dataset_dir"
) -> list[Case]:
    """Find the cases in a folder, a CSV or a MONAI datalist, and log the images that belong to none.

    Args:
        dataset_dir: the folder or file.
        channels: the order of numbered or 4D channels, such as ``flair,t1,t1c,t2``.
        labels: the scheme of the label maps, if their naming or description does not say it rightly.
        key: the setting that ``dataset_dir`` came from, for messages.
    """
    if dataset_dir is None:
        return []  # MONAI's tools build a workflow with no data; running one refuses that
    root = Path(os.path.normpath(existing_path(key, dataset_dir)))
    order = parse_channels(channels)
    scheme = None if labels is None else one_of("labels", labels, SCHEMES)
    if root.is_dir():
        cases = _search(root, order)
    elif root.suffix.lower() in (".csv", ".tsv", ".txt"):
        cases = csv_cases(root, order)
    elif root.suffix.lower() == ".json":
        cases = datalist_cases(root, order)
    else:
        raise InputError(f"--{key}: {root} is neither a folder, a CSV file nor a JSON datalist.")
    if not cases:
        raise InputError(
            f"--{key}: no cases in {root}. A case is one or more .nii or .nii.gz files with the sequence in their "
            "names, such as patient1/patient1_flair.nii.gz. Convert DICOM first, with dcm2niix for example."
        )
    for case in cases:
        case.scheme = scheme or case.scheme
        case.patient = (case.patient or _patient(case, root)).casefold()
    _make_names_distinct(cases)
    _warn_of_shared_files(cases)
    return sorted(cases, key=lambda case: case.name)


def nifti_files(root: Path) -> dict[Path, list[Path]]:
    """List the NIfTI files under ``root`` by folder, without hidden ones."""
    folders = {}

    def refuse(error: OSError) -> None:
        logger.warning("Could not look into %s: %s", error.filename, error.strerror)

    for name, children, files in os.walk(root, followlinks=True, onerror=refuse):
        folder = Path(name)
        above = {parent.resolve() for parent in (folder, *folder.parents)}
        children[:] = sorted(
            child
            for child in children
            if not child.startswith(".") and child != "__MACOSX" and (folder / child).resolve() not in above
        )
        if paths := [folder / file for file in sorted(files) if not file.startswith(".") and is_nifti(Path(file))]:
            folders[folder] = paths
    return folders


def _search(root: Path, channels: tuple[str, ...] | None) -> list[Case]:
    everything: list[Path] = []
    folders: dict[Path, list[Path]] = defaultdict(list)
    for folder, paths in nifti_files(root).items():
        ours = own_outputs(folder)
        everything += [path for path in paths if path not in ours]
        paths = [path for path in paths if path not in ours and not is_bids(path, root)]
        folders[folder.parent if folder != root and _is_sequence_folder(folder, paths) else folder] += paths
    cases = bids_cases([path for path in everything if is_bids(path, root)], root)
    for folder, paths in folders.items():
        cases += _cases_in(folder, paths, channels, root)
    cases = [case for case in cases if _has_image(case)]
    used = {source.path for case in cases for source in case.files.values()}
    reported = " ".join(problem for case in cases for problem in case.problems.values())
    for path in everything:
        if path not in used and str(path) not in reported:
            logger.warning("Not used, since its name fits no sequence of a case: %s", path)
    return cases


def _is_sequence_folder(folder: Path, paths: list[Path]) -> bool:
    """Tell P1/FLAIR, whose files belong with P1's others, from a time point that is named T2."""
    reading = read_name(folder.name)
    if reading.role not in SEQUENCES or reading.key:
        return False
    return all(read_name(stem(path)).role == reading.role for path in paths)


def _cases_in(folder: Path, paths: list[Path], channels: tuple[str, ...] | None, root: Path) -> list[Case]:
    try:
        description, problems = description_near(folder, root).with_channels(channels), {}
    except InputError as error:
        description, problems = Description(), {WHOLE_CASE: str(error)}
    cases = [case for case in folder_cases(folder, paths, is_root=folder == root) if _has_image(case)]
    for case in cases:
        replace(description, skipped=()).apply_to(case)
    # Beside named sequences, a 4D file is some other scan.
    only_numbered = all(is_numbered(case.files[sequence].path) for case in cases for sequence in case.sequences)
    if (not cases or (description.channels and only_numbered)) and not folder.name.lower().startswith("labels"):
        cases = numbered_cases(folder, paths, description) or cases
    for case in cases:
        case.problems |= problems
    return cases


def _has_image(case: Case) -> bool:
    return bool(case.files.keys() - {LABEL, BRAIN_MASK})


def _patient(case: Case, root: Path) -> str:
    """Name the patient: the case's name without its visit or, if that says nothing, the folders above it."""
    above = (parent.name for parent in (case.folder, *case.folder.parents) if root in parent.parents)
    names = (without_visit(name) for name in (case.name, *above))
    return next((name for name in names if name and name.lower() not in _PLAIN_FOLDERS), case.name)


def _warn_of_shared_files(cases: list[Case]) -> None:
    """A row copied in a spreadsheet can keep a path of the patient above. Only a brain mask may suit two patients."""
    users: dict[Path, dict[str, Case]] = defaultdict(dict)
    for case in cases:
        for role in case.files.keys() - {BRAIN_MASK}:
            users[Path(os.path.normpath(case.files[role].path))][case.name] = case
    for path, sharing in sorted(users.items()):
        for case in sharing.values():
            if other := next((other for other in sharing.values() if other.patient != case.patient), None):
                case.warn("shared_file", f"{path} is also listed for {other.name}, who is another patient.", path)


def _make_names_distinct(cases: list[Case]) -> None:
    """Add parent folders to the names that clash. Names become folders, on systems that ignore letter case too."""
    parents = {}
    for case in cases:
        said = {case.name, *re.findall(r"(?:sub|ses)-[^_]+", case.name)}
        parents[id(case)] = [part for part in case.folder.parts[1:] if part not in said]
        case.name = re.sub(r"[/\\\x00-\x1f]", "_", case.name).strip(". ") or "case"
    while True:
        counts = Counter(case.name.casefold() for case in cases)
        clashing = [case for case in cases if counts[case.name.casefold()] > 1]
        if not clashing:
            return
        for case in clashing:
            twins = [other for other in clashing if (other.name, other.folder) == (case.name, case.folder)]
            if len(twins) > 1 or not parents[id(case)]:
                raise InputError(f"Two cases in {case.folder} are named '{case.name}'. Give each its own name.")
        for case in clashing:
            case.name = f"{parents[id(case)].pop()}_{case.name}"
