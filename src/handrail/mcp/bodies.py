"""From an HTTP request's body to JSON-RPC messages."""

import re
from itertools import accumulate
from typing import Any

from django.conf import settings
from django.http import HttpRequest
from pydantic_core import from_json

from handrail.conf import setting
from handrail.mcp.jsonrpc import INVALID_REQUEST, PARSE_ERROR, ProtocolError

# The group is text that may spell a list or an object, which coercion would parse in its turn.
_TOKEN = re.compile(rb""""(?=(?:\s|\\[nrt])*+(?:[\[{]|\\u00))([^"]*)"|"[^"]*"|[\[{]|[^\s,:\[\]{}"]+""")


def read(request: HttpRequest) -> Any:
    """The body as JSON."""
    # Browsers send other types across origins without asking the server first.
    if request.content_type != "application/json":
        raise ProtocolError(INVALID_REQUEST, "Send the header `Content-Type: application/json`.", status=415)
    body = _body(request)
    if _has_more_values(body, limit := setting("MAX_VALUES")):
        message = f"A request may have {limit} JSON values and names (MAX_VALUES). Send them in several calls."
        raise ProtocolError(INVALID_REQUEST, message, status=413)
    try:
        return from_json(body, allow_inf_nan=False)
    except ValueError as error:
        deep = "recursion limit" in str(error)
        message = "The body's nesting is too deep (MAX_NESTING)." if deep else f"The body is not JSON: {error}."
        raise ProtocolError(PARSE_ERROR, message, status=400) from None


def _body(request: HttpRequest) -> bytes:
    limit = setting("MAX_BODY_BYTES")
    length = int(stated) if (stated := str(request.META.get("CONTENT_LENGTH"))).isdecimal() else 0
    if length <= limit:
        # Django's own limit is meant for forms. Within it, the body stays readable for middleware.
        usual = 0 < length <= (settings.DATA_UPLOAD_MAX_MEMORY_SIZE or limit)
        try:
            body = request.body if usual else request.read(limit + 1)
        except OSError:
            raise ProtocolError(PARSE_ERROR, "The body was cut short.", status=400) from None
        if not body and "HTTP_TRANSFER_ENCODING" in request.META:
            raise ProtocolError(INVALID_REQUEST, "Send the body with a Content-Length, not in chunks.", status=411)
        if len(body) <= limit:
            return body
    message = f"A request may have {limit} bytes (MAX_BODY_BYTES). Send large values in parts, or upload them."
    raise ProtocolError(INVALID_REQUEST, message, status=413)


def _has_more_values(body: bytes, limit: int) -> bool:
    """Counted before they are parsed, since the three bytes of ``[],`` become sixty-four."""
    if len(body) <= limit or _separators(body) < limit:
        return False
    tokens = _TOKEN.finditer(body.replace(b"\\\\", b"").replace(b'\\"', b""))
    counts = accumulate(1 + _separators(token[1]) if token[1] else 1 for token in tokens)
    return any(count > limit for count in counts)


def _separators(text: bytes) -> int:
    return len(text) - len(text.translate(None, b"[{,:"))


def id_of(message: Any) -> str | int | None:
    given = message.get("id") if type(message) is dict else None
    return given if type(given) is int or type(given) is str else None


def check(message: Any) -> None:
    """Refuse what is no request, notification or response."""
    if type(message) is not dict or message.get("jsonrpc") != "2.0":
        fault = 'Send one JSON-RPC message: an object with "jsonrpc": "2.0".'
    elif "method" not in message:
        if "result" in message or "error" in message:
            return
        fault = 'A request needs a "method".'
    elif type(message["method"]) is not str:
        fault = 'The "method" must be a string.'
    elif "id" in message and id_of(message) is None:
        fault = 'The "id" must be a string or an integer.'
    elif (params := message.get("params")) is not None and type(params) is not dict:
        fault = 'The "params" must be an object.'
    else:
        return
    raise ProtocolError(INVALID_REQUEST, fault, status=400)
