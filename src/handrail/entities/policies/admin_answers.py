"""Telling what the admin's answer to an action means, and filling in the forms that it asks with."""

import copy
import json
import mimetypes
from collections.abc import Iterable, Mapping
from email.message import Message
from http import HTTPStatus
from typing import Any
from urllib.parse import unquote, urljoin, urlsplit

from django.core.exceptions import PermissionDenied
from django.core.files.base import ContentFile
from django.http import Http404, HttpResponseBase, HttpResponseForbidden, HttpResponseNotFound, QueryDict
from django.utils.datastructures import MultiValueDict

from handrail.conf import setting
from handrail.entities.fields.form_data import Submission
from handrail.entities.policies.admin_requests import AdminRequest, absolute
from handrail.entities.policies.admin_urls import resolved
from handrail.entities.policies.admin_views import Refused, Visit
from handrail.entities.policies.base import ActionResult
from handrail.entities.policies.html_forms import Element, HtmlForm, parse
from handrail.tools import Context, InputError, Problem, ToolError
from handrail.tools.wording import quoted

MOST_FORMS = 5
QUOTED_LENGTH = 500
_DJANGOS_PAGES = ("changelist", "add", "change", "delete", "history")


class Dialogue:
    """The requests that one action takes: the first, which is a ``Visit``, and one for each form that it asks with.

    ``inputs`` is ``None`` until the caller has answered. Use it inside ``visit.urls()``.
    """

    def __init__(self, visit: Visit, name: str, inputs: Mapping[str, Any] | None) -> None:
        self.visit, self.name, self.inputs = visit, name, inputs
        self.messages = visit.request.messages
        self.address = visit.request.path
        """Where the latest request went."""
        self.unused = {*(inputs or ())}
        visit.request.META["HTTP_REFERER"] = self.address  # Actions often redirect there.

    def fill(self, form: HtmlForm) -> Submission:
        self.unused -= form.inputs.keys()
        return form.filled(self.inputs or {})

    def send(self, address: str, submission: Submission | None = None) -> HttpResponseBase:
        """Request one of the admin's URLs: a GET, or with a submission a POST."""
        match, parts = resolved(address), urlsplit(address)
        assert match is not None
        request = copy.copy(self.visit.request)
        request.META = request.META | {"QUERY_STRING": parts.query}
        request.method, request.resolver_match = "POST" if submission else "GET", match
        request.path = request.path_info = unquote(parts.path)
        submission = submission or Submission(QueryDict(), MultiValueDict())
        request.GET, request.POST, request.FILES = QueryDict(parts.query), submission.data, submission.files
        self.address = address
        try:
            response: HttpResponseBase = match.func(request, *match.args, **match.kwargs)
        except PermissionDenied:
            return HttpResponseForbidden()
        except Http404:
            return HttpResponseNotFound()
        return response

    def answer_forms(self, response: HttpResponseBase) -> HttpResponseBase:
        """Return the first response that is no form. Fail, with what it asks, at one that ``inputs`` do not answer."""
        posted: list[set[str]] = []
        while form := self._form_in(response):
            names = {entry.name for entry in form.questions}
            is_answered = self.inputs is not None and (not names or not self.unused.isdisjoint(form.inputs))
            if not is_answered or names in posted or len(posted) == MOST_FORMS:
                raise self.asking(form, [*form.errors, *self.messages] if names in posted else ())
            posted.append(names)
            response = self.send(urljoin(self.address, form.element.get("action")), self.fill(form))
        return response

    def _form_in(self, response: HttpResponseBase) -> HtmlForm | None:
        if response.status_code != HTTPStatus.OK or not _is_page(response):
            return None
        page, is_change_page = page_of(response), "adminform" in (getattr(response, "context_data", None) or ())
        for form in page.find("form"):
            # Any other form would be a way around the tools: to log out, or to edit a row unchecked.
            target = urljoin(self.address, form.get("action"))
            is_own = urlsplit(target).path == urlsplit(self.address).path or is_added_view(self.visit, target)
            is_djangos = form.get("id") == "changelist-form" or (is_change_page and form.get("id").endswith("_form"))
            if form.get("method").lower() == "post" and is_own and not is_djangos and not urlsplit(target).netloc:
                return HtmlForm(form, page)
        return None

    def asking(self, form: HtmlForm, errors: Iterable[str] = ()) -> InputError:
        """Return the error that tells the caller what a form takes."""
        inputs, said = [entry.describe() for entry in form.questions], " ".join(errors)[:QUOTED_LENGTH]
        if said:
            start = f"The form of the action {self.name} was not accepted: {said}"
        else:
            text = "" if inputs else form.element.text[:QUOTED_LENGTH]
            start = f"The action {self.name} asks {'for input' if inputs else 'for confirmation'}. {text}".strip()
        how = "Repeat the call with inputs: {}."
        if inputs:
            how = (
                f"Repeat the call with inputs, an object with one or more of: {json.dumps(inputs, ensure_ascii=False)}"
            )
        return InputError(problems=[Problem(("inputs",), f"{start} {how}", {"inputs": inputs})])

    def result(self, response: HttpResponseBase, *, wrote: bool) -> ActionResult:
        """Return what the last response means, or fail. The caller then rolls back."""
        ctx, messages, said = self.visit.ctx, self.messages, " ".join(self.messages)
        again = "Running it again repeats whatever it does, such as sending mail."
        again += f" Its page is {link(ctx, self.visit.address)}" if self.visit.address else ""
        if response.status_code >= HTTPStatus.BAD_REQUEST:
            raise (Refused if response.status_code == HTTPStatus.FORBIDDEN else ToolError)(
                f"The action {self.name} has run, and answered with the error {response.status_code}. Its changes to "
                f"the database were rolled back. {said}{' ' * bool(said)}{again}"
            )
        if messages.has_error and not messages.has_success and not wrote:
            raise InputError(f"The action {self.name} failed: {said}")
        if self.unused:
            raise InputError(
                f"The action {self.name} has run without asking for {', '.join(map(quoted, sorted(self.unused)))}, so "
                "its changes to the database were rolled back. Leave that out.",
                path="inputs",
            )
        if is_redirect(response):
            place = urljoin(self.address, response.get("Location", ""))
            leads_back = urlsplit(place).path in (self.visit.request.path, _list_address(self.visit))
            return ActionResult([*messages] if leads_back else [*messages, f"It leads on to {link(ctx, place)}"])
        if not _is_page(response):
            return ActionResult([*messages], _file_in(response, self.name))
        answer = f"The action {self.name} has run, and answered with a page that no tool can show."
        if not wrote:
            # To report success would have a confirmation page pass for the work that it asks about.
            raise ToolError(f"{answer} It wrote no row, so the page may be asking a person to confirm. {again}")
        return ActionResult([*messages, f"{answer} What it wrote is kept. {again}"])


def _list_address(visit: Visit) -> str:
    return AdminRequest(visit.ctx, visit.admin, "changelist").path


def is_added_view(visit: Visit, address: str) -> bool:
    """Whether an address is that of a view which the site has added to this model's admin."""
    match, options = resolved(address), visit.admin.opts
    if match is None or not address.startswith(_list_address(visit)) or match.route.endswith("<path:object_id>/"):
        return False
    return match.url_name not in [f"{options.app_label}_{options.model_name}_{page}" for page in _DJANGOS_PAGES]


def is_redirect(response: HttpResponseBase) -> bool:
    return HTTPStatus.MULTIPLE_CHOICES <= response.status_code < HTTPStatus.BAD_REQUEST


def _is_page(response: HttpResponseBase) -> bool:
    return response.get("Content-Type", "").startswith("text/html") and not response.has_header("Content-Disposition")


def _content(response: Any) -> bytes:
    if hasattr(response, "render"):
        response = response.render()
    content, limit = bytearray(), setting("MAX_STORED_BYTES")
    for chunk in response:
        content += chunk
        if len(content) > limit:
            raise InputError(f"The action's answer has over {limit} bytes (MAX_STORED_BYTES). Choose fewer rows.")
    return bytes(content)


def page_of(response: HttpResponseBase) -> Element:
    """Render a response, if it is not yet rendered, and return its HTML."""
    return parse(_content(response).decode(response.charset, "replace"))


def _file_in(response: HttpResponseBase, action: str) -> "ContentFile[bytes]":
    headers = Message()
    headers["Content-Disposition"] = response.get("Content-Disposition", "")
    extension = mimetypes.guess_extension(response.get("Content-Type", "").partition(";")[0]) or ""
    try:
        return ContentFile(_content(response), headers.get_filename() or action + extension)
    finally:
        # Closing the response would also end the request, and with it the database connection.
        if file := getattr(response, "file_to_stream", None):
            file.close()


def has_written(written: Mapping[tuple[str, str], int]) -> bool:
    """Whether the statements that ``counting_writes`` has seen changed a row."""
    return any(count or verb == "INSERT" for (verb, _), count in written.items())


def link(ctx: Context, place: str) -> str:
    return place if urlsplit(place).netloc else absolute(ctx, place) or place
