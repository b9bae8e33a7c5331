"""This module is the stdio transport."""

import asyncio
import sys
import threading
from collections.abc import Callable, Coroutine, Mapping
from concurrent.futures import wait
from functools import partial
from typing import Any, TypeVar

import anyio
import anyio.to_thread
from django.db import connections
from mcp.server.stdio import stdio_server
from mcp.shared.exceptions import MCPError
from mcp.shared.jsonrpc_dispatcher import JSONRPCDispatcher
from pydantic_core import from_json

from handrail.conf import setting
from handrail.db.connections import recycled_connections
from handrail.mcp.auth import Grant
from handrail.mcp.dispatch import subscriptions
from handrail.mcp.dispatch.exchange import Cancelled, Channel, Exchange, refused, too_late
from handrail.mcp.dispatch.handlers import as_protocol_error, begin, is_wanted, wanted_levels
from handrail.mcp.protocol import peers
from handrail.mcp.protocol.formats import OLDEST
from handrail.mcp.protocol.jsonrpc import INTERNAL_ERROR, Json, ProtocolError
from handrail.mcp.server import Server
from handrail.mcp.transports.streams import answer_seconds

T = TypeVar("T")

MAX_THREADS = 40


class Connection:
    """A connection runs the SDK's loop, and handles each request on a thread."""

    def __init__(self, server: Server, identify: Callable[[], Grant]) -> None:
        self.server = server
        self.identify = identify
        self.peer = peers.Peer(OLDEST)
        self.requests: dict[Any, _StdioChannel] = {}
        # The SDK reads and writes on anyio's default threads, so calls that took them all would never be heard.
        self.threads = anyio.CapacityLimiter(MAX_THREADS)

    def serve(self) -> None:
        connections.close_all()
        anyio.run(self._run)

    async def _run(self) -> None:
        # While this lasts, the SDK sends anything else that is written to standard output to standard error.
        async with stdio_server() as (reading, writing), anyio.create_task_group() as tasks:
            sys.stdout.flush()
            relaying, relayed = anyio.create_memory_object_stream[Any]()
            tasks.start_soon(self._relay, reading, relaying)
            dispatcher: Any = JSONRPCDispatcher(relayed, writing, inline_methods=frozenset({"initialize"}))
            if self.server.watches:
                tasks.start_soon(self._watch, dispatcher)
            try:
                await dispatcher.run(self._on_request, _ignore)
            finally:
                sys.stdout.flush()
                tasks.cancel_scope.cancel()

    async def _relay(self, reading: Any, relaying: Any) -> None:
        """Hold back the end of the input, at which the SDK's loop would drop the replies that a pipe still expects."""
        async with reading, relaying:
            async for item in reading:
                await relaying.send(item)
            # The loop ignores an exception, and takes it only once it has started the request before it.
            await relaying.send(EOFError())
            await asyncio.sleep(0)
            for channel in self.requests.values():
                channel.input_closed.set()
            if self.requests:
                await asyncio.wait(list(self.requests))

    async def _on_request(self, context: Any, method: str, given: Mapping[str, Any] | None) -> Json:
        task = asyncio.current_task()
        assert task is not None
        channel = self.requests[task] = _StdioChannel(context)
        task.add_done_callback(self.requests.pop)
        try:
            work = partial(self._handle, channel, method, dict(given or {}))
            result: Json = from_json(await channel.run(work, self.threads))
        except Exception as error:
            refusal = as_protocol_error(error)
            raise MCPError(code=refusal.code, message=refusal.message, data=refusal.data) from None
        return result

    def _handle(self, channel: "_StdioChannel", method: str, params: Json) -> bytes:
        if peers.has_envelope(params):
            peer = peers.from_envelope({"method": method, "params": params})
        elif method == "initialize":
            peer = self.peer = peers.from_handshake(params)
        else:
            peer = self.peer
        exchange = Exchange(self.server, peer, channel.id, method, params, self.identify(), self.identify, channel)
        work = begin(exchange)
        if isinstance(work, bytes):
            return work
        channel.levels = wanted_levels(exchange)
        return work.finish()

    async def _watch(self, dispatcher: Any) -> None:
        @recycled_connections()
        def updates() -> list[Json]:
            exchange = Exchange(
                self.server, self.peer, "", "resources/read", {}, self.identify(), self.identify, Channel()
            )
            return subscriptions.updates(exchange)

        while True:
            await anyio.sleep(setting("WATCH_SECONDS"))
            try:
                changed = await anyio.to_thread.run_sync(updates) if self.peer.session else []
            except Exception as error:
                as_protocol_error(error)
            else:
                for params in changed:
                    await dispatcher.notify(subscriptions.UPDATED, params)


class _StdioChannel(Channel):
    """This channel hands one request's messages to the SDK's loop."""

    def __init__(self, context: Any) -> None:
        self.id = context.request_id
        self.levels: tuple[str, ...] = ()
        self.max_wait = answer_seconds(threaded=True)
        self._context = context
        self._loop = asyncio.get_running_loop()
        self.input_closed = threading.Event()
        self._gone = threading.Event()

    async def run(self, work: Callable[[], bytes], threads: anyio.CapacityLimiter) -> bytes:
        def guarded() -> bytes:
            try:
                with recycled_connections():
                    return work()
            except* Cancelled:
                raise ProtocolError(INTERNAL_ERROR, "The client left before the request was done.") from None

        try:
            return await anyio.to_thread.run_sync(guarded, abandon_on_cancel=True, limiter=threads)
        finally:
            self._gone.set()
            self.input_closed.set()

    def notify(self, method: str, params: Json) -> None:
        if self._gone.is_set():
            raise Cancelled
        if is_wanted(params, self.levels):
            self._await(self._context.notify(method, params), self._gone)

    def ask(self, method: str, params: Json) -> Json:
        async def request() -> Json:
            with anyio.fail_after(self.max_wait):
                reply: Json = await self._context.send_raw_request(method, params)
            return reply

        # The database may drop a connection that idles for as long as a person takes.
        connections.close_all()
        try:
            return self._await(request(), self.input_closed)
        except TimeoutError:
            raise too_late(self.max_wait) from None
        except MCPError as error:
            raise refused(error.message) from None

    def _await(self, coroutine: Coroutine[Any, Any, T], stop: threading.Event) -> T:
        """Run a coroutine on the transport's loop, which is never the loop of an async tool."""
        future = asyncio.run_coroutine_threadsafe(coroutine, self._loop)
        try:
            while not wait([future], timeout=0.1).done:
                if stop.is_set():
                    raise Cancelled
            return future.result()
        finally:
            future.cancel()

    def pause(self, seconds: float) -> None:
        if self.input_closed.wait(seconds):
            raise Cancelled


async def _ignore(context: Any, method: str, params: Mapping[str, Any] | None) -> None:
    """The loop has already acted on the one notification that matters, a cancellation."""
