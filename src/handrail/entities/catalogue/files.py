"""The tool that gives a link to upload a file to."""

from django.urls import NoReverseMatch, reverse
from typing_extensions import TypedDict

from handrail.conf import setting
from handrail.entities.catalogue.summaries import WRITERS
from handrail.entities.links import absolute
from handrail.entities.upload_links import LINK_MINUTES, new_link
from handrail.tools import Context, ToolError, tool


class Link(TypedDict):
    url: str
    handle: str
    max_bytes: int
    minutes: int


@tool(permission=WRITERS, operation="write", destructive=False)
def file_upload_link(ctx: Context) -> Link:
    """Get a link that takes one file. A person opens it in a browser; a program runs `curl -T photo.jpg URL`.

    Once the file is there, pass the handle as a file field's value.
    """
    handle, token = new_link(ctx.user)
    try:
        url = absolute(ctx, reverse("handrail-upload", args=[token]))
    except NoReverseMatch:
        raise ToolError(
            "This site takes no uploads: it must add include('handrail.entities.urls') to its URLs."
        ) from None
    if url is None:
        raise ToolError('This site cannot make a link outside a web request: it must set HANDRAIL["SITE_URL"].')
    return Link(url=url, handle=handle, max_bytes=setting("MAX_UPLOAD_BYTES"), minutes=LINK_MINUTES)
