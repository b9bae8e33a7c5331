import json

import anyio
import pytest
from asgiref.sync import async_to_sync
from mcp import types

from blog.models import Tag
from handrail import ANY_USER, DefinitionError, tokens
from handrail.mcp import Resource, Server, prompt, resource
from handrail.tools import registry
from tests.mcp import offers
from tests.mcp.clients import LATEST, URLCONF, Wire, messages, over_http, over_stdio
from tests.servers import serve


@pytest.fixture
def limited(contributor):
    return Wire(tokens.issue(contributor)[1])


def read(wire, uri):
    (contents,) = wire.result("resources/read", uri=uri)["contents"]
    assert contents.pop("uri") == uri
    return contents


def completions(wire, reference, name, value):
    return wire.result("completion/complete", ref=reference, argument={"name": name, "value": value})["completion"]


def test_a_resource_is_text_bytes_or_json(wire, tags):
    assert read(wire, "blog://style") == {"mimeType": "text/markdown", "text": "# Style", "_meta": {"own": 1}}
    assert read(wire, "ui://test/page") == {"mimeType": "application/octet-stream", "blob": "AP8="}
    assert json.loads(read(wire, "blog://tags")["text"]) == ["coast", "science", "transport"]


def test_a_template_takes_typed_inputs_from_its_uri(wire, tags):
    assert read(wire, f"blog://tags/{tags[1].pk}")["text"] == "science"
    assert wire.error("resources/read", uri="blog://tags/abc")["data"]["errors"][0]["path"] == "id"


@pytest.mark.parametrize(("revision", "code"), [(LATEST, -32602), ("2025-11-25", -32002)])
@pytest.mark.parametrize("uri", ["blog://tags/0", "blog://nothing"])
def test_a_missing_resource_is_an_error_with_its_revisions_code(token, revision, code, uri):
    error = Wire(token, revision=revision).error("resources/read", uri=uri)
    assert (error["code"], error["data"]) == (code, {"uri": uri})


def test_a_broken_resource_shows_nothing_of_the_inside(wire):
    error = wire.error("resources/read", uri="blog://broken")
    assert error["code"] == -32603
    assert "secret" not in json.dumps(error)


def test_a_prompt_lists_its_arguments_and_gives_messages(wire):
    assert wire.result("prompts/list")["prompts"][0]["arguments"] == [
        {"name": "topic", "description": "What about.", "required": True},
        {"name": "tone", "required": False},
    ]
    assert wire.result("prompts/get", name="pitch", arguments={"topic": "ferries", "tone": ""})["messages"] == [
        {"role": "user", "content": {"type": "text", "text": "Pitch a dry story about ferries."}},
        {"role": "assistant", "content": {"type": "text", "text": "Gladly."}},
    ]
    assert "topic" in wire.error("prompts/get", name="pitch")["message"]


def test_completions_come_from_a_list_a_function_or_the_type(wire, tags):
    pitch = {"type": "ref/prompt", "name": "pitch"}
    assert completions(wire, pitch, "tone", "W") == {"values": ["warm"], "hasMore": False}
    many = completions(wire, pitch, "topic", "")
    assert (len(many["values"]), many["hasMore"]) == (100, True)
    template = {"type": "ref/resource", "uri": "blog://tags/{id}"}
    assert completions(wire, template, "id", "sci")["values"] == [str(tags[1].pk)]


def test_the_permission_guards_listing_reading_and_completing(wire, limited, tags):
    assert len(wire.result("resources/templates/list")["resourceTemplates"]) == 1
    assert limited.result("resources/templates/list")["resourceTemplates"] == []
    assert limited.result("prompts/list")["prompts"] == []
    assert "blog://tags" not in [one["uri"] for one in limited.result("resources/list")["resources"]]
    template = {"type": "ref/resource", "uri": "blog://tags/{id}"}
    for method, params in [
        ("resources/read", {"uri": f"blog://tags/{tags[0].pk}"}),
        ("resources/read", {"uri": "blog://tags/0"}),
        ("prompts/get", {"name": "pitch", "arguments": {"topic": "x"}}),
        ("completion/complete", {"ref": template, "argument": {"name": "id", "value": ""}}),
    ]:
        assert limited.error(method, **params)["data"] == {"category": "access"}


def test_resources_and_prompts_are_no_tools(wire):
    assert not {"pitch", "style_guide"} & {*registry, *wire.tools()}


def test_a_kind_of_resource_adds_its_extension(db, settings):
    class Page(Resource):
        extensions = {"example.org/pages": {"types": ["text/html"]}}

        def __init__(self, uri):
            super().__init__(uri, self.html, permission=ANY_USER, mime_type="text/html")

        def html(self) -> str:
            return "<p>"

    settings.ROOT_URLCONF = tuple(Server("pages", resources=[Page("ui://page")], auth=offers.Anonymous()).urls)
    assert Wire().result("server/discover")["capabilities"]["extensions"] == Page.extensions
    assert read(Wire(), "ui://page")["text"] == "<p>"


def by_id(id: int) -> str:
    return ""


@pytest.mark.parametrize(
    ("define", "said"),
    [
        (lambda: resource("blog://a/{id}")(by_id), "permission=None"),
        (lambda: resource("blog://a/{pk}", permission=ANY_USER)(by_id), "Add a parameter"),
        (lambda: resource("blog://a", permission=ANY_USER)(by_id), "Put {id} in its URI"),
        (lambda: resource("{id}", permission=ANY_USER)(by_id), "scheme"),
        (lambda: resource(by_id), "needs arguments"),
        (lambda: prompt(by_id), "needs arguments"),
        (lambda: prompt(permission=ANY_USER, complete={"ids": []})(by_id), 'Did you mean "id"'),
    ],
)
def test_a_wrong_definition_names_its_fix(define, said):
    with pytest.raises(DefinitionError, match=said):
        define()


def test_an_older_client_hears_of_each_change_once_until_it_unsubscribes(token):
    wire = Wire(token, revision="2025-11-25")

    def poll():
        return [message["params"]["uri"] for message in messages(wire.browser.get("/mcp", headers=wire.headers))]

    assert "can be watched" in wire.error("resources/subscribe", uri="blog://style")["message"]
    wire.result("resources/subscribe", uri="blog://tags")
    assert poll() == []
    Tag.objects.create(name="first")
    assert (poll(), poll()) == (["blog://tags"], [])
    wire.result("resources/unsubscribe", uri="blog://tags")
    Tag.objects.create(name="second")
    assert poll() == []


def test_a_synchronous_worker_is_not_offered_for_listening(wire):
    assert wire.result("server/discover")["capabilities"]["resources"] == {}
    assert wire.send("subscriptions/listen", notifications={}).status_code == 404


def test_a_user_cannot_watch_what_they_cannot_read(contributor):
    limited = Wire(tokens.issue(contributor)[1], **{"wsgi.multithread": True})
    assert limited.result("server/discover")["capabilities"]["resources"] == {"subscribe": True}
    agreed, ended = messages(
        limited.send("subscriptions/listen", notifications={"resourceSubscriptions": ["blog://tags"]})
    )
    assert agreed["params"]["notifications"] == {}
    assert "result" in ended


@pytest.mark.django_db(transaction=True)
@pytest.mark.filterwarnings("ignore:.*subscribe")
@pytest.mark.parametrize("transport", ["uvicorn", "stdio"])
@pytest.mark.server
def test_the_official_client_hears_of_a_change_at_both_eras(editor, token, transport):
    async def converse(connect):
        with anyio.fail_after(60):
            async with connect() as client, client.listen(resource_subscriptions=["blog://tags"]) as changes:
                await Tag.objects.acreate(name="first")
                assert (await anext(changes)).uri == "blog://tags"

            heard = anyio.Event()

            async def hear(message):
                if isinstance(message, types.ResourceUpdatedNotification):
                    heard.set()

            async with connect(mode="legacy", message_handler=hear) as client:
                await client.subscribe_resource("blog://tags")
                await Tag.objects.acreate(name="second")
                await heard.wait()

    overrides = {"HANDRAIL": {"WATCH_SECONDS": 0.1}}
    if transport == "stdio":
        async_to_sync(converse)(lambda **options: over_stdio(editor, overrides=overrides, **options))
    else:
        with serve(server=transport, workers=2, urlconf=URLCONF, overrides=overrides) as site:
            async_to_sync(converse)(lambda **options: over_http(f"{site.url}/mcp", token, **options))
