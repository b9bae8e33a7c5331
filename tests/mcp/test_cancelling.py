"""A write that its client has cancelled is undone, though it never reports."""

import anyio
import pytest
from asgiref.sync import async_to_sync
from mcp import Client, StdioServerParameters

from blog.models import Tag
from tests.mcp.clients import over_http, stdio_command
from tests.mcp.extras import URLCONF
from tests.servers import environment, serve

pytestmark = pytest.mark.django_db(transaction=True)


async def appears(file):
    with anyio.fail_after(30):
        while not file.exists():  # noqa: ASYNC110 - another process makes the file
            await anyio.sleep(0.01)


async def give_up(client, folder, tool, name, *, streamed=False):
    """Cancel a call once it has written, then let it go on to its end."""

    async def hear(*report):
        """Ask for progress, which streams the response."""

    (folder := folder / name).mkdir()
    arguments = {"folder": str(folder), "name": name} | ({"report": True} if streamed else {})
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(lambda: client.call_tool(tool, arguments, progress_callback=hear if streamed else None))
        await appears(folder / "started")
        tasks.cancel_scope.cancel()
    await anyio.sleep(0.5)  # Nothing tells a client that the server has heard it.
    (folder / "go").touch()
    await appears(folder / "finished")


async def cancel_each_kind(client, folder):
    await give_up(client, folder, "slow_write", "plain")
    await give_up(client, folder, "slow_write", "streamed", streamed=True)
    await give_up(client, folder, "slow_trigger", "trigger")
    assert not (await client.call_tool("slow_write", {"folder": str(folder / "plain"), "name": "awaited"})).is_error


@pytest.mark.parametrize("server", ["gunicorn", "uvicorn", "uvicorn with synchronous middleware"])
@pytest.mark.server
def test_to_hang_up_undoes_a_write_but_neither_a_trigger_nor_an_older_clients_write(token, tmp_path, settings, server):
    async def converse(url):
        async with over_http(url, token) as client:
            await cancel_each_kind(client, tmp_path)
        async with over_http(url, token, mode="legacy") as client:
            await give_up(client, tmp_path, "slow_write", "older")
            await anyio.sleep(1)  # The official client raises if the late reply arrives while it closes.

    more = ["tests.mcp.extras.synchronous"] if "middleware" in server else []
    with serve(
        server=server.split()[0], urlconf=URLCONF, overrides={"MIDDLEWARE": [*settings.MIDDLEWARE, *more]}
    ) as site:
        async_to_sync(converse)(f"{site.url}/mcp")
    assert {tag.name for tag in Tag.objects.all()} == {"trigger", "awaited", "older"}


@pytest.mark.server
def test_a_cancellation_on_stdio_undoes_a_write(editor, tmp_path):
    async def converse():
        command, *args = stdio_command(editor, "--server", "extras")
        async with Client(
            StdioServerParameters(command=command, args=args, env=environment(urlconf=URLCONF))
        ) as client:
            await cancel_each_kind(client, tmp_path)

    async_to_sync(converse)()
    assert {tag.name for tag in Tag.objects.all()} == {"trigger", "awaited"}
