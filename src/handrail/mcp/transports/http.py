"""This module is the Streamable HTTP transport, as a synchronous view."""

import threading
from dataclasses import replace
from functools import partial
from typing import Any

from django.core.handlers.asgi import ASGIRequest
from django.http import HttpRequest, HttpResponse, HttpResponseBase

from handrail.conf import setting
from handrail.mcp.auth import Grant, authenticate, challenge
from handrail.mcp.catalogue import entry
from handrail.mcp.dispatch import subscriptions
from handrail.mcp.dispatch.calls import Call
from handrail.mcp.dispatch.exchange import Cancelled, Exchange, owner
from handrail.mcp.dispatch.handlers import as_protocol_error, begin, is_wanted, wanted_levels
from handrail.mcp.dispatch.tracing import traced
from handrail.mcp.protocol import jsonrpc, peers
from handrail.mcp.protocol.formats import HANDSHAKES, OLDEST, REVISIONS
from handrail.mcp.protocol.jsonrpc import (
    FORBIDDEN,
    INTERNAL_ERROR,
    INVALID_REQUEST,
    UNSUPPORTED_VERSION,
    Json,
    ProtocolError,
    invalid_request,
)
from handrail.mcp.server import Server
from handrail.mcp.transports.disconnects import noticing_disconnect, socket_is_closed
from handrail.mcp.transports.limits import check_origin, count_call, opening_id, read_json
from handrail.mcp.transports.streams import Buffer, Stream, answer_slot, cancellation_slot, event, events
from handrail.tools import Context
from handrail.tools.observability import is_tracing

# A client that waits for nothing but a change of the tools returns this many times less often.
IDLE_POLLS = 6
# What a client sends in order to connect is no call.
_UNCOUNTED = frozenset({"initialize", "server/discover", "ping"})


def serve(server: Server, request: HttpRequest) -> HttpResponseBase:
    """Answer one HTTP request."""
    message = None
    try:
        if (origin := request.META.get("HTTP_ORIGIN")) is not None:
            check_origin(request, origin)
        grant = authenticate(request, server)
        if request.method != "POST":
            return _poll(server, request, grant)
        message = read_json(request)
        if type(message) is list:
            return _batch(server, request, grant, message)
        channel = Buffer("text/event-stream" in request.META.get("HTTP_ACCEPT", ""))
        return _message(server, request, grant, message, channel)
    except Exception as error:
        refusal = as_protocol_error(error)
        body = refusal.encode(opening_id(request) if message is None else jsonrpc.id_of(message))
        return HttpResponse(body, "application/json", refusal.status, headers=refusal.headers)


def _message(server: Server, request: HttpRequest, grant: Grant, message: Any, channel: Buffer) -> HttpResponseBase:
    jsonrpc.check(message)
    if "method" not in message:
        answer_slot(owner(server, grant), jsonrpc.id_of(message)).fill(message)
    elif message["method"] == "notifications/cancelled":
        cancellation_slot(owner(server, grant), request, (message.get("params") or {}).get("requestId")).fill(True)
    if "method" not in message or "id" not in message:
        return HttpResponse(content_type="application/json", status=202)

    method, params = message["method"], message.get("params") or {}
    peer = _peer(request, message, params)
    if method not in _UNCOUNTED and not method.endswith("/list"):
        count_call(grant.user.pk or request.META.get("REMOTE_ADDR"))
    exchange = Exchange(
        server, peer, message["id"], method, params, grant, lambda: authenticate(request, server), channel, request
    )
    if is_tracing():
        return traced(exchange, partial(_respond, exchange, request, channel))
    exchange.traced = False
    return _respond(exchange, request, channel)


def _respond(exchange: Exchange, request: HttpRequest, channel: Buffer) -> HttpResponseBase:
    work = begin(exchange)
    if isinstance(work, bytes):
        response = HttpResponse(jsonrpc.response(exchange.id, work), "application/json")
        if exchange.method == "initialize":
            response["Mcp-Session-Id"] = exchange.peer.session_id()
        return response
    if isinstance(work, Call):
        return _call(work, request, channel)
    if not channel.can_stream:
        raise invalid_request("Send the header `Accept: text/event-stream`.", 406)
    return Stream(exchange, request, work.finish).response()


def _call(call: Call, request: HttpRequest, channel: Buffer) -> HttpResponseBase:
    """Run a call, and answer with JSON unless it reports or asks."""
    exchange = call.exchange
    if exchange.grant.step_up is not None:
        _check_scope(call, exchange.grant.step_up)
    if exchange.peer.revision.stateless and (known := entry(call.tool)).mirrors_headers:
        peers.check_param_headers(known.plan.definition.input_schema, exchange.arguments or {}, dict(request.headers))

    if call.expects_reports() or ((result := _attempt(call, request, channel)) is None and channel.can_stream):
        return Stream(exchange, request, call.finish).response()
    reply = jsonrpc.response(exchange.id, result or call.finish())
    if not (channel.held and channel.can_stream):
        return HttpResponse(reply, "application/json")
    levels = wanted_levels(exchange)
    held = [jsonrpc.message(method, params) for method, params in channel.held if is_wanted(params, levels)]
    return events(*map(event, [*held, reply]))


def _attempt(call: Call, request: HttpRequest, channel: Buffer) -> bytes | None:
    """Run a call once. A write is undone if its stateless client has hung up, since that is how it cancels."""
    if call.tool.operation != "write" or not call.exchange.peer.revision.stateless:
        return call.attempt()

    def attempt() -> bytes | None:
        try:
            return call.attempt()
        except* Cancelled:
            message = "The client closed its connection, which cancels the call. Nothing was saved."
            raise ProtocolError(INTERNAL_ERROR, message, status=499) from None

    if not isinstance(request, ASGIRequest):
        channel.has_hung_up = partial(socket_is_closed, request)
        return attempt()
    gone = threading.Event()
    channel.has_hung_up = gone.is_set
    return noticing_disconnect(attempt, gone)


def _check_scope(call: Call, parameters: Any) -> None:
    """Ask the client to get a wider grant, if nothing else forbids the call."""
    exchange, tool = call.exchange, call.tool

    def would_permit() -> bool:
        return tool.permits(Context(replace(exchange.caller(), read_only=False)))

    if exchange.grant.read_only and tool.operation != "read" and exchange.inside_middleware(would_permit, tool):
        headers = challenge({"error": "insufficient_scope", **parameters})
        message = f"{tool.name} changes things, and this token may only read. Authorize again, with more scope."
        raise ProtocolError(FORBIDDEN, message, status=403, headers=headers)


def _peer(request: HttpRequest, message: Json, params: Json) -> peers.Peer:
    meta = request.META
    version = meta.get("HTTP_MCP_PROTOCOL_VERSION")
    if not peers.has_envelope(params):
        if message["method"] == "initialize":
            return peers.from_handshake(params)
        if version not in REVISIONS or version in HANDSHAKES:
            return _older_peer(request)
    return peers.from_envelope(message, (version, meta.get("HTTP_MCP_METHOD"), meta.get("HTTP_MCP_NAME")))


def _older_peer(request: HttpRequest) -> peers.Peer:
    version = request.META.get("HTTP_MCP_PROTOCOL_VERSION", OLDEST.name)
    if version not in HANDSHAKES:
        data = {"supported": list(REVISIONS), "requested": version}
        raise ProtocolError(UNSUPPORTED_VERSION, f"Use one of the revisions {', '.join(REVISIONS)}.", data, status=400)
    session_id = request.META.get("HTTP_MCP_SESSION_ID")
    return peers.from_session_id(session_id) if session_id else peers.Peer(HANDSHAKES[version])


def _batch(server: Server, request: HttpRequest, grant: Grant, messages: list[Any]) -> HttpResponse:
    is_oldest = request.META.get("HTTP_MCP_PROTOCOL_VERSION", OLDEST.name) == OLDEST.name
    jsonrpc.check_batch(messages, allowed=is_oldest and _older_peer(request).revision.batches)
    replies = []
    for position, message in enumerate(messages):
        try:
            # An earlier call of the batch may have changed what this user may do.
            grant = authenticate(request, server) if position else grant
            replies.append(_message(server, request, grant, message, Buffer()).getvalue())
        except Exception as error:
            replies.append(as_protocol_error(error).encode(jsonrpc.id_of(message)))
    joined = b",".join(filter(None, replies))
    return HttpResponse(b"[%b]" % joined if joined else b"", "application/json", 200 if joined else 202)


def _poll(server: Server, request: HttpRequest, grant: Grant) -> HttpResponse:
    """Send an older client its changes. The stream ends at once and says when to return, so it holds no worker."""
    if request.method != "GET" or "HTTP_MCP_SESSION_ID" not in request.META:
        message = "This is an MCP server. Connect an MCP client to this URL; it sends its messages with POST."
        raise ProtocolError(INVALID_REQUEST, message, status=405, headers={"Allow": "POST"})
    exchange = Exchange(server, _older_peer(request), "", "resources/read", {}, grant, lambda: grant, Buffer(), request)
    due, soon = subscriptions.updates(exchange)
    seconds = setting("WATCH_SECONDS") * (1 if soon else IDLE_POLLS)
    return events(b"retry: %d\n\n" % (seconds * 1000), *(event(jsonrpc.message(*one)) for one in due))
