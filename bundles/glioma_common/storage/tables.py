"""Reading tables that a spreadsheet has saved, and writing tables that open correctly in one."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from glioma_common.errors import InputError
from glioma_common.storage.files import atomic
from xlsxwriter import Workbook

Table = tuple[Sequence[str], Sequence[Mapping[str, Any]]]  # the columns and the rows
Row = list[tuple[str, str]]  # each cell with its heading

_BLANKS = {"", "-", "na", "n/a", "#n/a", "nan", "none", "null", "missing"}


def read_table(path: Path, known_columns: Callable[[list[str]], int], example: str) -> list[tuple[int, Row]]:
    """Return the rows below the header, with their line numbers. The header is the row with most ``known_columns``."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. In Excel, save it as 'CSV UTF-8'.") from error
    most, header, below = 0, [], []
    fault = f"has no header row. It needs columns such as: {example}."
    for delimiter in ",;\t":
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
        try:
            rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
        except csv.Error as error:
            fault = f"is not a CSV file, or has a stray quotation mark in or before line {reader.line_num}: {error}."
            continue
        for index, (_, row) in enumerate(rows[:50]):
            if (count := known_columns(row)) > most:
                most, header, below = count, row, rows[index + 1 :]
    if not most:
        raise InputError(f"{path} {fault}")
    for line, row in below:
        if any(row[len(header) :]):
            advice = "If a cell has a comma in it, put that cell in quotation marks."
            raise InputError(f"{path}, line {line}, has more cells than the header. {advice}")
    return [(line, list(zip(header, row, strict=False))) for line, row in below if any(row) and row != header]


def plain_heading(heading: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", heading.lower()))


def is_blank(cell: object) -> bool:
    return str(cell).strip().lower() in _BLANKS


def write_csv(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> None:
    with atomic(path) as partial, partial.open("w", newline="", encoding="utf-8", errors="backslashreplace") as stream:
        writer = csv.writer(stream)
        writer.writerow(columns)
        writer.writerows([_cell(row.get(column)) for column in columns] for row in rows)


def write_workbook(path: Path, tables: Mapping[str, Table]) -> None:
    """Write a sheet for each table. Text stays text, whatever it looks like, and so needs no apostrophe."""
    stream = io.BytesIO()
    with Workbook(stream, {"in_memory": True, "nan_inf_to_errors": True}) as workbook:
        for name, (columns, rows) in tables.items():
            sheet = workbook.add_worksheet(name)
            sheet.write_row(0, 0, columns, workbook.add_format({"bold": True}))
            sheet.freeze_panes(1, 1)
            for line, row in enumerate(rows, start=1):
                for place, value in enumerate(map(row.get, columns)):
                    if isinstance(value, str) and value:
                        sheet.write_string(line, place, value.encode(errors="backslashreplace").decode())
                    elif isinstance(value, int | float):
                        sheet.write(line, place, _cell(value))
            sheet.autofit(400)
    with atomic(path) as partial:
        partial.write_bytes(stream.getvalue())


def _cell(value: object) -> object:
    if isinstance(value, float):
        return round(value, 5)
    return without_formula(value) if isinstance(value, str) else value


def without_formula(text: str) -> str:
    """An apostrophe keeps a spreadsheet from running text as a formula. :func:`as_typed` takes it away again."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def as_typed(cell: str) -> str:
    return cell[1:] if cell == without_formula(cell[1:]) else cell
