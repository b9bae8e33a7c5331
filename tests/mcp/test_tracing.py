"""A request has the server span of OpenTelemetry's conventions for MCP."""

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import SpanProcessor

from tests.mcp.clients import Wire, messages
from tests.tools.test_observability import spans  # noqa: F401 - a fixture

TRACE, PARENT = 0x4BF92F3577B34DA6A3CE929D0E0E4736, 0xF067AA0BA902B7
TRACEPARENT = {"traceparent": f"00-{TRACE:032x}-{PARENT:016x}-01"}


@pytest.fixture
def finished(request):
    return request.getfixturevalue("spans")


def test_the_span_continues_the_clients_trace_and_links_the_web_requests(wire, finished):
    with trace.get_tracer("site").start_as_current_span("POST") as web:
        wire.result("tools/call", name="add_numbers", arguments={"a": 1, "b": 2}, _meta=TRACEPARENT)
        assert trace.get_current_span() is web
    call, span, _ = finished()
    assert (span.name, span.kind, span.status.is_ok) == ("tools/call add_numbers", trace.SpanKind.SERVER, True)
    assert (span.context.trace_id, span.parent.span_id, call.parent.span_id) == (TRACE, PARENT, span.context.span_id)
    assert [link.context.span_id for link in span.links] == [web.get_span_context().span_id]
    assert dict(span.attributes) == {
        "mcp.method.name": "tools/call",
        "mcp.protocol.version": "2026-07-28",
        "jsonrpc.request.id": "7",
        "network.transport": "tcp",
        "network.protocol.name": "http",
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": "add_numbers",
    }


@pytest.mark.parametrize("meta", [{}, {"traceparent": "nonsense"}, {"traceparent": 5, "baggage": []}])
def test_without_a_valid_parent_the_span_is_a_child_of_the_current_one(wire, finished, meta):
    with trace.get_tracer("site").start_as_current_span("POST") as web:
        wire.result("tools/list", _meta=meta)
    span, _ = finished()
    assert (span.name, span.parent.span_id, span.links) == ("tools/list", web.get_span_context().span_id, ())


def test_a_streamed_calls_span_lasts_as_long_as_the_call(token, finished):
    wire = Wire(token, revision="2025-11-25")
    response = wire.send("tools/call", name="name_tenant", arguments={"ask": True}, _meta={"progressToken": 1})
    assert [span.name for span in finished()] == ["initialize"]
    list(messages(response))
    handshake, call, span = finished()
    assert (call.parent.span_id, span.attributes["error.type"]) == (span.context.span_id, "tool_error")
    assert span.attributes["mcp.session.id"] == handshake.attributes["mcp.session.id"]


@pytest.mark.parametrize(
    ("method", "params", "name", "code"),
    [
        ("tools/call", {"name": "made_up"}, "tools/call", "-32602"),
        ("made/up", {}, "_OTHER", "-32601"),
        ("prompts/get", {"name": "pitch"}, "prompts/get pitch", "-32602"),
        ("resources/read", {"uri": "blog://broken"}, "resources/read", "-32603"),
    ],
)
def test_a_refusal_is_recorded_by_its_code_under_a_name_that_the_site_chose(wire, finished, method, params, name, code):
    wire.error(method, **params)
    span = finished()[-1]
    assert (span.name, span.status.is_ok, span.status.description) == (name, False, None)
    assert span.attributes["error.type"] == span.attributes["rpc.response.status_code"] == code


@pytest.mark.parametrize("hook", ["on_start", "on_end"])
def test_broken_tracing_cannot_fail_a_request(wire, finished, hook):
    trace.get_tracer_provider().add_span_processor(type("Broken", (SpanProcessor,), {hook: lambda *a, **k: 1 / 0})())
    assert wire.call("add_numbers", a=1, b=2)["structuredContent"] == {"total": 3}
