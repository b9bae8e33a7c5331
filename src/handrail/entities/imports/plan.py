"""What an import does with each line: the stored row that it matches, and the values that differ from that row's."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import islice
from typing import Any

from django.db.models import Model

from handrail.conf import setting
from handrail.db.scratch import Sightings
from handrail.entities.display.cells import HIDDEN_CELL, cell_text
from handrail.entities.display.values import HIDDEN, values_of
from handrail.entities.fields.base import Field, adapter_of
from handrail.entities.fields.parsing import NUMBER
from handrail.entities.fields.rows import type_of
from handrail.entities.fields.scalars import with_plain_line_ends
from handrail.entities.imports.columns import Column
from handrail.entities.imports.headers import Header, Headings, folded
from handrail.entities.imports.keys import Key
from handrail.entities.imports.lookups import comparable, is_explicit, parsed
from handrail.entities.imports.relations import RelationCells
from handrail.entities.imports.siblings import NewRows, in_order_of_links
from handrail.entities.imports.tables import ABSENT, Line, is_blank
from handrail.entities.policies.field_access import FieldAccess
from handrail.entities.policies.list_access import ListAccess
from handrail.entities.policies.site_code import save_runs_site_code
from handrail.entities.writes.batches import BatchRow, Link
from handrail.entities.writes.progress import expect_rows
from handrail.tools import InputError, Problem
from handrail.tools.wording import listed, quoted

LINES_AT_ONCE = 500
_TOTALS = ("total", "totals", "grand total", "sum", "summe", "gesamt", "totaal", "totale")


@dataclass(slots=True)
class _Entry:
    """One line, as it is worked out."""

    line: Line
    key: tuple[Any, ...] | None = None
    stored: Model | None = None
    shown: Mapping[str, Any] = field(default_factory=dict)
    """The stored row's values, as the user reads them."""
    values: dict[str, Any] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
    postponed: dict[Column, str] = field(default_factory=dict)
    """The cells that may name a new row of this import, which are read once all lines are known."""
    links: dict[str, Link] = field(default_factory=dict)

    def cell(self, column: Column) -> Any:
        return self.line.cells[column.position] if column.position < len(self.line.cells) else ABSENT

    @contextmanager
    def reporting(self, *path: str) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self.problems += error.under(*path).problems


class Plan:
    """The rows of an import. It reads the table once to count it and learn its notations, and again for the rows."""

    def __init__(self, headings: Headings, header: Header, key: Key, *, create: bool) -> None:
        self.access, self.header, self.table = headings.access, header, header.table
        self.key, self.create = key, create
        unused = [each for each in header.columns if key.is_automatic(each) and each not in key.columns]
        self.columns = [each for each in dict.fromkeys([*header.columns, *key.columns]) if each not in unused]
        self.relations = {each.name: RelationCells(headings, each) for each in self.columns if each.is_relation}
        self.count, self._last = 0, 0
        self._shared_fields: dict[bool, FieldAccess] = {}
        """The fields that all new rows have, and those of all stored rows where they cannot differ."""
        positions = {*header.ignored, *(each.position for each in unused)} - {each.position for each in key.columns}
        self.ignored = [str(header.line.cells[position]).strip() for position in sorted(positions)]
        """The headers of the columns that are left out."""
        if not any(each not in key.columns or (create and each.form_field) for each in self.columns):
            raise InputError(
                f"No column sets a field. Map the headers {listed(map(quoted, self.ignored))} with columns."
                if self.ignored
                else "No column sets a field. Add one for each field to change."
            )

    def survey(self, *, day_first: bool | None, decimal_comma: bool | None) -> None:
        """Read every line, and refuse a table that is empty or too long."""
        for column in self.columns:
            column.choose_notation(self.table, day_first=day_first, decimal_comma=decimal_comma)
        ctx, noted = self.access.ctx, [column for column in self.columns if column.notation]
        has_time = ctx.client.has_time or ctx.deferral.is_possible()
        name = "MAX_JOB_ROWS" if has_time and not self.may_link_lines else "MAX_LIST_LENGTH"
        limit = setting(name)
        for line in self.header.lines():
            self.count, self._last = self.count + 1, line.number
            if self.count > limit:
                raise InputError(f"An import may have {limit} rows ({name}), and this has more. Split it.")
            for column in noted:
                column.note(_Entry(line).cell(column))
        if not self.count:
            raise InputError("There are no rows to import: this has only a header.")
        expect_rows(ctx, self.count)

    @property
    def may_link_lines(self) -> bool:
        """Whether a cell may name the new row of another line. All lines must then be in memory together."""
        return any(map(self._leads_to_new_rows, self.columns))

    def rows(self) -> Iterator[BatchRow]:
        """Yield a row for each line. Its stored row is locked, and it has no values where it changes nothing."""
        with closing(Sightings()) as seen:
            if not self.may_link_lines:
                yield from map(self._row, self._entries(seen))
                return
            entries = list(self._entries(seen))
        if any(entry.postponed for entry in entries):
            self._read_postponed(entries)
        yield from in_order_of_links(list(map(self._row, entries)))

    def _row(self, entry: _Entry) -> BatchRow:
        path = (self.table.argument,)
        return BatchRow(entry.stored, entry.values, self._place(entry), path, entry.problems, entry.links)

    def _place(self, entry: _Entry) -> str:
        return self.table.place(entry.line.number)

    def _entries(self, seen: Sightings) -> Iterator[_Entry]:
        lines, client = self.header.lines(), self.access.ctx.client
        while entries := [_Entry(line) for line in islice(lines, LINES_AT_ONCE)]:
            if client.has_time and self.count > LINES_AT_ONCE:
                client.progress(0, self.count, f"Reading {self._place(entries[0])}")
            for relation in self.relations.values():
                relation.prepare([self._value_or_none(relation.column, entry) for entry in entries])
            for entry in entries:
                with entry.reporting():
                    self._check_width(entry.line)
            self._match(entries, seen)
            self._read_stored(entries)
            for entry in entries:
                if not entry.problems:
                    self._set_values(entry)
                yield entry

    def _read_postponed(self, entries: Sequence[_Entry]) -> None:
        added = {self._place(entry): entry.values for entry in entries if entry.stored is None}
        new_rows = NewRows(self.access, self.columns, added)
        for relation in self.relations.values():
            column, rows = relation.column, relation.rows
            cells = [(entry, entry.postponed[column]) for entry in entries if column in entry.postponed]
            relation.prepare(text for _, text in cells)
            for entry, text in cells:
                with entry.reporting(column.name):
                    if not (places := new_rows.named(text, column.by) - {self._place(entry)}):
                        self._set_value(column, text, entry)
                    elif len(meanings := [*sorted(places), *map(rows.reference, rows.candidates(text))]) > 1:
                        raise InputError(
                            f"{quoted(text)} is ambiguous: it may mean {listed(meanings)}. Give a reference, or the "
                            "value of a unique field."
                        )
                    else:
                        entry.links[column.name] = Link(min(places), type_of(rows.model))

    def _value_or_none(self, column: Column, entry: _Entry) -> Any:
        with suppress(InputError):
            return None if (cell := entry.cell(column)) is ABSENT else column.value(cell, self.table)
        return None

    def _check_width(self, line: Line) -> None:
        width, needed = len(self.header.line.cells), max(column.position for column in self.columns) + 1
        if not self.table.sheet and (len(line.cells) < needed or not all(map(is_blank, line.cells[width:]))):
            raise InputError(
                f"This has {len(line.cells)} cells, and the header has {width}. Give each column a cell, and put "
                "quotation marks around one that has the delimiter in it."
            )

    def _match(self, entries: Sequence[_Entry], seen: Sightings) -> None:
        """Give each entry its stored row. ``seen`` has the line of each key so far."""
        for entry in entries:
            if not entry.problems and self.key.columns:
                entry.key = self._key_of(entry)
        found = self.key.rows_with([entry.key for entry in entries if entry.key], self.relations)
        unmatched = [entry.key for entry in entries if entry.key and self.key.identity(entry.key) not in found]
        padded = {} if self.table.is_objects else self.key.with_lost_zeros(unmatched)
        for entry in entries:
            if entry.problems:
                continue
            with entry.reporting():
                if entry.key is not None:
                    identity, number = self.key.identity(entry.key), entry.line.number
                    if (first := seen.first(identity, number)) != number:
                        raise InputError(
                            f"This repeats the {self.key.described(entry.key)} of {self.table.place(first)}. Give "
                            "each row once."
                        )
                    if identity in found:
                        entry.stored = self.key.only(entry.key, found[identity])
                        continue
                    if entry.key in padded:
                        raise _lost_zeros(padded[entry.key])
                self._refuse_totals(entry.line)
                if entry.key is not None:
                    self.key.require_addable(entry.key, create=self.create)

    def _key_of(self, entry: _Entry) -> tuple[Any, ...] | None:
        """Return the values of a line's key, or ``None`` if it has none."""
        values = []
        for column in self.key.columns:
            with entry.reporting(column.name):
                if not is_blank(cell := entry.cell(column)):
                    values.append(self.key.value(column, column.value(cell, self.table), self.relations))
                elif not (column.is_id and self.create):
                    self._refuse_totals(entry.line)
                    raise InputError("The key is empty, so this matches no row. Fill it in, or remove the line.")
        return tuple(values) if len(values) == len(self.key.columns) else None

    def _refuse_totals(self, line: Line) -> None:
        first = next((cell for cell in line.cells if not is_blank(cell)), "")
        if line.number == self._last and not self.table.is_objects and folded(first) in _TOTALS:
            raise InputError("This is a row of totals, and not one to import. Remove it.")

    def _fields_of(self, row: Model | None) -> FieldAccess:
        if (fields := self._shared_fields.get(row is None)) is None:
            fields = self.access.fields_like(None) if row is None else ListAccess.of(self.access).fields_like(row)
            if row is None or not save_runs_site_code(self.access, row):
                self._shared_fields[row is None] = fields
        return fields

    def _read_stored(self, entries: Sequence[_Entry]) -> None:
        alike: dict[FieldAccess, list[_Entry]] = defaultdict(list)
        for entry in entries:
            if entry.stored is not None:
                alike[self._fields_of(entry.stored)].append(entry)
        for fields, group in alike.items():
            wanted = {each.name: fields.readable[each.name] for each in self.columns if each.name in fields.readable}
            rows = [entry.stored for entry in group if entry.stored is not None]
            for entry, shown in zip(group, values_of(self.access, fields, rows, wanted, None), strict=True):
                entry.shown = shown

    def _set_values(self, entry: _Entry) -> None:
        """Take the values that differ from the stored ones. A value that stays needs no right to change it."""
        for column in self.columns:
            is_settled = column in self.key.columns if entry.stored is not None else self.key.is_automatic(column)
            if is_settled or self._says_nothing(column, entry):
                continue
            with entry.reporting(column.name):
                value = column.value(entry.cell(column), self.table)
                if self._may_name_new_row(column, value):
                    entry.postponed[column] = value
                else:
                    self._set_value(column, value, entry)

    def _may_name_new_row(self, column: Column, value: Any) -> bool:
        return self._leads_to_new_rows(column) and bool(value) and not is_explicit(value)

    def _leads_to_new_rows(self, column: Column) -> bool:
        if not self.create or column.kind != "relation" or column.is_id:
            return False
        return issubclass(self.access.model, self.relations[column.name].rows.model)

    def _set_value(self, column: Column, value: Any, entry: _Entry) -> None:
        if column.is_relation:
            value = self.relations[column.name].references(value, entry.stored, entry.shown.get(column.name))
        if not self._is_current(column, value, entry):
            self._refuse_lost_zeros(value, entry.shown.get(column.name))
            entry.values[column.name] = value

    def _refuse_lost_zeros(self, value: Any, shown: Any) -> None:
        is_code = isinstance(shown, str) and shown.isdecimal() and shown.startswith("0")
        if is_code and not self.table.is_objects and value == shown.lstrip("0"):
            raise _lost_zeros(shown)

    def _says_nothing(self, column: Column, entry: _Entry) -> bool:
        """Return whether a cell leaves its field as it is, whatever the field makes of the text."""
        cell = entry.cell(column)
        if cell is ABSENT or cell in (HIDDEN_CELL, HIDDEN):
            return True
        if column.name not in entry.shown:
            # A new row keeps its default, and a field that the user cannot read, such as a secret, is not cleared.
            return is_blank(cell) and not (self.table.is_objects and entry.stored is None and cell is None)
        shown = entry.shown[column.name]
        if self.table.is_objects:
            return json.dumps(cell, sort_keys=True, default=str) == json.dumps(shown, sort_keys=True)
        text = cell_text(shown, is_json=column.kind == "json")
        if type(cell) in (int, float) and column.notation and NUMBER.fullmatch(text):
            return Decimal(repr(cell)) == Decimal(text)
        return isinstance(cell, str | None) and _tidy(cell or "") == _tidy(text)

    def _is_current(self, column: Column, value: Any, entry: _Entry) -> bool:
        """Return whether a value is another spelling of the one that the row has, or that a new row starts with."""
        if column.field is None or column.kind == "json":
            return False
        if column.kind == "many_to_many":
            links = entry.shown.get(column.name)
            if links is None or not isinstance(value, list) or not all(isinstance(each, dict) for each in links):
                return False  # A list that is cut short ends in a text.
            return {*map(str, value)} == {link["ref"] for link in links}
        if value is None and not self.table.is_objects and _has_no_empty_value(column.field):
            value = adapter_of(column.field).encode(column.field.get_default())  # A new row got this for such a cell.
        if value is None:
            return False
        if entry.stored is None:
            fields = self._fields_of(None)
            if column.name in fields.editable or column.name not in fields.readable or column.is_relation:
                return False
            row = fields.form.instance
        elif column.name not in entry.shown:
            return False
        elif column.is_relation:
            return bool(value == (entry.shown[column.name] or {}).get("ref"))
        else:
            row = entry.stored
        with suppress(InputError):
            if (stored := adapter_of(column.field).get(row)) is not None:
                return comparable(column.field, parsed(column.field, value)) == comparable(column.field, stored)
        return False


def _lost_zeros(code: str) -> InputError:
    return InputError(
        f"The site has {quoted(code)}, and this lacks the leading zeros, which spreadsheets drop. Put them back, with "
        "the column formatted as text. If it is meant to lack them, send this one in rows."
    )


def _has_no_empty_value(column: Field) -> bool:
    """Return whether a field has a default, and cannot be cleared."""
    return bool(column.has_default() and not (column.blank and (column.null or adapter_of(column).is_text)))


def _tidy(text: str) -> str:
    return str(with_plain_line_ends(text)).strip()
