"""This module reads the lines of the stdio transport, and finds those whose error can have no id."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from handrail.mcp.protocol.jsonrpc import PARSE_ERROR, ProtocolError, id_of, invalid_request


@contextmanager
def own_input() -> Iterator[IO[str]]:
    """Give standard input to the transport alone. A tool, or a program that it starts, reads an empty one."""
    descriptor = os.dup(0)
    with Path(os.devnull).open() as nothing:
        os.dup2(nothing.fileno(), 0)
    try:
        # It stays open, since closing it would wait for a thread that is reading it.
        yield os.fdopen(descriptor, encoding="utf-8", errors="replace", closefd=False)
    finally:
        os.dup2(descriptor, 0)


def refusal_without_id(line: str) -> ProtocolError | None:
    """Return the error for a line whose id cannot be read. The SDK would send a null id, which MCP does not have."""
    try:
        message = json.loads(line)
    except (ValueError, RecursionError):
        return ProtocolError(PARSE_ERROR, "Send one JSON-RPC message on each line.") if line.strip() else None
    is_request = type(message) is dict and {"id", "method"} <= message.keys()
    # Some clients give their notifications a null id.
    if not is_request or str(message["method"]).startswith("notifications/"):
        return None
    given = id_of(message)
    is_unreadable = given is None or any("\ud800" <= character <= "\udfff" for character in str(given))
    return invalid_request('The "id" must be a string or an integer.') if is_unreadable else None
