"""This module tells a client that the tools or a resource have changed.

It reads a resource again as the subscriber, so any program's change is seen, and only by those who may see it.
"""

import hashlib
import threading
import time
from dataclasses import replace

from django.core.handlers.asgi import ASGIRequest
from django.db import connections

from handrail.conf import setting
from handrail.db.transactions import in_transaction
from handrail.mcp.dispatch.calls import ResourceRead
from handrail.mcp.dispatch.exchange import Channel, Exchange
from handrail.mcp.dispatch.tool_changes import TOOLS_CHANGED, SeenTools, tools_version
from handrail.mcp.protocol.formats import SUBSCRIPTION_KEY
from handrail.mcp.protocol.jsonrpc import INVALID_PARAMS, Json, ProtocolError, present
from handrail.mcp.protocol.peers import Peer
from handrail.notes import SESSION_SECONDS, Slot
from handrail.tools import Failure
from handrail.tools.wording import quoted

MAX_SUBSCRIPTIONS = 50
UPDATED = "notifications/resources/updated"
# Clients listen for changed tools unasked, and each holds a thread. WSGI does not say how many a process has.
_wsgi_listeners = threading.Semaphore(1)
_other_listeners = threading.Semaphore(100)


def can_notify(exchange: Exchange) -> bool:
    """Say whether the client can be told of changes. A stateless one would occupy a synchronous worker for good."""
    return exchange.threaded or not exchange.peer.revision.stateless


def are_offered(exchange: Exchange) -> bool:
    """Say whether the client may subscribe to resources."""
    return exchange.server.watches and can_notify(exchange)


def subscribe(exchange: Exchange) -> bytes:
    """Start or end an older client's subscription, which is kept for its session."""
    if not exchange.peer.session:
        raise ProtocolError(INVALID_PARAMS, "A subscription needs a session. Send the Mcp-Session-Id from initialize.")
    uri, slot = exchange.params["uri"], _slot(exchange)
    subscribing = exchange.method == "resources/subscribe"
    if subscribing and (state := _digest(exchange, uri)) is None:
        raise ProtocolError(INVALID_PARAMS, f"There is no resource at {quoted(uri)} that can be watched.")

    def change(uris: list[str] | None) -> list[str]:
        kept = [one for one in uris or () if one != uri] + ([uri] if subscribing else [])
        _check_count(len(kept))
        return kept

    if subscribing:
        _slot(exchange, uri).write(state, SESSION_SECONDS)
    slot.change(change, SESSION_SECONDS)
    return b"{}"


def updates(exchange: Exchange) -> tuple[list[tuple[str, Json]], bool]:
    """Return the notifications that an older client's session is due, and whether to look again soon."""
    due: list[tuple[str, Json]] = []
    slot = Slot("tools", exchange.owner, exchange.peer.session)
    before = SeenTools(*slot.read() or [exchange.peer.tools_version])
    tools, must_tell = before.look_again(exchange.server)
    if tools != before:
        slot.write(tools, SESSION_SECONDS)
    if must_tell:
        due.append((TOOLS_CHANGED, {}))
    for uri in (exchange.server.watches and _slot(exchange).read()) or ():
        state, seen = _digest(exchange, uri), _slot(exchange, uri)
        if state != seen.read():
            seen.write(state, SESSION_SECONDS)
            due.append((UPDATED, {"uri": uri}))
    return due, exchange.server.watches or tools.changed_at is not None


class Listening:
    """This serves a stateless client's subscriptions, which last as long as its request."""

    def __init__(self, exchange: Exchange) -> None:
        self.exchange = exchange
        self.uris = exchange.params["notifications"].get("resourceSubscriptions") or []
        _check_count(len(self.uris))

    def finish(self) -> bytes:
        seen: dict[str, str | None] = {uri: state for uri, state in self._read().items() if state is not None}
        self.uris = list(seen)
        wants_tools = bool(self.exchange.params["notifications"].get("toolsListChanged"))
        if seen or not wants_tools:
            return self._listen(seen, with_tools=wants_tools)
        request = self.exchange.request
        places = _other_listeners if request is None or isinstance(request, ASGIRequest) else _wsgi_listeners
        if not places.acquire(blocking=False):
            return self._listen(seen, with_tools=False)
        try:
            return self._listen(seen, with_tools=True)
        finally:
            places.release()

    def _listen(self, seen: dict[str, str | None], *, with_tools: bool) -> bytes:
        exchange, channel = self.exchange, self.exchange.channel
        tag = {"_meta": {SUBSCRIPTION_KEY: exchange.id}}
        tools = SeenTools(tools_version(exchange.server)) if with_tools else None
        agreed = present(toolsListChanged=with_tools or None, resourceSubscriptions=list(seen) or None)
        channel.notify("notifications/subscriptions/acknowledged", tag | {"notifications": agreed})
        deadline = time.monotonic() + channel.max_wait
        while agreed and (time.monotonic() + setting("WATCH_SECONDS") < deadline or (tools and tools.changed_at)):
            if not in_transaction():
                connections.close_all()  # The database has fewer connections than the site has listeners.
            channel.pause(setting("WATCH_SECONDS"))
            for uri, state in self._read().items():
                if state != seen[uri]:
                    seen[uri] = state
                    channel.notify(UPDATED, tag | {"uri": uri})
            if tools is not None:
                tools, must_tell = tools.look_again(exchange.server)
                if must_tell:
                    channel.notify(TOOLS_CHANGED, tag)
        return exchange.encode(exchange.peer.revision.complete, dict(tag))

    def _read(self) -> dict[str, str | None]:
        self.exchange.inside_middleware(lambda: None, again=True)
        return {uri: _digest(self.exchange, uri) for uri in self.uris}


def _digest(exchange: Exchange, uri: str) -> str | None:
    """Hash what this user reads at ``uri``. Return ``None`` if that is nothing, or is not watched."""
    # This reading can neither ask nor report.
    quiet = replace(exchange, peer=Peer(exchange.peer.revision), params={"uri": uri}, channel=Channel())
    try:
        read = ResourceRead(quiet)
    except ProtocolError:
        return None
    if not read.resource.watch or isinstance(outcome := read.run(), Failure):
        return None
    return hashlib.sha256(read.encode(outcome)).hexdigest()


def _slot(exchange: Exchange, *uri: str) -> Slot:
    return Slot("subscriptions", exchange.owner, exchange.peer.session, *uri)


def _check_count(count: int) -> None:
    if count > MAX_SUBSCRIPTIONS:
        raise ProtocolError(INVALID_PARAMS, f"A client may watch {MAX_SUBSCRIPTIONS} resources at once.")
