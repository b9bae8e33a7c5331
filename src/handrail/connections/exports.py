"""The view behind an export's link.

A link is no secret, since it stays in a conversation that others may read or steer. It serves only the user who made
it: logged in with a browser, or sending the same token. The file is made then, with the rights that they have then,
unless a job has made it already. That one is served only while they may still see what is in it.
"""

import uuid
from collections.abc import AsyncIterator
from http import HTTPStatus
from typing import IO, Any

from asgiref.sync import sync_to_async
from django.contrib.auth import SESSION_KEY
from django.core.handlers.asgi import ASGIRequest
from django.http import FileResponse, HttpRequest, HttpResponseBase
from django.shortcuts import render
from django.utils import timezone
from django.utils.translation import gettext, gettext_noop
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET

from handrail import tokens
from handrail.connections.listing import find, is_listed_kind
from handrail.entities.catalogue.exporting import StoredExport, entity_export, locks_of, open_export, stored_file
from handrail.entities.display.export_files import WRITERS
from handrail.entities.policies.admin_guards import page_of
from handrail.entities.policies.exposures import exposures
from handrail.entities.policies.lookups import access_by_type
from handrail.entities.query.export_rights import is_still_visible
from handrail.entities.query.exports import export_file
from handrail.entities.writes.origins import caller_from
from handrail.mcp.auth import bearer
from handrail.mcp.oauth.addresses import login_url, to_login
from handrail.mcp.server import servers
from handrail.tools import AccessError, Caller, Context, Tool
from handrail.tools.middleware import inside_middleware
from handrail.tools.pipeline import categorise

_UNKNOWN = gettext_noop("This link has expired, or it is someone else's. Ask your assistant for a new one.")
BLOCK_BYTES = 64 * 1024
_STATUS = {"access": HTTPStatus.FORBIDDEN, "input": HTTPStatus.CONFLICT, "runtime": HTTPStatus.INTERNAL_SERVER_ERROR}


@never_cache
@require_GET
def download_export(request: HttpRequest, key: uuid.UUID) -> HttpResponseBase:
    token = None
    if secret := bearer(request):
        try:
            token = tokens.verify(secret)
        except tokens.InvalidToken as error:
            return _refusal(request, HTTPStatus.FORBIDDEN, str(error))
    elif not _is_logged_in(request):
        message = gettext("Log in to this site, and then open the link again.")
        return to_login(request) if login_url() else _refusal(request, HTTPStatus.FORBIDDEN, message)
    user = token.user if token else request.user
    export = open_export(user, key)
    if export is None or export.query.type not in exposures or (token and token.connection != export.connection):
        return _refusal(request, HTTPStatus.NOT_FOUND, gettext(_UNKNOWN))
    if not _is_connected(export):
        message = gettext("The connection that made this link has ended, or may no longer export.")
        return _refusal(request, HTTPStatus.GONE, message)
    try:
        file = _file(request, user, export, by_login=token is None)
    except Exception as error:
        known = categorise(error, "The export")
        return _refusal(request, _STATUS[known.category], known.message)
    return _attachment(request, file, export)


def _is_logged_in(request: HttpRequest) -> bool:
    """Return whether a session has the user. Middleware may also name one for a credential with limits of its own."""
    user = getattr(request, "user", None)
    return bool(user and user.is_active and str(getattr(request, "session", {}).get(SESSION_KEY)) == str(user.pk))


def _is_connected(export: StoredExport) -> bool:
    """Return whether the token or grant that made the link could still make it. Other callers cannot be asked."""
    if not is_listed_kind(export.connection):
        return True
    if (connection := find(export.connection)) is None:
        return False
    return connection.token is None or connection.token.tools is None or export.tool in connection.token.tools


def _tool_of(export: StoredExport) -> Tool | None:
    """Return the tool that made the link as its server offers it now, unless it has gone or has other locks."""
    if not export.server:
        return entity_export
    tool = server.catalogue().get(export.tool) if (server := servers().get(export.server)) else None
    return tool if tool is not None and locks_of(tool) == export.locked else None


def _file(request: HttpRequest, user: Any, export: StoredExport, *, by_login: bool) -> IO[bytes]:
    """Make the file inside the site's middleware, with the address and session keys of the call that made the link."""

    def pages() -> list[str | None]:
        return [page_of(exposures[export.query.type])]

    def admit(caller: Caller) -> None:
        try:
            access_by_type(ctx := Context(caller), export.query.type).require("view")
        except AccessError:
            raise AccessError(" ".join([gettext("You may not see these rows."), *ctx.site_request.reasons])) from None

    def make(caller: Caller) -> IO[bytes]:
        if (tool := _tool_of(export)) is None:
            raise AccessError(gettext("An administrator has changed what may be exported. Ask for a new link."))
        if refusal := tool.refusal(Context(caller)):
            raise AccessError(refusal)
        if not export.parts:
            return export_file(caller, export.query)
        admit(caller)
        with stored_file(user, export.record) as record:
            if not is_still_visible(record, caller, export.query.type, export.query.fields):
                raise AccessError(gettext("You may no longer see all that is in this file. Ask for a new link."))
        return stored_file(user, export.parts)

    if by_login:
        # The connection may have passed a second factor, or come from an allowed address, where this browser has not.
        inside_middleware(Caller(user=user, request=request), admit, pages)
    return inside_middleware(caller_from(export.origin, user, export.invoker, request), make, pages)


def _attachment(request: HttpRequest, file: IO[bytes], export: StoredExport) -> FileResponse:
    query = export.query
    name = f"{query.type.replace('.', '-')}-{timezone.now():%Y-%m-%d}.{query.format}"
    response = FileResponse(file, as_attachment=True, filename=name, content_type=WRITERS[query.format].content_type)
    response.block_size = BLOCK_BYTES

    async def blocks() -> AsyncIterator[bytes]:
        while block := await sync_to_async(file.read)(BLOCK_BYTES):
            yield block

    if isinstance(request, ASGIRequest):
        response.streaming_content = blocks()  # Under ASGI, Django would first read all of a file into memory.
    return response


def _refusal(request: HttpRequest, status: HTTPStatus, message: str) -> HttpResponseBase:
    return render(request, "handrail/connections/no_export.html", {"message": message}, status=status)
