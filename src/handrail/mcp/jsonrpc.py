"""JSON-RPC messages and errors."""

from collections.abc import Mapping
from typing import Any, TypeAlias

from pydantic_core import to_json

Json: TypeAlias = dict[str, Any]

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
    """A request that gets an error in place of a result. Only HTTP uses ``status`` and ``headers``."""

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
        return to_json({"jsonrpc": "2.0", "id": id, "error": error})


def response(id: str | int, result: bytes) -> bytes:
    return b'{"jsonrpc":"2.0","id":%b,"result":%b}' % (to_json(id), result)


def message(method: str, params: Json, id: str | None = None) -> bytes:
    """A request or, without an id, a notification."""
    return to_json(present(jsonrpc="2.0", id=id, method=method, params=params))


def present(**members: Any) -> Json:
    """An object of the members that have a value. Clients refuse null where a member is optional."""
    return {name: value for name, value in members.items() if value is not None}
