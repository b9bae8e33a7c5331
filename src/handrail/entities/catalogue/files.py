"""An upload link takes one file. A tool gives the link, and a view receives the file."""

import mimetypes
from email.message import Message
from http import HTTPStatus

from django.contrib.auth import get_user_model
from django.core import signing
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import render
from django.template.defaultfilters import filesizeformat
from django.urls import NoReverseMatch, reverse
from django.utils.translation import gettext as _
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods
from typing_extensions import TypedDict

from handrail.conf import setting
from handrail.db.transactions import UnitOfWork
from handrail.entities.catalogue.common import WRITERS
from handrail.entities.drafts.uploads import AWAITED, UNREADABLE, UPLOAD, TooLarge, check_size, upload_entry
from handrail.entities.forms.images import is_unreadable_image
from handrail.entities.policies.admin_requests import absolute
from handrail.handles.storage import Entry, HandleStorage, new_handle
from handrail.tools import Context, InputError, ToolError, tool

LINK_MINUTES = 60
_SALT = "handrail.upload"
_FORM = "multipart/form-data"
_FORM_OVERHEAD = 4096
_STILL_OPEN = (AWAITED, UNREADABLE)


def _target(token: str) -> tuple[HandleStorage, str, Entry] | None:
    """Return the handle that a link fills, with what it holds, unless the link has expired."""
    try:
        user_id, handle = signing.loads(token, salt=_SALT, max_age=LINK_MINUTES * 60)
    except signing.BadSignature:
        return None
    user = get_user_model()._default_manager.filter(pk=user_id).first()
    if user is None or not user.is_active:
        return None
    entry = HandleStorage(user).read([handle]).get(handle)
    return (HandleStorage(user), handle, entry) if entry and entry.kind in (*_STILL_OPEN, UPLOAD) else None


@never_cache
@require_http_methods(["GET", "HEAD", "POST", "PUT"])
def upload(request: HttpRequest, token: str, name: str = "") -> HttpResponse:
    gone = _("This link has been used or has expired. Ask for a new one.")
    if (target := _target(token)) is None:
        return _answer(request, HTTPStatus.GONE, gone)
    storage, handle, held = target
    is_open = held.kind in _STILL_OPEN
    if request.method in ("GET", "HEAD"):
        return _answer(request, HTTPStatus.OK, "", form=True) if is_open else _answer(request, HTTPStatus.GONE, gone)
    try:
        entry = _received(request, name, examine=is_open)
        with UnitOfWork().atomic():
            # The same file again, as after a double click or a lost reply, has arrived all the same.
            arrived = storage.replace({handle: entry}, kinds=_STILL_OPEN) or storage.read([handle]) == {handle: entry}
    except InputError as error:
        return _refusal(request, error) if is_open else _answer(request, HTTPStatus.GONE, gone)
    if not arrived:
        return _answer(request, HTTPStatus.GONE, gone)
    if entry.kind == UNREADABLE:
        message = _(
            "This file has arrived, but it cannot be read as an image: it is damaged, has too many pixels, or is of "
            "a kind that this site does not know. If it is to be used as an image, send a JPEG or a PNG in its place."
        )
        return _answer(request, HTTPStatus.UNPROCESSABLE_ENTITY, message, form=True)
    return _answer(request, HTTPStatus.CREATED, _("The file has arrived. Go back to the conversation and say so."))


def _received(request: HttpRequest, name: str, *, examine: bool) -> Entry:
    name, content = _posted(request) if request.method == "POST" else _put(request, name)
    if not content:
        raise InputError(_("The file is empty. Choose another."))
    entry = upload_entry(name, content)
    # It is kept all the same, since the link does not know whether its field takes only images.
    return entry._replace(kind=UNREADABLE) if examine and is_unreadable_image(name, content) else entry


def _refusal(request: HttpRequest, error: InputError) -> HttpResponse:
    if not isinstance(error, TooLarge):
        return _answer(request, HTTPStatus.BAD_REQUEST, error.message, form=True)
    in_words = _("This file is too large. Choose one of up to %s.") % filesizeformat(setting("MAX_UPLOAD_BYTES"))
    message = error.message if request.method == "PUT" else in_words
    return _answer(request, HTTPStatus.REQUEST_ENTITY_TOO_LARGE, message, form=True)


def _declared_size(request: HttpRequest) -> int | None:
    declared = str(request.META.get("CONTENT_LENGTH", ""))
    return int(declared) if declared.isdecimal() else None


def _posted(request: HttpRequest) -> tuple[str, bytes]:
    check_size((_declared_size(request) or 0) - _FORM_OVERHEAD)
    files = [file for _name, sent in request.FILES.lists() for file in sent] if request.content_type == _FORM else []
    if len(files) != 1:
        raise InputError("Send one file: from this form, or as the body of a PUT (curl -T FILE URL).")
    return files[0].name or "", files[0].read()


def _put(request: HttpRequest, name: str) -> tuple[str, bytes]:
    if request.content_type == _FORM:
        raise InputError("PUT takes the file itself as its body (curl -T FILE URL). Send a form with POST.")
    if (size := _declared_size(request)) is None:
        raise InputError("Send the file with its Content-Length.")
    check_size(size)
    # A connection that breaks reads as a shorter file.
    if len(content := request.read(size)) != size:
        raise InputError(f"Only {len(content)} of {size} bytes came. Send the file again.")
    headers = Message()
    headers["Content-Disposition"] = request.headers.get("Content-Disposition", "")
    unnamed = "upload" + (mimetypes.guess_extension(request.content_type or "") or "")
    return name or request.GET.get("name") or headers.get_filename() or unnamed, content


def _answer(request: HttpRequest, status: HTTPStatus, message: str, *, form: bool = False) -> HttpResponse:
    failed = status >= HTTPStatus.BAD_REQUEST
    if request.method == "PUT":
        return JsonResponse({"error": message} if failed else {"received": True}, status=status)
    context = {"message": message, "failed": failed, "form": form, "limit": setting("MAX_UPLOAD_BYTES")}
    response = render(request, "handrail/upload.html", context, status=status)
    response["Referrer-Policy"] = "no-referrer"
    return response


class Link(TypedDict):
    url: str
    handle: str
    max_bytes: int
    minutes: int


@tool(permission=WRITERS, operation="write", destructive=False)
def file_upload_link(ctx: Context) -> Link:
    """Get a link that takes one file. A person opens it in a browser; a program runs `curl -T photo.jpg URL`.

    Once the file is there, pass the handle as a file field's value, or to entity_import.
    """
    handle = new_handle()
    HandleStorage(ctx.user).add({handle: Entry(AWAITED, b"")})
    token = signing.dumps([str(ctx.user.pk), handle], salt=_SALT)
    url = link_to(ctx, "handrail-upload", token, "takes no uploads")
    return Link(url=url, handle=handle, max_bytes=setting("MAX_UPLOAD_BYTES"), minutes=LINK_MINUTES)


def link_to(ctx: Context, view: str, key: str, lack: str) -> str:
    """Return the whole address of one of the entities' own URLs. ``lack`` says what a site without them does not do."""
    try:
        url = absolute(ctx, reverse(view, args=[key]))
    except NoReverseMatch:
        raise ToolError(f"This site {lack}: it must add include('handrail.entities.urls') to its URLs.") from None
    if url is None:
        raise ToolError('This site cannot make a link outside a web request: it must set HANDRAIL["SITE_URL"].')
    return url
