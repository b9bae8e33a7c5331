"""A visit is one request to a view of Wagtail's admin. Its answer is never rendered."""

from collections.abc import Callable, Mapping
from html import unescape
from http import HTTPStatus
from typing import Any

from django.contrib.messages import ERROR, WARNING
from django.core.exceptions import PermissionDenied
from django.http import Http404, HttpRequest, QueryDict
from django.urls import get_script_prefix, resolve
from django.utils.datastructures import MultiValueDict
from django.utils.html import strip_tags
from wagtail import hooks
from wagtail.log_actions import LogContext

from handrail import AccessError, Context, InputError

QUOTED_ANSWER = 300


def plain(html: object) -> str:
    """Return a message without its markup and its buttons."""
    return " ".join(unescape(strip_tags(str(html).partition('<span class="buttons">')[0])).split())


class Messages(list[tuple[int, str]]):
    """Stands in for the messages framework, and keeps each message's level and text."""

    def add(self, level: int, message: object, extra_tags: str = "") -> None:
        self.append((level, plain(message)))

    def at_least(self, level: int) -> list[str]:
        return [text for own, text in self if own >= level]


class WagtailRequest(HttpRequest):
    """This user's request for one address. What the site's middleware put on the call's request shows through."""

    def __init__(self, ctx: Context, path: str, data: Mapping[str, Any] | None = None, files: Any = None) -> None:
        self._call, self._messages = ctx.site_request, Messages()
        self.user = ctx.user
        self.method = "GET" if data is None else "POST"
        self.path, self.path_info = path, "/" + path.removeprefix(get_script_prefix())
        self.resolver_match = resolve(self.path_info)
        self.META = {**self._call.META, "QUERY_STRING": "", "HTTP_ACCEPT": "text/html"}
        self.META.pop("HTTP_X_REQUESTED_WITH", None)
        self.COOKIES = {}
        self.GET = QueryDict(mutable=True)  # type: ignore[assignment]
        self.POST = data if isinstance(data, QueryDict) else _form_data(data or {})  # type: ignore[assignment]
        self.FILES = files or MultiValueDict()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._call, name)

    def _get_scheme(self) -> str:
        return self._call.scheme or "http"

    def get_host(self) -> str:
        return self._call.get_host()

    @property
    def messages(self) -> Messages:
        return self._messages

    def run(self, view: Callable[..., Any] | None = None) -> Any:
        """Return the answer of the address's own view, or of ``view`` with the address's arguments."""
        match = self.resolver_match
        assert match is not None
        try:
            with LogContext(user=self.user):
                return (view or match.func)(self, *match.args, **match.kwargs)
        except PermissionDenied as error:
            raise AccessError(f"Wagtail's admin does not let you do this. {error}".strip()) from None
        except Http404:
            raise AccessError("Wagtail's admin has no such page for you.") from None

    def answer_of_hooks(self, name: str, *args: Any) -> Any:
        """Call the site's hooks of this name until one answers in the view's place, and return that answer."""
        answers = (hook(self, *args) for hook in hooks.get_hooks(name))
        return next((answer for answer in answers if hasattr(answer, "status_code")), None)

    def run_hooks(self, name: str, *args: Any) -> None:
        """Call the hooks that come before a view's work. One that answers has refused."""
        if (response := self.answer_of_hooks(name, *args)) is not None:
            raise self.refusal(response)

    def refusal(self, response: Any) -> AccessError | InputError:
        """Return the error for a view that did not do its work, in the site's own words where it gave any."""
        form = (getattr(response, "context_data", None) or {}).get("form")
        if form is not None and form.errors:
            return InputError(" ".join(plain(message) for messages in form.errors.values() for message in messages))
        said = self.messages.at_least(ERROR) or self.messages.at_least(WARNING) or self.messages.at_least(0)
        is_text = (
            not hasattr(response, "render") and response.status_code != HTTPStatus.FOUND and not response.streaming
        )
        if not said and is_text and len(response.content) <= QUOTED_ANSWER:
            said = [plain(response.content.decode(errors="replace"))]
        return AccessError(f"The site refused this. {' '.join(said)}".strip())


def _form_data(values: Mapping[str, Any]) -> QueryDict:
    data = QueryDict(mutable=True)
    for name, value in values.items():
        data.setlist(name, [str(item) for item in (value if isinstance(value, list) else [value])])
    return data


def with_mixin(view: Any, mixin: type) -> Callable[..., Any]:
    """Return a class-based view with the same options, whose class also derives from ``mixin``."""
    subclass: Any = type(view.view_class.__name__, (mixin, view.view_class), {})
    return subclass.as_view(**view.view_initkwargs)  # type: ignore[no-any-return]
