"""The tables that an import reads. Each gives its lines as a stream, from the start each time."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

from handrail.entities.display.cells import from_csv_text
from handrail.tools import InputError
from handrail.tools.wording import quoted

DELIMITERS = ",;\t|"
ABSENT: Any = object()
"""The cell of a line that does not have that column. Unlike an empty cell, it says nothing about the field."""
_FORCED_TEXT = re.compile(r'="([^"]*)"')
"""How many programs write a code, so that a spreadsheet keeps its leading zeros."""


class Line(NamedTuple):
    """One row of a table, and its number as a person would look for it."""

    number: int
    cells: Sequence[Any]


def cells_at(position: int, lines: Iterable[Line]) -> list[Any]:
    """Return each line's cell in one column."""
    return [cells[position] if position < len(cells) else ABSENT for _, cells in lines]


@dataclass(frozen=True, slots=True)
class Unreadable:
    """A cell that holds no value, such as a spreadsheet's ``#N/A``."""

    reason: str


@dataclass(frozen=True)
class Table:
    """One way to read an argument as rows: a sheet of a workbook, or a text with one of the delimiters."""

    argument: str
    lines: Callable[[], Iterator[Line]]
    """It leaves out blank lines."""
    sheet: str = ""
    has_decimal_point: bool = False
    """Whether a number such as 1.234 is taken to have a decimal point, unless its column shows otherwise."""

    @cached_property
    def is_objects(self) -> bool:
        """Whether the rows are JSON objects, whose values need not be read from text."""
        return self.argument == "rows"

    def place(self, number: int) -> str:
        return f"{'row' if self.is_objects or self.sheet else 'line'} {number}"


def is_blank(cell: Any) -> bool:
    return cell is None or cell is ABSENT or (isinstance(cell, str) and not cell.strip())


def table_of_objects(rows: Sequence[Mapping[str, Any]]) -> Table:
    """Return the argument ``rows`` as a table. Its header has the keys of all the objects."""
    names = list(dict.fromkeys(name for row in rows for name in row))

    def lines() -> Iterator[Line]:
        yield Line(0, names)
        for number, row in enumerate(rows, 1):
            if row:
                yield Line(number, [row.get(name, ABSENT) for name in names])

    return Table("rows", lines, has_decimal_point=True)


def tables_of_csv(content: bytes, argument: str) -> list[Table]:
    """Return a CSV file as read with each delimiter. The header shows which is right."""
    return [
        # Where numbers have a decimal comma, spreadsheets put semicolons between the cells.
        Table(argument, partial(_csv_lines, content, delimiter), has_decimal_point=delimiter == ",")
        for delimiter in DELIMITERS
    ]


def _csv_lines(content: bytes, delimiter: str) -> Iterator[Line]:
    text = io.TextIOWrapper(io.BytesIO(content), encoding="utf-8-sig", newline="")
    reader = csv.reader(text, delimiter=delimiter, skipinitialspace=True, strict=True)
    number = 1
    try:
        for cells in reader:
            is_code_fence = len(cells) == 1 and cells[0].startswith("```")
            if not is_code_fence and (whole := "".join(cells)).strip():
                yield Line(number, list(map(_csv_cell, cells)) if '="' in whole or "'" in whole else cells)
            number = reader.line_num + 1
    except UnicodeDecodeError as error:
        near = error.object[max(0, error.start - 20) : error.end + 20].decode(errors="replace")
        raise InputError(
            f'This is neither XLSX nor UTF-8 text: it has other bytes in {quoted(near)}. Save it as "CSV UTF-8", or '
            "as an XLSX workbook without a password, and upload it again."
        ) from None
    except csv.Error as error:
        raise InputError(
            f"The CSV cannot be read from line {number} on: {error}. A cell that starts with a quotation mark must "
            f"end with one, with those inside it doubled, and a cell has at most {csv.field_size_limit()} characters."
        ) from None


def _csv_cell(cell: str) -> str:
    return forced[1] if (forced := _FORCED_TEXT.fullmatch(cell)) else from_csv_text(cell)
