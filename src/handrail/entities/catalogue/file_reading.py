"""The tool that shows what is in a file."""

import logging
import mimetypes
from typing import IO, Annotated, NotRequired

from django.db.models import Model
from typing_extensions import TypedDict

from handrail.entities.catalogue.common import READERS
from handrail.entities.catalogue.reading import page_of
from handrail.entities.display.cuts import PAGE_OF_TEXT
from handrail.entities.drafts.bound import BoundDraft
from handrail.entities.drafts.files import file_named
from handrail.entities.policies.admin_requests import absolute
from handrail.images.running import DecodingError, run_decoder
from handrail.images.thumbnails import MAX_FILE_BYTES
from handrail.tools import Context, ImageBlock, InputError, Result, tool
from handrail.tools.schema.late_field import Field

logger = logging.getLogger("handrail")

MAX_OFFSET = 10_000_000
_BYTES_IN_A_CHARACTER = 4
_TEXT_FORMATS = ("json", "xml", "yaml", "toml", "javascript", "sql", "x-sh", "rfc822")


class Contents(TypedDict):
    name: str
    bytes: int
    url: NotRequired[str]
    text: NotRequired[str]
    next_offset: NotRequired[int | None]


@tool(permission=READERS, operation="read")
def file_read(
    ctx: Context, entity: Model, field: str, offset: Annotated[int, Field(ge=0, le=MAX_OFFSET)] = 0
) -> Result[Contents]:
    """Look at a field's image, or read its text file in pages. Any other file gives only a url.

    For an inline's row, write "inline.ID.field".
    """
    try:
        held = file_named(BoundDraft.of(ctx, entity), field)
        file, size = held.open(ctx.user)
    except InputError as error:
        raise error.under("field") from None
    outputs = Contents(name=held.name, bytes=size)
    if url := held.url:
        outputs["url"] = absolute(ctx, url) or url
    kind, compression = mimetypes.guess_type(held.name)
    with file:
        if not compression and (text := _text(file, kind, offset)) is not None:
            page = page_of(ctx, text, offset, None)
            return Result(outputs | {"text": page["value"], "next_offset": page["next_offset"]})
        may_be_image = not compression and (kind is None or kind.startswith("image/"))
        if may_be_image and size <= MAX_FILE_BYTES and (image := _scaled(file, held.name)):
            return Result(outputs, content=[image])
    onward = "A person can open its url." if url else "It has no address either."
    return Result(outputs, message=f"This file is neither text nor an image that can be shown here. {onward}")


def _text(file: IO[bytes], kind: str | None, offset: int) -> str | None:
    """Return the start of a text file, up to beyond the page at ``offset``, or ``None`` for any other file."""
    if kind is not None and not kind.startswith("text/") and not kind.endswith(_TEXT_FORMATS):
        return None
    data = file.read((offset + PAGE_OF_TEXT + 2) * _BYTES_IN_A_CHARACTER)
    return None if b"\0" in data[:PAGE_OF_TEXT] else data.decode("utf-8-sig", errors="replace")


def _scaled(file: IO[bytes], name: str) -> ImageBlock | None:
    file.seek(0)
    try:
        return ImageBlock(run_decoder("scale", file.read()), "image/webp")
    except (DecodingError, OSError) as error:
        logger.warning("The file %r cannot be shown as an image. %s", name, error)
        return None
