"""Reading the sheets of an XLSX workbook, with openpyxl."""

import re
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from io import BytesIO
from typing import Any

from handrail.entities.display.cells import from_xlsx_text
from handrail.entities.imports.tables import Line, Table, Unreadable, is_blank
from handrail.tools import CallError, InputError, ToolError

MAX_UNPACKED_BYTES = 100 * 1024 * 1024
MAX_CELLS = 5_000_000
"""The cells of one sheet, with the empty ones before the last. They take no room in the file, but take time to read."""
_PADDED = re.compile(r"0{2,}")


def is_workbook(content: bytes) -> bool:
    return content.startswith(b"PK\x03\x04")


def tables_of_workbook(content: bytes) -> list[Table]:
    """Return a table for each sheet that is not hidden."""
    try:
        import defusedxml  # noqa: F401 - with it, openpyxl refuses XML entities
        from openpyxl import load_workbook
    except ImportError:
        raise ToolError(
            "This site cannot read XLSX files until it installs django-handrail[sheets]. Send the rows as CSV."
        ) from None

    @cache
    def opened(*, results: bool) -> Any:
        return load_workbook(BytesIO(content), read_only=True, data_only=results, keep_links=False)

    with _damage_reported():
        # zipfile stops at the size that an entry declares.
        if sum(entry.file_size for entry in zipfile.ZipFile(BytesIO(content)).infolist()) > MAX_UNPACKED_BYTES:
            raise InputError(f"A workbook may unpack to {MAX_UNPACKED_BYTES} bytes, and this is larger. Split it.")
        names = [sheet.title for sheet in opened(results=False).worksheets if sheet.sheet_state == "visible"]
    return [Table("file", partial(_lines, opened, name), sheet=name) for name in names]


@contextmanager
def _damage_reported() -> Iterator[None]:
    try:
        yield
    except CallError:
        raise
    except Exception as error:  # openpyxl passes on whatever its parsers raise.
        raise InputError("This file is damaged, or is no XLSX workbook. Save it again as XLSX or CSV.") from error


def _rows(opened: Callable[..., Any], name: str, *, results: bool) -> Iterator[tuple[int, Any]]:
    sheet = opened(results=results)[name]
    sheet.reset_dimensions()  # Some programs declare a size that leaves rows out.
    yield from enumerate(sheet.iter_rows(), 1)


def _lines(opened: Callable[..., Any], name: str) -> Iterator[Line]:
    # openpyxl gives either formulas or their results. The second reading starts only if there is a formula.
    results, count, width = _rows(opened, name, results=True), 0, 0
    with _damage_reported():
        for number, cells in _rows(opened, name, results=False):
            width = max(width, len(cells), 1)
            if (count := count + width) > MAX_CELLS:
                raise InputError(
                    f"A sheet may span {MAX_CELLS} cells, empty ones included. Copy the rows to a new one."
                )
            values = [_value(cell) for cell in cells]
            if any(cell.data_type == "f" for cell in cells):
                computed = next(row for at, row in results if at == number)
                values = [_result(r) if c.data_type == "f" else _value(c) for c, r in zip(cells, computed, strict=True)]
            if not all(map(is_blank, values)):
                yield Line(number, values + [None] * (width - len(values)))


def _result(cell: Any) -> Any:
    if cell.value is None and cell.data_type == "n":
        return Unreadable("This formula has no saved result. Open the file in a spreadsheet program, and save it.")
    return _value(cell)


def _value(cell: Any) -> Any:
    value = cell.value
    if cell.data_type == "e":
        return Unreadable(f"This cell has the spreadsheet's error {str(value)[:20]}. Put a value there.")
    if isinstance(value, str):
        return from_xlsx_text(value)
    if type(value) is int and _PADDED.fullmatch(cell.number_format):
        return str(value).zfill(len(cell.number_format))
    return value
