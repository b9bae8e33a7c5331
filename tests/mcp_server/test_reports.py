import threading

import anyio
import pytest
from asgiref.sync import async_to_sync

from blog.models import Tag
from tests.mcp_server.clients import URLCONF, Wire, messages, over_http, over_stdio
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
    settings.ALLOWED_HOSTS = ["elsewhere"]
    (last,) = messages(response)
    assert "call with status 400" in last["error"]["message"]
    assert not Tag.objects.exists()


def test_reports_that_nobody_asked_for_leave_the_response_plain(wire, tmp_path):
    assert "result" in wire.send("tools/call", name="work_until", arguments={"file": str(tmp_path)}).json()
    assert "result" in wire.send("tools/call", name="write_log").json()


def test_a_report_that_the_tools_code_does_not_show_is_sent_late_only_once(wire):
    responses = (wire.send("tools/call", name="report_indirectly", _meta={"progressToken": 1}) for _ in range(2))
    for response, live in zip(responses, (False, True), strict=True):
        assert response.streaming == live
        assert [message.get("method") for message in messages(response)] == ["notifications/progress", None]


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
