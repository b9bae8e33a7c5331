"""The cells of a relation's column, which name related rows by reference, id, unique field or label."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

from django.db.models import Model

from handrail.entities.display.cells import reference_in
from handrail.entities.imports.columns import Column, items_of
from handrail.entities.imports.headers import Headings
from handrail.entities.imports.lookups import RelatedRows, is_explicit
from handrail.entities.policies.related import varies_by_row


class RelationCells:
    """Turns the values of one column into references, which is what a draft takes."""

    def __init__(self, headings: Headings, column: Column) -> None:
        self.access, self.column, self.is_many = headings.access, column, column.kind == "many_to_many"
        self._layouts = [each for each in headings.layouts if column.name in (*each.readable, *each.editable)]
        self.rows = RelatedRows(self.access, self._layouts[0], column.name, column.by)
        self._certain: dict[str, str] = {}
        """The reference for each text that has been found to mean one row, whichever line it is in."""

    def prepare(self, values: Iterable[Any]) -> None:
        """Look up the rows of these values together."""
        texts = [item for value in values for item in (value, *self._items(value)) if not is_explicit(item)]
        self.rows.prepare(texts)
        self._certain = {}

    def _items(self, value: Any) -> list[Any]:
        if self.is_many and isinstance(value, str):
            value = items_of(value)
        if isinstance(value, dict) and value.keys() <= {"add", "remove"}:
            return [item for side in value.values() for item in self._items(side)]
        return value if isinstance(value, list) else [value]

    def references(self, value: Any, stored: Model | None = None, current: Any = None) -> Any:
        """Return a value with a reference for each row that it names. ``current`` is what ``stored`` shows now."""
        if value is None or value == "":
            return None
        if not self.is_many:
            return self._reference(value, stored, current)
        # One label may have a comma in it.
        if isinstance(value, str) and ("\n" in value.strip() or not self._is_one(value)):
            value = items_of(value)
        if isinstance(value, dict) and value.keys() <= {"add", "remove"}:
            return {side: self.references(items, stored, current) for side, items in value.items()}
        return [self._reference(item, stored, current) for item in (value if isinstance(value, list) else [value])]

    def _is_one(self, text: str) -> bool:
        if reference_in(text):
            return text.count(":") == 1 or not all(map(reference_in, self._items(text)))
        return not is_explicit(text) and bool(self.rows.candidates(text))

    def _reference(self, item: Any, stored: Model | None, current: Any) -> Any:
        if self.column.by and type(item) is int:
            item = str(item)
        if not isinstance(item, str):
            return item
        if item in self._certain:
            return self._certain[item]
        if is_explicit(item):
            return self._certain.setdefault(item, reference_in(item) or item.strip())
        if len(keys := (rows := self.rows).candidates(item)) == 1:
            return self._certain.setdefault(item, rows.reference(*keys))
        if stored is not None and self._varies:
            rows = RelatedRows(self.access, self.access.fields(stored), self.column.name, self.column.by)
        found = {*map(rows.reference, rows.candidates(item))}
        # Among rows of the same name, the one that is linked already is meant.
        linked = {link["ref"] for link in self._items(current) if isinstance(link, dict)}
        if len(found := found & linked or found) != 1:
            raise rows.refusal(item)
        return found.pop()

    @cached_property
    def _varies(self) -> bool:
        """Whether each stored row's form has choices of its own."""
        return any(varies_by_row(self.access, fields, self.column.name) for fields in self._layouts[:2])
