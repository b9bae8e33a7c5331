"""The tool that lists the rows of one type."""

from collections import defaultdict
from typing import Annotated, Any

from django.db.models import Model
from pydantic import Field
from typing_extensions import TypedDict

from handrail.entities.catalogue.common import READERS, Type
from handrail.entities.display.budget import fitting
from handrail.entities.display.columns import computed_values
from handrail.entities.display.values import values_of
from handrail.entities.drafts.labels import links_to
from handrail.entities.policies.access import access_by_type
from handrail.entities.policies.field_access import FieldAccess
from handrail.entities.policies.related import varies_by_row
from handrail.entities.query.listing import select
from handrail.entities.query.paging import page
from handrail.entities.query.selection import Selection
from handrail.tools import Context, InputError, tool

LISTED_ROWS = 25
LISTED_TEXT = 200

Search = Annotated[str, Field(max_length=500)]
Filters = Annotated[
    dict[str, Any] | None,
    Field(
        description='Django lookups, all of which must hold: {"price__gte": 5, "author__name__icontains": "ann"}. '
        'Also "or", "and" (lists of filters) and "not" (one).'
    ),
]


class Item(TypedDict):
    ref: str
    label: str
    values: dict[str, Any]


class Listing(TypedDict):
    items: list[Item]
    count: int | None
    cursor: str | None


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
