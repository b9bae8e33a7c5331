"""Finding a table's header, and the field that each of its cells names. A hidden field is one that does not exist."""

import difflib
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from handrail.entities.fields.base import Field
from handrail.entities.imports.columns import Column
from handrail.entities.imports.tables import Line, Table, is_blank
from handrail.entities.policies.access import Access, access_to
from handrail.entities.policies.field_access import FieldAccess
from handrail.entities.query.names import FieldNames
from handrail.tools import InputError, Problem
from handrail.tools.wording import listed, nearest, quoted

HEADER_LINES = 20
"""The header is among this many lines, blank ones apart."""
MAX_COLUMNS = 500
_LIKENESS = 0.8


def folded(text: Any) -> str:
    """Return a header without its letter case, punctuation and spare spaces."""
    return " ".join(re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", str(text)).casefold()))


class Headings:
    """The names and labels by which one user's table may refer to the fields of a type."""

    def __init__(self, access: Access) -> None:
        self.access = access
        self.layouts: list[FieldAccess] = [access.fields_like(None)] if access.can("add") else []
        """The fields of the page to add a row, and those of some stored rows."""
        self.computed: set[str] = {"label"}
        if access.can("view"):
            names = FieldNames(access)
            self.layouts += names.sampled_fields
            self.computed.update(names.list.computed)
        self.computed.update(name for layout in self.layouts for name in layout.computed)
        self.fields: dict[str, Field | None] = {
            name: layout.columns.get(name) for layout in self.layouts for name in (*layout.readable, *layout.editable)
        }
        self.form_fields = {name: each for layout in self.layouts[::-1] for name, each in layout.editable.items()}
        self.fields |= dict.fromkeys(self._inlines())
        is_taken = "id" in self.fields and not getattr(self.fields["id"], "primary_key", False)
        self.id_name = "pk" if is_taken else "id"
        self.fields.setdefault(self.id_name, access.model._meta.pk)
        self._names: dict[str, set[str]] = defaultdict(set)
        self._labels: dict[str, set[str]] = defaultdict(set)
        for name, column in self.fields.items():
            self._names[folded(name)].add(name)
            labels = [getattr(self.form_fields.get(name), "label", None), getattr(column, "verbose_name", None)]
            for label in filter(None, [*labels, getattr(column, "attname", None)]):
                self._labels[folded(label)].add(name)
        self._labels["pk"] = {self.id_name}

    def _inlines(self) -> Iterator[str]:
        if self.layouts and self.layouts[0].page is not self.access.closed_fields.page:
            row = None if self.access.can("add") else self.access.sample
            inlines = self.access.inlines(row, self.layouts[0].page)
            yield from (name for name, inline in inlines.items() if inline.visible)

    def named_by(self, text: str) -> set[str]:
        """Return the fields that a header may mean. A name comes before a label."""
        if text in self.fields:
            return {text}
        if text == "ref":
            return {self.id_name}
        if text in self.computed and text != "label":
            return set()
        return self._names.get(folded(text)) or self._labels.get(folded(text)) or set()

    def column(self, position: int, text: str) -> Column | None:
        """Return the column that a header names, which may be a relation and a field of it: ``author__name``."""
        name, _, by = (text, "", "") if text in self.fields else text.partition("__")
        if len(names := self.named_by(name)) > 1:
            raise InputError(f"{quoted(text)} may mean {' or '.join(sorted(names))}. Say which, in columns.")
        if not names:
            return None
        [name] = names
        column = Column(position, name, self.fields[name], self.form_fields.get(name), name == self.id_name, by)
        return column if column.is_relation or not by else None


@dataclass(slots=True)
class Header:
    """A table's header, and the columns that the import reads."""

    table: Table
    line: Line
    columns: list[Column] = field(default_factory=list)
    ignored: set[int] = field(default_factory=set)
    """The positions of the headers that name nothing that can be set."""
    given: dict[str, Column] = field(default_factory=dict)
    """The columns by their folded header."""

    def lines(self) -> Iterator[Line]:
        """Yield the lines below the header."""
        return (line for line in self.table.lines() if line.number > self.line.number)


def find_header(headings: Headings, tables: Sequence[Table], renamed: Mapping[str, str]) -> Header:
    """Return the line that names the most fields, among the first ones of all the tables."""
    known, best, failures = {folded(text) for text in renamed}, list[tuple[int, Table, Line]](), []

    def score(line: Line) -> int:
        texts = {cell.strip() for cell in line.cells[:MAX_COLUMNS] if isinstance(cell, str) and len(cell) < 300}
        return sum(folded(text) in known or bool(headings.named_by(text.partition("__")[0])) for text in texts)

    for table in tables:
        lines: list[Line] = []
        try:
            lines += islice(table.lines(), 1 if table.is_objects else HEADER_LINES)
        except InputError as error:
            failures.append(error)
        if lines:
            best.append((score(line := max(lines, key=score)), table, line))
    if not best:
        raise failures[0] if failures else InputError("This is empty. Send a header line, and a line for each row.")
    most, table, line = max(best, key=lambda each: each[0])
    if not most and not table.is_objects:
        if len(failures) == len(tables):
            raise failures[0]
        raise InputError(
            f"No header names a field of {headings.access.type}. The first line has: "
            f"{listed(quoted(cell, 200) for cell in line.cells if not is_blank(cell))}. Map the headers with columns. "
            f"The fields are: {listed(headings.fields)}."
        )
    if len(sheets := [each.sheet for count, each, _ in best if count == most and each.sheet]) > 1:
        raise InputError(f"The sheets {listed(map(quoted, sheets))} all have such rows. Upload a file with only one.")
    if len(line.cells) > MAX_COLUMNS and not all(map(is_blank, line.cells[MAX_COLUMNS:])):
        raise InputError(f"A table may have {MAX_COLUMNS} columns. Leave out those that you do not import.")
    return _with_columns(headings, Header(table, line), renamed)


def _with_columns(headings: Headings, header: Header, renamed: Mapping[str, str]) -> Header:
    texts = {at: str(cell).strip() for at, cell in enumerate(header.line.cells) if not is_blank(cell)}
    targets, problems, unknown = _renamed(texts, renamed), list[Problem](), dict[int, str]()
    found: dict[int, Column] = {}
    for position, text in texts.items():
        try:
            target = targets.get(position, text)
            if column := headings.column(position, target) if target else None:
                found[position] = column
            elif position in targets and target:
                raise InputError(f"There is no field {quoted(target)}. {nearest(target, headings.fields, 'fields')}")
            elif target:
                unknown[position] = text
        except InputError as error:
            problems += error.under(*(("columns", quoted(text)[1:-1]) if position in targets else ())).problems
    for position, column in found.items():
        is_derived = column.by and position not in targets and not _identifies(headings.access, column, found)
        # A field that no form can have, such as the time of the last save, is stale in any file.
        is_automatic = not (column.is_id or column.form_field or column.field is None or column.field.editable)
        if is_derived or is_automatic:
            header.ignored.add(position)
        elif twin := next((other for other in header.columns if other.name == column.name), None):
            if not column.is_id or "ref" not in (texts[position], texts[twin.position]):
                both = f"{quoted(texts[twin.position])} and {quoted(texts[position])}"
                problems.append(Problem((), f'The columns {both} both set {column.name}. In columns, map one to "".'))
        else:
            header.columns.append(column)
        if not is_derived:
            header.given[folded(texts[position])] = column
    problems += _unknown_problems(headings, header, [*unknown.values()])
    if problems:
        raise InputError(problems=problems)
    header.ignored.update(unknown)
    return header


def _renamed(texts: Mapping[int, str], renamed: Mapping[str, str]) -> dict[int, str]:
    """Return what the argument ``columns`` says that each column is, by its position."""
    targets: dict[int, str] = {}
    for text, target in renamed.items():
        positions = [at for at, each in texts.items() if each == text.strip()]
        if not (positions := positions or [at for at, each in texts.items() if folded(each) == folded(text)]):
            raise InputError(
                f"There is no header {quoted(text)}. Map each header to its field. "
                f"{nearest(text, [each[:80] for each in texts.values()], 'headers')}",
                path="columns",
            )
        targets |= dict.fromkeys(positions, target.strip())
    return targets


def _identifies(access: Access, column: Column, found: Mapping[int, Column]) -> bool:
    """Return whether a header such as ``author__email`` says which row to link, and does not merely describe it."""
    if column.field is None or any(other.name == column.name and not other.by for other in found.values()):
        return False
    if (other := access_to(access.ctx, column.field.related_model)) is None or not other.can("view"):
        return column.by == "id"
    fields = FieldNames(other).fields_with(column.by)
    return column.by == "id" or (fields is not None and fields.readable[column.by].unique)


def _unknown_problems(headings: Headings, header: Header, unknown: Sequence[str]) -> Iterator[Problem]:
    """Yield a problem for each unknown header that is probably a mistake. A file often has columns to spare."""
    unused = [folded(name) for name in headings.form_fields.keys() - {column.name for column in header.columns}]
    for text in unknown:
        if text in headings.computed or "__" in text:
            continue
        if header.table.is_objects or difflib.get_close_matches(folded(text), unused, 1, _LIKENESS):
            yield Problem(
                (),
                f"{headings.access.type} has no field {quoted(text)}. {nearest(text, headings.fields, 'fields')} "
                'In columns, map it to its field, or to "" to leave it out.',
            )
