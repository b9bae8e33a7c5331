"""One request, as the handlers see it on any transport."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from django.core.handlers.asgi import ASGIRequest
from django.http import HttpRequest

from handrail.mcp.auth import Grant
from handrail.mcp.catalogue import INVOKER, Catalogue
from handrail.mcp.jsonrpc import Json
from handrail.mcp.peers import Peer
from handrail.mcp.server import Server
from handrail.tools import Caller, Client
from handrail.tools.wording import quoted

T = TypeVar("T")

_NO_CLIENT = Client()
_NO_TOOLS = Catalogue(())


class Cancelled(BaseException):
    """The client has given up on the request. It is no ``Exception``, so that it ends and undoes the call."""


class NoAnswer(Exception):
    """A question was put to the client in vain. The message says why."""


def no_answer(error: Any) -> NoAnswer:
    said = error.get("message") if isinstance(error, dict) else error
    return NoAnswer(f"The client refused this tool's question: {quoted(said, 300)}")


def too_late(seconds: float) -> NoAnswer:
    return NoAnswer(f"This tool's question got no answer within {seconds:g} seconds (ANSWER_SECONDS). Call it again.")


class Line:
    """A transport's way back to the client while a request is being served."""

    patience: float = 0
    """The seconds for which the line can be held open while waiting."""
    apart = False
    """Whether the work runs apart from the thread and the middleware in which its request was identified."""

    def notify(self, method: str, params: Json) -> None:
        """Send a notification without waiting, from any thread or event loop. May raise ``Cancelled``."""

    def ask(self, method: str, params: Json) -> Json:
        """Send a request and wait for its result. Raises ``NoAnswer`` or ``Cancelled``."""
        raise NoAnswer("This connection cannot carry a question.")

    def pause(self, seconds: float) -> None:
        """Wait, or raise ``Cancelled`` as soon as the client has gone."""
        raise Cancelled

    def enclose(self, step: Callable[[], T]) -> T:
        """Run a step that uses the site's code, in the surroundings that the site gives a request."""
        return step()


@dataclass(slots=True)
class Exchange:
    server: Server
    peer: Peer
    id: str | int
    method: str
    params: Json
    grant: Grant
    identify: Callable[[], Grant]
    """Reads the grant afresh. A request that has waited asks again, since it may have been revoked meanwhile."""
    line: Line
    request: HttpRequest | None = None
    tools: Catalogue = _NO_TOOLS
    arguments: Mapping[str, Any] | None = None

    def caller(self, client: Client = _NO_CLIENT) -> Caller:
        grant = self.grant
        return Caller(
            user=grant.user,
            invoker=INVOKER,
            request=self.request,
            tools=self.tools,
            read_only=grant.read_only,
            allow_anonymous=True,
            client=client,
            credential=grant.name,
            client_name=self.peer.name,
        )

    @property
    def threaded(self) -> bool:
        """Whether this process goes on serving other requests while this one waits."""
        request = self.request
        return request is None or isinstance(request, ASGIRequest) or bool(request.META.get("wsgi.multithread"))

    @property
    def owner(self) -> str:
        return owner(self.server, self.grant)


def owner(server: Server, grant: Grant) -> str:
    """Whose request this is, for binding what is kept or sealed to them."""
    return f"{server.name}:{grant.user.pk}"
