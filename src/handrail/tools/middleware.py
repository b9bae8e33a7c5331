"""This module runs a call inside the site's middleware, as the caller's user and with the caller's session.

Middleware may keep the tenant or the acting user on the thread, in a context variable or on the database connection. A
tool that ran without it could reach every tenant's rows.
"""

import copy
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cache, partial, wraps
from typing import Any, TypeVar

from asgiref.sync import async_to_sync, iscoroutinefunction, sync_to_async
from django.conf import settings
from django.core.exceptions import MiddlewareNotUsed, PermissionDenied, SuspiciousOperation
from django.core.signals import setting_changed
from django.db import DEFAULT_DB_ALIAS, connections, transaction
from django.dispatch import receiver
from django.http import Http404, HttpResponse
from django.urls import get_urlconf, set_urlconf
from django.utils.module_loading import import_string

from handrail.db.connections import on_own_thread
from handrail.exceptions import AccessError
from handrail.tools.context import Caller
from handrail.tools.requests import SiteRequest, share_additions

T = TypeVar("T")

# These serve a browser or the wire. A call has its user and its session already, and no page to cache or redirect to.
_LEFT_OUT = (
    *("django.middleware.", "django.contrib.auth.", "django.contrib.sessions.", "django.contrib.messages."),
    *("django.contrib.flatpages.", "django.contrib.redirects.", "django.contrib.admindocs."),
    *("whitenoise.", "corsheaders.", "debug_toolbar."),
)
_REFUSALS = {PermissionDenied: 403, Http404: 404, SuspiciousOperation: 400}


class Refused(AccessError):
    """The site's middleware has answered in place of the call. ``location`` is where it redirects to, if it does."""

    def __init__(self, request: SiteRequest, status: int, location: str | None = None) -> None:
        answer = f"redirects to {location}" if location else f"answers with status {status}"
        super().__init__(
            f"The site's middleware does not let this user reach {request.path}: it {answer}. If that asks for a "
            "second factor or a choice, complete it in the browser, then make a new token there or connect again."
        )
        self.location = location


def inside_middleware(
    caller: Caller,
    step: Callable[[Caller], T],
    pages: Callable[[], Sequence[str | None]] = lambda: [None],
    *,
    writes: bool = False,
    is_view: bool = False,
) -> T:
    """Run ``step`` as the view of a request from the caller, and give it the caller with that request.

    The request is for the first of ``pages`` that the middleware lets through. Each is an admin page's URL name, or
    ``None`` for the caller's own address. ``is_view`` says that the web request is served by nothing but this step.
    """
    if caller.site_request is not None or not caller.middleware or not has_middleware():
        return step(caller)
    # Django names the URLconf for as long as it serves a request.
    if is_view or get_urlconf() is None:
        return _first_admitted(caller, step, pages(), writes)
    if caller.request is None and caller.session is None:
        return step(caller)  # The middleware of the view that calls is in force, and knows more than the caller.
    # As it ends, middleware clears what it keeps on the thread, and the view that calls still needs that.
    return on_own_thread(lambda: _first_admitted(replace(caller, user=copy.copy(caller.user)), step, pages(), writes))


def _first_admitted(caller: Caller, step: Callable[[Caller], T], pages: Sequence[str | None], writes: bool) -> T:
    answers: dict[str, Exception | None] = {}
    entered = False

    def view(request: SiteRequest) -> T:
        nonlocal entered
        entered = True
        request.admin_answers, request.admin_page = answers, page
        if page is not None:
            answers[page] = None
            if not request.address_was_read:
                answers[page.partition(":")[0]] = None
        share_additions(request.user, caller.user)
        return step(replace(caller, request=caller.request and request, site_request=request))

    for page in pages:
        # A guard may refuse only what changes things, so an admin page gets the method that a browser would use.
        method = caller.request.method if caller.request and page is None else "POST" if writes else "GET"
        try:
            return _serve(SiteRequest(caller.user, caller.session, caller.request, method or "GET", page), view)
        except Refused as refusal:
            if entered or page is None or page == pages[-1]:
                raise
            answers[page] = refusal
    raise AssertionError("A call has at least one page.")


def refusal_of_page(
    request: SiteRequest, user: Any, page: str, look: Callable[[SiteRequest], None] | None = None
) -> Refused | None:
    """Return the middleware's refusal of an admin page, or ``None``, from the middle of a call or a view.

    ``look`` is run as that page's view. Its answer holds for that page alone.
    """

    def view(asking: SiteRequest) -> None:
        share_additions(asking.user, user)
        if look is not None:
            look(asking)
        elif not asking.address_was_read:
            request.admin_answers[page.partition(":")[0]] = None

    with ExitStack() as stack:
        # The thread borrows these connections, and opens any other for itself.
        # On PostgreSQL the rollback also restores a tenant that middleware sets and resets on the connection.
        for connection in connections.all(initialized_only=True):
            if connection.in_atomic_block or (connection.alias == DEFAULT_DB_ALIAS and connection.connection):
                stack.enter_context(transaction.atomic(connection.alias))
                stack.callback(transaction.set_rollback, True, connection.alias)
        try:
            on_own_thread(lambda: _serve(request.again(copy.copy(user), page), view))
        except Refused as refusal:
            return refusal
    return None


def _serve(request: SiteRequest, view: Callable[[SiteRequest], T]) -> T:
    """Pass a request through the middleware. Return what the view does, or raise what stopped it."""
    results: list[T] = []
    errors: list[BaseException] = []

    def respond() -> HttpResponse:
        request.check_session()
        if request.session.was_flushed:
            raise AccessError("The site's middleware logs this user out. Log in again, and make a new token.")
        if hasattr(request, "urlconf"):
            set_urlconf(request.urlconf)
        results.append(view(request))
        return HttpResponse(content_type="application/json")

    vars(request).update(_respond=respond, _errors=errors)
    urlconf = get_urlconf()
    set_urlconf(getattr(settings, "ROOT_URLCONF", None))
    try:
        response = _chain()(request)
    finally:
        set_urlconf(urlconf)
    if results and response.status_code == 200:
        return results[0]
    if results:
        raise AccessError(
            f"The call ran, and then the site's middleware answered with status {response.status_code}. Any change "
            "may have been saved, so look before you repeat it."
        ) from next(iter(errors), None)
    request.check_session()
    if errors:
        raise errors[0]
    raise Refused(request, response.status_code, response.get("Location"))


@cache
def has_middleware() -> bool:
    """Return whether the site has any middleware that a call must pass through."""
    return bool(_paths())


def _paths() -> tuple[str, ...]:
    return tuple(path for path in settings.MIDDLEWARE if not path.startswith(_LEFT_OUT))


@cache
def _chain() -> Callable[[SiteRequest], Any]:
    """Join the middleware as Django's documentation describes it. Only what cannot run synchronously does not."""
    view_hooks: list[Callable[..., Any]] = []

    def innermost(request: SiteRequest) -> Any:
        for hook in view_hooks:
            match = request.resolver_match
            assert match is not None
            if (response := hook(request, _exempt(match.func), match.args, dict(match.kwargs))) is not None:
                return response
        return vars(request)["_respond"]()

    handler = _answering(innermost)
    for path in reversed(_paths()):
        factory = import_string(path)
        is_sync = getattr(factory, "sync_capable", True)
        try:
            middleware = factory(handler if is_sync else sync_to_async(handler))
        except MiddlewareNotUsed:
            continue
        if hook := getattr(middleware, "process_view", None):
            view_hooks.insert(0, async_to_sync(hook) if iscoroutinefunction(hook) else hook)
        handler = _answering(middleware if is_sync else async_to_sync(middleware))
    return handler


def _answering(handler: Callable[[SiteRequest], Any]) -> Callable[[SiteRequest], Any]:
    """Turn an exception into a response, as Django does, so that the middleware further out still cleans up."""

    def answer(request: SiteRequest) -> Any:
        try:
            return handler(request)
        except BaseException as error:
            status = next((status for kind, status in _REFUSALS.items() if isinstance(error, kind)), 500)
            if status == 500 or isinstance(error, AccessError):
                vars(request)["_errors"].append(error)
            return HttpResponse(status=status)

    return answer


def _exempt(view: Callable[..., Any]) -> Callable[..., Any]:
    """Return a view as ``process_view`` is shown it. No cookie authenticates a call, so it needs no CSRF token."""
    shown = wraps(view)(partial(view))
    vars(shown).update(csrf_exempt=True, login_required=False)
    return shown


@receiver(setting_changed)
def _forget(**kwargs: Any) -> None:
    has_middleware.cache_clear()
    _chain.cache_clear()
