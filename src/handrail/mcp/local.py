"""What the other callers need of MCP, with no HTTP. The official SDK loads only once a request is served."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from django.http import HttpRequest
from pydantic_core import from_json

from handrail.mcp.auth import Anonymous, Grant, Unauthenticated, act_as
from handrail.mcp.content import tool_result
from handrail.mcp.jsonrpc import Json
from handrail.mcp.revisions import LATEST, LATEST_HANDSHAKE
from handrail.mcp.server import Server
from handrail.tools import Outcome
from handrail.tools.client import Ability
from handrail.users import read_afresh


def result_of(outcome: Outcome) -> Json:
    """An outcome as the result of ``tools/call``."""
    return tool_result(outcome, LATEST)


def serve_stdio(server: Server, grant: Grant) -> None:
    """Answer on standard input and output until the input ends. The grant's user is read again for each request."""
    from handrail.mcp.stdio import serve

    serve(server, partial(_afresh, server, grant, None))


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
    from handrail.mcp.exchange import Exchange, Line
    from handrail.mcp.handlers import begin
    from handrail.mcp.peers import Peer

    class Direct(Line):
        def ask(self, method: str, params: Json) -> Json:
            return ask(method, params)

        def notify(self, method: str, params: Json) -> None:
            notify(method, params)

    peer, identify = Peer(LATEST_HANDSHAKE, abilities, client_name), partial(_afresh, server, grant, request)
    work = begin(Exchange(server, peer, 1, method, params, identify(), identify, Direct(), request))
    result: Json = from_json(work if isinstance(work, bytes) else work.finish())
    return result


def _afresh(server: Server, grant: Grant, request: HttpRequest | None) -> Grant:
    user = read_afresh(grant.user)
    if grant.user.is_authenticated and not user.is_active:
        raise Unauthenticated("This user is not active.")
    if user.is_anonymous and not any(isinstance(one, Anonymous) for one in server.auth):
        raise Unauthenticated("This server needs a user.")
    if request is not None:
        act_as(request, user)
    return replace(grant, user=user)
