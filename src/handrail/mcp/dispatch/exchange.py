"""This module defines what a transport gives to the handlers."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from django.core.handlers.asgi import ASGIRequest
from django.http import HttpRequest

from handrail.mcp.auth import Grant
from handrail.mcp.catalogue import INVOKER, Catalogue
from handrail.mcp.protocol.jsonrpc import Json, encode_result
from handrail.mcp.protocol.peers import Peer
from handrail.mcp.server import Server
from handrail.tools import Caller, Client, Context, Tool
from handrail.tools.middleware import has_middleware, inside_middleware
from handrail.tools.requests import SiteRequest, share_additions
from handrail.tools.sessions import SomeKeys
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
    can_stream = False
    """The reply may be a stream of HTTP, which sends its status before the work begins."""
    own_thread = False
    """The work runs outside the thread and middleware that identified its request."""

    def notify(self, method: str, params: Json) -> None:
        """Send a notification without waiting, from any thread or event loop. May raise ``Cancelled``."""

    def ask(self, method: str, params: Json) -> Json:
        """Send a request and wait for its result. Raises ``NoAnswer`` or ``Cancelled``."""
        raise NoAnswer("This connection cannot carry a question.")

    def is_cancelled(self) -> bool:
        """Say whether the client is known to have cancelled the request."""
        return False

    def pause(self, seconds: float) -> None:
        """Wait, or raise ``Cancelled`` as soon as the client has gone."""
        raise Cancelled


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
    site_request: SiteRequest | None = None
    """This is set while the exchange is inside the site's middleware."""
    traced: bool = True
    """The transport clears this once it has found that the site has no tracer."""
    span: Any = None
    """This is the request's open span, if the site has a tracer."""
    failure: int | str | None = None
    """This is the code of the error that was sent, or ``tool_error``, for the span."""

    def encode(self, members: bytes, result: Json) -> bytes:
        """Encode a result after these encoded members. A stateless client is told which server it is from."""
        if self.peer.revision.stateless:
            own = result.get("_meta")
            result["_meta"] = {**self.server.result_meta, **own} if own else self.server.result_meta
        return encode_result(members, result)

    def caller(self, client: Client = _NO_CLIENT) -> Caller:
        return Caller(
            user=self.grant.user,
            invoker=INVOKER,
            request=self.request and (self.site_request or self.request),
            site_request=self.site_request,
            # A cookie's session is no part of the credential.
            session=SomeKeys() if self.grant.session is None else self.grant.session,
            tools=self.tools,
            read_only=self.grant.read_only,
            allow_anonymous=True,
            client=client,
            credential=self.grant.name,
            connection=self.grant.connection,
            client_name=self.peer.name,
            server=self.server.name,
            traced=self.traced,
        )

    def inside_middleware(self, step: Callable[[], T], tool: Tool | None = None, *, again: bool = False) -> T:
        """Run a step inside the site's middleware: a call of ``tool``, or without one, a look at the catalogue.

        With ``again``, the grant is read again there, where the database connection has its tenant.
        """

        def run(caller: Caller) -> T:
            self.site_request = caller.site_request
            try:
                if again or (self.site_request and self.request and any(one.sets_state for one in self.server.auth)):
                    self._identify_again()
                return step()
            finally:
                self.site_request = None

        def pages() -> list[str | None]:
            if tool is None:
                return Context.pages_of(self.server.tools.values(), None)
            return Context.pages_of([tool], {**(self.arguments or {}), **tool.locked})

        if self.site_request is not None or not (again or has_middleware()):
            return step()
        writes = tool is not None and tool.operation != "read"
        return inside_middleware(self.caller(), run, pages, writes=writes, is_view=True)

    def _identify_again(self) -> None:
        if self.site_request is not None and self.request is not None:
            # The authenticator sees what the middleware has added, and has the last word.
            vars(self.request).update(self.site_request.take_added())
        self.grant = self.identify()
        if self.site_request is not None:
            share_additions(self.site_request.user, self.grant.user)
            self.site_request.user = self.grant.user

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
