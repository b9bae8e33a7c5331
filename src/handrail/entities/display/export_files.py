"""Writing rows to a CSV, XLSX or JSON file, one at a time. ``cells.py`` has the conventions."""

import codecs
import csv
import datetime
import json
import re
import sys
from collections.abc import Callable, Iterable, Mapping
from decimal import Decimal
from typing import IO, Any, Literal, NamedTuple, TypeAlias

from handrail.entities.display.cells import HIDDEN_CELL, as_csv_text, as_xlsx_text, cell_text
from handrail.tools import InputError

Format: TypeAlias = Literal["csv", "xlsx", "json"]
Kinds: TypeAlias = Mapping[str, str]
"""The name of each column, in order, and the ``FieldAdapter.kind`` of its values, or ``""`` if it has none."""
Rows: TypeAlias = Iterable[Mapping[str, Any]]
"""Each row's values as a caller reads them, starting with its id. A row lacks the fields that it hides."""

XLSX_ROWS = 1_048_575
XLSX_CHARACTERS = 32_767
_NUMBERS = ("integer", "decimal", "number")
_NUMERAL = re.compile(r"-?\d+(\.\d+)?([eE][+-]?\d+)?")
_DAY = re.compile(r"\d{4}-\d\d-\d\d")
_FIRST_XLSX_DAY = "1900-03-01"
"""Spreadsheets have no day before 1900, and disagree about its first two months."""


def _text(row: Mapping[str, Any], name: str, kind: str) -> str:
    return cell_text(row[name], is_json=kind == "json") if name in row else HIDDEN_CELL


def _is_number(value: Any, kind: str) -> bool:
    is_numeric = type(value) in (int, float) or (kind in _NUMBERS and isinstance(value, str))
    return is_numeric and _NUMERAL.fullmatch(str(value)) is not None


def _write_csv(file: IO[bytes], kinds: Kinds, rows: Rows) -> None:
    # Without the byte-order mark, Excel reads the file in the computer's own code page.
    writer = csv.writer(codecs.getwriter("utf-8-sig")(file))
    writer.writerow(map(as_csv_text, kinds))
    columns = list(kinds.items())
    writer.writerows([_csv_cell(row, name, kind) for name, kind in columns] for row in rows)


def _csv_cell(row: Mapping[str, Any], name: str, kind: str) -> str:
    value = row.get(name)
    text = value if type(value) is str and kind != "json" else _text(row, name, kind)
    escaped = as_csv_text(text)
    return text if escaped is text or _is_number(value, kind) else escaped


def _write_json(file: IO[bytes], kinds: Kinds, rows: Rows) -> None:
    file.write(b"[")
    for position, row in enumerate(rows):
        file.write((",\n" if position else "\n").encode() + json.dumps(row, ensure_ascii=False).encode())
    file.write(b"\n]\n")


def _write_xlsx(file: IO[bytes], kinds: Kinds, rows: Rows) -> None:
    from openpyxl import Workbook

    workbook = Workbook(write_only=True)
    sheet = workbook.create_sheet()
    sheet.freeze_panes = "A2"
    try:
        sheet.append([_text_cell(sheet, name) for name in kinds])
        for row in rows:
            sheet.append([_xlsx_cell(sheet, row, name, kind) for name, kind in kinds.items()])
    finally:
        workbook.save(file)  # This also removes the library's temporary file.


def _xlsx_cell(sheet: Any, row: Mapping[str, Any], name: str, kind: str) -> Any:
    """Return a number, a date or a boolean where a spreadsheet keeps it exactly, and otherwise text."""
    value, text = row.get(name), _text(row, name, kind)
    if not text:
        return None
    if kind != "json" and isinstance(value, bool):
        return value
    if kind != "json" and _is_number(value, kind) and Decimal(f"{float(text):.{sys.float_info.dig}g}") == Decimal(text):
        return value if isinstance(value, int) else float(text)
    if kind == "date" and _DAY.fullmatch(text) and text >= _FIRST_XLSX_DAY:
        return datetime.date.fromisoformat(text)
    if len(text := as_xlsx_text(text)) > XLSX_CHARACTERS:
        raise InputError(
            f"The {name} of row {next(iter(row.values()))} is too long for a spreadsheet's cell, which holds "
            f"{XLSX_CHARACTERS:,} characters. Export as CSV, or leave {name} out."
        )
    return _text_cell(sheet, text)


def _text_cell(sheet: Any, text: str) -> Any:
    from openpyxl.cell import WriteOnlyCell

    cell = WriteOnlyCell(sheet, text)
    cell.data_type = "s"  # The library takes "=…" for a formula, and "#N/A" for an error.
    if as_csv_text(text) != text:
        cell.quotePrefix = True  # It stays text when a person edits the cell, too.
    return cell


class Writer(NamedTuple):
    write: Callable[[IO[bytes], Kinds, Rows], None]
    content_type: str


WRITERS: Mapping[Format, Writer] = {
    "csv": Writer(_write_csv, "text/csv; charset=utf-8"),
    "xlsx": Writer(_write_xlsx, "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"),
    "json": Writer(_write_json, "application/json"),
}
