import json
import re
import shlex
import sys
import tomllib
from io import StringIO

import pytest
from asgiref.sync import async_to_sync
from django.core import signing
from django.core.management import call_command
from mcp import Client, StdioServerParameters

from blog.models import Tag
from handrail import tokens
from handrail.checks import check_settings
from handrail.conf import DEFAULTS
from handrail.mcp import Server
from tests import docs
from tests.mcp.clients import ABLE, Wire, messages
from tests.mcp.test_questions import IDEA, YES, reply
from tests.servers import ROOT, environment, serve

CLIENTS = "docs/how-to/connect-a-client.md"


def token_from(page):
    command = docs.blocks(page, "sh")[0].code
    call_command(*shlex.split(command)[2:], stdout=(printed := StringIO()))
    return printed.getvalue().strip()


@pytest.mark.django_db(transaction=True)
@pytest.mark.server
def test_each_clients_configuration_connects(editor):
    token, tool_names = token_from(CLIENTS), docs.run(CLIENTS).tool_names
    parse = {"json": json.loads, "toml": tomllib.loads}
    files = [parse[block.language](block.code) for block in docs.blocks(CLIENTS, *parse)]
    *remote, local = [servers["newsroom"] for file in files for servers in file.values()]

    with serve() as site:
        for entry in remote:
            url = (entry.get("url") or entry["httpUrl"]).replace("http://127.0.0.1:8000", site.url)
            assert (entry.get("headers") or entry["http_headers"]) == {"Authorization": "Bearer TOKEN"}
            assert "entity_save" in async_to_sync(tool_names)(url, token)

    async def over_stdio():
        args = [str(ROOT / "example/manage.py"), *local["args"][1:], "--settings", "tests.settings"]
        async with Client(StdioServerParameters(command=sys.executable, args=args, env=environment())) as client:
            return [tool.name for tool in (await client.list_tools()).tools]

    assert "entity_save" in async_to_sync(over_stdio)()


def test_the_authentication_page(editor, settings):
    page = "docs/how-to/authentication.md"
    settings.ROOT_URLCONF = docs.run(page, editor=editor).__name__
    for secret in (token_from(page), signing.dumps("editor", salt="reports")):
        listed = Wire(secret, path="/reports").tools()
        assert ("entity_load" in listed, "entity_save" in listed) == (True, False)
    assert Wire("forged", path="/reports").send("tools/list").status_code == 401
    assert "Monday" in Wire(path="/public").call("opening_hours")["structuredContent"]["result"]


def test_the_page_on_asking_the_client(token, article, settings):
    page = docs.run("docs/how-to/ask-the-client.md")
    settings.ROOT_URLCONF = tuple(Server("asking", tools=[page.invent_tag, page.count_words]).urls)
    wire = Wire(token, capabilities=ABLE)
    asked = reply(wire, wire.call("invent_tag", topic="boats"), IDEA, "invent_tag", topic="boats")
    reply(wire, asked, YES | {"content": {"name": "ferries"}}, "invent_tag", topic="boats")
    assert Tag.objects.filter(name="ferries").exists()
    progress, counted = messages(wire.send("tools/call", name="count_words", _meta={"progressToken": 1}))
    assert (progress["params"]["total"], counted["result"]["structuredContent"]) == (1, {"result": 9})


def test_the_page_on_resources_and_prompts(wire, contributor, article, editors_article, settings):
    settings.ROOT_URLCONF = docs.run("docs/how-to/resources-and-prompts.md").__name__
    wire = Wire(tokens.issue(contributor)[1])
    article.status = "published"
    article.save()
    assert wire.result("resources/read", uri="blog://tags/coast")["contents"][0]["text"] == '["Harbour ferry returns"]'
    template = {"type": "ref/resource", "uri": "blog://tags/{name}"}
    completed = wire.result("completion/complete", ref=template, argument={"name": "name", "value": "S"})
    assert completed["completion"]["values"] == ["science"]
    (message,) = wire.result("prompts/get", name="review", arguments={"article": f"blog.article:{article.pk}"})[
        "messages"
    ]
    assert article.body in message["content"]["text"]
    hidden = wire.error("prompts/get", name="review", arguments={"article": f"blog.article:{editors_article.pk}"})
    assert hidden["data"]["category"] == "input"


@pytest.mark.parametrize("page", ["docs/how-to/deploy.md", "docs/reference/limits.md"])
def test_the_settings_shown_exist(page, settings):
    settings.HANDRAIL = docs.run(page).HANDRAIL
    assert check_settings() == []


def test_every_limit_is_listed_with_its_default():
    rows = re.findall(r"\| `(MAX_\w+)` \| ([\d,]+)( MiB)? \|", (ROOT / "docs/reference/limits.md").read_text())
    listed = {name: int(number.replace(",", "")) * (2**20 if unit else 1) for name, number, unit in rows}
    assert listed == {name: value for name, value in DEFAULTS.items() if name.startswith("MAX_")}
