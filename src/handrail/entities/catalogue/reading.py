"""The tools that read one entity."""

import json
from itertools import islice
from typing import Annotated, Any, NotRequired, cast

from django.db.models import Model
from pydantic import Field
from typing_extensions import TypedDict

from handrail.entities.access import access_by_type
from handrail.entities.catalogue.pages import PAGE_OF_TEXT, Limit, Offset, page_of
from handrail.entities.catalogue.summaries import READERS, Summary, Type, summary
from handrail.entities.drafted import drafted_changes, drafted_value, drafted_values
from handrail.entities.passages import Search
from handrail.entities.references import split_reference, type_of
from handrail.entities.sheets import Sheet
from handrail.entities.workspace import Workspace
from handrail.handles import is_handle
from handrail.tools import Context, InputError, tool

SHOWN_PASSAGES = 20
AROUND_PASSAGE = 120


class Loaded(Summary):
    values: dict[str, Any]


class Passage(TypedDict):
    offset: int
    text: str


class Value(TypedDict):
    value: NotRequired[Any]
    passages: NotRequired[list[Passage]]
    nearest: NotRequired[Passage]
    total: int | None
    next_offset: int | None


class Diff(TypedDict):
    changes: list[dict[str, Any]]


@tool(permission=READERS, operation="read")
def entity_load(ctx: Context, type: Type, id: str) -> Loaded:
    """Read one row by its id. Returns its values, and a new handle (entity) that carries unsaved changes between calls.

    To change a row whose id you know you need not load it: pass "type:id" as the entity of entity_save.
    """
    access = access_by_type(ctx, type)
    access.require("view")
    reference = split_reference(id)
    try:
        row_id = reference[1] if reference and reference[0] == access.type else id
        draft = Workspace.of(ctx).resolve_one(ctx, id.strip() if is_handle(id.strip()) else f"{access.type}:{row_id}")
        if draft.model is not access.model:
            raise InputError(f"This is a {type_of(draft.model)}, not a {access.type}.")
    except InputError as error:
        raise error.under("id") from None
    sheet = Sheet.of(ctx, draft.instance) if draft.stored is None else Sheet(ctx, access, draft)
    return Loaded(values=drafted_values(sheet), **summary(sheet))


@tool(permission=READERS, operation="read")
def field_get_value(
    ctx: Context,
    entity: Model,
    field: str,
    find: Annotated[str, Field(max_length=500, description="Return only passages with this text, in any case.")] = "",
    offset: Offset = 0,
    limit: Limit = None,
) -> Value:
    """Read one field in full, with its unsaved changes. Long values come in pages: pass next_offset as offset."""
    sheet = Sheet.of(ctx, entity)
    name = visible_name(sheet, field)
    value, column = drafted_value(sheet, name), sheet.layout.readable.get(name)
    if column is not None and not column.is_relation and isinstance(value, dict | list):
        text = json.dumps(value, ensure_ascii=False)
        value = text if find or offset or len(text) > (limit or PAGE_OF_TEXT) else value
    if not find:
        is_whole = column is not None and not column.many_to_many and not isinstance(value, str)
        return (
            Value(value=value, total=None, next_offset=None)
            if is_whole
            else cast("Value", page_of(ctx, value, offset, limit))
        )
    if not isinstance(value, str):
        raise InputError(f"{name} holds no text to search. Leave find out.", path="find")
    search = Search(value, find, any_case=True)
    spans = list(islice(search.spans(offset), SHOWN_PASSAGES + 1))
    found = Value(
        passages=[_passage(value, *span) for span in spans[:SHOWN_PASSAGES]],
        total=sum(1 for _ in search.spans()),
        next_offset=spans[SHOWN_PASSAGES][0] if len(spans) > SHOWN_PASSAGES else None,
    )
    if not found["total"] and (nearest := search.nearest()):
        found["nearest"] = _passage(value, *nearest)
    return found


def _passage(text: str, start: int, end: int) -> Passage:
    return Passage(offset=start, text=text[max(0, start - AROUND_PASSAGE) : end + AROUND_PASSAGE])


@tool(permission=READERS, operation="read")
def entity_diff(ctx: Context, entity: Model) -> Diff:
    """Show a handle's unsaved changes: field, old and new, or hunks for long text. "theirs" marks a conflict."""
    return Diff(changes=drafted_changes(Sheet.of(ctx, entity)))


def visible_name(sheet: Sheet, field: str) -> str:
    try:
        return sheet.spelled(field)
    except InputError as error:
        raise error.under("field") from None
