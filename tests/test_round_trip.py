import os
import re
import signal
import time
from contextlib import asynccontextmanager, contextmanager
from io import StringIO

import httpx2
import pytest
from asgiref.sync import async_to_sync
from django.contrib.admin.models import LogEntry
from django.core.management import call_command
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from tests.servers import serve

pytestmark = pytest.mark.django_db(transaction=True)


@asynccontextmanager
async def connect(url, token):
    async with (
        httpx2.AsyncClient(headers={"Authorization": f"Bearer {token}"}, timeout=60, trust_env=False) as http,
        Client(streamable_http_client(url, http_client=http)) as client,
    ):
        yield client


async def outputs(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    assert not result.is_error, result.content
    return result.structured_content


def token_of(user):
    call_command("handrail", "token", user.username, stdout=(printed := StringIO()), stderr=StringIO())
    return printed.getvalue().strip()


def two_workers(site, pattern):
    """Return the two process ids that the pattern finds in gunicorn's output, which may lag behind."""
    for _ in range(600):
        if len(found := set(re.findall(pattern, site.output()))) == 2:
            return sorted(map(int, found))
        time.sleep(0.05)
    raise AssertionError(f"{pattern} shows these workers: {found}")


@contextmanager
def paused(pid):
    """Keep a worker from taking requests, which leaves them all to the other."""
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


@pytest.mark.server
def test_one_handle_is_loaded_edited_and_saved_on_two_workers_in_turn(editor, article):
    token = token_of(editor)

    async def edit(url, first, second):
        async with connect(url, token) as client:
            with paused(second):
                handle = (await outputs(client, "entity_load", type="blog.article", id=str(article.pk)))["entity"]
            with paused(first):
                edited = await outputs(client, "field_set_value", entity=handle, field="title", value="Back in May")
            assert (edited["entity"], edited["pending"]) == (handle, ["title"])
            await article.arefresh_from_db()
            assert article.title == "Harbour ferry returns"
            with paused(second):
                saved = await outputs(client, "entity_save", entity=handle)
            assert (saved["entity"], saved["pending"]) == (handle, [])

    with serve(workers=2) as site:
        first, second = two_workers(site, r"Booting worker with pid: (\d+)")
        async_to_sync(edit)(f"{site.url}/mcp", first, second)
        assert two_workers(site, r"<(\d+)> POST /mcp 200") == [first, second]

    article.refresh_from_db()
    assert article.title == "Back in May"
    assert LogEntry.objects.get().user == editor


@pytest.mark.parametrize("server", ["gunicorn", "uvicorn"])
@pytest.mark.server
def test_the_sites_own_tool_shares_a_draft_with_the_ready_made_ones(server, contributor, article, image):
    token = token_of(contributor)

    async def edit(url):
        async with connect(url, token) as client:
            found = await outputs(client, "find_images", query="harbour")
            handle = (await outputs(client, "entity_load", type="blog.article", id=str(article.pk)))["entity"]
            hero = f"blog.image:{found['ids'][0]}"
            assert await outputs(client, "set_hero", article=handle, image=hero, alt="Dawn") == {"result": handle}
            await outputs(client, "entity_save", entity=handle)

    with serve(server=server, workers=2) as site:
        async_to_sync(edit)(f"{site.url}/mcp")

    article.refresh_from_db()
    assert (article.hero, article.hero_alt, article.notes) == (image, "Dawn", "Check the fares.")
