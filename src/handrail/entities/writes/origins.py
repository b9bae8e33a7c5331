"""A proposal keeps what the site's middleware knew of its call, so that it is applied with the proposer's tenant."""

import re
from contextlib import suppress
from io import BytesIO
from typing import Any
from urllib.parse import parse_qsl, urlencode

from django.core.handlers.wsgi import WSGIRequest
from django.http import HttpRequest
from django.urls import Resolver404, resolve

from handrail.entities.fields.secrets import is_secret_name
from handrail.tools import Caller, Context, Invoker
from handrail.tools.middleware import has_middleware
from handrail.tools.sessions import SomeKeys

_ADDRESS = ("HTTP_HOST", "SERVER_NAME", "SERVER_PORT", "SCRIPT_NAME", "PATH_INFO")
# These may hold a credential or a call's arguments, though no field of such a name would be a secret.
_PRIVATE_HEADER = re.compile(r"^HTTP_MCP_|REFERER|JWT|ASSERTION|AUTHENTICATION|SIGNATURE")


def origin_of(ctx: Context, *, for_job: bool = False) -> dict[str, Any] | None:
    """Return the call's session keys and, where middleware could read them, its address, query string and headers.

    Any of those may name the tenant. Cookies and secrets are left out, except ``for_job``: a job's call is stored
    encrypted, and only until it ends. A job needs its address on any site, to give the same links.
    """
    request = ctx.site_request
    origin: dict[str, Any] = {"session": dict(request.given_keys or {}), "complete": request.session.is_complete}
    if not has_middleware() and not (for_job and request.web_request):
        return origin
    if (real := request.web_request) is None:
        # Without a request of its own, the call ran in the middleware of some view that Handrail has not seen.
        return origin | {"meta": None} if ctx.caller.site_request else None
    meta = {
        name: str(value)
        for name, value in real.META.items()
        if name in (*_ADDRESS, "REMOTE_ADDR") or (name.startswith("HTTP_") and (for_job or not _is_private(name)))
    }
    query = parse_qsl(real.META.get("QUERY_STRING", ""), keep_blank_values=True)
    meta["QUERY_STRING"] = urlencode([(name, value) for name, value in query if for_job or not is_secret_name(name)])
    return origin | {"meta": meta | {"wsgi.url_scheme": real.scheme}, "path_info": real.path_info}


def _is_private(header: str) -> bool:
    return is_secret_name(header) or _PRIVATE_HEADER.search(header) is not None


def place_of(origin: dict[str, Any] | None) -> list[Any]:
    """Return what tells one tenant's call from the same call by another. It is empty on a site without tenants."""
    origin = origin or {}
    meta = origin.get("meta") or {}
    return [part for part in (origin.get("session"), *map(meta.get, _ADDRESS)) if part]


def proposer_of(proposal: Any, approving: HttpRequest | None) -> Caller:
    """Return the caller that made a proposal."""
    return caller_from(proposal.origin, proposal.user, proposal.invoker, approving)


def caller_from(origin: dict[str, Any] | None, user: Any, invoker: str, request: HttpRequest | None) -> Caller:
    """Return the caller of an earlier call. One without an origin fails if the site asks its session for a key."""
    origin = origin or {"session": {}, "complete": False}
    if "meta" in origin:
        request = origin["meta"] and WSGIRequest({**origin["meta"], "REQUEST_METHOD": "POST", "wsgi.input": BytesIO()})
        if request is not None:
            request.path_info = origin["path_info"]
            with suppress(Resolver404):
                request.resolver_match = resolve(request.path_info)
    keys = origin["session"] if origin["complete"] else SomeKeys(origin["session"])
    return Caller(user=user, invoker=Invoker(invoker), request=request, session=keys)
