"""One column of an import: the field that it sets, and how its cells become that field's values."""

import datetime
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Any

from django import forms
from django.utils.duration import duration_iso_string
from pydantic_core import from_json

from handrail.entities.fields.base import Field
from handrail.entities.fields.form_data import choices_of, kind_of
from handrail.entities.fields.registry import adapter_of
from handrail.entities.imports.notations import Dates, Notation, Numbers, Times
from handrail.entities.imports.tables import Line, Table, Unreadable, cells_at, is_blank
from handrail.tools import InputError
from handrail.tools.json_text import encoded
from handrail.tools.schema.coercion import decoded
from handrail.tools.wording import quoted

SPREADSHEET_DIGITS = 15
_NUMBERS = ("integer", "decimal", "number", "money")
_PRICE = re.compile(r"(.*?)(\s[A-Za-z]{3})?", re.DOTALL)
_ROUNDED_CODE = re.compile(r"\d[.,]\d+E\+\d\d")
_TRUTHS = {
    **dict.fromkeys(("y", "t", "1.0", "wahr", "vrai", "verdadero", "vero", "waar", "verdadeiro"), "true"),
    **dict.fromkeys(("n", "f", "0.0", "falsch", "faux", "falso", "onwaar"), "false"),
}
"""Short forms, and what spreadsheets in other languages write."""


@dataclass(eq=False)
class Column:
    """A column whose header names a field, an inline or the id."""

    position: int
    name: str
    field: Field
    """The model's field, or ``None`` where only the form has one."""
    form_field: forms.Field | None
    is_id: bool = False
    by: str = ""
    """The related row's field that the cells hold, where the header says so: ``name`` in ``author__name``."""
    notation: Notation | None = None

    @cached_property
    def kind(self) -> str:
        return kind_of(self.form_field) if self.field is None else adapter_of(self.field).kind

    @cached_property
    def is_relation(self) -> bool:
        return not self.is_id and self.kind in ("relation", "many_to_many")

    def choose_notation(self, table: Table, *, day_first: bool | None, decimal_comma: bool | None) -> None:
        has_choices = getattr(self.field, "choices", None) or (self.form_field and choices_of(self.form_field))
        if self.is_id or has_choices:
            return
        if self.kind in _NUMBERS:
            is_whole = self.kind == "integer"
            self.notation = Numbers(decimal_comma, is_whole=is_whole, has_decimal_point=table.has_decimal_point)
        elif self.kind in ("date", "datetime"):
            self.notation = Dates(day_first, has_time=self.kind == "datetime")
        elif self.kind == "time":
            self.notation = Times(None)

    def note(self, lines: Iterable[Line]) -> None:
        """Let the notation learn from the column's cells in these lines."""
        if self.notation:
            for text in {cell for cell in cells_at(self.position, lines) if isinstance(cell, str)}:
                self.notation.note(self._without_currency(text)[0])

    def value(self, cell: Any, table: Table) -> Any:
        """Return a cell's value as ``field_set_value`` takes it. A related row is still to be found."""
        if isinstance(cell, str):
            if table.is_objects:
                return self._in_standard_notation(cell)
            return self._of_text(cell) if cell.strip() else None
        if isinstance(cell, Unreadable):
            raise InputError(cell.reason)
        if table.is_objects:
            return cell
        if is_blank(cell):
            return None
        if self.kind == "json" and isinstance(cell, int | float):
            return cell
        text = self._typed_as_text(cell)
        return self._in_standard_notation(text) if isinstance(self.notation, Dates) else text

    def _of_text(self, text: str) -> Any:
        if self.kind == "json":
            try:
                encoded(value := from_json(text))  # It refuses NaN, and a number that is too large.
                return value
            except ValueError:
                raise InputError(f"{quoted(text)} is not JSON. A text in this field needs its own quotes.") from None
        # macOS keeps an accent apart from its letter.
        if not text.isascii() and any(map(unicodedata.combining, text)):
            text = unicodedata.normalize("NFC", text)
        if self.kind == "boolean":
            return _TRUTHS.get(text.strip().casefold(), text)
        if self.kind == "list":
            return items_of(text)
        if self.notation is None and _ROUNDED_CODE.fullmatch(text.strip()):
            raise InputError(f"A spreadsheet has rounded this code to {text.strip()}. Enter it again, as text.")
        return self._in_standard_notation(text.strip() if self.is_id else text)

    def _in_standard_notation(self, text: str) -> str:
        if self.notation is None:
            return text
        if self.kind != "money":
            return self.notation.read(text)
        amount, currency = self._without_currency(text)
        return self.notation.read(amount) + currency

    def _without_currency(self, text: str) -> tuple[str, str]:
        price = _PRICE.fullmatch(text.strip()) if self.kind == "money" else None
        return (price[1], price[2] or "") if price else (text, "")

    def _typed_as_text(self, cell: Any) -> str:
        """Return a workbook's number, date or truth value as text in standard notation."""
        if isinstance(cell, bool):
            return str(cell).upper()
        if isinstance(cell, datetime.timedelta):
            return duration_iso_string(cell)
        if isinstance(cell, datetime.datetime) and cell.time() == datetime.time():
            cell = cell.date()
        if isinstance(cell, datetime.date | datetime.time):
            return cell.isoformat()
        if self.kind == "number":
            return repr(cell)
        if abs(cell) >= 10**SPREADSHEET_DIGITS:
            raise InputError(
                f"A spreadsheet keeps {SPREADSHEET_DIGITS} digits of a number, so this may have lost some. Enter it "
                "again, as text."
            )
        # The digits after these are what is left of binary arithmetic, and a spreadsheet never shows them.
        return format(Decimal(f"{cell:.{SPREADSHEET_DIGITS}g}"), "f")


def items_of(text: str) -> Any:
    """Return the items of a cell that holds several: as JSON, or between line ends, bars, semicolons or commas."""
    if (value := decoded(text)) is not text:
        return value
    separator = next((each for each in "\n|;" if each in text.strip()), ",")
    return [item.strip() for item in text.split(separator) if item.strip()]
