"""Telling a client that a resource has changed.

A watched resource is read again as the subscriber and compared, so a change by any worker or program is seen, and only
by those who may see it.
"""

import hashlib
import time
from dataclasses import replace

from handrail.conf import setting
from handrail.mcp.calls import ResourceRead, opened
from handrail.mcp.exchange import Exchange, Line
from handrail.mcp.jsonrpc import INVALID_PARAMS, Json, ProtocolError
from handrail.mcp.notes import SESSION_SECONDS, Slot
from handrail.mcp.peers import Peer
from handrail.mcp.revisions import SUBSCRIPTION_KEY
from handrail.tools import Failure
from handrail.tools.wording import quoted

MAX_SUBSCRIPTIONS = 50
UPDATED = "notifications/resources/updated"


def are_offered(exchange: Exchange) -> bool:
    """A stateless client listens for as long as it is connected, which would take a synchronous worker for good."""
    return exchange.server.watches and (exchange.threaded or not exchange.peer.revision.stateless)


def subscribe(exchange: Exchange) -> bytes:
    """Start or end an older client's subscription, which is kept for its session."""
    if not exchange.peer.session:
        raise ProtocolError(INVALID_PARAMS, "A subscription needs a session. Send the Mcp-Session-Id from initialize.")
    uri, slot = exchange.params["uri"], _slot(exchange)
    subscribing = exchange.method == "resources/subscribe"
    if subscribing and (state := _state(exchange, uri)) is None:
        raise ProtocolError(INVALID_PARAMS, f"There is no resource at {quoted(uri)} that can be watched.")

    def change(uris: list[str] | None) -> list[str]:
        kept = [one for one in uris or () if one != uri] + [uri] * subscribing
        _check_count(len(kept))
        return kept

    if subscribing:
        _slot(exchange, uri).write(state, SESSION_SECONDS)
    slot.change(change, SESSION_SECONDS)
    return b"{}"


def updates(exchange: Exchange) -> list[Json]:
    """The parameters of a notification for each of the session's resources that has changed since the last time."""
    changed = []
    for uri in _slot(exchange).read() or ():
        state, seen = _state(exchange, uri), _slot(exchange, uri)
        if state != seen.read():
            seen.write(state, SESSION_SECONDS)
            changed.append({"uri": uri})
    return changed


class Listening:
    """A stateless client's subscriptions, which last as long as its request."""

    def __init__(self, exchange: Exchange) -> None:
        self.exchange = exchange
        self.uris = exchange.params["notifications"].get("resourceSubscriptions") or []
        _check_count(len(self.uris))

    def finish(self) -> bytes:
        exchange, line = self.exchange, self.exchange.line
        tag = {"_meta": {SUBSCRIPTION_KEY: exchange.id}}
        first = line.enclose(self._read)
        seen: dict[str, str | None] = {uri: state for uri, state in first.items() if state is not None}
        self.uris = list(seen)
        agreed = {"resourceSubscriptions": list(seen)} if seen else {}
        line.notify("notifications/subscriptions/acknowledged", tag | {"notifications": agreed})
        deadline = time.monotonic() + line.patience
        while seen and time.monotonic() + setting("WATCH_SECONDS") < deadline:
            line.pause(setting("WATCH_SECONDS"))
            for uri, state in line.enclose(self._read).items():
                if state != seen[uri]:
                    seen[uri] = state
                    line.notify(UPDATED, tag | {"uri": uri})
        return opened(exchange.peer.revision.complete, tag)

    def _read(self) -> dict[str, str | None]:
        self.exchange.grant = self.exchange.identify()
        return {uri: _state(self.exchange, uri) for uri in self.uris}


def _state(exchange: Exchange, uri: str) -> str | None:
    """A digest of what this user reads at ``uri``, or ``None`` if that is nothing, or is not watched."""
    # Nobody is there to be asked or told anything about this reading.
    quiet = replace(exchange, peer=Peer(exchange.peer.revision), params={"uri": uri}, line=Line())
    try:
        read = ResourceRead(quiet)
    except ProtocolError:
        return None
    if not read.resource.watch or isinstance(outcome := read.execute(), Failure):
        return None
    return hashlib.sha256(read.encode(outcome)).hexdigest()


def _slot(exchange: Exchange, *uri: str) -> Slot:
    return Slot("subscriptions", exchange.owner, exchange.peer.session, *uri)


def _check_count(count: int) -> None:
    if count > MAX_SUBSCRIPTIONS:
        raise ProtocolError(INVALID_PARAMS, f"A client may watch {MAX_SUBSCRIPTIONS} resources at once.")
