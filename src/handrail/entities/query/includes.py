"""The related rows that are read together with one row."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from django.db.models import Model

from handrail.db.querysets import keyed
from handrail.entities.drafts.bound import BoundDraft
from handrail.entities.fields.base import Field
from handrail.entities.fields.rows import reference_to
from handrail.entities.query.columns import Columns, names_in
from handrail.entities.query.conditions import apply_filters
from handrail.entities.query.names import is_reverse
from handrail.entities.query.paging import page
from handrail.entities.query.related_rows import by_layout, related_rows
from handrail.entities.query.selection import Selection
from handrail.tools import InputError

INCLUDED_ROWS = 25


class Included(NamedTuple):
    """The first rows that one relation leads to."""

    items: list[Any]
    total: int | None
    rest: dict[str, Any]
    """The call that reads the others."""

    def first(self, count: int) -> dict[str, Any]:
        """Return the output for this relation, with ``count`` items at most."""
        items = self.items[:count]
        return {"items": items, "count": self.total} | ({} if len(items) == self.total else {"more": self.rest})


def included(bound: BoundDraft, paths: Iterable[str]) -> dict[str, Included]:
    """Return a stored row's related rows, by relation. A path such as ``lines__price`` chooses their values."""
    if not (paths := names_in(paths, "include")):
        return {}
    if (row := bound.draft.stored) is None:
        raise InputError("This row is not saved yet, so nothing is related to it. Leave this out.", path="include")
    selection = Selection(bound.access)
    try:
        return {name: _read(selection, row, *each) for name, each in _chosen(bound, selection, paths).items()}
    except InputError as error:
        raise error.under("include") from None


def _chosen(bound: BoundDraft, selection: Selection, paths: Iterable[str]) -> dict[str, tuple[Field, Columns]]:
    names, chosen = selection.names, dict[str, tuple[Field, Columns]]()
    for path in paths:
        name, _, rest = path.replace(".", "__").partition("__")
        if name in bound.inlines and ((known := names.reverse_named(name)) is None or names.is_inline(known.name)):
            if (hint := f"{name} is an inline, so its rows are in values.") not in bound.ctx.hints:
                bound.ctx.hints.append(hint)
            continue
        if name not in chosen:
            relation = names.relation(names.resolve_field_name(name, ()))
            if names.is_inline(relation.name):
                raise InputError(f"{name} is an inline, so its rows are in values. Leave it out.")
            chosen[name] = relation, Columns(selection.through(relation.related_model, relation.name))
        if rest:
            chosen[name][1].add(rest)
    return chosen


def _read(selection: Selection, row: Model, relation: Field, columns: Columns) -> Included:
    other, reference, is_whole = columns.selection, reference_to(row), True
    if is_reverse(relation):
        apply_filters(other, filters := {relation.field.name: reference})
        rest = {"tool": "entity_list", "arguments": {"type": other.access.type, "filters": filters}}
    else:
        linked = related_rows(selection, relation, by_layout(selection, [row]), whole=False).get(row.pk, [])
        other.queryset = other.queryset.filter(keyed(other.access.model, [each.pk for each in linked if each]))
        rest = {"tool": "field_get_value", "arguments": {"entity": reference, "field": relation.name}}
        is_whole = None not in linked
    found = page(other, (), INCLUDED_ROWS, None, None)
    return Included(columns.items(found.rows), found.total if is_whole else None, rest)
