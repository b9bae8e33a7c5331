"""The values that a list or an export gives for each row: its own, and those of related rows."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

from django.db.models import Model

from handrail.entities.display.columns import computed_values
from handrail.entities.display.cuts import SHOWN_MEMBERS
from handrail.entities.display.values import by_row, column_of
from handrail.entities.drafts.labels import labels_of, links_to, refs_of
from handrail.entities.fields.base import Field
from handrail.entities.fields.registry import model_fields
from handrail.entities.fields.rows import id_of
from handrail.entities.policies.inline_rows import InlineRows
from handrail.entities.query.filters import collecting
from handrail.entities.query.related_rows import Layouts, by_layout, links_of, related_rows
from handrail.entities.query.selection import Selection
from handrail.tools import InputError, Problem

MAX_COLUMNS = 100
LISTED_TEXT = 200
_ABOUT_ROW = ("id", "pk", "ref", "label")
_LINK = ""
"""The name of a row's ``ref`` and ``label`` together, which is what a path that ends at a reverse relation gives."""


class Columns:
    """The chosen columns of a selection. Without ``fields``, they are all that its own rows show.

    A name is a field, a computed column of the list, ``id``, ``ref``, ``label``, or a path such as ``lines__price``.
    A name that cannot be given is refused here, before any row is read.
    """

    def __init__(self, selection: Selection, fields: Iterable[str] = ()) -> None:
        self.selection = selection
        self._chosen: dict[str, tuple[Field | None, str]] = {}
        """By column: the relation that it follows, if any, and its name on the row that has it."""
        self._related: dict[Field, Columns] = {}
        problems: list[Problem] = []
        for name in names_in(fields, "fields"):
            with collecting(problems, ("fields",)):
                self.add(name)
        if problems:
            raise InputError(problems=problems)

    def add(self, path: str) -> str:
        """Choose one more column, and return its name among the values."""
        selection, computed = self.selection, self.selection.list.computed
        first, _, rest = path.replace(".", "__").partition("__")
        if path == _LINK or path in computed:
            name, rest = path, ""
        else:
            name = selection.names.resolve_field_name(first, [*_ABOUT_ROW, *computed])
        is_own = name in (_LINK, *_ABOUT_ROW, *computed) or selection.names.fields_with(name) is not None
        if is_own and not rest:
            self._chosen[name] = None, name
            return name
        relation = selection.names.relation(name)
        if relation not in self._related:
            self._related[relation] = Columns(selection.through(relation.related_model, relation.name))
        self._chosen[path] = relation, self._related[relation].add(rest)
        return path

    @cached_property
    def names(self) -> list[str]:
        """The columns' names, in order."""
        if self._chosen:
            return list(self._chosen)
        own = [name for fields in self.selection.names.sampled_fields for name in fields.readable]
        return list(dict.fromkeys([*own, *self.selection.list.computed]))

    def values(self, rows: Sequence[Model], limit: int | None = None) -> list[dict[str, Any]]:
        """Return the values of a batch of the selection's rows. A row lacks the columns that it hides from the user.

        With a ``limit``, texts are cut at that many characters and long lists are cut too. A path through a to-many
        relation gives a list, in the same order for each path. A related row that is hidden counts as absent.
        """
        access = self.selection.access
        # The values are those that an edit starts from, or else an export would take drafts back when it is imported.
        rows = [access.policy.load(access.ctx, row) for row in rows]
        layouts = by_layout(self.selection, rows)
        values = self._own_values(rows, layouts, limit)
        for relation in self._related if rows else ():
            related = self._related_values(relation, layouts, limit)
            for row, own in zip(rows, values, strict=True):
                own.update(related.get(row.pk, {}))
        order = [*self._chosen]
        return [own if not order or [*own] == order else {n: own[n] for n in order if n in own} for own in values]

    def items(self, rows: Sequence[Model]) -> list[Any]:
        """Return the rows as a list shows them, each with its ``ref``, ``label`` and ``values``."""
        items, repeated = links_to(self.selection.access.ctx, rows), self._about_row & {"ref", "label"}
        for item, values in zip(items, self.values(rows, LISTED_TEXT), strict=True):
            item["values"] = {n: value for n, value in values.items() if n not in repeated} if repeated else values
        return items

    @cached_property
    def _about_row(self) -> set[str]:
        """Return the chosen names that tell which row it is. A field of the same name comes first."""
        names = self._chosen.keys() & {_LINK, *_ABOUT_ROW} - self.selection.list.computed.keys()
        taken = {name for name, field in model_fields(self.selection.access.model).items() if not field.primary_key}
        return {name for name in names if name not in taken or self.selection.names.fields_with(name) is None}

    def _own_values(self, rows: Sequence[Model], layouts: Layouts, limit: int | None) -> list[dict[str, Any]]:
        selection, access, chosen = self.selection, self.selection.access, self._chosen
        found: dict[int, dict[str, Any]] = {}
        for fields, alike in layouts.items():
            columns = {
                name: links_of(selection, field, {fields: alike}, whole=not limit)
                if field.is_relation
                else column_of(access, fields, alike, name, limit)
                for name in chosen or fields.readable
                if (field := fields.readable.get(name)) is not None
            }
            found.update(zip(map(id, alike), by_row(columns, len(alike)), strict=True))
        values = [found[id(row)] for row in rows]
        if computed := {name: each for name, each in selection.list.computed.items() if not chosen or name in chosen}:
            for own, more in zip(values, computed_values(access, rows, computed, limit), strict=True):
                own.update(more)
        for name in self._about_row:
            for own, value in zip(values, self._identities(name, rows), strict=True):
                own[name] = value
        return values

    def _identities(self, name: str, rows: Sequence[Model]) -> Sequence[Any]:
        if identify := {_LINK: links_to, "label": labels_of, "ref": refs_of}.get(name):
            return identify(self.selection.access.ctx, rows)  # type: ignore[no-any-return, operator]
        return [id_of(row, row.pk) for row in rows]

    def _related_values(self, relation: Field, layouts: Layouts, limit: int | None) -> dict[Any, dict[str, Any]]:
        related = related_rows(self.selection, relation, layouts, whole=not limit)
        distinct = {row.pk: row for each in related.values() for row in each if row is not None}
        values = dict(zip(distinct, self._related[relation].values([*distinct.values()], limit), strict=True))
        other = self._related[relation].selection.access
        advice = "entity_export has all" if isinstance(other, InlineRows) else f"list {other.type} itself"
        marker = f"[cut: there may be more than {SHOWN_MEMBERS}; {advice}]"

        def value(each: list[Model | None], name: str) -> Any:
            column = [marker if row is None else values[row.pk].get(name) for row in each]
            return column if relation.one_to_many or relation.many_to_many else next(iter(column), None)

        paths = {path: name for path, (followed, name) in self._chosen.items() if followed is relation}
        return {key: {path: value(each, name) for path, name in paths.items()} for key, each in related.items()}


def names_in(given: Iterable[str], argument: str) -> list[str]:
    """Return the names in a list argument, where one item may hold several with commas between them."""
    names = list(dict.fromkeys(name for entry in given for part in entry.split(",") if (name := part.strip())))
    if len(names) > MAX_COLUMNS:
        raise InputError(f"Send at most {MAX_COLUMNS} names.", path=argument)
    return names
