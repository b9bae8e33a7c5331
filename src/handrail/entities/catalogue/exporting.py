"""The tool that gives a link to an export, and what it stores for the view behind that link."""

import json
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from importlib.util import find_spec
from tempfile import TemporaryFile
from typing import IO, Annotated, Any, ClassVar
from uuid import UUID

from django.http import HttpRequest, HttpResponseBase
from pydantic_core import to_json
from typing_extensions import TypedDict

from handrail.conf import setting
from handrail.entities.catalogue.choosing import SameFilters
from handrail.entities.catalogue.common import Type
from handrail.entities.catalogue.files import link_to
from handrail.entities.catalogue.finding import Search
from handrail.entities.display.export_files import Format
from handrail.entities.fields.rows import reference_to
from handrail.entities.policies.lookups import access_by_type, to_any_type
from handrail.entities.query.exports import ExportQuery, count_of, export_file
from handrail.entities.writes.downloads import EXPORT_KIND, EXPORT_PART_KIND, HOURS
from handrail.entities.writes.origins import origin_of
from handrail.handles.storage import PREFIX, Entry, HandleStorage, new_handle
from handrail.handles.store import cipher
from handrail.tools import Context, InputError, Result, tool
from handrail.tools.schema.late_field import Field

PART_BYTES = 1024 * 1024
ROWS_PER_WRITE = 20
"""So many rows are exported in about the time that one takes to save."""


@dataclass(frozen=True, slots=True)
class StoredExport:
    """What a link stands for: a query, and the call that asked for it."""

    query: ExportQuery
    tool: str
    invoker: str
    connection: str
    origin: dict[str, Any] | None
    server: str = ""
    """The server that offered the tool, whose rules may change while the link lasts."""
    locked: str = ""
    """The tool's locked inputs at the time, as ``locks_of`` gives them."""
    parts: Sequence[str] = ()
    """The handles of the file, if it would take too long to make at the download. They are encrypted."""
    record: Sequence[str] = ()
    """The handles of the record of that file's rows and columns."""

    serve: ClassVar[Callable[[HttpRequest, UUID], HttpResponseBase]]
    """The view behind a link. It knows about tokens and logins, so the app's ``ready()`` sets it."""


class Exported(TypedDict):
    url: str
    count: int


@tool(permission=to_any_type("view"), operation="read", background="when_long")
def entity_export(
    ctx: Context,
    type: Type,
    search: Search = "",
    filters: SameFilters = None,
    order: list[str] | None = None,
    fields: list[str] | None = None,
    limit: Annotated[int | None, Field(ge=0, description="Every match by default.")] = None,
    format: Format = "csv",
) -> Result[Exported]:
    """Get a link for the user to download the rows that entity_list would find, with whole values."""
    if format == "xlsx" and find_spec("openpyxl") is None:
        raise InputError("This site has not installed django-handrail[sheets]. Use csv.", path="format")
    assert ctx.tool is not None
    label = access_by_type(ctx, type).type
    query = ExportQuery(label, search, filters or {}, order or [], fields or [], limit or None, format)
    count, handle = count_of(ctx, query), new_handle()
    url = link_to(ctx, "handrail-export", handle.removeprefix(PREFIX), "makes no exports")
    if is_long := count > setting("JOB_ROWS") * ROWS_PER_WRITE:
        ctx.become_job()
    # Steps may be rolled back, and their rows with them.
    files = _make_now(ctx, query) if is_long and ctx.client.has_time and ctx.parent is None else ()
    caller, name, locked = ctx.caller, ctx.tool.name, locks_of(ctx.tool)
    # A tool of the site's may call this one on a server that does not offer it.
    server = caller.server if caller.tools.get(name) is ctx.tool else ""
    export = StoredExport(query, name, ctx.invoker.id, caller.connection, origin_of(ctx), server, locked, *files)
    HandleStorage(ctx.user).add(
        {handle: Entry(EXPORT_KIND, to_json(export, fallback=reference_to))}, timedelta(hours=HOURS)
    )
    message = f"Give the user the url. It works for {HOURS} hours, and only for them, once they have logged in."
    return Result(Exported(url=url, count=count), message=message)


def _make_now(ctx: Context, query: ExportQuery) -> tuple[list[str], list[str]]:
    """Make and store the file, and return the ``parts`` and the ``record`` of its ``StoredExport``."""
    with TemporaryFile() as record, export_file(ctx.caller, query, record) as file:
        record.seek(0)
        return _store_file(ctx, file), _store_file(ctx, record)


def _store_file(ctx: Context, file: IO[bytes]) -> list[str]:
    parts = []
    with ctx.work.atomic():
        while part := file.read(PART_BYTES):
            parts.append(handle := new_handle())
            entry = Entry(EXPORT_PART_KIND, cipher().encrypt(zlib.compress(part)))
            HandleStorage(ctx.user).add({handle: entry}, timedelta(hours=HOURS))
    return parts


def stored_file(user: Any, parts: Sequence[str]) -> IO[bytes]:
    """Return a temporary file with what a job has stored under these handles."""
    file = TemporaryFile()  # noqa: SIM115 - the response closes it
    for handle in parts:
        if (entry := HandleStorage(user).read([handle]).get(handle)) is None:
            file.close()
            raise InputError("This export has expired. Ask for a new one.")
        file.write(zlib.decompress(cipher().decrypt(entry.data)))
    file.seek(0)
    return file


def locks_of(tool: Any) -> str:
    """Return a tool's locked inputs as text to compare."""
    return to_json(dict(tool.locked), fallback=str).decode()


def download(request: HttpRequest, key: UUID) -> HttpResponseBase:
    return StoredExport.serve(request, key)


def open_export(user: Any, key: object) -> StoredExport | None:
    """Return the export that a link names, unless it has expired or is someone else's."""
    entry = HandleStorage(user).read([handle := f"{PREFIX}{key}"]).get(handle)
    if entry is None or entry.kind != EXPORT_KIND:
        return None
    stored = json.loads(entry.data)
    return StoredExport(**stored | {"query": ExportQuery(**stored["query"])})
