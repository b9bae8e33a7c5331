"""What the server sends fits each revision of the specification."""

import json
import subprocess

import httpx2
import mcp_types as types
import pytest
from asgiref.sync import async_to_sync
from mcp import Client, MCPError
from mcp.client.extension import advertise
from mcp.client.streamable_http import streamable_http_client
from mcp.server import apps

from blog.models import Tag
from handrail import ANY_USER, Context, DefinitionError, Icon, tool
from handrail.mcp import Server
from tests.mcp import extras
from tests.mcp.clients import ABLE, LATEST, OLDER, URLCONF, Wire, messages, over_http, stdio_command
from tests.mcp.test_questions import elsewhere
from tests.servers import environment, serve

SERVER_INFO = "io.modelcontextprotocol/serverInfo"
SHOWS_APPS = {"mimeTypes": [apps.APP_MIME_TYPE]}
CHOSEN = {"size": "2", "only": "7", "mixed": "5", "level": "2"}
ORDER = {"size": 2, "copies": 20, "only": 7, "mixed": 5, "level": 2, "pages": [8], "days": [1], "inks": ["red"]}


@pytest.fixture(autouse=True)
def _urls(settings):
    settings.ROOT_URLCONF = extras.URLCONF


@pytest.mark.django_db(transaction=True)
@pytest.mark.server
def test_the_official_client_gets_choices_icons_and_the_tools_that_it_can_use(token, settings):
    async def answer(context, params):
        for name, field in params.requested_schema["properties"].items():
            choices = field.get("items", field)
            assert name == "days" or (choices["type"], {*map(type, choices["enum"])}) == ("string", {str}), name
        return types.ElicitResult(action="accept", content=CHOSEN | {"pages": ["8"]})

    async def converse(url, mode):
        async with over_http(url, token, mode=mode, elicitation_callback=answer) as client:
            assert (await client.call_tool("take_order")).structured_content == {"result": ORDER}
            tools = {tool.name: tool for tool in (await client.list_tools()).tools}
            assert tools["with_icon"].icons == [
                types.Icon(src=extras.PNG, mime_type="image/png", sizes=["48x48"], theme="dark")
            ]
            [resource], [prompt] = (await client.list_resources()).resources, (await client.list_prompts()).prompts
            assert client.server_info.icons == resource.icons == prompt.icons == [types.Icon(src=extras.PNG)]
            assert "for_the_page" not in tools
            assert "odd_header" in tools
            assert (await client.call_tool("odd_header", {"region": "north"})).structured_content["result"] == "north"
            with pytest.raises(MCPError, match="MAX_BODY_BYTES"):
                await client.call_tool("odd_header", {"region": "n" * 6000})
        async with over_http(url, token, mode=mode, extensions=[advertise(apps.EXTENSION_ID, SHOWS_APPS)]) as client:
            assert "for_the_page" in [tool.name for tool in (await client.list_tools()).tools]

    async def without_a_token(url):
        async with (
            httpx2.AsyncClient(trust_env=False) as http,
            Client(streamable_http_client(url, http_client=http), mode=LATEST) as client,
        ):
            with pytest.raises(MCPError) as refusal:
                await client.list_tools()
        assert refusal.value.code == 401

    with serve(threads=3, urlconf=extras.URLCONF, overrides={"HANDRAIL": {"MAX_BODY_BYTES": 5000}}) as site:
        for mode in ("auto", "legacy"):
            async_to_sync(converse)(f"{site.url}/mcp", mode)
        async_to_sync(without_a_token)(f"{site.url}/mcp")


def test_an_invalid_header_annotation_is_left_out_and_logged(token, settings, caplog):
    settings.ROOT_URLCONF = tuple(Server("fresh", tools=[extras.odd_header.variant()]).urls)
    assert "x-mcp-header" not in Wire(token).tools()["odd_header"]["inputSchema"]["properties"]["region"]
    assert "'no spaces' is not an RFC 9110 token" in caplog.text


@pytest.mark.django_db(transaction=True)
def test_a_list_of_choices_is_checkboxes_for_a_client_of_june_2025(token):
    wire = Wire(token, revision="2025-06-18", capabilities=ABLE, **{"wsgi.multithread": True})
    sent = messages(wire.send("tools/call", name="take_order"))
    asked = next(sent)
    schema = asked["params"]["requestedSchema"]
    assert {field["type"] for field in schema["properties"].values()} == {"string", "boolean"}
    assert schema["properties"]["days:1"] == {"type": "boolean", "title": "Days: Monday", "default": True}
    assert schema["required"] == list(CHOSEN)
    content = CHOSEN | {"pages:4": False, "pages:8": True, "days:5": True, "inks:red": False}
    elsewhere(
        lambda: wire.post({"jsonrpc": "2.0", "id": asked["id"], "result": {"action": "accept", "content": content}})
    )
    assert next(sent)["result"]["structuredContent"]["result"] == ORDER | {"days": [1, 5], "inks": []}
    assert list(sent) == []


@pytest.mark.parametrize("body", [b"{", b"[]", b'{"jsonrpc": "2.0", "id": null, "method": "ping"}'])
def test_an_error_has_no_id_where_none_could_be_read(wire, body):
    assert wire.post(body).json().keys() == {"jsonrpc", "error"}


def test_every_result_names_the_server_to_a_stateless_client_alone(token):
    wire, older = Wire(token, capabilities=ABLE), Wire(token, revision=OLDER[0])
    for method, params in [
        *[(f"{kind}/list", {}) for kind in ("tools", "resources", "resources/templates", "prompts")],
        ("tools/call", {"name": "with_icon"}),
        ("tools/call", {"name": "odd_header"}),
        ("resources/read", {"uri": "blog://logo"}),
        ("prompts/get", {"name": "greet"}),
        (
            "completion/complete",
            {"ref": {"type": "ref/prompt", "name": "greet"}, "argument": {"name": "a", "value": ""}},
        ),
    ]:
        assert wire.result(method, **params)["_meta"] == {SERVER_INFO: {"name": "extras", "version": "3"}}
        assert "_meta" not in older.result(method, **params)
    asking = wire.call("take_order")
    assert (asking["resultType"], list(asking["_meta"])) == ("input_required", [SERVER_INFO])


def test_the_reply_to_a_missing_capability_does_not_depend_on_what_the_worker_has_seen(token, settings):
    @tool(permission=ANY_USER, operation="read")
    def sometimes_confirm(ctx: Context, report: bool = False, ask: bool = False) -> bool:
        """Report or ask, as told."""
        if report:
            ctx.client.progress(1)
        return ask and bool(ctx.client.elicit("Sure?"))

    settings.ROOT_URLCONF = tuple(Server("fresh", tools=[sometimes_confirm]).urls)
    wire, streamed, replies = Wire(token), [], []
    params = {"name": "sometimes_confirm", "arguments": {"ask": True}}
    for earlier in ({"ask": True}, {}, {"report": True}):
        wire.send("tools/call", name="sometimes_confirm", arguments=earlier)
        refusal = wire.send("tools/call", **params)
        assert (refusal.status_code, refusal.json()["error"]["code"]) == (400, -32021)
        listening = wire.send("tools/call", **params, _meta={"progressToken": 1})
        streamed.append(listening.streaming)
        replies += [(listening.status_code, message["result"]) for message in messages(listening)]
    assert streamed == [True, False, True]
    assert replies == [replies[0]] * 3
    assert (replies[0][0], replies[0][1]["isError"]) == (200, True)


@pytest.mark.parametrize("offer", [None, True, {}, {"mimeTypes": "text/html"}, {"mimeTypes": ["text/html"]}])
def test_a_client_that_cannot_show_an_app_is_not_listed_its_tools_and_may_still_call_them(token, offer):
    wire = Wire(token, capabilities={"extensions": {apps.EXTENSION_ID: offer}})
    assert "for_the_page" not in wire.tools()
    assert not wire.call("for_the_page")["isError"]


@pytest.mark.parametrize(
    ("wrong", "said"), [({"src": "/static/a.png"}, "whole"), ({"sizes": "48"}, "48x48"), ({"theme": "blue"}, "light")]
)
def test_an_icon_that_clients_would_refuse_is_refused(wrong, said):
    with pytest.raises(DefinitionError, match=said):
        Icon(**{"src": extras.PNG} | wrong)


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("revision", ["2025-03-26", "2025-06-18"])
@pytest.mark.server
def test_stdio_answers_a_batch_in_one_line_at_the_revision_that_has_them(editor, revision):
    def request(id, method, **params):
        return {"jsonrpc": "2.0", "id": id, "method": method, "params": params}

    notification = {"jsonrpc": "2.0", "method": "notifications/initialized"}
    lines = [
        request(1, "initialize", protocolVersion=revision, capabilities={}, clientInfo={"name": "a", "version": "1"}),
        [notification, request(2, "tools/call", name="create_tag", arguments={"name": "x"}), request(3, "nothing"), 4],
        [notification],
    ]
    text, env = "\n".join(map(json.dumps, lines)), environment(urlconf=URLCONF)
    output = subprocess.check_output(stdio_command(editor), input=text, env=env, text=True, timeout=60)
    _, *answers = map(json.loads, output.splitlines())
    if revision == "2025-03-26":
        [[made, unknown, malformed]] = answers
        assert (made["id"], made["result"]["structuredContent"]) == (2, {"result": Tag.objects.get().pk})
        assert (unknown["id"], unknown["error"]["code"], malformed["error"]["code"]) == (3, -32601, -32600)
    else:
        assert [answer["error"]["code"] for answer in answers] == [-32600, -32600]
        assert not Tag.objects.exists()
