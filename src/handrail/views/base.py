"""A section is one part of an admin: its pages, their routes, and its entry in the menu."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeAlias

from django.http import HttpRequest, HttpResponse

from handrail.entities.drafts.formats import UnknownFormat
from handrail.submissions import once
from handrail.tools import ENTITIES_AS_HANDLES, Caller, Context, Invoker

INVOKER = Invoker("admin", {ENTITIES_AS_HANDLES})

Route: TypeAlias = tuple[str, Callable[..., Any], str]
"""A path's pattern, its view, and the last part of its URL name."""


def caller(request: HttpRequest, **options: Any) -> Caller:
    """Return the signed-in user as a caller."""
    return Caller(user=request.user, invoker=INVOKER, request=request, middleware=False, **options)


def repeatable(view: Callable[..., Any]) -> Callable[..., Any]:
    """Mark a view whose form does no harm when it is sent twice."""
    vars(view)["is_repeatable"] = True
    return view


def guarded(view: Callable[..., Any]) -> Callable[..., Any]:
    """Return a view that takes a form once, and explains a record of a later release. Put it behind a login."""

    def answer(request: HttpRequest, **kwargs: Any) -> Any:
        try:
            return view(request, **kwargs)
        except UnknownFormat as error:
            return HttpResponse(error.message, "text/plain; charset=utf-8", status=409)

    return wraps(view)(answer) if getattr(view, "is_repeatable", False) else once(wraps(view)(answer))


class Section:
    """An admin mounts ``routes`` behind its login, and supplies ``address`` and ``page``."""

    address: Callable[..., str]
    """Gives the path whose URL name is ``handrail_<name>``, given that name and the path's arguments."""
    page: Callable[..., HttpResponse]
    """Renders ``handrail/admin/<template>.html``, given the request, the template and its context."""

    def routes(self) -> list[Route]:
        raise NotImplementedError

    def is_in_use(self) -> bool:
        """Return whether the site needs this section in its menu."""
        return True

    def context(self, request: HttpRequest) -> Context:
        return Context(caller(request))
