"""The tools that read one entity or one stored value."""

import base64
import json
from itertools import islice
from typing import Annotated, Any, NotRequired, cast

from django.db.models import Model
from typing_extensions import TypedDict

from handrail.entities.catalogue.common import READERS, Addresses, PartPath, Summary, summary
from handrail.entities.display.budget import fitting
from handrail.entities.display.cuts import PAGE_OF_TEXT, PAGE_STEP
from handrail.entities.display.draft_changes import drafted_changes
from handrail.entities.display.passages import Search
from handrail.entities.display.values import drafted_value, drafted_values
from handrail.entities.drafts.bound import BoundDraft
from handrail.entities.drafts.labels import addresses_of
from handrail.entities.drafts.session import DraftSession
from handrail.entities.fields.rows import split_reference, type_of
from handrail.entities.forms.parts import drafted_part
from handrail.entities.policies.joined_rows import shows_relations
from handrail.entities.policies.lookups import access_by_type
from handrail.entities.query.columns import MAX_COLUMNS
from handrail.entities.query.includes import INCLUDED_ROWS, included
from handrail.handles import is_handle
from handrail.tools import ANY_USER, Context, InputError, tool
from handrail.tools.schema.late_field import Field

PAGE_OF_ITEMS = 100
Offset = Annotated[int, Field(ge=0, le=2**31)]
Limit = Annotated[int | None, Field(ge=0, le=100_000)]
Include = Annotated[
    list[str] | None,
    Field(max_length=MAX_COLUMNS, description='Relations whose rows to read too: "lines", or only "lines__price".'),
]
SHOWN_PASSAGES = 20
AROUND_PASSAGE = 120


class Page(TypedDict):
    value: Any
    total: int | None
    next_offset: int | None


def page_of(ctx: Context, value: Any, offset: int, limit: int | None) -> Page:
    """Return a part of a text, bytes (as base64), list or object that fits in a reply. Any other value is whole."""
    if not isinstance(value, str | bytes | list | dict):
        return Page(value=value, total=None, next_offset=None)

    def page_with(count: int) -> Page:
        end = offset + count
        part: Any = dict(islice(value.items(), offset, end)) if isinstance(value, dict) else value[offset:end]
        if isinstance(part, bytes):
            part = base64.b64encode(part).decode()
        return Page(value=part, total=len(value), next_offset=end if end < len(value) else None)

    wanted = limit or (PAGE_OF_TEXT if isinstance(value, str | bytes) else PAGE_OF_ITEMS)
    count = fitting(ctx, wanted, page_with)
    if isinstance(value, str) and PAGE_STEP < count < wanted:
        # A page that ends at a round number is recognised if it is sent back as the whole text.
        count -= count % PAGE_STEP
    return page_with(count)


@tool(permission=ANY_USER, operation="read")
def handle_read(ctx: Context, handle: str, offset: Offset = 0, limit: Limit = None) -> Page:
    """Read a stored value that a tool returned as a handle, a page at a time.

    offset and limit count characters, bytes (sent as base64) or items. Pass next_offset as offset to read on.
    """
    try:
        return page_of(ctx, ctx.handles.resolve(handle.strip()), offset, limit)
    except InputError as error:
        raise error.under("handle") from None


class Loaded(Summary, Addresses):
    values: dict[str, Any]
    included: NotRequired[dict[str, Any]]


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
@shows_relations
def entity_load(
    ctx: Context, type: str | None = None, id: str | None = None, entity: Model | None = None, include: Include = None
) -> Loaded:
    """Read one row: pass entity (or type and id). Returns its values, and a handle that carries unsaved changes.

    To change a row whose id you know you need not load it: pass "type:id" as the entity of entity_save.
    """
    if entity is not None and id:
        raise InputError("Pass entity alone, without type and id.", path="id")
    bound = _by_id(ctx, type, id) if entity is None else BoundDraft.of(ctx, entity)
    if entity is not None and type and access_by_type(ctx, type) is not bound.access:
        raise InputError(f"This is a {bound.access.type}, which is not the type asked for.", path="entity")
    related = included(bound, include or ())
    loaded = {"values": drafted_values(bound), **summary(bound), **addresses_of(bound.access, bound.draft.stored)}

    def with_related(count: int) -> Any:
        return loaded | {"included": {name: rows.first(count) for name, rows in related.items()}}

    return cast("Loaded", with_related(fitting(ctx, INCLUDED_ROWS, with_related)) if related else loaded)


def _by_id(ctx: Context, type: str | None, id: str | None) -> BoundDraft:
    if not type or not id:
        raise InputError('Pass the row as entity, such as "blog.article:42".', path="id" if type else "entity")
    access = access_by_type(ctx, type)
    access.require("view")
    reference = split_reference(id)
    try:
        row_id = reference[1] if reference and reference[0] == access.type else id
        draft = DraftSession.of(ctx).resolve_one(
            ctx, id.strip() if is_handle(id.strip()) else f"{access.type}:{row_id}"
        )
        if draft.model is not access.model and (is_handle(id.strip()) or not issubclass(draft.model, access.model)):
            raise InputError(f"This is a {type_of(draft.model)}, not a {access.type}.")
    except InputError as error:
        raise error.under("id") from None
    is_as_asked = draft.stored is not None and draft.model is access.model
    return BoundDraft(ctx, access, draft) if is_as_asked else BoundDraft.of(ctx, draft.instance)


@tool(permission=READERS, operation="read")
def field_get_value(
    ctx: Context,
    entity: Model,
    field: str,
    find: Annotated[str, Field(max_length=500, description="Return only passages with this text, in any case.")] = "",
    offset: Offset = 0,
    limit: Limit = None,
    path: PartPath = "",
) -> Value:
    """Read one field in full, with its unsaved changes. Long values come in pages: pass next_offset as offset."""
    bound = BoundDraft.of(ctx, entity)
    name = visible_name(bound, field)
    value = drafted_part(bound, name, path) if path else drafted_value(bound, name)
    column = bound.fields.readable.get(name)
    if column is not None and not column.is_relation and isinstance(value, dict | list):
        text = json.dumps(value, ensure_ascii=False)
        value = text if find or offset or len(text) > (limit or PAGE_OF_TEXT) else value
    if not find:
        if column is not None and not column.many_to_many and not isinstance(value, str):
            return Value(value=value, total=None, next_offset=None)
        return cast("Value", page_of(ctx, value, offset, limit))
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
    return Diff(changes=drafted_changes(BoundDraft.of(ctx, entity)))


def visible_name(bound: BoundDraft, field: str) -> str:
    try:
        return bound.resolve_field_name(field)
    except InputError as error:
        raise error.under("field") from None
