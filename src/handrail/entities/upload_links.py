"""One-use upload links: a page for a person, and PUT for a program. The link itself is the credential."""

import mimetypes
from http import HTTPStatus
from typing import Any

from django.contrib.auth import get_user_model
from django.core import signing
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import render
from django.utils.http import parse_header_parameters
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods

from handrail.conf import setting
from handrail.entities.uploads import AWAITED, check_size, upload_entry
from handrail.handles.shelf import Entry, Shelf, new_handle
from handrail.tools import InputError
from handrail.tools.work import Work

LINK_MINUTES = 60
_SALT = "handrail.upload"
_FORM_OVERHEAD = 4096


def new_link(user: Any) -> tuple[str, str]:
    """A handle that awaits a file, and the token that lets anyone who has it send that file."""
    handle = new_handle()
    Shelf(user).add({handle: Entry(AWAITED, b"")})
    return handle, signing.dumps([str(user.pk), handle], salt=_SALT)


def _awaited(token: str) -> tuple[Shelf, str] | None:
    try:
        user_id, handle = signing.loads(token, salt=_SALT, max_age=LINK_MINUTES * 60)
    except signing.BadSignature:
        return None
    user = get_user_model()._default_manager.filter(pk=user_id).first()
    if user is None or not user.is_active:
        return None
    entry = Shelf(user).read([handle]).get(handle)
    return (Shelf(user), handle) if entry and entry.kind == AWAITED else None


@never_cache
@require_http_methods(["GET", "POST", "PUT"])
def upload(request: HttpRequest, token: str, name: str = "") -> HttpResponse:
    gone = "This link has been used or has expired. Ask for a new one."
    if (awaited := _awaited(token)) is None:
        return _answer(request, HTTPStatus.GONE, gone)
    if request.method == "GET":
        return _answer(request, HTTPStatus.OK, "", form=True)
    shelf, handle = awaited
    try:
        declared = request.META.get("CONTENT_LENGTH") or ""
        check_size(int(declared) - _FORM_OVERHEAD if declared.isdecimal() else 0)
        name, content = _posted(request) if request.method == "POST" else _put(request, name)
        if not content:
            raise InputError("No file came, or it is empty. Send one, with its Content-Length.")
        entry = upload_entry(name, content)
        with Work().atomic():
            stored = shelf.replace({handle: entry}, kinds=[AWAITED])
    except InputError as error:
        too_large = "MAX_" in error.message
        return _answer(request, HTTPStatus(413 if too_large else 400), error.message, form=True)
    if not stored:
        return _answer(request, HTTPStatus.GONE, gone)
    return _answer(request, HTTPStatus.CREATED, "The file has arrived. Go back to the conversation and say so.")


def _posted(request: HttpRequest) -> tuple[str, bytes]:
    file = request.FILES.get("file")
    return (file.name or "", file.read(setting("MAX_UPLOAD_BYTES") + 1)) if file else ("", b"")


def _put(request: HttpRequest, name: str) -> tuple[str, bytes]:
    disposition = parse_header_parameters(request.headers.get("Content-Disposition", ""))[1]
    unnamed = "upload" + (mimetypes.guess_extension(request.content_type or "") or "")
    name = name or request.GET.get("name") or disposition.get("filename") or unnamed
    return name, request.read(setting("MAX_UPLOAD_BYTES") + 1)


def _answer(request: HttpRequest, status: HTTPStatus, message: str, *, form: bool = False) -> HttpResponse:
    failed = status >= HTTPStatus.BAD_REQUEST
    if request.method == "PUT":
        return JsonResponse({"error": message} if failed else {"received": True}, status=status)
    context = {"message": message, "failed": failed, "form": form, "limit": setting("MAX_UPLOAD_BYTES")}
    response = render(request, "handrail/upload.html", context, status=status)
    response["Referrer-Policy"] = "no-referrer"
    return response
