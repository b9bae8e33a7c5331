"""The key of an import: the columns by which a line finds its stored row."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from django.db.models import Model

from handrail.entities.drafts.relations import related_key
from handrail.entities.fields.registry import adapter_of
from handrail.entities.fields.rows import id_of, reference_to
from handrail.entities.imports.columns import SPREADSHEET_DIGITS, Column
from handrail.entities.imports.headers import Header, Headings, folded
from handrail.entities.imports.lookups import can_identify, comparable, keys_with, parsed
from handrail.entities.imports.relations import RelationCells
from handrail.entities.policies.list_access import ListAccess
from handrail.entities.query.selection import Selection
from handrail.tools import InputError
from handrail.tools.wording import listed, quoted

Values = tuple[Any, ...]
"""One line's value in each of the key's columns. That of a relation is the related row's primary key."""


class Key:
    """The columns that identify a row. Without any, every line is a new row."""

    def __init__(self, headings: Headings, header: Header, names: Sequence[str], *, create: bool) -> None:
        self.access = headings.access
        try:
            named = [_named(headings, header, name) for name in names]
            self.columns = list({each.name: each for each in named}.values()) or self._default(header, create=create)
            for column in self.columns:
                self._check(column)
        except InputError as error:
            raise error.under("key") from None
        self.is_id = any(column.is_id for column in self.columns)

    def _default(self, header: Header, *, create: bool) -> list[Column]:
        ids = [column for column in header.columns if column.is_id]
        if create and any(map(self.is_automatic, ids)):
            # Another system's ids would overwrite whichever rows have the same ones here.
            raise InputError(
                f'Say what identifies a row. If the column {ids[0].name} has this site\'s ids, send "{ids[0].name}". '
                'If not, name another column, or map that one to "" in columns to add every line as a new row.'
            )
        if create or ids:
            return [] if create else ids
        unique = [each for each in header.columns if each.field is not None and each.field.unique]
        if len(unique := [each for each in unique if each.field.primary_key] or unique) == 1:
            return unique
        raise InputError(
            f"Name the column that identifies each row, among {listed(each.name for each in header.columns)}. To add "
            "every line as a new row, send create."
        )

    def _check(self, column: Column) -> None:
        self.access.require("view")
        if column.is_id:
            if len(self.columns) > 1:
                raise InputError(f"{column.name} identifies a row by itself. Send it alone.")
            return
        # Finding rows by a field is a use of the admin's list, which may refuse this user.
        ListAccess.of(self.access).opened({}, "", [])
        if not can_identify(Selection(self.access).field(column.name)):
            raise InputError(f"{column.name} does not hold one plain value, so it cannot identify a row.")

    def value(self, column: Column, sent: Any, relations: Mapping[str, RelationCells]) -> Any:
        """Return the value by which one cell looks for its row."""
        if not column.is_id and not column.is_relation:
            return parsed(column.field, sent)
        model = self.access.model if column.is_id else relations[column.name].rows.model
        named = sent if column.is_id else relations[column.name].references(sent)
        if (key := related_key(self.access.ctx, model, named)) is None:
            raise InputError(f"{quoted(sent)} is not an id.")
        return key

    def identity(self, values: Values) -> tuple[str, ...]:
        """Return what two equal keys have in common."""
        return tuple(map(self._text, self.columns, values))

    def _text(self, column: Column, value: Any) -> str:
        if column.is_id or column.is_relation:
            return id_of(self.access.model if column.is_id else column.field.related_model, value)
        return comparable(column.field, value)

    def rows_with(self, keys: Sequence[Values], relations: Mapping[str, RelationCells]) -> dict[Any, list[Model]]:
        """Return the rows that the user sees with these keys, locked, by their ``identity``."""
        if not keys:
            return {}
        if self.is_id:
            rows = self.access.fetch({values[0] for values in keys}, locked=True)
            return {self.identity((key,)): [row] for key, row in rows.items()}
        wanted, related = {}, {}
        for position, column in enumerate(self.columns):
            wanted[column.field] = values = {each[position] for each in keys}
            if column.is_relation:
                related[column.name] = relations[column.name].rows.keys_by_target(column.field, values)
                wanted[column.field] = {*related[column.name]}
        found = defaultdict(list)
        # The keys are read again from the locked rows, so one that has changed meanwhile no longer matches.
        for row in self.access.fetch(keys_with(self.access, wanted), locked=True).values():
            stored = [adapter_of(column.field).get(row) for column in self.columns]
            own = [related[c.name].get(v) if c.is_relation else v for c, v in zip(self.columns, stored, strict=True)]
            found[self.identity(tuple(own))].append(row)
        return found

    def with_lost_zeros(self, keys: Sequence[Values]) -> dict[Values, str]:
        """Return the stored code, such as ``007``, that each of these unmatched keys may be the remains of."""
        if len(self.columns) != 1 or self.columns[0].field is None or not adapter_of(self.columns[0].field).is_text:
            return {}
        codes = [str(code) for [code] in keys if str(code).isdecimal()]
        padded = {code.zfill(width): code for code in codes for width in range(len(code) + 1, SPREADSHEET_DIGITS + 1)}
        if not padded:
            return {}
        column = self.columns[0].field
        rows = self.access.fetch(keys_with(self.access, {column: padded})).values()
        return {(padded[code],): code for row in rows if (code := adapter_of(column).get(row)) in padded}

    def described(self, values: Values) -> str:
        texts = zip(self.columns, self.identity(values), strict=True)
        return " and ".join(f"{column.name} {quoted(text)}" for column, text in texts)

    def only(self, values: Values, rows: Sequence[Model]) -> Model:
        """Return the one row that a key matches."""
        if len(rows) > 1:
            references = listed(str(reference_to(row)) for row in rows)
            raise InputError(
                f"The key is ambiguous: {references} all have the {self.described(values)}. Add a column to key."
            )
        return rows[0]

    def require_addable(self, values: Values, *, create: bool) -> None:
        """Fail unless a line whose key matches no row may become a new one."""
        missing = f"No row that you may see has the {self.described(values)}."
        if self.is_automatic(self.columns[0]):
            raise InputError(f"{missing} To add a row, leave its id empty and send create.")
        if not create:
            raise InputError(f"{missing} To add it, send create.")

    def is_automatic(self, column: Column) -> bool:
        """Return whether a new row gets its value for this column from the site."""
        return column.is_id and column.form_field is None


def _named(headings: Headings, header: Header, name: str) -> Column:
    """Return the column that the argument ``key`` names, by its field or by its header."""
    names = headings.named_by(name)
    columns = {column.name: column for column in (*header.given.values(), *header.columns)}
    if len(names) == 1 and min(names) in columns:
        return columns[min(names)]
    if column := header.given.get(folded(name)):
        return column
    raise InputError(f"The rows have no column {quoted(name)} that is a field. They have: {listed(columns) or 'none'}.")
