"""This module defines what a transport gives to the handlers."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from django.core.handlers.asgi import ASGIRequest
from django.http import HttpRequest

from handrail.mcp.auth import Grant
from handrail.mcp.catalogue import INVOKER, Catalogue
from handrail.mcp.protocol.jsonrpc import Json
from handrail.mcp.protocol.peers import Peer
from handrail.mcp.server import Server
from handrail.tools import Caller, Client
from handrail.tools.wording import quoted

T = TypeVar("T")

_NO_CLIENT = Client()
_NO_TOOLS = Catalogue(())


class Cancelled(BaseException):
    """The client has given up on the request. It is no ``Exception``, so that it ends and undoes the call."""


class NoAnswer(Exception):
    """The client did not answer a question. The message says why."""


def refused(error: Any) -> NoAnswer:
    said = error.get("message") if isinstance(error, dict) else error
    return NoAnswer(f"The client refused this tool's question: {quoted(said, 300)}")


def too_late(seconds: float) -> NoAnswer:
    return NoAnswer(f"This tool's question got no answer within {seconds:g} seconds (ANSWER_SECONDS). Call it again.")


class Channel:
    """A channel carries messages to the client during a request. This base class drops them."""

    max_wait: float = 0
    """The channel can stay open for this many seconds of waiting."""
    own_thread = False
    """The work runs outside the thread and middleware that identified its request."""

    def notify(self, method: str, params: Json) -> None:
        """Send a notification without waiting, from any thread or event loop. May raise ``Cancelled``."""

    def ask(self, method: str, params: Json) -> Json:
        """Send a request and wait for its result. Raises ``NoAnswer`` or ``Cancelled``."""
        raise NoAnswer("This connection cannot carry a question.")

    def pause(self, seconds: float) -> None:
        """Wait, or raise ``Cancelled`` as soon as the client has gone."""
        raise Cancelled

    def run_step(self, step: Callable[[], T]) -> T:
        """Run a step that uses the site's code, inside whatever the site sets up for a request."""
        return step()


@dataclass(slots=True)
class Exchange:
    """An exchange is one request, with its sender and the channel back to them."""

    server: Server
    peer: Peer
    id: str | int
    method: str
    params: Json
    grant: Grant
    identify: Callable[[], Grant]
    """This reads the grant again, since it may be revoked during a wait."""
    channel: Channel
    request: HttpRequest | None = None
    tools: Catalogue = _NO_TOOLS
    arguments: Mapping[str, Any] | None = None

    def caller(self, client: Client = _NO_CLIENT) -> Caller:
        return Caller(
            user=self.grant.user,
            invoker=INVOKER,
            request=self.request,
            tools=self.tools,
            read_only=self.grant.read_only,
            allow_anonymous=True,
            client=client,
            credential=self.grant.name,
            client_name=self.peer.name,
        )

    def granted_tools(self) -> Catalogue:
        return self.server.catalogue().only(self.grant.tools)

    @property
    def threaded(self) -> bool:
        """Say whether this process serves other requests while this one waits."""
        request = self.request
        return request is None or isinstance(request, ASGIRequest) or bool(request.META.get("wsgi.multithread"))

    @property
    def owner(self) -> str:
        return owner(self.server, self.grant)


def owner(server: Server, grant: Grant) -> str:
    """Return the key that ties stored or sealed state to a server and a user."""
    return f"{server.name}:{grant.user.pk}"
