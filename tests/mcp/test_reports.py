import threading

import anyio
import pytest
from asgiref.sync import async_to_sync

from blog.models import Tag
from handrail import entities
from handrail.mcp import Server
from tests.mcp import offers
from tests.mcp.clients import URLCONF, Wire, messages, over_http, over_stdio
from tests.servers import serve

LEVEL = "io.modelcontextprotocol/logLevel"


def logged(response):
    return [message["params"]["data"]["at"] for message in messages(response) if "method" in message]


def on(transport, editor, token, converse):
    if transport == "stdio":
        return async_to_sync(converse)(lambda **options: over_stdio(editor, **options))
    with serve(server=transport, urlconf=URLCONF) as site:
        return async_to_sync(converse)(lambda **options: over_http(f"{site.url}/mcp", token, **options))


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("transport", ["gunicorn", "uvicorn", "stdio"])
@pytest.mark.server
def test_progress_arrives_while_the_tool_runs_and_cancelling_undoes_the_call(editor, token, transport, tmp_path):
    async def converse(connect):
        async with connect() as client:
            with anyio.CancelScope() as scope:

                async def give_up(done, total, message):
                    scope.cancel()

                await client.call_tool("work_until", {"file": str(tmp_path / "never")}, progress_callback=give_up)

            async def release(done, total, message):
                (tmp_path / "heard").touch()

            # The tool's tag is unique, so this call can succeed only if the first was undone.
            return await client.call_tool("work_until", {"file": str(tmp_path / "heard")}, progress_callback=release)

    assert on(transport, editor, token, converse).structured_content == {"result": True}
    assert Tag.objects.count() == 1


def test_an_older_clients_call_is_finished_when_its_connection_is_lost(token, tmp_path, transactional_db):
    file = tmp_path / "done"
    wire = Wire(token, revision="2025-11-25")
    response = wire.send("tools/call", name="work_until", arguments={"file": str(file)}, _meta={"progressToken": 1})
    next(messages(response))
    threading.Timer(0.2, file.touch).start()
    response.close()
    assert Tag.objects.count() == 1


def test_a_stream_shares_the_requests_transaction_and_is_not_compressed(wire, settings, tmp_path):
    settings.MIDDLEWARE = ["django.middleware.gzip.GZipMiddleware", *settings.MIDDLEWARE]
    params = {"name": "work_until", "arguments": {"file": str(tmp_path)}, "_meta": {"progressToken": "p"}}
    progress, result = messages(wire.send("tools/call", {"Accept-Encoding": "gzip"}, **params))
    assert progress["params"] == {"progressToken": "p", "progress": 1, "message": "Waiting"}
    assert not result["result"]["isError"]
    assert Tag.objects.count() == 1


@pytest.mark.parametrize("header", ["X-Tenant", "X-Account"])
def test_a_streamed_call_has_what_the_sites_middleware_and_authenticator_keep_on_the_thread(editor, settings, header):
    settings.MIDDLEWARE = [*settings.MIDDLEWARE, f"{URLCONF}.by_tenant"]
    response = Wire(path="/own", headers={"X-User": "editor", header: "north"}).send(
        "tools/call", name="name_tenant", _meta={"progressToken": 1}
    )
    assert response.streaming
    assert list(messages(response))[-1]["result"]["structuredContent"] == {"result": ["north", "editor"]}


def test_a_streamed_call_does_not_run_if_the_middleware_then_refuses_it(wire, settings, tmp_path):
    params = {"name": "work_until", "arguments": {"file": str(tmp_path)}, "_meta": {"progressToken": 1}}
    response = wire.send("tools/call", **params)
    settings.MIDDLEWARE = [*settings.MIDDLEWARE, "tests.middleware.site.closed_site"]
    (last,) = messages(response)
    assert "status 402" in last["result"]["content"][0]["text"]
    assert not Tag.objects.exists()


def test_reports_that_nobody_asked_for_leave_the_response_plain(wire, tmp_path):
    assert "result" in wire.send("tools/call", name="work_until", arguments={"file": str(tmp_path)}).json()
    assert "result" in wire.send("tools/call", name="write_log").json()


def offer(settings, *tools):
    """Serve copies of the tools, which this process has never run."""
    settings.ROOT_URLCONF = tuple(Server("fresh", tools=[tool.variant() for tool in tools]).urls)


def delivery(wire, name, _meta=None, **arguments):
    """Call a tool, and return whether the response streamed and how many reports came before the result."""
    meta = {"progressToken": 1} if _meta is None else _meta
    response = wire.send("tools/call", name=name, arguments=arguments, _meta=meta)
    *reports, last = messages(response)
    assert not last["result"]["isError"]
    return response.streaming, len(reports)


def test_progress_streams_from_the_first_call_however_the_tool_reports_it(wire, settings):
    offer(settings, offers.report_indirectly)
    assert [delivery(wire, "report_indirectly") for _ in range(2)] == [(True, 1), (True, 1)]


def test_a_tool_that_was_quiet_is_plain_until_it_reports_and_loses_no_report(wire, settings):
    offer(settings, offers.count_to)
    seen = [delivery(wire, "count_to", end=end) for end in (0, 0, 2, 0, 2)]
    assert seen == [(True, 0), (False, 0), (False, 2), (True, 0), (True, 2)]


def test_a_failed_call_does_not_make_a_tool_count_as_quiet(wire, settings):
    offer(settings, offers.count_to)
    assert wire.call("count_to", end="many")["isError"]
    assert delivery(wire, "count_to", end=2) == (True, 2)


def test_a_ready_made_tool_and_one_without_a_context_are_plain_from_the_first_call(wire, settings):
    offer(settings, offers.add_numbers, *entities.TOOLS)
    assert delivery(wire, "add_numbers", a=1, b=2) == delivery(wire, "entity_types") == (False, 0)


def test_an_older_client_that_asks_for_no_progress_gets_logs_late_only_once(token, settings):
    offer(settings, offers.write_log)
    wire = Wire(token, revision="2025-11-25")
    assert [delivery(wire, "write_log", {}) for _ in range(2)] == [(False, 2), (True, 2)]


def test_a_tight_loops_progress_is_thinned_but_its_start_and_end_arrive(wire):
    *reports, _ = messages(
        wire.send("tools/call", name="count_to", arguments={"end": 5000}, _meta={"progressToken": 1})
    )
    numbers = [report["params"]["progress"] for report in reports]
    assert (numbers[:100], numbers[-1]) == (list(range(1, 101)), 5000)
    assert len(numbers) < 1000


def test_a_request_chooses_its_log_level(wire):
    assert logged(wire.send("tools/call", name="write_log", _meta={LEVEL: "info"})) == ["info", "error"]
    assert wire.error("tools/call", name="write_log", _meta={LEVEL: "loud"})["code"] == -32602


def test_an_older_clients_log_level_lasts_for_its_session_alone(token):
    first, second = Wire(token, revision="2025-06-18"), Wire(token, revision="2025-06-18")
    for level, heard in (("debug", ["debug", "info", "error"]), ("error", ["error"])):
        assert first.result("logging/setLevel", level=level) == {}
        assert logged(first.send("tools/call", name="write_log")) == heard
    assert logged(second.send("tools/call", name="write_log")) == ["info", "error"]
