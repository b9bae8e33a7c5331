"""The tools that find types, fields, rows and choices."""

from collections import defaultdict
from typing import Annotated, Any, NotRequired

from django.db.models import Model
from pydantic import Field
from typing_extensions import TypedDict

from handrail.entities.catalogue.common import READERS, Type
from handrail.entities.catalogue.reading import Offset
from handrail.entities.display.budget import fitting
from handrail.entities.display.columns import computed_values, described_list
from handrail.entities.display.descriptions import described_fields, fixed_choices
from handrail.entities.display.values import values_of
from handrail.entities.drafts.bound import BoundDraft
from handrail.entities.drafts.draft import Draft
from handrail.entities.drafts.labels import links_to
from handrail.entities.fields.form_data import kind_of, offered_rows
from handrail.entities.policies.access import Access, access_by_type, accesses, faults_of
from handrail.entities.policies.base import Verb
from handrail.entities.policies.field_access import FieldAccess
from handrail.entities.policies.related import varies_by_row
from handrail.entities.query.choices import related_choices
from handrail.entities.query.listing import select
from handrail.entities.query.paging import page
from handrail.entities.query.selection import Selection
from handrail.entities.writes.actions import offered_actions
from handrail.tools import Context, InputError, tool
from handrail.tools.wording import listed

LISTED_ROWS = 25
LISTED_TEXT = 200
SHOWN_FIXED_CHOICES = 300
_VERBS: tuple[Verb, ...] = ("view", "add", "change", "delete")

Search = Annotated[str, Field(max_length=500)]
Filters = Annotated[
    dict[str, Any] | None,
    Field(
        description='Django lookups, all of which must hold: {"price__gte": 5, "author__name__icontains": "ann"}. '
        'Also "or", "and" (lists of filters) and "not" (one).'
    ),
]


class Kind(TypedDict):
    type: str
    label: str
    can: list[str]


class Types(TypedDict):
    types: list[Kind]


class Description(TypedDict):
    type: str
    can: list[str]
    fields: list[dict[str, Any]]
    new_fields: NotRequired[list[dict[str, Any]]]
    columns: NotRequired[list[dict[str, Any]]]
    filters: NotRequired[list[dict[str, Any]]]
    actions: list[dict[str, Any]]


class Item(TypedDict):
    ref: str
    label: str
    values: dict[str, Any]


class Listing(TypedDict):
    items: list[Item]
    count: int | None
    cursor: str | None


class Choices(TypedDict):
    choices: list[dict[str, Any]]
    more: bool
    next_offset: NotRequired[int | None]


@tool(permission=READERS, operation="read")
def entity_types(ctx: Context) -> Types:
    """Start here: list the site's types of row, and what you can do with each."""
    kinds = [
        Kind(type=access.type, label=str(access.model._meta.verbose_name), can=[v for v in _VERBS if access.offers(v)])
        for access in accesses(ctx)
        if access.offers("view", "add")
    ]
    if faults_of(ctx):
        # The user may have no right to know of that type, so it is not named.
        ctx.hints.append("A type or a right may be left out because the site's code failed. It is in the site's log.")
    return Types(types=sorted(kinds, key=lambda kind: kind["type"]))


@tool(permission=READERS, operation="read")
def entity_describe(ctx: Context, type: Type | None = None, entity: Model | None = None) -> Description:
    """List the fields of a type, with their types, choices and whether you can write them, and its actions.

    Pass entity for one row's rules and further actions. new_fields appears where a new row has other fields.
    """
    if entity is None and not type:
        raise InputError("Pass a type from entity_types, or an entity.", path="type")
    bound = _typical(access_by_type(ctx, type or "")) if entity is None else BoundDraft.of(ctx, entity)
    if type and access_by_type(ctx, type) is not bound.access:
        raise InputError(f"This is a {bound.access.type}, which is not the type asked for.", path="entity")
    access, row = bound.access, None if entity is None else bound.draft.stored
    if row is not None:
        bound.fields = access.fields(row, with_members=False)
    actions = offered_actions(access, row)
    description = Description(
        type=access.type,
        can=[verb for verb in _VERBS if access.can(verb, None if verb == "add" else row)],
        fields=described_fields(bound.fields, bound.inlines),
        actions=[
            {"name": name, "description": action.description} | ({"inputs": action.inputs} if action.inputs else {})
            for name, action in actions.items()
        ],
    )
    if entity is None and bound.draft.stored is not None and access.can("add"):
        blank = _blank(access)
        if (fields := described_fields(blank.fields, blank.inlines)) != description["fields"]:
            description["new_fields"] = fields
    if entity is None and access.can("view"):
        description.update(described_list(access, bound.fields))
    return description


def _blank(access: Access) -> BoundDraft:
    return BoundDraft(access.ctx, access, Draft(access.ctx.user, access.model, None))


def _typical(access: Access) -> BoundDraft:
    bound = _blank(access)
    bound.draft.stored = row = access.sample
    if row is not None and access.pages.differs_by_row(row) and access.fields_like(row) is access.closed_fields:
        bound.fields, bound.all_inlines = access.closed_fields, {}
    else:
        bound.fields = access.fields(row, with_members=False)
    return bound


@tool(permission=READERS, operation="read")
def entity_list(
    ctx: Context,
    type: Type,
    search: Search = "",
    filters: Filters = None,
    order: Annotated[list[str] | None, Field(description='Field names; "-name" for descending.')] = None,
    fields: Annotated[list[str] | None, Field(description="The values to show. All by default.")] = None,
    limit: Annotated[int, Field(ge=0, le=500)] = LISTED_ROWS,
    cursor: str | None = None,
) -> Listing:
    """Find rows. Each item's ref can be passed as an entity or a relation's value.

    count is of all matches (null if too many to count). While cursor is set, repeat the call with it for more.
    """
    access = access_by_type(ctx, type)
    selection = select(access, filters or {}, search)
    wanted = _wanted(selection, fields or []) or None
    found = page(
        selection,
        order or (),
        limit or LISTED_ROWS,
        cursor if cursor not in ("", "null") else None,
        [access.type, search, filters or {}],
    )
    values = _values(selection, found.rows, wanted)
    items = [
        Item(ref=link["ref"], label=link["label"], values=values[id(row)])
        for row, link in zip(found.rows, links_to(ctx, found.rows), strict=True)
    ]

    def listing(count: int) -> Listing:
        onward = found.cursor_after(found.rows[count - 1]) if count < len(items) else found.cursor
        return Listing(items=items[:count], count=found.total, cursor=onward)

    return listing(fitting(ctx, len(items), listing))


def _wanted(selection: Selection, fields: list[str]) -> set[str]:
    names = [name.strip() for entry in fields for name in entry.split(",")]
    try:
        others = ["id", "pk", "ref", "label", *selection.list.computed]
        return {selection.names.resolve_field_name(name, others) for name in names if name}
    except InputError as error:
        raise error.under("fields") from None


def _values(selection: Selection, rows: list[Model], wanted: set[str] | None) -> dict[int, dict[str, Any]]:
    """Return the values that each row shows, by ``id(row)``."""
    access = selection.access
    groups: dict[FieldAccess, list[Model]] = defaultdict(list)
    for row in rows:
        groups[selection.names.fields if access.is_uniform else selection.list.fields_like(row)].append(row)
    values: dict[int, dict[str, Any]] = {}
    for fields, alike in groups.items():
        shown = {name: field for name, field in fields.readable.items() if wanted is None or name in wanted}
        own = {
            name: field for name, field in shown.items() if field.is_relation and varies_by_row(access, fields, name)
        }
        shared = {name: field for name, field in shown.items() if name not in own}
        for row, found in zip(alike, values_of(access, fields, alike, shared, LISTED_TEXT), strict=True):
            if own:
                found.update(values_of(access, access.fields(row, with_members=False), [row], own, None)[0])
            values[id(row)] = found
    computed = {name: each for name, each in selection.list.computed.items() if wanted is None or name in wanted}
    for row, found in zip(rows, computed_values(access, rows, computed, LISTED_TEXT), strict=True):
        values[id(row)] |= found
    return values


@tool(permission=READERS, operation="read")
def field_choices(ctx: Context, type: Type, field: str, search: Search = "", offset: Offset = 0) -> Choices:
    """List the values that a relation or a choice field can take. For an inline's field, write "inline.field".

    If more is true, narrow the list with search, or pass next_offset as offset.
    """
    access = access_by_type(ctx, type)
    try:
        fields, name = _owner(access, field)
    except InputError as error:
        raise error.under("field") from None
    words = search.casefold().split()
    if offered_rows(fields.editable.get(name)) is not None:
        choices, more = related_choices(access, fields, name, search, offset)
        return _choices(choices, offset, more=more)
    if (fixed := fixed_choices(fields, name)) is None:
        raise InputError(f"{name} offers you no choices. See entity_describe for what it takes.", path="field")
    matching = [c for c in fixed if all(word in f"{c['value']} {c['label']}".casefold() for word in words)]
    end = offset + SHOWN_FIXED_CHOICES
    return _choices(matching[offset:end], offset, more=len(matching) > end)


def _choices(choices: list[dict[str, Any]], offset: int, *, more: bool) -> Choices:
    found = Choices(choices=choices, more=more)
    if more and choices:
        found["next_offset"] = offset + len(choices)
    return found


def _owner(access: Access, field: str) -> tuple[FieldAccess, str]:
    """Return a field's form and name. The add form comes first, since no value narrows its choices."""
    first, _, rest = field.partition(".")
    bound = _typical(access)
    if access.can("add") and first in (blank := _blank(access)).fields.editable:
        offered = blank.fields.editable[first]
        if first not in bound.fields.editable or not _offers_nothing(offered):
            bound = blank
    name = bound.resolve_field_name(first)
    if name in bound.inlines and name not in bound.fields.readable:
        holder = bound.inlines[name]
        while inner := holder.visible_inner().get(rest.partition(".")[0]):
            holder, name, rest = inner, f"{name}.{inner.inline.name}", rest.partition(".")[2]
        inline = holder.any_row
        if not rest:
            raise InputError(f'Write "{name}.field". Its fields are: {listed(inline.readable)}.')
        return inline, inline.resolve_field_name(rest)
    return bound.fields, name


def _offers_nothing(field: Any) -> bool:
    rows = offered_rows(field)
    return kind_of(field) in ("relation", "many_to_many") and (rows is None or rows.query.is_empty())
