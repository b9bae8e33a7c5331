"""This module is the stdio transport."""

import asyncio
import sys
import threading
from collections.abc import AsyncIterator, Callable, Coroutine, Mapping
from concurrent.futures import wait
from contextlib import suppress
from functools import partial
from typing import IO, Any, TypeVar, cast

import anyio
import anyio.to_thread
from django.db import connections
from mcp.server.stdio import stdio_server
from mcp.shared.exceptions import MCPError
from mcp.shared.jsonrpc_dispatcher import JSONRPCDispatcher
from mcp.shared.message import SessionMessage
from mcp_types import jsonrpc_message_adapter
from pydantic import RootModel, ValidationError
from pydantic_core import from_json

from handrail.conf import setting
from handrail.db.connections import recycled_connections
from handrail.mcp.auth import Grant
from handrail.mcp.dispatch import subscriptions
from handrail.mcp.dispatch.exchange import Cancelled, Channel, Exchange, refused, too_late
from handrail.mcp.dispatch.handlers import as_protocol_error, begin, is_wanted, wanted_levels
from handrail.mcp.dispatch.tracing import traced
from handrail.mcp.protocol import jsonrpc, peers
from handrail.mcp.protocol.formats import OLDEST
from handrail.mcp.protocol.jsonrpc import INTERNAL_ERROR, Json, ProtocolError
from handrail.mcp.server import Server
from handrail.mcp.transports.stdin import own_input, refusal_without_id
from handrail.mcp.transports.streams import answer_seconds
from handrail.tools.observability import is_tracing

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
        with own_input() as source:
            anyio.run(self._run, source)

    async def _run(self, source: IO[str]) -> None:
        async def lines() -> AsyncIterator[str]:
            async for line in anyio.wrap_file(source):
                if (refusal := refusal_without_id(line)) is None:
                    yield line
                else:
                    await _write(writing, from_json(refusal.encode(None)))

        # While this lasts, the SDK sends anything else that is written to standard output to standard error.
        async with stdio_server(cast("Any", lines())) as (reading, writing), anyio.create_task_group() as tasks:
            sys.stdout.flush()
            relaying, relayed = anyio.create_memory_object_stream[Any]()
            tasks.start_soon(self._relay, reading, relaying, writing)
            dispatcher: Any = JSONRPCDispatcher(relayed, writing, inline_methods=frozenset({"initialize"}))
            tasks.start_soon(self._watch, dispatcher)
            try:
                await dispatcher.run(self._on_request, _ignore)
            finally:
                sys.stdout.flush()
                tasks.cancel_scope.cancel()

    async def _relay(self, reading: Any, relaying: Any, writing: Any) -> None:
        """Hold back the end of the input, at which the SDK's loop would drop the replies that a pipe still expects."""
        async with reading, relaying, anyio.create_task_group() as batches:
            async for item in reading:
                await relaying.send(item)
                if (messages := _batch_in(item)) is not None:
                    batches.start_soon(self._on_batch, messages, relaying, writing)
            # The loop ignores an exception, and takes it only once it has started the request before it.
            await relaying.send(EOFError())
            await asyncio.sleep(0)
            for channel in self.requests.values():
                channel.input_closed.set()
            if self.requests:
                await asyncio.wait(list(self.requests))

    async def _on_batch(self, messages: list[Any], relaying: Any, writing: Any) -> None:
        """Answer a batch in one line. As over HTTP, its calls run in turn, and can neither report nor ask."""
        answer: Any = []
        try:
            jsonrpc.check_batch(messages, allowed=self.peer.revision.batches)
        except ProtocolError as refusal:
            answer, messages = from_json(refusal.encode(None)), []
        for message in messages:
            try:
                jsonrpc.check(message)
                if "method" in message and "id" in message:
                    answer.append(from_json(await anyio.to_thread.run_sync(self._reply, message, limiter=self.threads)))
                else:
                    with suppress(ValidationError):
                        await relaying.send(SessionMessage(jsonrpc_message_adapter.validate_python(message)))
            except Exception as error:
                answer.append(from_json(as_protocol_error(error).encode(jsonrpc.id_of(message))))
        if answer:
            await _write(writing, answer)

    def _reply(self, message: Json) -> bytes:
        with recycled_connections():
            result = self._handle(Channel(), message["id"], message["method"], message.get("params") or {})
        return jsonrpc.response(message["id"], result)

    async def _on_request(self, context: Any, method: str, given: Mapping[str, Any] | None) -> Json:
        task = asyncio.current_task()
        assert task is not None
        channel = self.requests[task] = _StdioChannel(context)
        task.add_done_callback(self.requests.pop)
        try:
            work = partial(self._handle, channel, context.request_id, method, dict(given or {}))
            result: Json = from_json(await channel.run(work, self.threads))
        except Exception as error:
            refusal = as_protocol_error(error)
            raise MCPError(code=refusal.code, message=refusal.message, data=refusal.data) from None
        return result

    def _handle(self, channel: Channel, id: str | int, method: str, params: Json) -> bytes:
        if peers.has_envelope(params):
            peer = peers.from_envelope({"method": method, "params": params})
        elif method == "initialize":
            peer = self.peer = peers.from_handshake(params)
        else:
            peer = self.peer
        exchange = Exchange(self.server, peer, id, method, params, self.identify(), self.identify, channel)
        return traced(exchange, partial(_result, exchange)) if is_tracing() else _result(exchange)

    async def _watch(self, dispatcher: Any) -> None:
        @recycled_connections()
        def updates() -> list[tuple[str, Json]]:
            exchange = Exchange(
                self.server, self.peer, "", "resources/read", {}, self.identify(), self.identify, Channel()
            )
            return subscriptions.updates(exchange)[0]

        while True:
            await anyio.sleep(setting("WATCH_SECONDS"))
            try:
                changed = await anyio.to_thread.run_sync(updates) if self.peer.session else []
            except Exception as error:
                as_protocol_error(error)
            else:
                for method, params in changed:
                    await dispatcher.notify(method, params)


def _result(exchange: Exchange) -> bytes:
    work = begin(exchange)
    if isinstance(work, bytes):
        return work
    if isinstance(exchange.channel, _StdioChannel):
        exchange.channel.levels = wanted_levels(exchange)
    return work.finish()


async def _write(writing: Any, line: Any) -> None:
    # The SDK has no type for a batch or for an error without an id, and writes any pydantic model.
    await writing.send(SessionMessage(cast("Any", RootModel[Any](line))))


def _batch_in(item: object) -> list[Any] | None:
    """Return the messages of a line that the SDK has refused for being a list."""
    if not isinstance(item, ValidationError):
        return None
    error = item.errors()[0]
    return error["input"] if len(error["loc"]) <= 1 and isinstance(error["input"], list) else None


class _StdioChannel(Channel):
    """This channel hands one request's messages to the SDK's loop."""

    def __init__(self, context: Any) -> None:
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

    def is_cancelled(self) -> bool:
        return self._gone.is_set()

    def pause(self, seconds: float) -> None:
        if self.input_closed.wait(seconds):
            raise Cancelled


async def _ignore(context: Any, method: str, params: Mapping[str, Any] | None) -> None:
    """The loop has already acted on the one notification that matters, a cancellation."""
