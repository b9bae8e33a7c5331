"""The request that a ``ModelAdmin`` is asked with."""

import copy
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any
from urllib.parse import SplitResult, urlencode, urljoin, urlsplit

from django.conf import settings
from django.contrib.admin import ModelAdmin
from django.contrib.admin.utils import quote
from django.contrib.messages import ERROR, INFO, SUCCESS, WARNING
from django.db.models import Model, QuerySet
from django.http import HttpRequest, QueryDict
from django.urls import NoReverseMatch, ResolverMatch, get_script_prefix, reverse
from django.utils.datastructures import MultiValueDict

from handrail.conf import setting
from handrail.entities.fields.form_data import Submission
from handrail.entities.policies.admin_confirmations import is_confirmation
from handrail.entities.policies.routing import routed
from handrail.tools import Context, ToolError
from handrail.tools.sessions import Session

MOST_NOTICES = 5
NOTICE_LENGTH = 500


class Messages(list[str]):
    """Stands in for the messages framework, and keeps what ``message_user`` says."""

    has_error = False
    has_success = False
    """Whether any message is neither an error nor a warning."""

    def add(self, level: int, message: object, extra_tags: str = "") -> None:
        if level == SUCCESS and is_confirmation(str(message)):
            return
        if message and level >= getattr(self, "level", getattr(settings, "MESSAGE_LEVEL", INFO)):
            self.append(str(message))
            self.has_error |= level >= ERROR
            self.has_success |= level < WARNING


class AdminRequest(HttpRequest):
    """This user's visit to one admin page: ``changelist``, ``add`` or ``change``.

    What the site's middleware put on the call's request, such as a tenant, shows through, and so does the caller's
    session. The query string, the body and the cookies do not: they belong to the call.
    """

    def __init__(self, ctx: Context, admin: "ModelAdmin[Any]", page: str, row: Model | None = None) -> None:
        self._real, self._admin, self._page = ctx.request, admin, page
        self._ctx, self._call = ctx, ctx.site_request
        self._object_id = None if row is None else quote(str(row.pk))
        self.user = ctx.user
        self.COOKIES = {}
        self.FILES = MultiValueDict()
        self._messages = Messages()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._call, name)

    def posting(self, submission: Submission | None = None) -> "AdminRequest":
        """Return a copy of this request as a POST of ``submission``."""
        request = copy.copy(self)
        request.method, request._messages = "POST", Messages()
        if submission is not None:
            # A browser says which page it posts from, and sites redirect back there.
            request.META = {**self.META, "HTTP_REFERER": request.path}
            request.POST, request.FILES = submission.data, submission.files
        return request

    def routed(self, rows: QuerySet[Any]) -> QuerySet[Any]:
        """Return a queryset on the database that this request's call reads."""
        return routed(self._ctx, rows) if settings.DATABASE_ROUTERS else rows

    def ask(self, query: Mapping[str, str]) -> None:
        """Give the request a query string."""
        self.META = self.META | {"QUERY_STRING": urlencode(query)}
        self.GET = QueryDict(self.META["QUERY_STRING"])

    @cached_property
    def both_ways(self) -> "tuple[AdminRequest, AdminRequest]":
        """This request as a GET and as a POST. Some sites make an admin read-only by refusing the second."""
        return self, self.posting()

    @property
    def has_told_its_page(self) -> bool:
        """Whether any code has asked which page this is."""
        return "resolver_match" in vars(self)

    @property
    def has_told_its_method(self) -> bool:
        """Whether any code has asked this GET whether it is a POST."""
        return "method" in vars(self) or "POST" in vars(self)

    @property
    def view_arguments(self) -> dict[str, str]:
        """What Django's URL for this page passes to its view."""
        return {} if self._object_id is None else {"object_id": self._object_id}

    def _get_scheme(self) -> str:
        return (self._real.scheme if self._real else self._origin.scheme) or "http"

    def get_host(self) -> str:
        if self._real is not None:
            return self._real.get_host()
        if not self._origin.netloc:
            raise ToolError('The admin needs its address outside a web request: it must set HANDRAIL["SITE_URL"].')
        return self._origin.netloc

    @property
    def messages(self) -> Messages:
        return self._messages

    @cached_property
    def _origin(self) -> SplitResult:
        return urlsplit(setting("SITE_URL") or "")

    @cached_property
    def META(self) -> dict[str, Any]:  # type: ignore[override]  # noqa: N802 - Django's name
        return {"SCRIPT_NAME": get_script_prefix().rstrip("/"), **self._call.META, "QUERY_STRING": ""}

    @cached_property
    def method(self) -> str:  # type: ignore[override]
        return "GET"

    @cached_property
    def GET(self) -> QueryDict:  # type: ignore[override]  # noqa: N802 - Django's name
        return QueryDict()

    @cached_property
    def POST(self) -> QueryDict:  # type: ignore[override]  # noqa: N802 - Django's name
        return QueryDict()

    @cached_property
    def session(self) -> Session:  # type: ignore[override]
        return self._call.session

    @cached_property
    def resolver_match(self) -> ResolverMatch:  # type: ignore[override]
        options = self._admin.opts
        return ResolverMatch(
            getattr(self._admin, f"{self._page}_view"),
            args=(),
            kwargs=self.view_arguments,
            url_name=f"{options.app_label}_{options.model_name}_{self._page}",
            app_names=["admin"],
            namespaces=[self._admin.admin_site.name],
        )

    @cached_property
    def path(self) -> str:  # type: ignore[override]
        try:
            return reverse(self.resolver_match.view_name, kwargs=self.resolver_match.kwargs)
        except NoReverseMatch:
            return ""

    @cached_property
    def path_info(self) -> str:  # type: ignore[override]
        return self.path


def routed_copy(model_admin: "ModelAdmin[Any]", request: AdminRequest) -> "ModelAdmin[Any]":
    """Return a copy of an admin that finds rows and inline rows on the database that the request's call reads.

    The site's router may choose a replica that is behind, and a save would write that replica's values back.
    """
    twin: Any = copy.copy(model_admin)
    if settings.DATABASE_ROUTERS:
        get_rows, get_options = twin.get_queryset, twin.get_formset_kwargs
        twin.get_queryset = lambda *args, **kwargs: request.routed(get_rows(*args, **kwargs))
        twin.get_formset_kwargs = lambda *args, **kwargs: routed_options(request, get_options(*args, **kwargs))
    return twin  # type: ignore[no-any-return]


def routed_options(request: AdminRequest, options: dict[str, Any]) -> dict[str, Any]:
    """Return a formset's arguments, with its rows on the database that the request's call reads."""
    rows = options.get("queryset")
    return options | {"queryset": request.routed(rows)} if isinstance(rows, QuerySet) else options


def _waiting(ctx: Context) -> list[str]:
    return ctx.work.once(_waiting, list)


def tell(ctx: Context, messages: Iterable[str]) -> None:
    waiting = _waiting(ctx)
    for message in messages:
        if (text := message[:NOTICE_LENGTH]) not in waiting and len(waiting) < MOST_NOTICES:
            waiting.append(text)
            ctx.work.on_rollback(waiting.clear)


def take_notices(ctx: Context) -> list[str]:
    """The notices that no reply has carried yet."""
    waiting = _waiting(ctx)
    taken, waiting[:] = list(waiting), []
    return taken


def absolute(ctx: Context, path: str) -> str | None:
    """``path`` at the request's origin, or else at ``SITE_URL``. ``None`` where there is neither."""
    if ctx.request is not None:
        return ctx.request.build_absolute_uri(path)
    origin: str | None = setting("SITE_URL")
    return urljoin(origin, path) if origin else None
