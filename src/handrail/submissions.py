"""A form that is sent twice, as by a double click, takes effect once.

Django masks the CSRF token anew for each page, so the posted data tells a repeat from a second, deliberate use of the
same form. A browser shows the answer to its last request, so a repeat waits for the first answer and gets a copy.
"""

import json
import time
from base64 import b64decode, b64encode, urlsafe_b64encode
from collections.abc import Callable
from functools import wraps
from http import HTTPStatus
from typing import Any

from cryptography.fernet import Fernet
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.template.response import SimpleTemplateResponse
from django.utils.crypto import salted_hmac
from django.utils.html import conditional_escape
from django.utils.http import url_has_allowed_host_and_scheme
from django.utils.safestring import SafeString
from django.views.decorators.debug import sensitive_variables

from handrail.notes import Slot

REMEMBERED_SECONDS = 24 * 60 * 60
ANSWER_SECONDS = 60
"""For this long a repeat gets a copy of the answer. Later it is only told that the form was sent."""
WAIT_SECONDS = 20
"""This keeps inside gunicorn's default timeout."""
MAX_ANSWER_BYTES = 4 * 1024 * 1024
_POLL_SECONDS = 0.1


def once(view: Callable[..., Any]) -> Callable[..., Any]:
    """Run a view only for the first of several equal posts from one page. Put it inside the login and CSRF checks."""

    @wraps(view)
    def answer(request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        token = request.POST.get("csrfmiddlewaretoken")
        # A script may send the cookie's own value, which is the same every time.
        if not token or token in request.COOKIES.values():
            return view(request, *args, **kwargs)
        submission = _Submission(request)
        if not submission.is_first():
            return submission.repeat_answer()
        try:
            response = view(request, *args, **kwargs)
        except Exception:
            submission.keep_answer(None)
            raise
        if isinstance(response, SimpleTemplateResponse):
            response.add_post_render_callback(submission.keep_answer)
        else:
            submission.keep_answer(response)
        return response

    return answer


class _Submission:
    """This is one filled-in form. Its answer may hold a secret, so it is encrypted with a key made from the form."""

    @sensitive_variables()
    def __init__(self, request: HttpRequest) -> None:
        self.request = request
        sent = json.dumps([str(request.user.pk), request.get_full_path(), sorted(request.POST.lists())])
        key = salted_hmac("handrail.submission", sent, algorithm="sha256")
        self._cipher = Fernet(urlsafe_b64encode(key.digest()))
        self._state, self._answer = Slot("form", key.hexdigest()), Slot("form answer", key.hexdigest())

    def is_first(self) -> bool:
        return self._state.claim(REMEMBERED_SECONDS)

    @sensitive_variables()
    def keep_answer(self, response: Any) -> None:
        if isinstance(response, HttpResponse) and len(response.content) <= MAX_ANSWER_BYTES:
            answer = {
                "status": response.status_code,
                "headers": dict(response.headers),
                "content": b64encode(response.content).decode(),
                # A page has shown its messages. A redirect leaves them in a cookie, which the browser may never get.
                "messages": _waiting_messages(self.request) if response.has_header("Location") else [],
            }
            self._answer.write(self._cipher.encrypt(json.dumps(answer).encode()).decode(), ANSWER_SECONDS)
        self._state.fill("answered")

    @sensitive_variables()
    def repeat_answer(self) -> HttpResponse:
        deadline = time.monotonic() + WAIT_SECONDS
        while self._state.read() is None and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
        if (kept := self._answer.read()) is None:
            page = self.request.headers.get("Referer", "")
            context = {"page": page if url_has_allowed_host_and_scheme(page, self.request.get_host()) else ""}
            return render(self.request, "handrail/sent_already.html", context, status=HTTPStatus.CONFLICT)
        answer, waiting = json.loads(self._cipher.decrypt(kept)), _waiting_messages(self.request)
        for level, html, tags in answer["messages"]:
            if [level, html, tags] not in waiting:
                messages.add_message(self.request, level, SafeString(html), tags)
        return HttpResponse(b64decode(answer["content"]), status=answer["status"], headers=answer["headers"])


def _waiting_messages(request: HttpRequest) -> list[list[Any]]:
    """Return the messages that the next page will show, and leave them for it."""
    storage: Any = messages.get_messages(request)
    found = [[message.level, conditional_escape(message.message), message.extra_tags] for message in storage]
    if found:
        storage.used = False
    return found
