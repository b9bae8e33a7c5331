import json
import logging

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from blog.models import Article
from handrail import ANY_USER, Context, testing, tokens, tool
from handrail.mcp import Server
from handrail.signals import call_finished, call_started
from tests.callers import offers
from tests.mcp.clients import Wire
from tests.wire import ref, run


@pytest.fixture
def records(caplog):
    caplog.set_level(logging.INFO, "handrail.calls")
    return lambda: [record for record in caplog.records if record.name == "handrail.calls"]


@pytest.fixture
def spans(monkeypatch):
    provider, exporter = TracerProvider(shutdown_on_exit=False), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    # The real global provider can be set only once in a process.
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: provider)
    return exporter.get_finished_spans


def test_a_call_leaves_one_record_and_one_span_that_say_who_did_what(editor, article, settings, records, spans):
    settings.ROOT_URLCONF = offers.__name__
    Wire(tokens.issue(editor, name="Desk")[1], path="/callers").call("entity_save", entity=ref(article))
    [record], [span, _request] = records(), spans()
    assert record.handrail.pop("duration_ms") > 0
    assert record.handrail == {
        "tool": "entity_save",
        "operation": "write",
        "invoker": "mcp_server",
        "user_id": str(editor.pk),
        "credential": "Desk",
        "client": "wire",
        "parent": None,
        "outcome": "ok",
    }
    assert record.getMessage().startswith(f"tool=entity_save outcome=ok user_id='{editor.pk}' invoker=mcp_server")
    assert (span.name, span.status.is_ok) == ("execute_tool entity_save", True)
    assert (span.attributes["gen_ai.tool.name"], span.attributes["enduser.id"]) == ("entity_save", str(editor.pk))


def test_each_failure_is_recorded_by_category_without_values_or_secrets(contributor, article, settings, records, spans):
    settings.ROOT_URLCONF = offers.__name__
    secret = tokens.issue(contributor)[1]
    wire = Wire(secret, path="/callers")
    assert "MARKER" in json.dumps(wire.call("entity_save", entity=ref(article), values={"title": "MARKER"}))
    assert "MARKER" in json.dumps(wire.call("entity_save", entity=ref(article), values={"price": "MARKER"}))
    wire.call("entity_new", type="blog.author", values={"name": "MARKER"})
    wire.call("crash_midway")
    assert [record.handrail["outcome"] for record in records()] == ["ok", "input", "access", "runtime"]
    calls = [span for span in spans() if span.name.startswith("execute_tool")]
    assert [span.attributes.get("error.type") for span in calls] == [None, "input", "access", "runtime"]
    assert [span.status.is_ok for span in calls] == [True, False, False, False]
    everything = repr([vars(record) for record in records()] + [span.to_json() for span in spans()])
    assert not [text for text in ("MARKER", "hunter2", secret, ref(article)) if text in everything]


def test_spans_nest_as_calls_do(editor, records, spans):
    @tool(permission=ANY_USER, operation="read")
    async def traced_inside() -> None:
        """Make a span."""
        trace.get_tracer("site").start_span("own").end()

    with trace.get_tracer("site").start_as_current_span("request") as request:
        assert run(editor, "run_steps", steps=[{"tool": "traced_inside"}]).ok
        assert trace.get_current_span() is request
    chain = spans()
    assert [span.name for span in chain] == ["own", "execute_tool traced_inside", "execute_tool run_steps", "request"]
    assert [span.parent.span_id for span in chain[:-1]] == [span.context.span_id for span in chain[1:]]
    assert [record.handrail["parent"] for record in records()] == ["run_steps", None]


def test_a_run_that_stops_to_ask_is_interrupted_and_no_error(editor, records, spans):
    @tool(permission=ANY_USER, operation="read")
    def traced_question(ctx: Context) -> bool:
        """Ask."""
        return bool(ctx.client.elicit("Sure?"))

    testing.Client(Server("callers-traced", tools=[traced_question]), editor).call("traced_question", answers=[True])
    assert [record.handrail["outcome"] for record in records()] == ["interrupted", "ok"]
    assert [span.status.is_ok for span in spans()] == [True, True]


@pytest.mark.parametrize("hook", ["on_start", "on_end"])
def test_broken_tracing_cannot_fail_a_call(editor, article, spans, caplog, hook):
    trace.get_tracer_provider().add_span_processor(type("Broken", (SpanProcessor,), {hook: lambda *a, **k: 1 / 0})())
    assert run(editor, "entity_save", entity=ref(article), values={"title": "New"}).ok
    assert Article.objects.get().title == "New"
    assert [record.exc_info[0] for record in caplog.records] == [ZeroDivisionError]


def test_nothing_is_logged_by_default(editor, caplog):
    assert run(editor, "entity_types").ok
    assert caplog.records == []


def test_signals_surround_a_call_and_a_broken_receiver_cannot_fail_it(editor, article):
    heard = []

    def receiver(signal, sender, ctx, outcome=None, **kwargs):
        heard.append((signal, sender.name, ctx.user, outcome and outcome.ok, Article.objects.get().title))
        raise RuntimeError

    for signal in (call_started, call_finished):
        signal.connect(receiver)
    try:
        assert run(editor, "entity_save", entity=ref(article), values={"title": "New"}).ok
    finally:
        for signal in (call_started, call_finished):
            signal.disconnect(receiver)
    assert heard == [
        (call_started, "entity_save", editor, None, article.title),
        (call_finished, "entity_save", editor, True, "New"),
    ]
