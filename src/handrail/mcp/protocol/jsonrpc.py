"""This module checks and encodes JSON-RPC messages."""

from collections.abc import Mapping
from typing import Any, TypeAlias

from pydantic_core import to_json

Json: TypeAlias = dict[str, Any]

MAX_BATCH = 100

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603
MISSING_CAPABILITY = -32021
UNSUPPORTED_VERSION = -32022
# MCP leaves codes outside JSON-RPC's reserved range to applications. These repeat their HTTP status.
UNAUTHENTICATED = 401
FORBIDDEN = 403
TOO_MANY_CALLS = 429


class ProtocolError(Exception):
    """This error is sent in place of a result. Only HTTP uses ``status`` and ``headers``."""

    def __init__(
        self, code: int, message: str, data: Any = None, *, status: int = 200, headers: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.data = data
        self.status = status
        self.headers = headers

    def encode(self, id: str | int | None) -> bytes:
        error = present(code=self.code, message=self.message, data=self.data)
        # Unlike JSON-RPC, MCP has no null id. An id that could not be read is left out.
        return to_json(present(jsonrpc="2.0", id=id, error=error))


def invalid_request(message: str, status: int = 400) -> ProtocolError:
    return ProtocolError(INVALID_REQUEST, message, status=status)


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
    raise invalid_request(fault)


def check_batch(messages: list[Any], *, allowed: bool) -> None:
    if not allowed:
        raise invalid_request("Send one message at a time. Only 2025-03-26 has batches.")
    if not 0 < len(messages) <= MAX_BATCH:
        raise invalid_request(f"A batch has from 1 to {MAX_BATCH} messages.")


def response(id: str | int, result: bytes) -> bytes:
    return b'{"jsonrpc":"2.0","id":%b,"result":%b}' % (to_json(id), result)


def message(method: str, params: Json, id: str | None = None) -> bytes:
    """Encode a request or, without an id, a notification."""
    return to_json(present(jsonrpc="2.0", id=id, method=method, params=params))


def present(**members: Any) -> Json:
    """Drop the members that are ``None``. Clients refuse null where a member is optional."""
    return {name: value for name, value in members.items() if value is not None}


def encode_result(members: bytes, result: Json) -> bytes:
    """Encode ``result``, which is not empty, after these encoded members."""
    return b"{%b%b" % (members, to_json(result)[1:])
