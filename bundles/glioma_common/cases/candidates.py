"""Making a case of one visit's files, of which several may be candidates for one role."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nibabel as nib
from glioma_common.cases.names import AMBIGUOUS, Reading, has_scanner_words, read_name, words
from glioma_common.cases.patients import without_visit
from glioma_common.core.case import BRAIN_MASK, LABEL, WHOLE_CASE, Case, Source, reserve_keys
from glioma_common.core.finding import FindingCode
from glioma_common.core.sequences import is_sequence
from glioma_common.storage.files import json_field
from glioma_common.storage.paths import stem
from glioma_common.storage.tables import is_blank

AUTOMATIC = words("automated(?: approx)?|auto|brain tumor mask sri")
_WARPED = re.compile("mni|warped", re.IGNORECASE)  # a warped image has other volumes
_STRIPPED = words("brain|bet|ss|stripped|skull strip(?:ped)?|masked")
_REGISTERED = words("to sri|(?:co)?reg(?:istered)?")
_SERIES_NUMBER = re.compile(r"^(\d{1,4})[-_ .]|[-_](\d{1,4})(?:_(?:e\d|Eq_1|Tilt_1|Crop_1))*$")
_INNER_NUMBER = re.compile(r"(?<=_)\d{1,4}(?=_(?!(?:mm|t|tesla)(?![^_])))", re.IGNORECASE)


@dataclass(frozen=True)
class Candidate:
    """``name`` is the file's stem, or its folder's name if that is what says its role."""

    path: Path
    name: str
    reading: Reading
    is_derivative: bool = False


def series_number(name: str) -> int | None:
    """A converter puts it first, or last, or between a series' description and its pulse sequence."""
    if match := _SERIES_NUMBER.search(name):
        return int(match[1] or match[2])
    inner = list(_INNER_NUMBER.finditer(name))
    described = name[: inner[0].start()] if len(inner) == 1 else ""
    return int(inner[0][0]) if has_scanner_words(described) and read_name(described).role else None


def choose(role: str, candidates: Sequence[Candidate], folder_key: tuple[str, ...]) -> Candidate | None:
    """Return the best of the candidates, or ``None`` if they may be of two patients, two visits or two raters."""
    if role == LABEL:
        drawn = [each for each in candidates if not AUTOMATIC.search(each.name)]
        of_tumour = [each for each in drawn if re.search("tumou?r|lesion", each.name, re.IGNORECASE)]
        return next((found[0] for found in (drawn, of_tumour) if len(found) == 1), None)
    if len({_visit_of(each, folder_key) for each in candidates}) > 1:
        return None
    if role == BRAIN_MASK:  # a stripper made one for each sequence
        return min(candidates, key=lambda each: (_mask_rank(each), len(each.name), each.name))
    return _best_first(role, candidates)[0]


def _best_first(role: str, candidates: Sequence[Candidate]) -> list[Candidate]:
    headers = {each: _header(each.path) for each in candidates}
    has_wide_values = any(header and header.get_data_dtype().itemsize > 1 for header in headers.values())
    return sorted(candidates, key=lambda each: _preference(each, role, headers[each], has_wide_values), reverse=True)


def _is_a_series(candidate: Candidate) -> bool:
    """True if a converter named the file after a series' number and description, which are only hints."""
    return series_number(candidate.name) is not None and has_scanner_words(candidate.name)


def _visit_of(candidate: Candidate, folder_key: tuple[str, ...]) -> tuple[str, ...]:
    """Return the words that could tell one visit from another."""
    key, rest = candidate.reading.key, _SERIES_NUMBER.sub("", candidate.reading.rest)
    if key[: len(folder_key)] == folder_key:
        key = key[len(folder_key) :]
    if (
        key
        and series_number(candidate.name) is not None
        and (has_scanner_words(candidate.name) or not re.search(r"(?<!\d)0\d", candidate.name))  # 001 is a patient
        and without_visit(candidate.reading.rest) == candidate.reading.rest
    ):
        # A scanner's protocol may be called anything. A date or a patient's number has many digits.
        return ("series", *re.findall(r"\d{5,8}", rest))
    return key


def _preference(candidate: Candidate, role: str, header: Any, has_wide_values: bool) -> tuple:
    """Return a key that is highest for the best file: in the patient's own space, stripped, registered, thin, late."""
    name = candidate.name
    # SPM puts a letter before a name for each step: w for warped, and r for resliced.
    spm = "".join(re.findall(rf"^[wrm]{{1,3}}(?=(?i:t[12]|flair|{re.escape(candidate.path.parent.name)}_))", name))
    # HD-BET 2 calls its mask what HD-BET 1 calls its image.
    may_be_mask = header and has_wide_values and header.get_data_dtype().itemsize == 1 and name.endswith("_bet")
    echo = int(match[1]) if (match := re.search(r"(?:_e|_echo-)(\d+)(?![^_])", name)) else 1
    run = re.search(r"run-(\d+)", name)
    return (
        not (may_be_mask or candidate.is_derivative or "w" in spm or _WARPED.search(name)),
        bool(_STRIPPED.search(name)),
        "r" in spm or bool(_REGISTERED.search(name)),
        -round(2 * max(header.get_zooms()[:3])) if header else 0,
        "_Eq_" in name,
        -echo if role in ("t1", "t1c") else echo,
        int(run[1]) if run else series_number(name) or 0,
        bool(re.search("repeat", name, re.IGNORECASE)),
        -len(candidate.path.name),
        candidate.path,
    )


def _mask_rank(candidate: Candidate) -> int:
    sequence = read_name(re.sub("mask", "", candidate.name, flags=re.IGNORECASE)).role
    return {"t1c": 1, "t1": 2, "flair": 3, "t2": 4}.get(str(sequence), 0)


def _header(path: Path) -> Any:
    try:
        return nib.load(path).header
    except Exception:  # another format, or damage, which reading the case reports
        return None


def make_case(name: str, folder: Path, candidates: Sequence[Candidate]) -> Case:
    case, by_role = Case(name, folder), defaultdict(list)
    for each in sorted(candidates, key=lambda each: each.path):
        is_enhanced = each.reading.role == "t1" and _sidecar_names_an_agent(each.path)
        by_role["t1c" if is_enhanced else str(each.reading.role)].append(each)
    for each in by_role.get(AMBIGUOUS, []):
        case.problems[WHOLE_CASE] = (
            f"The name of {each.path} fits more than one sequence. Rename it, or list the files in a CSV file."
        )
    pair = [] if "t1c" in by_role else _before_and_after(by_role.get("t1", []))
    for role, each in zip(("t1", "t1c"), pair, strict=False):
        case.add(role, Source(each.path, is_guess=True))
    for role, options in by_role.items():
        if role != "t1" or not pair:
            add_candidates(case, role, options)
    return case


def _before_and_after(options: Sequence[Candidate]) -> list[Candidate]:
    """One T1 protocol that was run twice, with other series between, is most likely without and then with contrast."""
    numbered = sorted((series_number(each.name) or 0, index) for index, each in enumerate(options))
    protocols = {_INNER_NUMBER.sub("", _SERIES_NUMBER.sub("", each.name)) for each in options}
    is_pair = len(options) == 2 and numbered[0][0] and numbered[1][0] > numbered[0][0] + 1 and len(protocols) == 1
    return [options[index] for _, index in numbered] if is_pair and has_scanner_words(options[0].name) else []


def add_candidates(case: Case, role: str, options: Sequence[Candidate]) -> None:
    """Give the case the best of these files. If none is best, add all, so that the case fails if it needs one."""
    chosen = options[0] if len(options) == 1 else choose(role, options, Reading(None, case.name).key)
    for each in [chosen] if chosen else options:
        findings = []
        if chosen and len(options) > 1:
            others = ", ".join(other.path.name for other in options if other is not chosen)
            message = f"Several files could be the {role}. {each.path.name} was used, and not {others}."
            findings.append(FindingCode.CHOSEN_FILE.finding(message, each.path))
        if role == LABEL and AUTOMATIC.search(each.name):
            message = f"{each.path.name} was drawn by a program, not by a person."
            findings.append(FindingCode.AUTOMATIC_LABEL.finding(message, each.path))
        is_guess = role == BRAIN_MASK and not re.search("brain|bet", each.name, re.IGNORECASE)
        is_guess |= role in ("t1", "t1c") and _is_a_series(each)
        case.add(role, Source(each.path, is_guess=is_guess, findings=tuple(findings)))
    if chosen and len(options) > 1 and is_sequence(role) and _is_a_series(chosen):
        further = [each for each in options if series_number(each.name) not in (None, series_number(chosen.name))]
        for key, each in zip(reserve_keys(role), _best_first(role, further), strict=False):
            case.add(key, Source(each.path, is_guess=role in ("t1", "t1c")))
    case.passed_over += [each.path for each in options if each is not chosen]


def _sidecar_names_an_agent(path: Path) -> bool:
    agent = json_field(path.with_name(f"{stem(path)}.json"), "ContrastBolusIngredient")
    return bool(agent) and not is_blank(agent)
