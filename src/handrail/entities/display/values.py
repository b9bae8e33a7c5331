"""This module gives a row's values as a caller reads them, with a draft's changes."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from types import NoneType
from typing import Any

from django.db.models import Count, F, Model, QuerySet
from pydantic_core import to_jsonable_python

from handrail.db.querysets import with_keys
from handrail.entities.display.columns import computed_values
from handrail.entities.display.cuts import SHOWN_MEMBERS, SHOWN_TEXT, cut, cut_list, list_marker
from handrail.entities.drafts.bound import BoundDraft
from handrail.entities.drafts.changes import Change, Changes, InlineChange, ValueChange, first_members, with_delta
from handrail.entities.drafts.labels import links_to
from handrail.entities.fields.base import Field
from handrail.entities.fields.columns import read_column, show_column
from handrail.entities.fields.registry import adapter_of
from handrail.entities.fields.rows import holds_members, is_new, member_ids
from handrail.entities.fields.secrets import MASK, is_json
from handrail.entities.policies.access import Access, access_to
from handrail.entities.policies.field_access import FieldAccess
from handrail.entities.policies.inline_access import InlineAccess
from handrail.entities.policies.joined_rows import loaded_with
from handrail.entities.policies.related import shown_rows, viewable

LOADED_MEMBERS = 2500
"""A page's members are read in one query if they are this few. Otherwise each long list is read with its own limit."""
EXAMINED_MEMBERS = 500
"""How many of one row's members a policy that decides row by row is asked about."""
HIDDEN = {"ref": None, "label": "(hidden from you)"}
SHOWN_INLINE_ROWS = 20
LONG_TEXT = 200
_NEVER_CUT = frozenset({int, float, bool, NoneType})


def plain(field: Field, data: Any, limit: int | None = None) -> Any:
    """Return a field's data as a caller reads it. Past ``limit`` characters it is cut, as JSON text if need be."""
    return _within(field, adapter_of(field).show(data), limit)


def _within(field: Field, shown: Any, limit: int | None) -> Any:
    if limit is None or not isinstance(shown, (str, list, dict)):
        return shown
    text = shown if isinstance(shown, str) else json.dumps(shown, ensure_ascii=False)
    return shown if len(text) <= limit else adapter_of(field).shorten(shown, limit) or cut(text, limit)


def related_links(
    access: Access, fields: FieldAccess, name: str, data: Collection[Any], owners: Sequence[Model] = ()
) -> dict[Any, dict[str, Any]]:
    """Return ``ref`` and ``label`` for each value of a relation that the user may see. Members are in key order.

    ``owners`` are the rows that have these values of a foreign key. They may have loaded the related rows already.
    """
    field = fields.columns[name]
    target = field.related_model._meta.pk if field.many_to_many else field.target_field
    keys = {adapter_of(target).decode(item): item for item in dict.fromkeys(data) if item is not None}
    if not keys:
        return {}
    every = shown_rows(access, fields, name)
    named: Iterable[Model]
    if owners and access.only_reads and (loaded := loaded_with(owners, field, every)):
        named = loaded
    elif target.primary_key:
        named = with_keys(every, keys, ordered=field.many_to_many)
    else:
        named = every.filter(**{f"{target.name}__in": keys}).order_by("pk")
    rows = list(viewable(access, named))
    links = links_to(access.ctx, rows, fields.form_field(name))
    return {keys[getattr(row, target.attname)]: link for row, link in zip(rows, links, strict=True)}


def shown(access: Access, fields: FieldAccess, name: str, data: Any, limit: int | None = None) -> Any:
    """Return a readable field's data as the user may see it."""
    field = fields.columns[name]
    if field.many_to_many:
        return list(related_links(access, fields, name, data).values())
    if field.is_relation and data is not None:
        return related_links(access, fields, name, [data]).get(data, HIDDEN)
    return plain(field, fields.without_secrets(name, data), limit)


def values_of(
    access: Access, fields: FieldAccess, rows: Sequence[Model], wanted: Mapping[str, Field], limit: int | None
) -> list[dict[str, Any]]:
    """Return the ``wanted`` values of rows that have the same form."""
    return by_row({name: column_of(access, fields, rows, name, limit) for name in wanted}, len(rows))


def by_row(columns: Mapping[str, Sequence[Any]], count: int) -> list[dict[str, Any]]:
    """Return the values of each of ``count`` rows, given the column of each name."""
    values: list[dict[str, Any]] = [{} for _ in range(count)]
    for name, column in columns.items():
        for row_values, value in zip(values, column, strict=True):
            row_values[name] = value
    return values


def column_of(access: Access, fields: FieldAccess, rows: Sequence[Model], name: str, limit: int | None) -> list[Any]:
    """Return one readable field's value in each of these rows, which have the same form."""
    field = fields.columns[name]
    if field.many_to_many:
        column: list[Any] = _members(access, fields, field, rows)
        for position, row in enumerate(rows):
            if holds_members(field, row):
                column[position] = cut_list(shown(access, fields, name, member_ids(field, row)), SHOWN_MEMBERS)
        return column
    if field.is_relation:
        links = related_links(access, fields, name, keys := read_column(field, rows), rows)
        return [None if key is None else links.get(key, HIDDEN) for key in keys]
    if is_json(field):
        return [plain(field, fields.without_secrets(name, data), limit) for data in read_column(field, rows)]
    column = show_column(field, rows)
    if limit is None or (kinds := {*map(type, column)}) <= _NEVER_CUT:
        return column
    if kinds <= {str, NoneType} and max(map(len, filter(None, column)), default=0) <= limit:
        return column
    return [_within(field, each, limit) for each in column]


def _members(access: Access, fields: FieldAccess, field: Field, rows: Sequence[Model]) -> list[list[Any]]:
    """Return each row's first members, with a marker where it has more. The others are not loaded."""
    keys = [row.pk for row in rows if not is_new(row)]
    back, every = field.related_query_name(), shown_rows(access, fields, field.name)

    def members_of(owners: Collection[Any]) -> QuerySet[Any]:
        # Not in the related model's usual order, which may follow a field that is hidden from this user.
        members: QuerySet[Any] = every.filter(**{f"{back}__in": owners}).annotate(handrail_owner=F(back))
        return members.order_by("pk")

    found, totals = list(members_of(keys)[: LOADED_MEMBERS + 1]) if keys else [], dict[Any, int | None]()
    if len(found) > LOADED_MEMBERS:
        related = access_to(access.ctx, every.model)
        is_asked = related is not None and related.can("view") and not related.views_all
        most = EXAMINED_MEMBERS if is_asked else SHOWN_MEMBERS
        counts = members_of(keys).order_by().values_list("handrail_owner").annotate(Count("pk", distinct=True))
        # Where the policy is asked about each row, the database's count includes hidden ones.
        totals = {owner: None if is_asked else count for owner, count in counts if count > most}
        found = list(members_of([key for key in keys if key not in totals]))
        found += [member for owner in totals for member in members_of([owner])[:most]]
    by_owner: dict[Any, dict[Any, Any]] = defaultdict(dict)
    for member in viewable(access, found):
        by_owner[member.handrail_owner][member.pk] = member  # type: ignore[attr-defined]
    firsts = [list(by_owner[row.pk].values())[:SHOWN_MEMBERS] for row in rows]
    listed = {member.pk: member for first in firsts for member in first}
    links = dict(zip(listed, links_to(access.ctx, [*listed.values()], fields.form_field(field.name)), strict=True))
    lists: list[list[Any]] = [[links[member.pk] for member in first] for first in firsts]
    for row, members in zip(rows, lists, strict=True):
        if (total := totals.get(row.pk, len(by_owner[row.pk]))) != len(members):
            members.append(list_marker(total, len(members)))
    return lists


def drafted_values(bound: BoundDraft) -> dict[str, Any]:
    """Return every visible value, with long texts and lists cut."""
    fields, draft, is_stored = bound.fields, bound.draft, bound.draft.stored is not None
    untouched = {n: field for n, field in fields.readable.items() if is_stored and n not in draft.changes}
    [values] = values_of(bound.access, fields, [draft.instance], untouched, SHOWN_TEXT)
    names = [name for name in (*fields.readable, *fields.write_only) if name not in fields.secret]
    values = {name: values[name] if name in values else drafted_value(bound, name, SHOWN_TEXT) for name in names}
    values |= {name: drafted_value(bound, name, SHOWN_TEXT) for name in fields.computed}
    for name in bound.inlines:
        values[name] = cut_list(drafted_value(bound, name, LONG_TEXT), SHOWN_INLINE_ROWS)
    return values


def drafted_value(bound: BoundDraft, name: str, limit: int | None = None) -> Any:
    """Return the value of a visible field or inline."""
    draft = bound.draft
    if name in bound.fields.readable or name in bound.fields.write_only:
        row = draft.instance if draft.stored is None else draft.stored
        value = _value(bound.access, bound.fields, row, draft.changes, name, limit)
        column = bound.fields.readable.get(name)
        return cut_list(value, SHOWN_MEMBERS) if limit and column and column.many_to_many else value
    if computed := bound.fields.computed.get(name):
        if draft.stored is None:
            return None
        return computed_values(bound.access, [bound.fields.form.instance], {name: computed}, limit)[0][name]
    return _nested_rows(bound.access, bound.inlines[name], draft.changes, limit)


def _nested_rows(access: Access, inline: InlineAccess, changes: Changes, limit: int | None) -> list[Any]:
    """Return an inline's rows, each with the rows of the inlines inside it."""
    most = SHOWN_INLINE_ROWS if limit else None
    rows = inline_rows(access, inline, changes.get(inline.name), limit, most)
    for row in rows[:most]:
        for name, inner in inline.visible_inner(row["id"]).items():
            found = _nested_rows(access, inner, changes, limit)
            row[name] = cut_list(found, SHOWN_INLINE_ROWS) if limit else found
    return rows


def _value(access: Access, fields: FieldAccess, row: Model, changes: Changes, name: str, limit: int | None) -> Any:
    column, change = fields.readable.get(name), ValueChange.among(changes).get(name)
    if name in fields.secret:
        return MASK
    if column is None:
        value = change.new if change else to_jsonable_python(fields.form[name].value(), fallback=str)
        return cut(value, limit) if limit and isinstance(value, str) else value
    if column.many_to_many:
        stored = None if row._state.adding else row
        return shown(access, fields, name, with_delta(first_members(fields, column, stored), changes.get(name)))
    if row._state.adding and (column.generated or column.has_db_default()) and change is None:
        return None
    return shown(access, fields, name, change.new if change else fields.start(column, row), limit)


def inline_rows(
    access: Access, inline: InlineAccess, change: Change | None, limit: int | None, most: int | None = None
) -> list[Any]:
    """Return an inline's rows as a change leaves them. Past the first ``most``, a stored row has only its id."""
    change = change if isinstance(change, InlineChange) else InlineChange()
    keys = [key for key in inline.rows if key not in change.remove]
    rows = {key: inline.rows[key] for key in keys[:most]}
    if not rows and not change.add:
        return []
    fields = inline.any_row
    stored = dict(zip(rows, values_of(access, fields, list(rows.values()), fields.readable, limit), strict=True))
    for key, computed in zip(rows, computed_values(access, [*rows.values()], fields.computed, limit), strict=True):
        stored[key] |= computed
    for key, changes in change.change.items():
        if key in rows:
            stored[key] |= {
                n: _value(access, fields, rows[key], changes, n, limit) for n in changes if n in fields.readable
            }
    stored |= {key: {} for key in keys[len(rows) :]}
    for position, changes in enumerate(change.add, 1):
        names = [name for name in fields.readable if name in changes]
        stored[f"new-{position}"] = {n: _value(access, fields, fields.form.instance, changes, n, limit) for n in names}
    return [{**values, "id": key} for key, values in stored.items()]
