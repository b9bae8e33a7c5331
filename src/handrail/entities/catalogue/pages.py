"""Pages of a long value, and the tool that pages through a stored one."""

import base64
from itertools import islice
from typing import Annotated, Any

from pydantic import Field
from typing_extensions import TypedDict

from handrail.entities.budget import fitting
from handrail.entities.cuts import PAGE_STEP
from handrail.tools import ANY_USER, Context, InputError, tool

PAGE_OF_TEXT = 8000
PAGE_OF_ITEMS = 100

Offset = Annotated[int, Field(ge=0, le=2**31)]
Limit = Annotated[int | None, Field(ge=0, le=100_000)]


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
