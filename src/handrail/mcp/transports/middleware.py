"""This module runs part of a request inside the site's middleware again, as the caller's user.

Middleware may keep the tenant on the thread or the connection. It first runs before the token is read, and has returned
by the time a stream is read. A tool that ran without it could reach every tenant's rows.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, TypeVar

from django.conf import settings
from django.core.handlers.base import BaseHandler
from django.http import HttpRequest, HttpResponse
from django.urls import set_urlconf

from handrail.db.connections import endpoint
from handrail.mcp.protocol.jsonrpc import INTERNAL_ERROR, ProtocolError

T = TypeVar("T")
# Django documents neither these names nor BaseHandler, so no other module uses them.
_LOOKED_UP = ("_cached_user", "_acached_user")


def has_asked_for_the_user(request: HttpRequest) -> bool:
    """Say whether any middleware has read Django's lazy ``request.user``."""
    return not vars(request).keys().isdisjoint(_LOOKED_UP)


def inside_middleware(request: HttpRequest, step: Callable[[], T]) -> T:
    """Pass the request through the middleware again, on this thread, with ``step`` as its view.

    The middleware replaces ``request.user``, so the step must identify the request anew.
    """
    results: list[T] = []
    raised: list[BaseException] = []

    def view(request: HttpRequest, **kwargs: Any) -> HttpResponse:
        for name in _LOOKED_UP:  # No authenticator may find the user there, without the grant's limits.
            vars(request).pop(name, None)
        try:
            results.append(step())
        except BaseException as error:
            raised.append(error)
        return HttpResponse(content_type="application/json")

    vars(request)["_handrail_view"] = endpoint(view)
    # Django's middleware takes these in place of the session's user.
    vars(request).update(dict.fromkeys(_LOOKED_UP, request.user))
    # Middleware that finds the tenant in the path takes that part off it.
    request.path_info = request.META["PATH_INFO"]
    status = _handler(*settings.MIDDLEWARE).get_response(request).status_code
    if raised:
        raise raised[0]
    if not results or status != 200:
        message = f"The site's middleware answered this user's call with status {status}. It must let this URL through."
        raise ProtocolError(INTERNAL_ERROR, message)
    return results[0]


class _Handler(BaseHandler):
    """This handler runs the view that is set on the request."""

    def resolve_request(self, request: Any) -> Any:
        if hasattr(request, "urlconf"):
            set_urlconf(request.urlconf)
        return request._handrail_view, (), request.resolver_match.kwargs if request.resolver_match else {}


@lru_cache(maxsize=1)
def _handler(*middleware: str) -> _Handler:
    handler = _Handler()
    handler.load_middleware()
    return handler
