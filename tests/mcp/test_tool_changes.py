"""Clients are told when an administrator changes the tools."""

import anyio
import mcp_types as types
import pytest
from asgiref.sync import async_to_sync

from handrail.models import Note, ToolConfiguration
from tests.mcp.clients import URLCONF, Wire, messages, over_http, over_stdio
from tests.servers import serve


def polled(wire):
    return [message["method"] for message in messages(wire.browser.get(wire.path, headers=wire.headers))]


def test_an_older_client_is_told_once_and_only_when_every_worker_knows(db, settings):
    settings.HANDRAIL = {"CONFIGURATION_SECONDS": 600}
    wire = Wire(revision="2025-06-18", path="/bare")
    assert wire.introduction["capabilities"]["tools"] == {"listChanged": True}
    ToolConfiguration.objects.create(server="under-test", tool="echo_text", enabled=False)
    assert (polled(wire), polled(wire), Note.objects.count()) == ([], [], 0)
    ToolConfiguration.objects.create(tool="echo_text", enabled=False)
    assert (polled(wire), polled(wire)) == ([], [])
    settings.HANDRAIL = {"CONFIGURATION_SECONDS": 0}
    assert (polled(wire), polled(wire)) == (["notifications/tools/list_changed"], [])


@pytest.mark.django_db(transaction=True)
@pytest.mark.server
def test_listeners_leave_a_wsgi_process_its_other_threads(token):
    async def converse(url):
        async with over_http(url, token) as client, client.listen(tools_list_changed=True) as first:
            async with client.listen(tools_list_changed=True) as second:
                assert (first.honored.tools_list_changed, second.honored.tools_list_changed) == (True, None)
            assert (await client.list_tools()).tools

    with serve(threads=2, urlconf=URLCONF) as site:
        async_to_sync(converse)(f"{site.url}/mcp")


def test_a_synchronous_worker_promises_a_stateless_client_nothing(wire):
    assert wire.result("server/discover")["capabilities"]["tools"] == {}


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("transport", ["uvicorn", "stdio"])
@pytest.mark.server
def test_the_official_client_hears_of_another_process_s_change_at_both_eras(editor, token, transport):
    async def names(client):
        return [tool.name for tool in (await client.list_tools()).tools]

    async def converse(connect):
        with anyio.fail_after(60):
            async with connect() as client, client.listen(tools_list_changed=True) as changes:
                row = await ToolConfiguration.objects.acreate(tool="echo_text", enabled=False)
                await anext(changes)
                assert "echo_text" not in await names(client)

            heard = anyio.Event()

            async def hear(message):
                if isinstance(message, types.ToolListChangedNotification):
                    heard.set()

            async with connect(mode="legacy", message_handler=hear) as client:
                await row.adelete()
                await heard.wait()
                assert "echo_text" in await names(client)

    overrides = {"HANDRAIL": {"WATCH_SECONDS": 0.1}}
    if transport == "stdio":
        async_to_sync(converse)(lambda **options: over_stdio(editor, overrides=overrides, **options))
    else:
        with serve(server=transport, workers=2, urlconf=URLCONF, overrides=overrides) as site:
            async_to_sync(converse)(lambda **options: over_http(f"{site.url}/mcp", token, **options))
