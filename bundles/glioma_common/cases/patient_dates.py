"""The table ``patient_dates``: when each patient had surgery, and which date is the baseline."""

import logging
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from datetime import date
from pathlib import Path

from glioma_common.cases.dates import is_one_date, read_dates, readings
from glioma_common.cases.listed import OTHER_COLUMNS
from glioma_common.core.case import Case
from glioma_common.errors import InputError, nearest
from glioma_common.results.store import ResultStore
from glioma_common.results.stored_case import add_remembered_dates
from glioma_common.storage.paths import existing_path
from glioma_common.storage.tables import Row, is_blank, plain_heading, read_table

logger = logging.getLogger(__name__)

_DATES = {"surgery_date": "surgery|operation|resection|op", "baseline_date": "baseline"}
_COLUMNS = {"patient": "|".join(OTHER_COLUMNS[column] for column in ("patient", "mrn", "case"))}
_COLUMNS |= {column: f"(date ?(of )?)?({event})( ?date)?( [dmy ]+)?" for column, event in _DATES.items()}
HOW_TO_DATE = "Put each visit's date in a list of cases, or in its NIfTI folder's name (P1/2024-04-15). Segment again."
_NONE: list[str | None] = [None, None]


def add_patient_dates(cases: Sequence[Case], patient_dates: object) -> None:
    """Give each case its patient's dates from the table that the setting names. A blank cell withdraws a date."""
    if patient_dates is None:
        return
    path = existing_path("patient_dates", patient_dates)
    table = read_table(path, _known_columns, "patient, surgery_date, baseline_date")
    dates, unknown = _dates_in(table, path), []
    by_patient = defaultdict(list)
    for case in cases:
        by_patient[_plain(case.patient)].append(case)
    stated: dict[tuple[str, str], tuple[date, int]] = {}
    for line, row in table:
        names = [cell for heading, cell in row if _column(heading) == "patient" and not is_blank(cell)]
        patient = next(filter(None, (_patient_named(name, by_patient) for name in names)), None)
        if patient is None:
            unknown.append(f"'{names[0] if names else ''}' (line {line})")
            continue
        for column, day in dates[line]:
            earlier, earlier_line = stated.setdefault((patient, column), (day, line))
            if earlier != day:
                raise InputError(
                    f"{path}, line {line}: the {column} of {names[0]} is {day}, but line {earlier_line} has {earlier}. "
                    "Give each patient one date. If there were several operations, give the first."
                )
        for column in _DATES.keys() & {_column(heading) for heading, _ in row}:
            for case in by_patient[patient]:
                setattr(case, column, stated.get((patient, column), (None,))[0])
    if unknown:
        logger.warning("%s: no case belongs to the patient %s. Use the names in cases.csv.", path, ", ".join(unknown))
    if undated := sorted({case.name for case in cases if (case.surgery_date or case.baseline_date) and not case.date}):
        message = "These visits have no clear date, so they cannot be compared with --patient_dates: %s. %s"
        logger.warning(message, ", ".join(undated), HOW_TO_DATE)


def remember_patient_dates(store: ResultStore, cases: Sequence[Case], patient_dates: object) -> None:
    """Keep in the study the dates that ``cases`` bring, and the table's, also of the patients that it has already."""
    study, everyone = store.record, [replace(case) for case in cases]
    for case, given in zip(everyone, cases, strict=True):
        add_remembered_dates(case, study)
        case.surgery_date = given.surgery_date or case.surgery_date
        case.baseline_date = given.baseline_date or case.baseline_date
    if patient_dates is not None:
        names = {case.name for case in cases}
        everyone += [each.case for each in store.cases() if each.case.name not in names]
        add_patient_dates(everyone, patient_dates)
    elif study.patient_dates:
        _warn_of_new_patients(store, [case for case in everyone if not (case.surgery_date or case.baseline_date)])
    dates = {case.patient_key: [getattr(case, column) for column in _DATES] for case in everyone}
    written = {patient: [day and day.isoformat() for day in days] for patient, days in dates.items()}
    _change_dates(store, {key: days for key, days in written.items() if days != study.patient_dates.get(key, _NONE)})


def follow_renamed_patients(
    store: ResultStore, own: Sequence[Case], cases: Sequence[Case], is_table_given: bool
) -> None:
    """Move the dates of each patient who has a new name. ``own`` are those of the ``cases`` that have their folders."""
    dates, now = store.record.patient_dates, {case.name: case.patient_key for case in own}
    successors, in_input = defaultdict(set), {case.patient_key for case in cases}
    for stored in store.cases() if dates else ():
        successors[stored.case.patient_key].add(now.get(stored.case.name, stored.case.patient_key))
    changes: dict[str, list[str | None]] = {}
    for old, (new, *further) in successors.items():
        if further or dates.get(old) == dates.get(new):
            continue
        if old not in in_input:
            changes = {new: dates.get(new) or dates[old]} | changes | {old: _NONE}
        elif is_table_given:
            changes |= {old: _NONE, new: _NONE}
        else:
            raise InputError(
                f"The patient {old} is now called {new}, and another patient is now called {old}. So it is not clear "
                "whose dates the study has. Give --patient_dates again, with the new names."
            )
    _change_dates(store, changes)


def _change_dates(store: ResultStore, changes: Mapping[str, list[str | None]]) -> None:
    if changes:
        with store.changing_cases():
            dates = {**store.record.patient_dates, **changes}
            store.remember(patient_dates={patient: days for patient, days in dates.items() if any(days)})


def _warn_of_new_patients(store: ResultStore, undated: Sequence[Case]) -> None:
    """The study keeps no dates of people without a case, for privacy. So a new patient's must be given again."""
    if new := sorted({case.patient for case in undated if not store[case.name].path.exists()}):
        message = "The study has no dates of these new patients: %s. To add them, run report with --patient_dates."
        logger.warning(message, ", ".join(new))


def _column(heading: str) -> str | None:
    return next((column for column, words in _COLUMNS.items() if re.fullmatch(words, plain_heading(heading))), None)


def _known_columns(row: list[str]) -> int:
    columns = set(map(_column, row)) - {None}
    return len(columns) if "patient" in columns and len(columns) > 1 else 0


def _dates_in(table: Sequence[tuple[int, Row]], path: Path) -> dict[int, list[tuple[str, date]]]:
    """Return each line's dates with their columns. They are read together, since one may show the order of all."""
    for heading in {name for _, row in table for name, _ in row if not _column(name)}:
        if "date" in heading.lower() and (hint := nearest(heading, _DATES)):
            logger.warning("%s: the column '%s' was not used.%s", path, heading, hint)
    cells = [
        (line, column, cell)
        for line, row in table
        for heading, cell in row
        if (column := str(_column(heading))) in _DATES and not is_blank(cell)
    ]
    dates = defaultdict(list)
    for (line, column, cell), day in zip(cells, read_dates([cell for *_, cell in cells]), strict=True):
        if not is_one_date(cell):
            cause = (
                "is a spreadsheet's count of days" if re.fullmatch(r"\d{5}([.,]\d+)?", cell) else "is not a full date"
            )
        elif day is None:
            cause = f"could be {' or '.join(map(str, sorted(set(readings(cell).values()))))}"
        else:
            dates[line].append((column, day))
            continue
        raise InputError(f"{path}, line {line}: the {column} '{cell}' {cause}. Write it as year-month-day: 2024-01-31.")
    return dates


def _patient_named(name: str, patients: Collection[str]) -> str | None:
    """A spreadsheet turns the ID 007 into 7, or 7.0."""
    if _plain(name) in patients:
        return _plain(name)
    number = re.fullmatch(r"(\d+)(?:[.,]0+)?", name)
    alike = [patient for patient in patients if number and patient.isdecimal() and int(patient) == int(number[1])]
    return alike[0] if len(alike) == 1 else None


def _plain(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())
