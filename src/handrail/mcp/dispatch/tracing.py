"""This module gives a request the server span of OpenTelemetry's conventions for MCP.

A span has no error message, since that may quote the arguments. A fault in the site's tracing never fails a request.
"""

from collections.abc import Callable
from typing import Any, TypeVar

from opentelemetry import context, propagate, trace

from handrail.mcp.dispatch.exchange import Exchange
from handrail.mcp.dispatch.handlers import code_of
from handrail.mcp.protocol.jsonrpc import METHOD_NOT_FOUND, present
from handrail.tools.pipeline import logger

T = TypeVar("T")


def traced(exchange: Exchange, serve: Callable[[], T]) -> T:
    """Serve a request inside its span. If it goes on as a stream, the stream calls ``end_span``."""
    try:
        token = context.attach(_start_span(exchange))
    except Exception:
        logger.exception("A request was not traced")
        return serve()
    try:
        return serve()
    except Exception as error:
        exchange.failure = code_of(error)
        raise
    finally:
        context.detach(token)
        if not exchange.channel.own_thread:
            end_span(exchange)


def _start_span(exchange: Exchange) -> context.Context:
    """Start the span, and return the context that it is current in. Its parent is the one in ``_meta``, if any."""
    meta = exchange.params.get("_meta")
    carrier = {key: value for key, value in meta.items() if isinstance(value, str)} if isinstance(meta, dict) else {}
    parent = propagate.extract(carrier, context.get_current())
    ambient = trace.get_current_span().get_span_context()
    is_remote = trace.get_current_span(parent).get_span_context() != ambient
    links = [trace.Link(ambient)] if is_remote and ambient.is_valid else []
    attributes = {
        "mcp.method.name": exchange.method,
        "mcp.protocol.version": exchange.peer.revision.name,
        "mcp.session.id": exchange.peer.session or None,
        "jsonrpc.request.id": str(exchange.id),
        "network.transport": "pipe" if exchange.request is None else "tcp",
        "network.protocol.name": None if exchange.request is None else "http",
        **_target(exchange),
    }
    exchange.span = trace.get_tracer("handrail").start_span(
        exchange.method, parent, trace.SpanKind.SERVER, present(**attributes), links
    )
    return trace.set_span_in_context(exchange.span, parent)


def _target(exchange: Exchange) -> dict[str, Any]:
    params = {key: value for key, value in exchange.params.items() if isinstance(value, str)}
    if exchange.method == "tools/call":
        return {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": params.get("name")}
    if exchange.method == "prompts/get":
        return {"gen_ai.prompt.name": params.get("name")}
    return {"mcp.resource.uri": params.get("uri")} if exchange.method.startswith("resources/") else {}


def end_span(exchange: Exchange) -> None:
    """End the request's span, if it has one that is open."""
    span, exchange.span = exchange.span, None
    if span is None:
        return
    try:
        span.update_name(_name(exchange))
        if failure := exchange.failure:
            span.set_attribute("error.type", str(failure))
            span.set_status(trace.StatusCode.ERROR)
        if isinstance(failure, int):
            span.set_attribute("rpc.response.status_code", str(failure))
        span.end()
    except Exception:
        logger.exception("A request was not traced")


def _name(exchange: Exchange) -> str:
    """Return the span's name. Names must be few, so it holds no method or target that a client has made up."""
    if exchange.failure == METHOD_NOT_FOUND:
        return "_OTHER"
    known = {"tools/call": exchange.tools, "prompts/get": exchange.server.prompts}.get(exchange.method, {})
    name = exchange.params.get("name")
    return f"{exchange.method} {name}" if isinstance(name, str) and name in known else exchange.method
