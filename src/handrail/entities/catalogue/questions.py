"""The tools that answer a question about many rows: totals, and a search in all types."""

from typing import Annotated, Any, NotRequired

from typing_extensions import TypedDict

from handrail.entities.catalogue.common import READERS, Type
from handrail.entities.catalogue.finding import Search
from handrail.entities.policies.lookups import access_by_type
from handrail.entities.query.listing import select
from handrail.entities.query.searching import SEARCHED_TYPES, search_types, searchable
from handrail.entities.query.totals import totals_of
from handrail.tools import Context, InputError, tool
from handrail.tools.schema.late_field import Field

SHOWN_GROUPS = 100
MAX_GROUPS = 1000


class Totals(TypedDict):
    groups: list[dict[str, Any]]
    incomplete: NotRequired[str]


class Matches(TypedDict):
    items: list[dict[str, Any]]
    more: NotRequired[list[str]]
    skipped: NotRequired[dict[str, Any]]
    cursor: NotRequired[str]
    incomplete: NotRequired[str]


@tool(permission=READERS, operation="read")
def entity_aggregate(
    ctx: Context,
    type: Type,
    filters: dict[str, Any] | None = None,
    search: Search = "",
    group_by: Annotated[
        list[str] | None,
        Field(max_length=5, description="Fields or paths. Dates take __day, __week, __month, __quarter, __year."),
    ] = None,
    totals: Annotated[
        dict[str, Any] | None,
        Field(
            max_length=10,
            description='{"orders": "count", "revenue": {"sum": "lines__price"}}. '
            "Also avg, median, min, max, count_distinct.",
        ),
    ] = None,
    order: Annotated[list[str] | None, Field(max_length=5, description='Such as "-revenue".')] = None,
    limit: Annotated[int, Field(ge=0, le=MAX_GROUPS)] = SHOWN_GROUPS,
) -> Totals:
    """Count or total rows, overall or by group, without listing them. filters and search are as in entity_list."""
    selection = select(access_by_type(ctx, type), filters or {}, search)
    groups, count = totals_of(
        selection, group_by or (), totals or {"count": "count"}, order or (), limit or SHOWN_GROUPS
    )
    if count == len(groups):
        return Totals(groups=groups)
    advice = "Use order to choose which come first, and filters or a higher limit for the others."
    return Totals(incomplete=f"These are the first {len(groups)} of {count} groups. {advice}", groups=groups)


@tool(permission=READERS, operation="read")
def entity_search(
    ctx: Context,
    query: Search,
    types: Annotated[list[str] | None, Field(max_length=SEARCHED_TYPES)] = None,
    cursor: str | None = None,
) -> Matches:
    """Find rows of any type by words, such as a name or number. Types in more have other matches: use entity_list."""
    among = list(dict.fromkeys(access_by_type(ctx, name, "types") for name in types)) if types else searchable(ctx)
    names = [access.type for access in among]
    if cursor and cursor not in names:
        raise InputError("This cursor is not from this search. Leave it out to start again.", path="cursor")
    start = names.index(cursor) if cursor else 0
    found = search_types(among[start : start + SEARCHED_TYPES], query)
    matches = Matches(items=[hit.link for hit in found.hits])
    if found.more:
        matches["more"] = found.more
    if found.skipped:
        matches["skipped"] = found.skipped
    if rest := names[start + SEARCHED_TYPES :]:
        matches["cursor"] = rest[0]
        matches["incomplete"] = f"{len(rest)} types are not searched yet. Repeat the call with cursor, or name types."
    return matches
