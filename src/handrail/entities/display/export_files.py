"""Writing rows to a CSV, XLSX or JSON file, a batch at a time. ``cells.py`` has the conventions."""

import csv
import datetime
import io
import json
import re
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from decimal import Decimal
from itertools import chain
from typing import IO, Any, Literal, NamedTuple, TypeAlias

from handrail.entities.display.cells import HIDDEN_CELL, any_formula, as_csv_text, as_xlsx_text, cell_text
from handrail.tools import InputError

Format: TypeAlias = Literal["csv", "xlsx", "json"]
Kinds: TypeAlias = Mapping[str, str]
"""The name of each column, in order, and the ``FieldAdapter.kind`` of its values, or ``""`` if it has none."""
Rows: TypeAlias = Sequence[Mapping[str, Any]]
"""A batch of rows' values as a caller reads them, each starting with its id. A row lacks the fields that it hides."""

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


def _write_csv(file: IO[bytes], kinds: Kinds, batches: Iterable[Rows]) -> None:
    # Without the byte-order mark, Excel reads the file in the computer's own code page.
    file.write(_csv_lines([map(as_csv_text, kinds)]).encode("utf-8-sig"))
    for rows in batches:
        columns = [_csv_column(rows, name, kind) for name, kind in kinds.items()]
        file.write(_csv_lines(zip(*columns, strict=True)).encode())


def _csv_lines(lines: Iterable[Iterable[str]]) -> str:
    csv.writer(text := io.StringIO()).writerows(lines)
    return text.getvalue()


def _csv_column(rows: Rows, name: str, kind: str) -> list[str]:
    values, is_json = [row.get(name) for row in rows], kind == "json"
    texts = [
        value if type(value) is str and not is_json else _text(row, name, kind)
        for row, value in zip(rows, values, strict=True)
    ]
    if not any_formula(texts):
        return texts
    return [text if _is_number(value, kind) else as_csv_text(text) for value, text in zip(values, texts, strict=True)]


def _write_json(file: IO[bytes], kinds: Kinds, batches: Iterable[Rows]) -> None:
    file.write(b"[")
    for position, row in enumerate(chain.from_iterable(batches)):
        file.write((",\n" if position else "\n").encode() + json.dumps(row, ensure_ascii=False).encode())
    file.write(b"\n]\n")


def _write_xlsx(file: IO[bytes], kinds: Kinds, batches: Iterable[Rows]) -> None:
    from openpyxl import Workbook

    workbook = Workbook(write_only=True)
    sheet = workbook.create_sheet()
    sheet.freeze_panes = "A2"
    try:
        sheet.append([_text_cell(sheet, name) for name in kinds])
        for row in chain.from_iterable(batches):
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
    write: Callable[[IO[bytes], Kinds, Iterable[Rows]], None]
    content_type: str


WRITERS: Mapping[Format, Writer] = {
    "csv": Writer(_write_csv, "text/csv; charset=utf-8"),
    "xlsx": Writer(_write_xlsx, "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"),
    "json": Writer(_write_json, "application/json"),
}
