"""This module starts each transport. It imports them on first use, since they load the official SDK."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial

from django.http import HttpRequest, HttpResponseBase
from pydantic_core import from_json

from handrail.db.users import read_afresh
from handrail.mcp.auth import Anonymous, Grant, Unauthenticated, act_as
from handrail.mcp.protocol.formats import LATEST, LATEST_HANDSHAKE, tool_result
from handrail.mcp.protocol.jsonrpc import Json
from handrail.mcp.server import Server
from handrail.tools import Outcome
from handrail.tools.client import Ability


def result_of(outcome: Outcome) -> Json:
    """Convert an outcome to the result of ``tools/call``."""
    return tool_result(outcome, LATEST)


def serve_http(server: Server, request: HttpRequest) -> HttpResponseBase:
    return _http_view()(server, request)


@cache
def _http_view() -> Callable[[Server, HttpRequest], HttpResponseBase]:
    from handrail.mcp.transports.http import serve

    return serve


def serve_stdio(server: Server, grant: Grant) -> None:
    """Answer on standard input and output until the input ends. The grant's user is read again for each request."""
    from handrail.mcp.transports.stdio import Connection

    Connection(server, partial(_refresh, server, grant, None)).serve()


def respond(
    server: Server,
    grant: Grant,
    method: str,
    params: Json,
    *,
    request: HttpRequest,
    client_name: str,
    abilities: frozenset[Ability],
    ask: Callable[[str, Json], Json],
    notify: Callable[[str, Json], None],
) -> Json:
    """Serve one request on this thread. ``ask`` and ``notify`` are the client. A refusal raises ``ProtocolError``."""
    from handrail.mcp.dispatch.exchange import Channel, Exchange
    from handrail.mcp.dispatch.handlers import begin
    from handrail.mcp.protocol.peers import Peer

    class Direct(Channel):
        """This channel calls the given functions."""

        def ask(self, method: str, params: Json) -> Json:
            return ask(method, params)

        def notify(self, method: str, params: Json) -> None:
            notify(method, params)

    peer = Peer(LATEST_HANDSHAKE, abilities, client_name, shows_apps=True)
    identify = partial(_refresh, server, grant, request)
    work = begin(Exchange(server, peer, 1, method, params, identify(), identify, Direct(), request))
    result: Json = from_json(work if isinstance(work, bytes) else work.finish())
    return result


def _refresh(server: Server, grant: Grant, request: HttpRequest | None) -> Grant:
    """Return the grant with its user read from the database again."""
    user = read_afresh(grant.user)
    if grant.user.is_authenticated and not user.is_active:
        raise Unauthenticated("This user is not active.")
    if user.is_anonymous and not any(isinstance(one, Anonymous) for one in server.auth):
        raise Unauthenticated("This server needs a user.")
    if request is not None:
        act_as(request, user)
    return replace(grant, user=user)
