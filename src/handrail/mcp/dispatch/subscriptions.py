"""This module tells a client that a resource has changed.

It reads the resource again as the subscriber, so any program's change is seen, and only by those who may see it.
"""

import hashlib
import time
from dataclasses import replace

from handrail.conf import setting
from handrail.mcp.dispatch.calls import ResourceRead
from handrail.mcp.dispatch.exchange import Channel, Exchange
from handrail.mcp.protocol.formats import SUBSCRIPTION_KEY
from handrail.mcp.protocol.jsonrpc import INVALID_PARAMS, Json, ProtocolError, encode_result
from handrail.mcp.protocol.peers import Peer
from handrail.notes import SESSION_SECONDS, Slot
from handrail.tools import Failure
from handrail.tools.wording import quoted

MAX_SUBSCRIPTIONS = 50
UPDATED = "notifications/resources/updated"


def are_offered(exchange: Exchange) -> bool:
    """Say whether the client may subscribe. A stateless one would occupy a synchronous worker for good."""
    return exchange.server.watches and (exchange.threaded or not exchange.peer.revision.stateless)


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


def updates(exchange: Exchange) -> list[Json]:
    """Return a notification's parameters for each of the session's resources that has changed."""
    changed = []
    for uri in _slot(exchange).read() or ():
        state, seen = _digest(exchange, uri), _slot(exchange, uri)
        if state != seen.read():
            seen.write(state, SESSION_SECONDS)
            changed.append({"uri": uri})
    return changed


class Listening:
    """This serves a stateless client's subscriptions, which last as long as its request."""

    def __init__(self, exchange: Exchange) -> None:
        self.exchange = exchange
        self.uris = exchange.params["notifications"].get("resourceSubscriptions") or []
        _check_count(len(self.uris))

    def finish(self) -> bytes:
        exchange, channel = self.exchange, self.exchange.channel
        tag = {"_meta": {SUBSCRIPTION_KEY: exchange.id}}
        first = self._read()
        seen: dict[str, str | None] = {uri: state for uri, state in first.items() if state is not None}
        self.uris = list(seen)
        agreed = {"resourceSubscriptions": list(seen)} if seen else {}
        channel.notify("notifications/subscriptions/acknowledged", tag | {"notifications": agreed})
        deadline = time.monotonic() + channel.max_wait
        while seen and time.monotonic() + setting("WATCH_SECONDS") < deadline:
            channel.pause(setting("WATCH_SECONDS"))
            for uri, state in self._read().items():
                if state != seen[uri]:
                    seen[uri] = state
                    channel.notify(UPDATED, tag | {"uri": uri})
        return encode_result(exchange.peer.revision.complete, tag)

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
