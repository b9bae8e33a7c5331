"""This module limits an HTTP request's origin, size and rate."""

import re
import threading
import time
from collections import defaultdict
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

from django.conf import settings
from django.core.exceptions import DisallowedHost, RequestDataTooBig
from django.db import DatabaseError
from django.http import HttpRequest
from django.http.request import RawPostDataException, split_domain_port, validate_host
from pydantic_core import from_json

from handrail.conf import setting
from handrail.mcp.protocol.jsonrpc import FORBIDDEN, PARSE_ERROR, TOO_MANY_CALLS, ProtocolError, invalid_request
from handrail.notes import Slot
from handrail.tools.pipeline import logger
from handrail.tools.wording import quoted

_LOOPBACK = [".localhost", "127.0.0.1", "[::1]"]
_SMALL_BODY = 65536
_OPENING = "handrail.opening"
_OPENING_BYTES = 128
_OPENING_ID = re.compile(rb'\{\s*(?:"jsonrpc":\s*"2\.0",\s*)?"id":\s*(0|-?[1-9]\d*|"[\w-]*")\s*,')
# The group is text that may spell a list or an object, which coercion would parse in its turn.
_TOKEN = re.compile(rb""""(?=(?:\s|\\[nrt])*+(?:[\[{]|\\u00))([^"]*)"|"[^"]*"|[\[{]|[^\s,:\[\]{}"]+""")


def check_origin(request: HttpRequest, origin: str) -> None:
    """Refuse a call that another site's page makes through a visitor's browser."""
    listed = [allowed.rstrip("/").lower() for allowed in setting("ALLOWED_ORIGINS")]
    if origin.lower() not in listed and not _is_own(request, origin.lower()):
        message = f"A page at {quoted(origin)} may not call this server. The site can add it to ALLOWED_ORIGINS."
        raise ProtocolError(FORBIDDEN, message, status=403)


def _is_own(request: HttpRequest, origin: str) -> bool:
    try:
        host = request.get_host().lower()
    except DisallowedHost:
        return False
    # DNS rebinding makes Origin and Host agree, so the name must also be one that the site has spelled out.
    named = [pattern for pattern in settings.ALLOWED_HOSTS if pattern != "*"]
    domain, _ = split_domain_port(host)
    return origin in (f"https://{host}", f"http://{host}") and validate_host(domain, named + _LOOPBACK)


def read_json(request: HttpRequest) -> Any:
    """Parse the request's body."""
    # Browsers send other types across origins without asking the server first.
    if request.content_type != "application/json":
        raise invalid_request("Send the header `Content-Type: application/json`.", 415)
    body = _body(request)
    if len(body) > (limit := setting("MAX_VALUES")) and _has_more_values(body, limit):
        message = f"A request may have {limit} JSON values and names (MAX_VALUES). Send them in several calls."
        raise invalid_request(message, 413)
    try:
        return from_json(body, allow_inf_nan=False)
    except ValueError as error:
        message = f"The body is not JSON, or its nesting is too deep (MAX_NESTING): {error}."
        raise ProtocolError(PARSE_ERROR, message, status=400) from None


def opening_id(request: HttpRequest) -> str | int | None:
    """Return the id at the start of a body that was refused unparsed. The Python SDK drops an error without one."""
    try:
        is_small = 0 < _length(request) <= _SMALL_BODY
        opening = request.META.get(_OPENING) or (request.body if is_small else request.read(_OPENING_BYTES))
    except (OSError, RawPostDataException, RequestDataTooBig):
        return None
    found = _OPENING_ID.match(opening[:_OPENING_BYTES])
    return from_json(found[1]) if found else None


def _length(request: HttpRequest) -> int:
    return int(stated) if (stated := str(request.META.get("CONTENT_LENGTH"))).isdecimal() else 0


def _body(request: HttpRequest) -> bytes:
    limit, length = setting("MAX_BODY_BYTES"), _length(request)
    if length <= limit:
        # Django's own limit is meant for forms. Within it, the body stays readable for middleware.
        usual = 0 < length <= (settings.DATA_UPLOAD_MAX_MEMORY_SIZE or limit)
        try:
            body = request.body if usual else request.read(limit + 1)
        except OSError:
            raise ProtocolError(PARSE_ERROR, "The body was cut short.", status=400) from None
        if not usual:
            request.META[_OPENING] = body[:_OPENING_BYTES]
        if not body and "HTTP_TRANSFER_ENCODING" in request.META:
            raise invalid_request("Send the body with a Content-Length, not in chunks.", 411)
        if len(body) <= limit:
            return body
    message = f"A request may have {limit} bytes (MAX_BODY_BYTES). Send large values in parts, or upload them."
    raise invalid_request(message, 413)


def _has_more_values(body: bytes, limit: int) -> bool:
    """Count the values without parsing them, since the three bytes of ``[],`` become sixty-four."""
    if _separators(body) < limit:
        return False
    tokens = _TOKEN.finditer(body.replace(b"\\\\", b"").replace(b'\\"', b""))
    counts = accumulate(1 + _separators(token[1]) if token[1] else 1 for token in tokens)
    return any(count > limit for count in counts)


def _separators(text: bytes) -> int:
    return len(text) - len(text.translate(None, b"[{,:"))


@dataclass(slots=True)
class _Tally:
    """A tally holds a user's shared total as last seen, plus this worker's calls since."""

    total: int = 0
    unreported: int = 0


_lock = threading.Lock()
_minutes: dict[int, dict[object, _Tally]] = {}


def count_call(who: object) -> None:
    """Count one call by a user or an address, or refuse it.

    A worker counts in memory, and adds to the shared total once in every fiftieth of the limit. So ordinary use writes
    nothing, and each worker lets at most that fiftieth past the limit.
    """
    limit = setting("MAX_CALLS_PER_MINUTE")
    if limit is None:
        return
    with _lock:
        minute, second = divmod(int(time.time()), 60)
        if minute not in _minutes:
            _minutes.clear()
            _minutes[minute] = defaultdict(_Tally)
        tally = _minutes[minute][who]
        tally.total += 1
        report = 0
        if tally.total <= limit:
            tally.unreported += 1
            if tally.unreported >= limit // 50:
                report, tally.unreported = tally.unreported, 0
        total = tally.total
    if report:
        try:
            total = max(total, Slot("calls", str(who), minute).add(report, 120))
        except DatabaseError:
            # This worker's own count still holds, and a busy database should not fail a call that is within it.
            logger.warning("The count of calls was not shared", exc_info=True)
        with _lock:
            tally.total = max(tally.total, total)
    if total > limit:
        wait = 60 - second
        message = f"A user may make {limit} calls a minute (MAX_CALLS_PER_MINUTE). Try again in {wait} seconds."
        raise ProtocolError(TOO_MANY_CALLS, message, status=429, headers={"Retry-After": str(wait)})
