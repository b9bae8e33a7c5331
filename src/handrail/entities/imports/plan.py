"""What an import does with each line: the stored row that it matches, and the values that differ from that row's."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import islice
from typing import Any

from django.db.models import Model

from handrail.conf import setting
from handrail.db.scratch import Sightings
from handrail.entities.display.cells import HIDDEN_CELL, cell_text
from handrail.entities.display.values import HIDDEN, values_of
from handrail.entities.fields.base import Field
from handrail.entities.fields.parsing import NUMBER
from handrail.entities.fields.registry import adapter_of
from handrail.entities.fields.rows import type_of
from handrail.entities.fields.scalars import with_plain_line_ends
from handrail.entities.imports.columns import Column
from handrail.entities.imports.headers import Header, Headings, folded
from handrail.entities.imports.keys import Key
from handrail.entities.imports.lookups import is_explicit, is_spelling_of
from handrail.entities.imports.relations import RelationCells
from handrail.entities.imports.siblings import NewRows, in_order_of_links
from handrail.entities.imports.tables import ABSENT, Line, cells_at, is_blank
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
    key: tuple[Any, ...] = ()
    """The line's values in the key's columns, if it has them all."""
    stored: Model | None = None
    shown: Mapping[str, Any] = field(default_factory=dict)
    """The stored row's values, as the user reads them."""
    values: dict[str, Any] = field(default_factory=dict)
    problems: tuple[Problem, ...] = ()
    postponed: dict[Column, str] = field(default_factory=dict)
    """The cells that may name a new row of this import, which are read once all lines are known."""
    links: dict[str, Link] = field(default_factory=dict)

    def report(self, error: InputError, *path: str) -> None:
        self.problems += tuple(error.under(*path).problems)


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
        ctx = self.access.ctx
        has_time = ctx.client.has_time or ctx.deferral.is_possible()
        name = "MAX_JOB_ROWS" if has_time and not self.may_link_lines else "MAX_LIST_LENGTH"
        limit = setting(name)
        for lines in _in_parts(islice(self.header.lines(), limit + 1)):
            self.count, self._last = self.count + len(lines), lines[-1].number
            for column in self.columns:
                column.note(lines)
        if self.count > limit:
            raise InputError(f"An import may have {limit} rows ({name}), and this has more. Split it.")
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
        client = self.access.ctx.client
        for lines in _in_parts(self.header.lines()):
            entries = list(map(_Entry, lines))
            if client.has_time and self.count > LINES_AT_ONCE:
                client.progress(0, self.count, f"Reading {self._place(entries[0])}")
            for relation in self.relations.values():
                relation.prepare(self._values_in(relation.column, lines))
            self._check_widths(entries)
            if self.key.columns:
                self._read_keys([entry for entry in entries if not entry.problems])
            self._match([entry for entry in entries if not entry.problems], seen)
            self._read_stored(entries)
            sound = [entry for entry in entries if not entry.problems]
            for column in self.columns:
                self._set_values(column, sound)
            yield from entries

    def _read_postponed(self, entries: Sequence[_Entry]) -> None:
        added = {self._place(entry): entry.values for entry in entries if entry.stored is None}
        new_rows = NewRows(self.access, self.columns, added)
        for relation in self.relations.values():
            column, rows = relation.column, relation.rows
            cells = [(entry, entry.postponed[column]) for entry in entries if column in entry.postponed]
            relation.prepare(text for _, text in cells)
            for entry, text in cells:
                try:
                    if not (places := new_rows.named(text, column.by) - {self._place(entry)}):
                        self._set_value(column, text, entry)
                    elif len(meanings := [*sorted(places), *map(rows.reference, rows.candidates(text))]) > 1:
                        raise InputError(
                            f"{quoted(text)} is ambiguous: it may mean {listed(meanings)}. Give a reference, or the "
                            "value of a unique field."
                        )
                    else:
                        entry.links[column.name] = Link(min(places), type_of(rows.model))
                except InputError as error:
                    entry.report(error, column.name)

    def _values_in(self, column: Column, lines: Sequence[Line]) -> Iterator[Any]:
        """Yield the values of those of a column's cells that can be read. A text that repeats counts once."""
        cells = cells_at(column.position, lines)
        texts = dict.fromkeys(cell for cell in cells if isinstance(cell, str))
        for cell in (*texts, *(cell for cell in cells if cell is not ABSENT and not isinstance(cell, str))):
            with suppress(InputError):
                yield column.value(cell, self.table)

    def _check_widths(self, entries: Sequence[_Entry]) -> None:
        width, needed = len(self.header.line.cells), max(column.position for column in self.columns) + 1
        for entry in () if self.table.sheet else entries:
            count = len(cells := entry.line.cells)
            if count < needed or (count > width and not all(map(is_blank, cells[width:]))):
                entry.report(
                    InputError(
                        f"This has {count} cells, and the header has {width}. Give each column a cell, and put "
                        "quotation marks around one that has the delimiter in it."
                    )
                )

    def _read_keys(self, entries: Sequence[_Entry]) -> None:
        for column in self.key.columns:
            for entry, cell in _with_cells(entries, column):
                try:
                    if not is_blank(cell):
                        entry.key += (self.key.value(column, column.value(cell, self.table), self.relations),)
                    elif not (column.is_id and self.create):
                        self._refuse_totals(entry.line)
                        raise InputError("The key is empty, so this matches no row. Fill it in, or remove the line.")
                except InputError as error:
                    entry.report(error, column.name)

    def _match(self, entries: Sequence[_Entry], seen: Sightings) -> None:
        """Give each entry its stored row. ``seen`` has the line of each key so far."""
        keys = [entry.key for entry in entries]
        found = self.key.rows_with([key for key in keys if key], self.relations)
        identities = [key and self.key.identity(key) for key in keys]
        unmatched = [key for key, identity in zip(keys, identities, strict=True) if key and identity not in found]
        padded = {} if self.table.is_objects else self.key.with_lost_zeros(unmatched)
        for entry, key, identity in zip(entries, keys, identities, strict=True):
            try:
                if key:
                    if (first := seen.first(identity, entry.line.number)) != entry.line.number:
                        raise InputError(
                            f"This repeats the {self.key.described(key)} of {self.table.place(first)}. Give each row "
                            "once."
                        )
                    if identity in found:
                        entry.stored = self.key.only(key, found[identity])
                        continue
                    if key in padded:
                        raise _lost_zeros(padded[key])
                self._refuse_totals(entry.line)
                if key:
                    self.key.require_addable(key, create=self.create)
            except InputError as error:
                entry.report(error)

    def _refuse_totals(self, line: Line) -> None:
        if line.number != self._last or self.table.is_objects:
            return
        if folded(next((cell for cell in line.cells if not is_blank(cell)), "")) in _TOTALS:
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

    def _set_values(self, column: Column, entries: Sequence[_Entry]) -> None:
        """Take a column's values that differ from the stored ones. A value that stays needs no right to change it."""
        is_key, is_automatic = column in self.key.columns, self.key.is_automatic(column)
        may_link = self._leads_to_new_rows(column)
        in_new_rows: dict[str, Any] = {}
        """What each text has meant in a new row, where that depends on nothing else."""
        for entry, cell in _with_cells(entries, column):
            is_repeatable = entry.stored is None and type(cell) is str
            if is_repeatable and cell in in_new_rows:
                entry.values[column.name] = in_new_rows[cell]
                continue
            if (is_automatic if entry.stored is None else is_key) or self._says_nothing(column, cell, entry):
                continue
            try:
                value = column.value(cell, self.table)
                if may_link and value and not is_explicit(value):
                    entry.postponed[column] = value
                else:
                    self._set_value(column, value, entry)
            except InputError as error:
                entry.report(error, column.name)
            if is_repeatable and type(taken := entry.values.get(column.name)) is str:
                in_new_rows[cell] = taken

    def _leads_to_new_rows(self, column: Column) -> bool:
        if not self.create or column.kind != "relation" or column.is_id:
            return False
        return issubclass(self.access.model, self.relations[column.name].rows.model)

    def _set_value(self, column: Column, value: Any, entry: _Entry) -> None:
        shown = entry.shown.get(column.name)
        if column.is_relation:
            value = self.relations[column.name].references(value, entry.stored, shown)
        if self._is_current(column, value, entry):
            return
        if isinstance(shown, str) and shown.startswith("0") and not self.table.is_objects:
            _refuse_lost_zeros(value, shown)
        entry.values[column.name] = value

    def _says_nothing(self, column: Column, cell: Any, entry: _Entry) -> bool:
        """Return whether a cell leaves its field as it is, whatever the field makes of the text."""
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
        return cell == text or ((cell is None or isinstance(cell, str)) and _tidy(cell or "") == _tidy(text))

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
        return is_spelling_of(column.field, value, adapter_of(column.field).get(row))


def _in_parts(lines: Iterator[Line]) -> Iterator[list[Line]]:
    while part := list(islice(lines, LINES_AT_ONCE)):
        yield part


def _with_cells(entries: Sequence[_Entry], column: Column) -> Iterable[tuple[_Entry, Any]]:
    return zip(entries, cells_at(column.position, [entry.line for entry in entries]), strict=True)


def _refuse_lost_zeros(value: Any, shown: str) -> None:
    if shown.isdecimal() and value == shown.lstrip("0"):
        raise _lost_zeros(shown)


def _lost_zeros(code: str) -> InputError:
    return InputError(
        f"The site has {quoted(code)}, and this lacks the leading zeros, which spreadsheets drop. Put them back, with "
        "the column formatted as text. If it is meant to lack them, send this one in rows."
    )


def _has_no_empty_value(column: Field) -> bool:
    """Return whether a field has a default, and cannot be cleared."""
    return bool(column.has_default() and not (column.blank and (column.null or adapter_of(column).is_text)))


def _tidy(text: str) -> str:
    return str(with_plain_line_ends(text) if "\r" in text else text).strip()
