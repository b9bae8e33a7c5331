"""The check that keeps other sites' pages from calling the server through a visitor's browser."""

from django.conf import settings
from django.core.exceptions import DisallowedHost
from django.http import HttpRequest
from django.http.request import split_domain_port, validate_host

from handrail.conf import setting
from handrail.mcp.jsonrpc import FORBIDDEN, ProtocolError
from handrail.tools.wording import quoted

_LOOPBACK = [".localhost", "127.0.0.1", "[::1]"]


def check_origin(request: HttpRequest, origin: str) -> None:
    listed = [allowed.rstrip("/").lower() for allowed in setting("ALLOWED_ORIGINS")]
    if origin.lower() not in listed and not _is_own(request, origin.lower()):
        raise ProtocolError(
            FORBIDDEN,
            f"A page at {quoted(origin)} may not call this server. The site can add it to ALLOWED_ORIGINS.",
            status=403,
        )


def _is_own(request: HttpRequest, origin: str) -> bool:
    try:
        host = request.get_host().lower()
    except DisallowedHost:
        return False
    # DNS rebinding makes Origin and Host agree, so the name must also be one that the site has spelled out.
    named = [pattern for pattern in settings.ALLOWED_HOSTS if pattern != "*"]
    return origin in (f"https://{host}", f"http://{host}") and validate_host(
        split_domain_port(host)[0], named + _LOOPBACK
    )
