"""Cases whose files say in their names which sequence they are: case folders, flat folders and BIDS."""

import re
import unicodedata
from collections import Counter, defaultdict
from pathlib import Path

from glioma_common.cases.case import BRAIN_MASK, LABEL, WHOLE_CASE, Case, Source
from glioma_common.cases.names import AMBIGUOUS, Reading, read_name, scheme_by_name, stem

Group = dict[Path, Reading]
Key = tuple[str, ...]

_BIDS_VISIT = re.compile(r"sub-[a-z0-9]+(?:_ses-[a-z0-9]+)?(?=_)", re.IGNORECASE)


def is_bids(path: Path) -> bool:
    return bool(_BIDS_VISIT.match(path.name)) and (path.parent.name.lower() == "anat" or "derivatives" in path.parts)


def bids_cases(paths: list[Path], root: Path) -> list[Case]:
    """Make a case of each subject's session. Of ``derivatives``, only label maps and brain masks count."""
    groups: dict[tuple[Path, str], Group] = defaultdict(dict)
    for path in paths:
        reading = read_name(stem(path))
        folders = path.relative_to(root).parts[:-1]
        derived = "derivatives" in folders or "sourcedata" in folders
        if reading.role is None or (derived and reading.role not in (LABEL, BRAIN_MASK)):
            continue
        starts = (index for index, name in enumerate(folders) if re.match("sub-|derivatives$|sourcedata$", name))
        data_set = root.joinpath(*folders[: next(starts, 0)])
        groups[data_set, _BIDS_VISIT.findall(path.name)[0]][path] = reading
    return [_make_case(name, data_set / name, group) for (data_set, name), group in groups.items()]


def folder_cases(folder: Path, paths: list[Path], *, is_root: bool) -> list[Case]:
    """Group one folder's files into one case or, if their names tell several apart, into several."""
    folder_name = unicodedata.normalize("NFC", folder.name)
    readings = _read_names(paths, folder_name)
    groups: dict[Key, Group] = defaultdict(dict)
    for path, reading in readings.items():
        groups[reading.key][path] = reading
    _join_strays(groups, own_key=Reading(None, folder_name).key)

    roles = [reading.role for reading in readings.values()]
    # 3_flair and 5_t1 may be two series of one visit, or two patients.
    unclear = len(groups) > 1 and len(set(roles)) == len(roles) and not _numbered_alike(list(groups))
    if len(groups) == 1 or (unclear and not is_root):
        cases = [_make_case(folder_name, folder, readings)]
        if is_root and not _named_after(folder_name, readings):
            cases[0].name = _shared_name(readings) or folder_name
        if unclear:
            cases[0].warnings.append(_taken_together(readings))
        return cases
    cases = []
    for group in groups.values():
        name = _shared_name(group) or folder_name
        cases.append(_make_case(name, folder / name, group))
        if unclear:
            cases[-1].warnings.append(
                f"The names in {folder} differ in more than the sequence, so they were taken as separate cases. "
                "If they are one visit, give the folder above as --dataset_dir."
            )
    return cases


def _read_names(paths: list[Path], folder_name: str) -> Group:
    readings = {path: read_name(stem(path), folder_name) for path in paths}
    # In a flat folder, GD_flair and GD_t2 show that the GD of GD_t1 is a patient and no contrast agent.
    leads: dict[str, set[str]] = defaultdict(set)
    for path in paths:
        if match := re.fullmatch(r"(.+)[-_ ](flair|t2f|t2w?|seg)", stem(path), re.IGNORECASE):
            leads[match[1]].add(match[2])
    for lead in (lead for lead, words in leads.items() if len(words) > 1 or read_name(lead).role is None):
        if read_name(f"{lead}_t1").role != "t1":
            readings |= {path: read_name(stem(path), lead) for path in paths if stem(path).startswith(lead)}
    return {path: reading for path, reading in readings.items() if reading.role is not None}


def _join_strays(groups: dict[Key, Group], own_key: Key) -> None:
    """Join P1_t1_repeat to P1, where it is a second candidate or the missing sequence, and not another patient."""
    if () in groups and own_key and own_key in groups:
        groups[own_key] |= groups.pop(())
    for key in sorted(groups, key=len, reverse=True):
        homes = [key[:length] for length in reversed(range(len(key)))] + ([own_key] if key != own_key else [])
        home = next((home for home in homes if home in groups), None)
        # A lone brain_mask.nii in a flat folder is no home for every single-sequence patient.
        if home is not None and len(groups[key]) == 1 and _has_image(groups[home]):
            groups[home] |= groups.pop(key)


def _has_image(group: Group) -> bool:
    return any(reading.role not in (LABEL, BRAIN_MASK) for reading in group.values())


def _numbered_alike(keys: list[Key]) -> bool:
    patterns = {re.sub(r"\d+", "0", " ".join(key)) for key in keys}
    return len(patterns) == 1 and any(character.isalpha() for character in patterns.pop())


def _named_after(folder_name: str, group: Group) -> bool:
    """Tell one case's own folder from a flat folder that holds one case so far."""
    key = "".join(Reading(None, _shared_name(group)).key)
    folder_key = "".join(Reading(None, folder_name).key)
    return key in folder_key or folder_key in key


def _shared_name(group: Group) -> str:
    counts = Counter(reading.rest for reading in group.values())
    return min(counts, key=lambda rest: (-counts[rest], len(rest), rest))


def _taken_together(group: Group) -> str:
    return f"{', '.join(path.name for path in group)} were taken as one visit, though their names differ."


def _make_case(name: str, folder: Path, group: Group) -> Case:
    case = Case(name, folder)
    for path, reading in sorted(group.items()):
        if reading.role == AMBIGUOUS:
            case.problems[WHOLE_CASE] = (
                f"The name of {path} fits more than one sequence. Rename it, or name the files in a CSV."
            )
        case.add(str(reading.role), Source(path))
    if LABEL in case.files:
        case.scheme = scheme_by_name(case.files[LABEL].path)
    return case
