"""Cases that a CSV or a MONAI datalist names outright."""

import csv
import io
import re
from pathlib import Path
from typing import Any

from glioma_common.cases.names import is_nifti, read_name, stem
from glioma_common.cases.numbered import SKIP, Description, add_stacked, describe, order_needed
from glioma_common.core.case import BRAIN_MASK, LABEL, WHOLE_CASE, Case, Source
from glioma_common.core.sequences import SEQUENCES
from glioma_common.errors import InputError, nearest
from glioma_common.storage.files import read_json

IMAGE = "image"
_FILE_COLUMNS = (*SEQUENCES, LABEL, BRAIN_MASK, IMAGE)
_OTHER_COLUMNS = {
    "case": "case( ?(id|name))?|id",
    "patient": "(patient|subject|participant)( ?id)?",
    IMAGE: "images?",
}
_ABSENT = {"", "-", "na", "n/a", "#n/a", "nan", "none", "null", "missing"}
_SECTIONS = {"training": "training", "train": "training", "validation": "validation", "val": "validation"}
_SECTIONS |= {"test": "test", "testing": "test"}


def csv_cases(path: Path, channels: tuple[str, ...] | None) -> list[Case]:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. In Excel, save it as 'CSV UTF-8'.") from error
    header, rows = _find_table(text, path)
    cases = []
    for line, row in rows:
        if not any(row) or row == header:
            continue
        if any(row[len(header) :]):
            raise InputError(f"{path}, line {line}, has more cells than the header. Quote a path that has a comma.")
        entry = list(zip(header, row, strict=False))
        cases.append(listed_case(entry, path.parent, Description(channels), where=f"{path}, line {line}"))
    return cases


def _find_table(text: str, path: Path) -> tuple[list[str], list[tuple[int, list[str]]]]:
    """Return the header and the numbered rows below it. The header is the row that names the most columns."""
    best: tuple[int, list[str], list[tuple[int, list[str]]]] = (0, [], [])
    fault = "has no header row. It needs columns such as: case, flair, t1, t1c, t2, label."
    for delimiter in ",;\t":
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
        try:
            rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
        except csv.Error as error:
            fault = f"is not a CSV file, or has a stray quotation mark: {error}, by line {reader.line_num}."
            continue
        for index, (_, row) in enumerate(rows[:50]):
            columns = {_column(cell) for cell in row} - {None}
            if columns & {*SEQUENCES, IMAGE} and len(columns) > best[0]:
                best = (len(columns), row, rows[index + 1 :])
    if not best[0]:
        raise InputError(f"{path} {fault}")
    return best[1], best[2]


def _column(heading: str) -> str | None:
    words = " ".join(re.findall(r"[^\W_]+", heading.lower()))
    for column, spellings in _OTHER_COLUMNS.items():
        if re.fullmatch(spellings, words):
            return column
    reading = read_name(heading)
    plain = set(reading.key) <= {"path", "file", "filename", "name", "nifti", "map"}
    return reading.role if plain and reading.role in _FILE_COLUMNS else None


def datalist_cases(path: Path, channels: tuple[str, ...] | None) -> list[Case]:
    content = read_json(path)
    description = describe(content).with_channels(channels)
    sections = content if isinstance(content, dict) else {"training": content}
    cases = []
    for name, entries in sections.items():
        if name.lower() in _SECTIONS and isinstance(entries, list):
            for number, entry in enumerate(entries, start=1):
                fields = entry if isinstance(entry, dict) else {IMAGE: entry}
                cases.append(listed_case(list(fields.items()), path.parent, description, f"{path}, {name} {number}"))
                cases[-1].section = _SECTIONS[name.lower()]
    return cases


def listed_case(entry: list[tuple[str, Any]], base: Path, description: Description, where: str) -> Case:
    """Make a case of one row's headings and values. Paths start from ``base``."""
    case = Case("", base)
    for heading, value in entry:
        column = _column(heading)
        if not isinstance(value, list) and str(value).strip().lower() in _ABSENT:
            continue
        if column == "case":
            case.name = str(value)
        elif column == "patient":
            case.patient = str(value)
        elif column == IMAGE:
            paths = [_path(item, base) for item in (value if isinstance(value, list) else [value])]
            _add_images(case, paths, description.channels)
        elif column is not None:
            path = _path(value, base)
            case.add(column, Source(path))
            if (by_name := read_name(stem(path), path.parent.name).role) in set(_FILE_COLUMNS) - {column}:
                case.warn(
                    "role_mismatch", f"{where}: {path.name} was used as {column}, but its name says {by_name}.", path
                )
        elif is_nifti(Path(str(value))):
            case.warn(
                "unused_column", f"{where}: the column '{heading}' was not used.{nearest(heading, _FILE_COLUMNS)}"
            )

    images = [source.path for role, source in case.files.items() if role not in (LABEL, BRAIN_MASK)]
    if images:
        reading = read_name(stem(images[0]), images[0].parent.name)
        case.folder = images[0].parent
        case.name = case.name or case.patient or re.sub(r"_0000$", "", reading.rest) or case.folder.name
    else:
        case.problems.setdefault(WHOLE_CASE, f"{where} names no image.")
        case.name = case.name or case.patient or where.rpartition(", ")[2]
    description.apply_to(case)
    return case


def _path(value: object, base: Path) -> Path:
    return base / re.sub(r"^~(?=/)", lambda _: str(Path.home()), str(value).strip().replace("\\", "/"))


def _add_images(case: Case, paths: list[Path], channels: tuple[str, ...] | None) -> None:
    named = [read_name(stem(path), path.parent.name).role for path in paths]
    if len(paths) == 1 and (named[0] not in SEQUENCES or len(channels or ()) > 1):
        add_stacked(case, paths[0], channels)
        return
    if channels and len(channels) != len(paths):
        case.problems[WHOLE_CASE] = f"It lists {len(paths)} images for {len(channels)} declared channels (--channels)."
    for index, (path, by_name) in enumerate(zip(paths, named, strict=True)):
        role = channels[index] if channels and index < len(channels) else by_name
        if role not in (*SEQUENCES, SKIP):
            case.problems.setdefault(WHOLE_CASE, order_needed(path))
        elif by_name in SEQUENCES and role not in (by_name, SKIP):
            case.problems[WHOLE_CASE] = f"{path} is named as {by_name}, but its place is {role}'s (--channels)."
        case.add(role if role in SEQUENCES else f"{SKIP}{index}", Source(path))
