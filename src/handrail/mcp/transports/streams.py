"""This module sends server-sent events, for a call that reports or asks while it runs."""

import contextvars
import queue
import secrets
import threading
import time
from collections.abc import AsyncIterator, Callable, Iterator

from asgiref.sync import sync_to_async
from django.core.handlers.asgi import ASGIRequest
from django.db import connections
from django.http import HttpRequest, HttpResponse, HttpResponseBase, StreamingHttpResponse

from handrail.conf import setting
from handrail.mcp.dispatch.exchange import Cancelled, Channel, Exchange, NoAnswer, refused, too_late
from handrail.mcp.dispatch.handlers import as_protocol_error, is_wanted, wanted_levels
from handrail.mcp.dispatch.tracing import end_span
from handrail.mcp.protocol import jsonrpc
from handrail.mcp.protocol.jsonrpc import Json
from handrail.mcp.transports.disconnects import socket_is_closed
from handrail.notes import Slot

KEEP_ALIVE_SECONDS = 1
MAX_BACKLOG = 1000
# gunicorn kills a synchronous worker that spends 30 seconds on one request.
SYNCHRONOUS_WORKER_SECONDS = 25
HEADERS = {
    "Content-Type": "text/event-stream",
    "Cache-Control": "no-cache, no-transform",
    # These stop nginx and Django's GZipMiddleware from holding events back.
    "X-Accel-Buffering": "no",
    "Content-Encoding": "identity",
}


def event(message: bytes) -> bytes:
    return b"event: message\ndata: %b\n\n" % message


def events(*parts: bytes) -> HttpResponse:
    """Respond with events that are all known already."""
    return HttpResponse(b"".join(parts), headers=HEADERS)


def answer_slot(owner: str, id: object) -> Slot:
    return Slot("answer", owner, id)


def cancellation_slot(owner: str, request: HttpRequest, id: object) -> Slot:
    """Return the slot for an older client's cancellation. Its request ids are unique only in its session."""
    return Slot("cancellation", owner, request.META.get("HTTP_MCP_SESSION_ID"), id)


class Buffer(Channel):
    """This channel keeps a call's reports while no response has begun."""

    held: tuple[tuple[str, Json], ...] = ()
    has_hung_up: Callable[[], bool] | None = None
    """This is set for a write that the client can cancel by hanging up."""

    def __init__(self, can_stream: bool = False) -> None:
        self.can_stream = can_stream

    def is_cancelled(self) -> bool:
        return self.has_hung_up is not None and self.has_hung_up()

    def notify(self, method: str, params: Json) -> None:
        if len(self.held) < MAX_BACKLOG:
            self.held += ((method, params),)

    def ask(self, method: str, params: Json) -> Json:
        raise NoAnswer("This tool asks a question, which needs a request of its own that accepts text/event-stream.")


class Stream(Channel):
    """This channel runs ``work`` on a second thread while the request's own thread sends the events.

    The thread starts once the middleware has finished, so it can borrow the request's database connections.
    """

    can_stream = own_thread = True

    def __init__(self, exchange: Exchange, request: HttpRequest, work: Callable[[], bytes]) -> None:
        self._exchange = exchange
        self._request = request
        self._only_worker = not exchange.threaded and not request.META.get("wsgi.multiprocess")
        self.max_wait = answer_seconds(threaded=exchange.threaded)
        self._started = time.monotonic()
        self._levels = wanted_levels(exchange)
        self._events: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._gone = threading.Event()
        self._connections = connections.all()
        self._thread = threading.Thread(target=contextvars.copy_context().run, args=(self._run, work), daemon=True)
        earlier, exchange.channel = exchange.channel, self
        for method, params in earlier.held if isinstance(earlier, Buffer) else ():
            self.notify(method, params)

    def response(self) -> HttpResponseBase:
        body = _AsyncBody(self) if isinstance(self._request, ASGIRequest) else self
        return StreamingHttpResponse(body, headers=HEADERS)

    def __iter__(self) -> Iterator[bytes]:
        return iter(self.next, b"")

    def notify(self, method: str, params: Json) -> None:
        if self._gone.is_set():
            # Before 2026-07-28 a lost connection is no cancellation.
            if self._exchange.peer.revision.stateless:
                raise Cancelled
        elif self._events.qsize() < MAX_BACKLOG and is_wanted(params, self._levels):
            self._events.put(event(jsonrpc.message(method, params)))

    def ask(self, method: str, params: Json) -> Json:
        if self._only_worker:
            raise NoAnswer(
                "This tool asks a question, and the site's one synchronous worker could not take the answer while it "
                "waits. The site needs more threads or workers, or use a client that speaks MCP 2026-07-28."
            )
        asking = secrets.token_urlsafe(16)
        slot = answer_slot(self._exchange.owner, asking)
        cancellation = cancellation_slot(self._exchange.owner, self._request, self._exchange.id)
        try:
            slot.open(self.max_wait + 60)
            cancellation.open(self.max_wait + 60)
            self._events.put(event(jsonrpc.message(method, params, asking)))
            reply = self._wait(asking, slot, cancellation)
        finally:
            slot.close()
            cancellation.close()
        if not isinstance(result := reply.get("result"), dict):
            raise refused(reply.get("error"))
        return result

    def _wait(self, asking: str, slot: Slot, cancellation: Slot) -> Json:
        asked = time.monotonic()
        # A synchronous worker's time is counted by the request, however many questions it has.
        deadline = (asked if self._exchange.threaded else self._started) + self.max_wait
        while True:
            reply: Json | None = slot.read()
            # A client that gives up may leave the question on the screen, and call again.
            if cancellation.read():
                self.notify("notifications/cancelled", {"requestId": asking, "reason": "The call was cancelled."})
                raise Cancelled
            if reply is not None:
                return reply
            if (now := time.monotonic()) >= deadline:
                self.notify("notifications/cancelled", {"requestId": asking, "reason": "No answer came in time."})
                raise NoAnswer(
                    f"{too_late(self.max_wait)} If it was answered, the site had no worker free to take that."
                )
            # A program answers at once, and a person is in no hurry.
            self.pause(min(0.01 + (now - asked) / 10, 0.5))

    def is_cancelled(self) -> bool:
        return self._exchange.peer.revision.stateless and (self._gone.is_set() or socket_is_closed(self._request))

    def hang_up(self) -> None:
        self._gone.set()

    def pause(self, seconds: float) -> None:
        if self._gone.wait(seconds):
            raise Cancelled

    def next(self) -> bytes:
        """Return the next event, a comment that tests the connection, or nothing at the end."""
        if self._thread.ident is None:
            self._thread.start()
        try:
            return self._events.get(timeout=KEEP_ALIVE_SECONDS)
        except queue.Empty:
            return b":\n\n"

    def close(self) -> None:
        self.hang_up()
        # Django closes the connections next.
        if self._thread.ident is not None:
            self._thread.join()
        end_span(self._exchange)

    def _run(self, work: Callable[[], bytes]) -> None:
        for connection in self._connections:
            connection.inc_thread_sharing()
            connections[connection.alias] = connection
        try:
            self._events.put(event(jsonrpc.response(self._exchange.id, work())))
        except* Cancelled:
            pass
        except* Exception as group:
            refusal = as_protocol_error(group.exceptions[0])
            self._exchange.failure = refusal.code
            self._events.put(event(refusal.encode(self._exchange.id)))
        finally:
            for connection in self._connections:
                connection.dec_thread_sharing()
            self._events.put(b"")


def answer_seconds(*, threaded: bool) -> float:
    return float(setting("ANSWER_SECONDS") or (600 if threaded else SYNCHRONOUS_WORKER_SECONDS))


class _AsyncBody:
    """This wraps a stream for ASGI, where Django would read a synchronous body to its end before sending any."""

    def __init__(self, stream: Stream) -> None:
        self.close = stream.close
        self._hang_up = stream.hang_up
        self._next = sync_to_async(stream.next)

    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            while part := await self._next():
                yield part
        finally:
            # Django cancels this when the client hangs up, and calls close only after the wait for the next event.
            self._hang_up()
