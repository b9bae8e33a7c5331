"""The tool that lists the rows of one type."""

from typing import Annotated, Any

from typing_extensions import TypedDict

from handrail.entities.catalogue.common import READERS, Type
from handrail.entities.display.budget import fitting
from handrail.entities.policies.lookups import access_by_type
from handrail.entities.query.columns import MAX_COLUMNS, Columns
from handrail.entities.query.listing import select
from handrail.entities.query.paging import page
from handrail.tools import Context, tool
from handrail.tools.schema.late_field import Field

LISTED_ROWS = 25

Search = Annotated[str, Field(max_length=500)]
Filters = Annotated[
    dict[str, Any] | None,
    Field(
        description='Django lookups, all of which must hold: {"price__gte": 5, "author__name__icontains": "ann"}. '
        'Also "or", "and" (lists of filters) and "not" (one). A value may be {"field": "cost"}, or "me" for a user.'
    ),
]
Fields = Annotated[
    list[str] | None,
    Field(max_length=MAX_COLUMNS, description='The values to show, also "author__name". All its own by default.'),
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
    fields: Fields = None,
    limit: Annotated[int, Field(ge=0, le=500)] = LISTED_ROWS,
    cursor: str | None = None,
) -> Listing:
    """Find rows. Each item's ref can be passed as an entity or a relation's value.

    count is of all matches (null if too many to count). While cursor is set, repeat the call with it for more.
    """
    access = access_by_type(ctx, type)
    selection = select(access, filters or {}, search)
    columns = Columns(selection, fields or ())
    found = page(
        selection,
        order or (),
        limit or LISTED_ROWS,
        cursor if cursor not in ("", "null") else None,
        [access.type, search, filters or {}],
    )
    items = columns.items(found.rows)

    def listing(count: int) -> Listing:
        onward = found.cursor_after(found.rows[count - 1]) if count < len(items) else found.cursor
        return Listing(items=items[:count], count=found.total, cursor=onward)

    return listing(fitting(ctx, len(items), listing))
