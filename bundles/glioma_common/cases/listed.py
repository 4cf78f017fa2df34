"""Cases that a CSV or a MONAI datalist lists."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from glioma_common.cases.description import Description, describe
from glioma_common.cases.dicom.beside import unnamed_source
from glioma_common.cases.dicom.chosen import SeriesAt
from glioma_common.cases.dicom.roles import series_source
from glioma_common.cases.dicom.visits import patient_of
from glioma_common.cases.extras import Extras
from glioma_common.cases.layouts.nnunet import add_stacked, order_needed
from glioma_common.cases.layouts.published import role_by_name
from glioma_common.core.case import BRAIN_MASK, LABEL, WHOLE_CASE, Case, SeriesUse, Source
from glioma_common.core.finding import FindingCode
from glioma_common.core.schemes import parse_scheme, spelt_scheme
from glioma_common.core.sequences import SEQUENCES, SKIP, is_sequence
from glioma_common.core.series import Series
from glioma_common.errors import InputError, nearest
from glioma_common.storage.files import content_hash, read_json
from glioma_common.storage.paths import is_image, safe_name, stem
from glioma_common.storage.tables import is_blank, plain_heading, read_table

IMAGE = "image"
_FILE_COLUMNS = (*SEQUENCES, LABEL, BRAIN_MASK, IMAGE)
OTHER_COLUMNS = {
    "case": "case( ?(id|name))?|id",
    "patient": "(patient|subject|participant|pat|subj)( ?(id|no|nr|number|code))?|pid",
    "person": "(patient|subject) name",
    "mrn": "(patient )?mrn|medical record (no|number)|hospital (no|number)",
    "date": "((study|scan|exam|visit|mri?) )?date",
    "visit": "visit|session|time ?point",
    "split": "(data )?split|partition|subset|set|train( val)? test",
    "labels": "labels|(labels? )?scheme|(labels?|outline) (kind|type)",
    IMAGE: "images?",
}
_SECTIONS = {"training": "training", "train": "training", "validation": "validation", "val": "validation"}
_SECTIONS |= {"valid": "validation", "test": "test", "testing": "test", "holdout": "test", "hold": "test"}


def csv_cases(path: Path, given: Description) -> list[Case]:
    def known_columns(row: list[str]) -> int:
        columns = {_column(cell, given.extras) for cell in row} - {None}
        return len(columns) if columns & {*given.extras.channels, IMAGE} else 0

    table, series_at = read_table(path, known_columns, "case, flair, t1, t1c, t2, label"), SeriesAt()
    cases = [listed_case(row, path.parent, given, f"{path}, line {line}", series_at) for line, row in table]
    # A patient's visits in one folder are told apart by their files' names.
    counts = Counter((case.name, case.folder) for case in cases)
    for case in cases:
        if counts[case.name, case.folder] > 1 and case.name == case.patient and case.sequences and not case.series:
            case.name = given.extras.read_name(stem(case.files[case.sequences[0]].path)).rest or case.name
    return cases


def _column(heading: str, extras: Extras) -> str | None:
    words = plain_heading(heading)
    for column, spellings in OTHER_COLUMNS.items():
        if re.fullmatch(spellings, words):
            return column
    reading = extras.read_name(heading)
    plain = set(reading.key) <= {"path", "file", "filename", "name", "nifti", "map"}
    return reading.role if plain and reading.role in (*_FILE_COLUMNS, *extras.descriptions) else None


def datalist_cases(path: Path, given: Description) -> list[Case]:
    content = read_json(path)
    description = describe(content, given)
    sections = content if isinstance(content, dict) else {"training": content}
    if isinstance(sections.get("dataset"), dict):  # nnU-Net's list of files that lie elsewhere
        sections = {"training": [{"case": name, **files} for name, files in sections["dataset"].items()]}
    cases, series_at = [], SeriesAt()
    for name, entries in sections.items():
        if name.lower() in _SECTIONS and isinstance(entries, list):
            for number, entry in enumerate(entries, start=1):
                fields = entry if isinstance(entry, dict) else {IMAGE: entry}
                where = f"{path}, {name} {number}"
                cases.append(listed_case(list(fields.items()), path.parent, description, where, series_at))
                if cases[-1].section == "training":
                    cases[-1].section = _SECTIONS[name.lower()]
    return cases


def listed_case(
    entry: Sequence[tuple[str, Any]], base: Path, description: Description, where: str, series_at: SeriesAt
) -> Case:
    """Make a case of one row's headings and values. Paths start from ``base``."""
    case, extras, texts = Case("", base), description.extras, defaultdict[str, str](str)
    file_columns = (*_FILE_COLUMNS, *extras.descriptions)
    for heading, value in entry:
        column = _column(heading, extras)
        if is_blank(value):
            continue
        if column == "labels" and _names_a_file(str(value), base):
            column = LABEL
        if column == "split":
            _set_section(case, heading, str(value), where)
        elif column == "labels":
            _set_scheme(case, value, f"{where}: {heading}")
        elif column == IMAGE:
            paths = [_path(item, base) for item in (value if isinstance(value, list) else [value])]
            _add_images(case, _channel_files(paths, description.channels), description)
        elif column in OTHER_COLUMNS:
            texts[column] = str(value)
        elif column is not None and not is_image(path := _path(value, base)) and path.exists():
            _add_listed_series(case, column, partial(series_at, path, column, where))
        elif column is not None:
            case.add(column, Source(path))
            if (by_name := role_by_name(path, extras, path.parent.name)) in set(file_columns) - {column}:
                message = f"{where}: {path.name} is listed as {column}, but its name says {by_name}."
                case.warn(FindingCode.ROLE_MISMATCH, message, path)
        elif is_image(Path(str(value))):
            message = f"{where}: the column '{heading}' was not used.{nearest(heading, file_columns)}"
            case.warn(FindingCode.UNUSED_COLUMN, message)

    case.name, case.patient, case.date_text, case.visit = (texts[key] for key in ("case", "patient", "date", "visit"))
    images = [source.path for role, source in case.files.items() if role not in (LABEL, BRAIN_MASK)]
    if case.series:
        _name_by_study(case)
    elif images:
        reading = extras.read_name(stem(images[0]), images[0].parent.name)
        case.folder = images[0].parent
        case.name = case.name or case.patient or re.sub(r"_0000$", "", reading.rest) or case.folder.name
    else:
        case.problems.setdefault(WHOLE_CASE, " ".join(case.problems.values()) or f"{where} names no image.")
        case.name = case.name or case.patient or where.rpartition(", ")[2]
    # A hospital number must not name the case's folder, and a person's name must not reach the tables.
    person = texts["person"] and f"patient-{content_hash(plain_heading(texts['person']))[:8]}"
    case.patient = texts["mrn"] or case.patient or person
    return description.apply_to(case)


def _names_a_file(cell: str, base: Path) -> bool:
    """A column headed ``labels`` may hold the label maps, or their schemes. A DICOM file may have no ending."""
    return bool(re.search(r"[/\\]|\.\w", cell)) or (not spelt_scheme(cell) and _path(cell, base).exists())


def _set_scheme(case: Case, value: object, where: str) -> None:
    try:
        case.scheme, case.scheme_from = parse_scheme(value, where), "list"
    except InputError as error:
        case.problems[LABEL] = str(error)


def _set_section(case: Case, heading: str, value: str, where: str) -> None:
    sections = {_SECTIONS[word] for word in plain_heading(value).split() if word in _SECTIONS}
    if len(sections) == 1:
        case.section = sections.pop()
    elif plain_heading(heading) not in ("set", "subset"):  # which may be about anything
        case.problems["split"] = f"{where}: the split '{value}' is not known. Write train, validation or test."


def _add_listed_series(case: Case, role: str, find: Callable[[], Series]) -> None:
    try:
        series = find()
    except InputError as error:
        case.problems[WHOLE_CASE if is_sequence(role) else role] = str(error)
        return
    case.series.append(SeriesUse(series, role, "Your list gives it this role."))
    case.add(role, series_source(series))


def _name_by_study(case: Case) -> None:
    study = case.series[0].series.study
    case.folder, case.patient = Path(study.uid), case.patient or patient_of(study)
    case.name = case.name or safe_name(case.patient)
    case.files |= {role: unnamed_source(file.path, case) for role, file in case.files.items() if file.content is None}


def _path(value: object, base: Path) -> Path:
    return base / re.sub(r"^~(?=/)", lambda _: str(Path.home()), str(value).strip().replace("\\", "/"))


def _channel_files(paths: list[Path], channels: tuple[str, ...] | None) -> list[Path]:
    """nnU-Net 1 lists ``a.nii.gz`` for the files ``a_0000.nii.gz`` and so on."""
    if len(paths) != 1 or not channels or paths[0].exists():
        return paths
    name, ending = stem(paths[0]), paths[0].name[len(stem(paths[0])) :]
    numbered = [paths[0].with_name(f"{name}_{index:04d}{ending}") for index in range(len(channels))]
    return numbered if numbered[0].exists() else paths


def _add_images(case: Case, paths: list[Path], description: Description) -> None:
    channels = description.channels
    named = [description.extras.read_name(stem(path), path.parent.name).role for path in paths]
    if len(paths) == 1 and (not is_sequence(named[0]) or len(channels or ()) > 1):
        add_stacked(case, paths[0], channels)
        return
    if channels and len(channels) != len(paths):
        case.problems[WHOLE_CASE] = (
            f"The case lists {len(paths)} images, but {len(channels)} channels are declared. Check --channels."
        )
    for index, (path, by_name) in enumerate(zip(paths, named, strict=True)):
        role = channels[index] if channels and index < len(channels) else by_name
        if role != SKIP and not is_sequence(role):
            case.problems.setdefault(WHOLE_CASE, order_needed(path))
        elif is_sequence(by_name) and role not in (by_name, SKIP):
            case.problems[WHOLE_CASE] = f"{path} is named as {by_name}, but listed in {role}'s place. Check --channels."
        case.add(role if role and is_sequence(role) else f"{SKIP}{index}", Source(path))
