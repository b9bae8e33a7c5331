"""A proposal keeps what the site's middleware knew of its call, so that it is applied with the proposer's tenant."""

import json
import re
from contextlib import suppress
from io import BytesIO
from typing import Any

from cryptography.fernet import InvalidToken
from django.core.handlers.wsgi import WSGIRequest
from django.http import HttpRequest
from django.urls import Resolver404, resolve

from handrail.entities.drafts.seals import KEY_IS_GONE
from handrail.handles.store import cipher, dumps
from handrail.tools import AccessError, Caller, Context, Invoker
from handrail.tools.middleware import has_middleware
from handrail.tools.sessions import SomeKeys

_ADDRESS = ("HTTP_HOST", "SERVER_NAME", "SERVER_PORT", "SCRIPT_NAME", "PATH_INFO")
_LEFT_OUT = re.compile(r"HTTP_(MCP_.*|AUTHORIZATION)")
"""A call's arguments, and its token. Only the hash of that is stored for long."""


def origin_of(ctx: Context, *, for_job: bool = False) -> dict[str, Any] | None:
    """Return the call's session keys and, where middleware could read them, its address, query string and headers.

    Any of those may name the tenant, and any may be a secret, so all but the address are encrypted. A job's call is
    stored only until it ends, so ``for_job`` leaves nothing out. A job needs its address on any site, for its links.
    """
    request = ctx.site_request
    origin: dict[str, Any] = {"session": dict(request.given_keys or {}), "complete": request.session.is_complete}
    if not has_middleware() and not (for_job and request.web_request):
        return origin
    if (real := request.web_request) is None:
        # Without a request of its own, the call ran in the middleware of some view that Handrail has not seen.
        return origin | {"meta": None} if ctx.caller.site_request else None
    meta = {name: str(real.META[name]) for name in (*_ADDRESS, "REMOTE_ADDR") if name in real.META}
    rest = {
        name: str(value)
        for name, value in real.META.items()
        if name == "QUERY_STRING" or (name.startswith("HTTP_") and (for_job or not _LEFT_OUT.fullmatch(name)))
    }
    return origin | {
        "meta": meta | {"wsgi.url_scheme": real.scheme},
        "path_info": real.path_info,
        "encrypted": cipher().encrypt(dumps(rest)).decode(),
    }


def _meta_of(origin: dict[str, Any]) -> dict[str, Any]:
    try:
        rest = json.loads(cipher().decrypt(origin["encrypted"])) if "encrypted" in origin else {}
    except InvalidToken:
        raise AccessError(f"The call's tenant cannot be told, since {KEY_IS_GONE}. Make the call again.") from None
    return {**rest, **origin["meta"], "REQUEST_METHOD": "POST", "wsgi.input": BytesIO()}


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
        request = origin["meta"] and WSGIRequest(_meta_of(origin))
        if request is not None:
            request.path_info = origin["path_info"]
            with suppress(Resolver404):
                request.resolver_match = resolve(request.path_info)
    keys = origin["session"] if origin["complete"] else SomeKeys(origin["session"])
    return Caller(user=user, invoker=Invoker(invoker), request=request, session=keys)
