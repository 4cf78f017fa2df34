"""The general rule: files say in their names which sequence they are, in case folders or in flat folders."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path
from typing import ClassVar

from glioma_common.cases.candidates import Candidate, make_case, series_number
from glioma_common.cases.description import Description, description_near
from glioma_common.cases.extras import Extras
from glioma_common.cases.folders import Names, is_plain_folder
from glioma_common.cases.heads import SameHead, group_by_head
from glioma_common.cases.names import AMBIGUOUS, Reading, has_scanner_words, read_name
from glioma_common.cases.patients import without_visit
from glioma_common.core.case import BRAIN_MASK, LABEL, Case, SchemeSource
from glioma_common.core.finding import FindingCode
from glioma_common.core.sequences import SEQUENCES, is_sequence
from glioma_common.storage.paths import stem

Group = dict[Path, Reading]
Key = tuple[str, ...]

MOST_SERIES = 16  # of the four sequences, in one exam


@dataclass(frozen=True)
class Layout:
    """Finds the cases under ``root`` by the general rule. A published data set's class says where it differs."""

    root: Path
    given: Description
    same_head: SameHead

    names: ClassVar[str] = ""  # a pattern for how its files' names begin
    visit: ClassVar[str] = ""  # the ending that makes a visit's name of a patient's
    schemes: ClassVar[tuple[tuple[str, str | None], ...]] = ()  # by the names of its label maps
    passed_over: ClassVar[str] = ""  # its files and folders that are no input
    makes_complete_cases: ClassVar[bool] = False  # else other folders may add sequences and label maps

    def matches(self, folder: Path, names: Names) -> Names:
        """Return those of a folder's files that are this layout's."""
        return names if any(map(self.knows, names.values())) else {}

    def cases(self, folders: dict[Path, Names]) -> list[Case]:
        cases: list[Case] = []
        for folder, names in folders.items():
            description = replace(description_near(folder, self.root, self.given), skipped=())
            cases += map(description.apply_to, self._folder_cases(folder, names))
        return cases

    @classmethod
    def knows(cls, name: str) -> bool:
        return bool(re.match(cls.names, name, re.IGNORECASE))

    @classmethod
    def patient_in(cls, name: str) -> str:
        return re.sub(cls.visit, "", name, flags=re.IGNORECASE)

    @classmethod
    def read_name(cls, name: str, usual: Reading) -> Reading:
        return usual

    @classmethod
    def scheme(cls, case: Case) -> tuple[str | None, SchemeSource]:
        """Return the scheme that the names of a case's files imply."""
        name = stem(case.files[LABEL].locations[0]).lower()
        for pattern, scheme in cls.schemes:
            if re.fullmatch(pattern, name):
                return scheme, "published_name" if scheme else "name"
        endings = {stem(source.path).lower()[-4:] for source in case.files.values()}
        if name.endswith("-seg") and {"-seg"} < endings <= {"-seg", "-t1n", "-t1c", "-t2w", "-t2f"}:
            return "brats2023", "name"
        return "brats2018" if name.endswith("_seg") else None, "name"

    def read_names(self, folder: Path, names: Names) -> Group:
        usual = _read_names(names, unicodedata.normalize("NFC", folder.name), self.given.extras)
        return {path: own for path, reading in usual.items() if (own := self.read_name(names[path], reading)).role}

    def _names_a_visit(self, group: Group) -> bool:
        return any(without_visit(self.patient_in(reading.rest)) != reading.rest for reading in group.values())

    def _are_one_exam(self, groups: dict[Key, Group], names: Names) -> bool | None:
        """Tell whether files that their names tell apart are different sequences of one head, or each of its own."""
        images = [(path, each) for group in groups.values() for path, each in group.items() if is_sequence(each.role)]
        if len({reading.role for _, reading in images}) < len(images) or _numbered_alike(list(groups)):
            return None
        if any(self._names_a_visit(group) for group in groups.values()):
            return None
        parts = [
            make_case("", self.root, [Candidate(path, names[path], reading) for path, reading in group.items()])
            for group in filter(_has_image, groups.values())
        ]
        if len(parts) > 1 and len(group_by_head(parts, self.same_head)) == 1:
            return True
        return False if {self.same_head(*pair) for pair in combinations(parts, 2)} == {False} else None

    def _folder_cases(self, folder: Path, names: Names) -> list[Case]:
        """Group one folder's files into one case or, if their names tell several apart, into several."""
        folder_name, is_root = unicodedata.normalize("NFC", folder.name), folder == self.root
        own_key, readings = Reading(None, folder_name).key, self.read_names(folder, names)
        groups: dict[Key, Group] = defaultdict(dict)
        for path, reading in readings.items():
            groups[reading.key][path] = reading
        _join_lone_files(groups, own_key, self._names_a_visit)

        # 3_flair and 5_t1 may be two series of one visit, or two patients.
        unclear = (
            len(groups) == len(readings) > 1
            and len({reading.role for reading in readings.values()}) > 1
            and not any(map(self._names_a_visit, groups.values()))
        )
        in_own_folder = bool(own_key) and all(key[: len(own_key)] == own_key for key in groups)
        unclear &= in_own_folder or not _numbered_alike(list(groups))
        is_exam = _has_series_numbers(names, readings)
        is_one_case = len(groups) == 1 or is_exam or (unclear and (in_own_folder or not is_root))
        is_one_head = None if is_one_case else self._are_one_exam(groups, names)
        if is_one_case or is_one_head:
            groups = {own_key: readings}
        cases, is_own_folder = [], is_exam or bool(is_one_head)
        for group in groups.values():
            alone = len(groups) == 1 and (not is_root or is_own_folder or _named_after(folder_name, group))
            # A flat images/ that holds one case so far is not that case's own folder.
            if is_plain_folder(folder_name) and not is_own_folder:
                alone &= any(_named_after(above, group) for above in folder.parts[-3:])
            name = folder_name if alone else _shared_name(group) or folder_name
            candidates = [Candidate(path, names[path], reading) for path, reading in group.items()]
            case = make_case(name, folder if name == folder_name else folder / name, candidates)
            # With nothing else in the names of a flat folder, AX and SS may be initials and not protocol words.
            initials = is_root and len({each.rest for each in group.values() if each.rest and not each.key}) > 1
            if not is_exam and (initials or len({reading.key or own_key for reading in group.values()}) > 1):
                read_as = ", ".join(f"{path.name} as {reading.role}" for path, reading in group.items())
                message = f"These files were read as one exam, although their names differ: {read_as}."
                case.warn(FindingCode.NAMES_DIFFER, message, _mask_with_another_name(group, own_key))
            if unclear and len(groups) > 1 and is_one_head is None:
                message = f"The names in {folder} differ in more than the sequence, so each was read as its own case."
                case.warn(FindingCode.SEPARATE_CASES, message)
            cases.append(case)
        return cases


def _mask_with_another_name(group: Group, own_key: Key) -> Path | None:
    """Return a label map or mask whose name fits no image's, since no image can show that it belongs to them."""
    keys = {(), own_key, *(reading.key for reading in group.values() if is_sequence(reading.role))}
    return next((path for path, reading in group.items() if reading.key not in keys), None)


def _has_series_numbers(names: Names, readings: Group) -> bool:
    """Tell one exam's ``5_AX_FLAIR`` and ``13_AX_T1`` from the patients 5 and 13, who would have several files each."""
    images = {names[path]: reading for path, reading in readings.items() if is_sequence(reading.role)}
    roles = {reading.role for reading in images.values()}
    numbered = {(series_number(name), reading.role) for name, reading in images.items()}
    numbers = {number for number, _ in numbered}
    if len(roles) < 2 or None in numbers or len(numbers) < len(numbered) or len(numbers) > MOST_SERIES:
        return False
    # dcm2niix can put the date or the patient's number into every name.
    dates_or_patients = {tuple(re.findall(r"\d{5,8}", name)[:1]) for name in images}
    if len(dates_or_patients) > 1 or any(without_visit(each.rest) != each.rest for each in images.values()):
        return False
    return 2 * sum(map(has_scanner_words, images)) >= len(images)


def _read_names(names: Names, folder_name: str, extras: Extras) -> Group:
    names, stems = dict(names), set(names.values())
    for path, name in names.items():  # SPM puts its letters before the patient's name too
        endings = (name[length:] for length in (1, 2, 3) if set(name[:length]) <= set("wrm"))
        names[path] = next((rest for rest in endings if rest.startswith(f"{folder_name}_")), name)
    readings = {path: extras.read_name(name, folder_name) for path, name in names.items()}
    for path, name in names.items():  # HD-BET's mask, or else a tumour's, which reading it will show
        image = read_name(name.removesuffix("_mask"), folder_name)
        if readings[path].role is None and name.removesuffix("_mask") in stems and image.role in SEQUENCES:
            readings[path] = Reading(BRAIN_MASK, image.rest)
    # In a flat folder, GD_flair and GD_t2 show that the GD of GD_t1 is a patient and no contrast agent.
    leads: dict[str, set[str]] = defaultdict(set)
    for name in names.values():
        if match := re.fullmatch(r"(.+)[-_ ](flair|t2f|t2w?|seg)", name, re.IGNORECASE):
            leads[match[1]].add(match[2])
    patients = {lead for lead, words in leads.items() if len(words) > 1 or read_name(lead).role is None}
    misleading = {lead for lead in patients if read_name(f"{lead}_t1").role != "t1"}
    for path, name in names.items():
        if lead := next((name[:end] for end in range(len(name), 0, -1) if name[:end] in misleading), None):
            readings[path] = extras.read_name(name, lead)
    # Beside a FLAIR, "T1 FLAIR" is GE's name for its T1.
    if any(reading.role == "flair" for reading in readings.values()):
        for path in (path for path, reading in readings.items() if reading.role == AMBIGUOUS):
            readings[path] = read_name(re.sub(r"(?i)(t1)[\W_]*flair", r"\1", names[path]), folder_name)
    # Beside P1_flair_post, the post of P1_t1_post may be the visit and not the contrast.
    posts = {reading.key[:-1] for reading in readings.values() if reading.key[-1:] == ("post",)}
    for path, reading in readings.items():
        if reading.role == "t1c" and reading.key in posts and stem(path).lower().endswith("post"):
            readings[path] = Reading(AMBIGUOUS, f"{reading.rest}_post")
    return readings


def _join_lone_files(groups: dict[Key, Group], own_key: Key, names_a_visit: Callable[[Group], bool]) -> None:
    """Join P1_t1_repeat to P1, where it is a second candidate or the missing sequence, and not another patient."""
    if () in groups and own_key and own_key in groups:
        groups[own_key] |= groups.pop(())
    if len(groups) == 2 and () in groups and not _has_image(groups[()]):  # Slicer calls it just Segmentation
        unnamed = groups.pop(())
        next(iter(groups.values())).update(unnamed)
    for key in sorted(groups, key=len, reverse=True):
        homes = [key[:length] for length in reversed(range(len(key)))] + ([own_key] if key != own_key else [])
        home = next((home for home in homes if home in groups), None)
        # A lone brain_mask.nii in a flat folder is no home for every single-sequence patient.
        if home is None or len(groups[key]) > 1 or not _has_image(groups[home]):
            continue
        if not names_a_visit(groups[key]) and not _numbered_alike([key, home or own_key]):
            groups[home] |= groups.pop(key)


def _has_image(group: Group) -> bool:
    return any(reading.role not in (LABEL, BRAIN_MASK) for reading in group.values())


def _numbered_alike(keys: list[Key]) -> bool:
    patterns = {re.sub(r"\d+", "0", " ".join(key)) for key in keys}
    return len(set(keys)) > 1 and len(patterns) == 1 and any(character.isalpha() for character in patterns.pop())


def _named_after(folder_name: str, group: Group) -> bool:
    """Tell one case's own folder from a flat folder that holds one case so far."""
    key = "".join(Reading(None, _shared_name(group)).key)
    folder_key = "".join(Reading(None, folder_name).key)
    return key in folder_key or folder_key in key


def _shared_name(group: Group) -> str:
    counts = Counter(reading.rest for reading in group.values())
    return min(counts, key=lambda rest: (-counts[rest], len(rest), rest))
