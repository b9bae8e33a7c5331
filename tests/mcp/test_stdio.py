import json
import subprocess

import pytest
from asgiref.sync import async_to_sync
from django.core.management import CommandError, call_command
from mcp import MCPError

from blog.models import Tag
from tests.mcp.clients import URLCONF, over_stdio, stdio_command
from tests.servers import environment

pytestmark = pytest.mark.django_db(transaction=True)


def call(id, tool, **arguments):
    return json.dumps(
        {"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": {"name": tool, "arguments": arguments}}
    )


@pytest.mark.server
def test_piped_requests_are_all_answered_and_only_protocol_bytes_reach_the_output(editor):
    lines = [call(1, "echo_text", text="Grüße ☃"), "not JSON", call(2, "create_tag", name="x"), call(3, "nothing")]
    done = subprocess.run(
        stdio_command(editor, "--read-only"),
        input="\n".join(lines).encode(),
        env=environment(urlconf=URLCONF) | {"PYTHONIOENCODING": "ascii:replace"},
        capture_output=True,
        timeout=60,
        check=True,
    )
    replies = {reply.get("id"): reply for reply in map(json.loads, done.stdout.splitlines())}
    assert replies[1]["result"]["structuredContent"] == {"result": "Grüße ☃"}
    assert "read-only" in replies[2]["result"]["content"][0]["text"]
    assert replies[3]["error"]["code"] == -32602
    assert b"Gr??e" in done.stderr


@pytest.mark.server
def test_an_error_for_a_line_without_a_readable_id_has_no_id(editor):
    unreadable = [call(given, "echo_text") for given in (None, 1.5, True, "\ud800")]
    tolerated = json.dumps({"jsonrpc": "2.0", "id": None, "method": "notifications/initialized"})
    lines = [*unreadable, "not JSON", "[" * 100_000, "", tolerated, call(1, "echo_text", text="\ud800")]
    env = environment(urlconf=URLCONF)
    output = subprocess.check_output(stdio_command(editor), input="\n".join(lines), env=env, text=True, timeout=60)
    errors = [(reply.get("id", "absent"), reply["error"]["code"]) for reply in map(json.loads, output.splitlines())]
    assert errors == [("absent", -32600)] * 4 + [("absent", -32700)] * 2 + [(1, -32700)]


@pytest.mark.server
def test_the_end_of_the_input_ends_a_call_that_waits_for_an_answer(editor, tags):
    info = {"name": "pipe", "version": "1"}
    params = {"protocolVersion": "2025-11-25", "capabilities": {"elicitation": {}}, "clientInfo": info}
    lines = [json.dumps({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": params}), call(2, "delete_tags")]
    env = environment(urlconf=URLCONF)
    output = subprocess.check_output(stdio_command(editor), input="\n".join(lines), env=env, text=True, timeout=60)
    assert "The client left" in output
    assert Tag.objects.count() == 3


@pytest.mark.server
def test_many_calls_that_report_at_once_leave_room_to_read_and_write(editor):
    params = {"name": "count_to", "arguments": {"end": 20}, "_meta": {"progressToken": 1}}
    lines = [json.dumps({"jsonrpc": "2.0", "id": n, "method": "tools/call", "params": params}) for n in range(120)]
    env = environment(urlconf=URLCONF)
    output = subprocess.check_output(stdio_command(editor), input="\n".join(lines), env=env, text=True, timeout=60)
    assert {reply["id"] for reply in map(json.loads, output.splitlines()) if "result" in reply} == set(range(120))


@pytest.mark.server
def test_the_user_is_read_afresh_for_each_request(editor):
    async def converse():
        async with over_stdio(editor) as client:
            assert not (await client.call_tool("create_tag", {"name": "first"})).is_error
            await editor.groups.aclear()
            assert (await client.call_tool("create_tag", {"name": "second"})).is_error
            editor.is_active = False
            await editor.asave()
            with pytest.raises(MCPError, match="not active"):
                await client.list_tools()

    async_to_sync(converse)()
    assert Tag.objects.get().name == "first"


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["--user", "nobody"], "no user"),
        (["--user", "editor"], "Choose one with --server"),
        (["--user", "editor", "--server", "under-tests"], 'Did you mean "under-test"'),
    ],
)
def test_a_wrong_command_line_is_refused_before_serving(editor, arguments, said):
    with pytest.raises(CommandError, match=said):
        call_command("handrail", "stdio", *arguments)
