"""Files that an action has answered with. Each waits under a handle until its user downloads it in the admin."""

from datetime import timedelta
from typing import Any

from django.core.files import File
from django.core.files.base import ContentFile

from handrail.entities.policies.admin_requests import absolute
from handrail.entities.writes.proposals import admin_path
from handrail.handles.storage import PREFIX, Entry, HandleStorage, new_handle
from handrail.tools import Context, ToolError

HOURS = 24
DOWNLOAD_KIND, EXPORT_KIND, EXPORT_PART_KIND = "download", "export", "export part"
"""The kinds of handle that hold an action's file, an export's query, and a part of an export's file."""


def download_url(ctx: Context, file: "File[bytes]", label: str) -> str:
    """Store a file for the calling user, and return its address. ``label`` is the type whose action made it."""
    handle = new_handle()
    if (path := admin_path("handrail_edit_download", handle.removeprefix(PREFIX), label)) is None:
        raise ToolError("The action answered with a file, but the site's URLs have no admin page to download it from.")
    name = "".join(filter(str.isprintable, file.name or "download"))
    HandleStorage(ctx.user).add(
        {handle: Entry(DOWNLOAD_KIND, name.encode() + b"\n" + file.read())}, timedelta(hours=HOURS)
    )
    return absolute(ctx, path) or path


def open_download(user: Any, key: object) -> "ContentFile[bytes] | None":
    """Return the file that an address names, unless it has expired or is someone else's."""
    entry = HandleStorage(user).read([handle := f"{PREFIX}{key}"]).get(handle)
    if entry is None or entry.kind != DOWNLOAD_KIND:
        return None
    name, _, content = entry.data.partition(b"\n")
    return ContentFile(content, name.decode())
