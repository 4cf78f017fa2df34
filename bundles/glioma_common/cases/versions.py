"""One visit whose files lie in several folders: raw beside processed, or label maps apart from their images."""

import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from glioma_common.cases.candidates import AUTOMATIC, Candidate, add_candidates
from glioma_common.cases.folders import home_of, is_label_folder, is_plain_folder
from glioma_common.cases.layouts.published import layout_of
from glioma_common.cases.names import Reading, read_name
from glioma_common.core.case import LABEL, Case
from glioma_common.core.finding import FindingCode
from glioma_common.formats.cavity import cavity_file
from glioma_common.storage.paths import stem


def join_versions(cases: list[Case], root: Path) -> list[Case]:
    """Keep one case of those that only plain folders tell apart. The others give it the sequences that it lacks."""
    versions: dict[tuple, list[Case]] = defaultdict(list)
    for case in cases:
        versions[home_of(case.folder, root), case.section].append(case)
    joined = []
    for (home, _), alike in versions.items():
        if len({case.folder for case in alike}) < len(alike):  # such as BIDS sessions in one folder
            joined += alike
            continue
        best, *others = sorted(alike, key=_preference, reverse=True)
        for other in others:
            message = f"{other.folder} holds another version of this visit. The one in {best.folder} was used."
            best.findings.append(FindingCode.CHOSEN_FILE.finding(message))
            best.passed_over += [*other.passed_over, *(source.path for source in other.files.values())]
            best.files = {sequence: other.files[sequence] for sequence in other.sequences} | best.files
        if others and is_plain_folder(best.name):
            best.name = home[-1] if home else root.name
        joined.append(best)
    return joined


def _preference(case: Case) -> tuple:
    is_raw = any(re.fullmatch(r"raw|original|native|.*_unstripped", name, re.IGNORECASE) for name in case.folder.parts)
    return LABEL in case.files, len(case.sequences), not is_raw, -len(case.folder.parts), case.folder


def unused(paths: Iterable[Path], cases: list[Case]) -> list[Path]:
    sources = [source for case in cases for source in case.files.values()]
    sources += [cavity for case in cases if LABEL in case.files and (cavity := cavity_file(case, LABEL))]
    used = {path for source in sources for path in source.locations}.union(*(case.passed_over for case in cases))
    return [path for path in paths if path not in used]


def label_name(path: Path) -> Reading | None:
    """Read the name of a file that is a label map, by that name or by its folder's."""
    reading = layout_of(stem(path)).read_name(stem(path), read_name(stem(path)))
    is_label = reading.role == LABEL or (reading.role is None and is_label_folder(path.parent.name))
    return Reading(LABEL, AUTOMATIC.sub("", reading.rest).strip("_-. ")) if is_label else None


def attach_labels(cases: list[Case], paths: Iterable[Path], root: Path) -> None:
    """Give each case that has no label map the one that is named after it, or lies in a plain folder of its own."""
    by_name, by_home = defaultdict(list), defaultdict(list)
    for case in cases:
        by_name[Reading(None, case.name).key].append(case)
        by_home[home_of(case.folder, root)].append(case)
    found: dict[int, tuple[Case, list[Candidate]]] = {}
    for path, reading in ((path, reading) for path in paths if (reading := label_name(path))):
        home = home_of(path.parent, root)
        named = [
            case for case in by_name[reading.key] if reading.key and home_of(case.folder, root)[: len(home)] == home
        ]
        owners = named if len(named) == 1 else [case for case in by_home[home] if not reading.key or case in named]
        if len(owners) == 1 and LABEL not in owners[0].files and _may_hold_labels(path.parent, root):
            found.setdefault(id(owners[0]), (owners[0], []))[1].append(Candidate(path, stem(path), reading))
    for case, candidates in found.values():
        add_candidates(case, LABEL, candidates)


def _may_hold_labels(folder: Path, root: Path) -> bool:
    """Another tool's predictions are named after the cases too, and must not be taken for the truth."""
    return any(is_label_folder(name) for name in folder.relative_to(root).parts[-2:])
