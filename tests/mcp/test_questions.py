import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from decimal import Decimal

import pytest
from asgiref.sync import async_to_sync
from django.db import connections
from django.db.models import IntegerChoices
from django.utils.functional import lazystr
from mcp import types
from pydantic import BaseModel, SecretStr

from blog.models import Tag
from handrail import Answer, DefinitionError, tokens
from handrail.models import Note, Token, ToolConfiguration
from handrail.tools import Client
from tests.mcp import offers
from tests.mcp.clients import ABLE, LATEST, URLCONF, Wire, details, messages, over_http, over_stdio
from tests.servers import serve

YES = {"action": "accept"}
IDEA = {"role": "assistant", "model": "scripted", "content": {"type": "text", "text": "ferries"}}


def names():
    return sorted(Tag.objects.values_list("name", flat=True))


@pytest.fixture
def wire(token):
    return Wire(token, capabilities=ABLE)


def reply(wire, asked, answer, tool, **arguments):
    responses = dict.fromkeys(asked["inputRequests"], answer)
    params = {"inputResponses": responses, "requestState": asked["requestState"]}
    sent = wire.send("tools/call", name=tool, arguments=arguments, **params).json()
    return sent.get("result") or sent["error"]


def elsewhere(action):
    """Act as another worker would, on a database connection of its own."""
    with ThreadPoolExecutor(1) as pool:
        done = pool.submit(action)
        pool.submit(connections.close_all)
    return done.result()


def question(asked):
    (request,) = asked["inputRequests"].values()
    return request["params"]


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("transport", ["gunicorn", "uvicorn", "stdio"])
@pytest.mark.server
def test_a_tool_samples_then_elicits_at_both_eras_and_writes_once(editor, token, transport):
    seen = []

    async def sample(context, params):
        seen.append(params.messages[0].content.text)
        return types.CreateMessageResult.model_validate(IDEA)

    async def elicit(context, params):
        seen.append(params.message)
        # The question holds no lock, or SQLite would refuse this write.
        await (await Tag.objects.acreate(name="meanwhile")).adelete()
        return types.ElicitResult(action="accept", content={"name": f"chosen {len(seen)}"})

    async def converse(connect):
        # Left to choose, the client takes a server that needs ten seconds to start for an older one.
        for mode in (LATEST, "legacy"):
            async with connect(mode=mode, sampling_callback=sample, elicitation_callback=elicit) as client:
                assert (client.protocol_version == LATEST) == (mode == LATEST)
                result = await client.call_tool("name_a_tag", {"topic": mode})
                assert result.structured_content == {"result": "accept"}

    if transport == "stdio":
        async_to_sync(converse)(lambda **options: over_stdio(editor, **options))
    else:
        with serve(server=transport, workers=2, urlconf=URLCONF) as site:
            async_to_sync(converse)(lambda **options: over_http(f"{site.url}/mcp", token, **options))

    asked = "Is ferries a good name?"
    assert seen == [f"Name a tag about {LATEST}.", asked, "Name a tag about legacy.", asked]
    assert names() == [f"about {LATEST}", "about legacy", "chosen 2", "chosen 4"]
    assert not Note.objects.exists()


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("transport", ["uvicorn", "stdio"])
@pytest.mark.server
def test_an_async_tool_asks_and_its_progress_only_rises(editor, token, transport, settings):
    async def sample(context, params):
        return types.CreateMessageResult.model_validate(IDEA | {"content": params.messages[0].content})

    async def converse(connection):
        progress = []

        async def note(done, total, message):
            progress.append(done)

        async with connection as client:
            result = await client.call_tool("ask_while_async", progress_callback=note)
        assert (result.structured_content, progress) == ({"result": ["One?", "Two?", "0"]}, [1, 2])

    options = {"mode": "legacy", "sampling_callback": sample}
    if transport == "stdio":
        async_to_sync(converse)(over_stdio(editor, **options))
    else:
        overrides = {"MIDDLEWARE": [*settings.MIDDLEWARE, f"{URLCONF}.only_async"]}
        with serve(server=transport, urlconf=URLCONF, overrides=overrides) as site:
            async_to_sync(converse)(over_http(f"{site.url}/mcp", token, **options))


def test_a_question_leaves_nothing_written_and_a_form_is_flat_and_titled(wire):
    asked = reply(wire, wire.call("name_a_tag", topic="x"), IDEA, "name_a_tag", topic="x")
    assert names() == []
    assert "ferries" not in asked["requestState"]
    schema = question(asked)["requestedSchema"]
    assert schema["required"] == ["name"]
    assert schema["properties"]["weight"] == {"type": "integer", "title": "Weight"}
    assert schema["properties"]["status"]["oneOf"][1] == {"const": "review", "title": "In review"}


def test_an_answer_that_does_not_fit_is_asked_for_again_and_then_fails(wire):
    asked = reply(wire, wire.call("name_a_tag", topic="x"), IDEA, "name_a_tag", topic="x")
    short = YES | {"content": {"name": "no"}}
    again = reply(wire, asked, short, "name_a_tag", topic="x")
    assert "name: String should have at least 3 characters" in question(again)["message"]
    last = reply(wire, reply(wire, again, short, "name_a_tag", topic="x"), short, "name_a_tag", topic="x")
    assert details(last) == {"category": "runtime"}
    assert not reply(wire, again, YES | {"content": {"name": "yes", "weight": ""}}, "name_a_tag", topic="x")["isError"]
    assert names() == ["about x", "yes"]


@pytest.mark.parametrize(("action", "left"), [("accept", 0), ("decline", 3), ("cancel", 3)])
def test_only_accepting_confirms(wire, tags, action, left):
    assert not reply(wire, wire.call("delete_tags"), {"action": action}, "delete_tags")["isError"]
    assert Tag.objects.count() == left


def test_an_answer_does_not_carry_over_to_a_changed_question(wire, tags):
    asked = wire.call("delete_tags")
    Tag.objects.create(name="new")
    assert question(reply(wire, asked, YES, "delete_tags"))["message"] == "Delete 4 tags?"
    assert Tag.objects.count() == 4


@pytest.mark.django_db(transaction=True)
def test_a_run_that_is_repeated_after_a_deadlock_has_the_same_answers(wire, tmp_path):
    arguments = {"file": str(file := tmp_path / "deadlock")}
    asked = reply(wire, wire.call("confirm_twice", **arguments), YES, "confirm_twice", **arguments)
    file.touch()
    done = reply(wire, asked, {"action": "decline"}, "confirm_twice", **arguments)
    assert (done.get("structuredContent"), file.exists()) == ({"result": ["accept", "decline"]}, False)


def test_answers_are_bound_to_the_user_the_arguments_and_the_hour(wire, admin_user, monkeypatch):
    asked = wire.call("name_a_tag", topic="x")
    other = Wire(tokens.issue(admin_user)[1], capabilities=ABLE)
    assert reply(other, asked, IDEA, "name_a_tag", topic="x")["code"] == -32602
    assert reply(wire, asked, IDEA, "name_a_tag", topic="y")["code"] == -32602
    stateless = reply(wire, asked | {"requestState": None}, IDEA, "name_a_tag", topic="y")
    assert "about y" in question(stateless)["messages"][0]["content"]["text"]
    later = time.time() + 3601
    monkeypatch.setattr(time, "time", lambda: later)
    assert "expired" in reply(wire, asked, IDEA, "name_a_tag", topic="x")["message"]


def test_a_question_outlives_a_change_of_secret_key(wire, settings, tags):
    asked = wire.call("delete_tags")
    settings.SECRET_KEY, old = "new", settings.SECRET_KEY
    assert reply(wire, asked, YES, "delete_tags")["code"] == -32602
    settings.SECRET_KEY_FALLBACKS = [old]
    assert reply(wire, asked, YES, "delete_tags")["structuredContent"] == {"result": 3}


def test_questions_without_end_are_cut_short(wire):
    result, rounds = wire.call("ask_forever"), 0
    while result["resultType"] == "input_required":
        result, rounds = reply(wire, result, YES, "ask_forever"), rounds + 1
    assert rounds == 20
    assert "key=" in result["content"][0]["text"]


def test_a_caller_that_cannot_be_asked_gets_a_clear_failure(token, editor):
    response = Wire(token, capabilities={"elicitation": {}}).send("tools/call", name="send_to_page")
    assert response.status_code == 400
    assert response.json()["error"]["data"] == {"requiredCapabilities": {"elicitation": {"url": {}}}}
    older = Wire(token, revision="2025-06-18", capabilities=ABLE).call("send_to_page")
    assert "URL elicitation" in older["content"][0]["text"]
    assert "language model" in offers.name_a_tag.run(editor, {"topic": "x"}).message
    assert offers.write_log.run(editor).ok
    assert names() == []


@pytest.mark.django_db(transaction=True)
class TestAnOlderClient:
    @pytest.fixture
    def wire(self, token):
        return Wire(token, revision="2025-11-25", capabilities=ABLE)

    def answer(self, wire, asked, **outcome):
        assert elsewhere(lambda: wire.post({"jsonrpc": "2.0", "id": asked["id"], **outcome})).status_code == 202

    def test_is_sent_to_a_page(self, wire):
        stream = messages(wire.send("tools/call", name="send_to_page"))
        asked = next(stream)
        assert set(asked["params"]) == {"mode", "message", "url", "elicitationId"}
        self.answer(wire, asked, result=YES)
        assert [one["result"]["structuredContent"] for one in stream] == [{"result": "accept"}]

    def test_gets_choices_in_its_revisions_form(self, token):
        wire = Wire(token, revision="2025-06-18", capabilities=ABLE)
        stream = messages(wire.send("tools/call", name="name_a_tag", arguments={"topic": "x"}))
        self.answer(wire, next(stream), result=IDEA)
        status = (asked := next(stream))["params"]["requestedSchema"]["properties"]["status"]
        assert (status["enum"][1], status["enumNames"][1], "oneOf" in status) == ("review", "In review", False)
        self.answer(wire, asked, error={"code": -1, "message": "The user said no."})
        (last,) = stream
        assert "The user said no." in last["result"]["content"][0]["text"]
        assert names() == []

    def test_cannot_answer_for_another_user_and_is_not_waited_for_without_end(self, wire, tags, admin_user, settings):
        settings.HANDRAIL = {"ANSWER_SECONDS": 0.5}
        other = Wire(tokens.issue(admin_user)[1], revision="2025-11-25")
        stream = messages(wire.send("tools/call", name="delete_tags"))
        self.answer(other, next(stream), result=YES)
        withdrawn, last = stream
        assert withdrawn["method"] == "notifications/cancelled"
        assert "0.5 seconds (ANSWER_SECONDS)" in last["result"]["content"][0]["text"]
        assert (Tag.objects.count(), Note.objects.count()) == (3, 0)

    def test_loses_a_call_whose_token_is_revoked_while_it_waits(self, wire, tags, editor):
        spare = Wire(tokens.issue(editor)[1], revision="2025-11-25")
        stream = messages(wire.send("tools/call", name="delete_tags"))
        asked = next(stream)
        elsewhere(lambda: tokens.revoke(Token.objects.filter(name="laptop")))
        self.answer(spare, asked, result=YES)
        (last,) = stream
        assert "revoked" in last["error"]["message"]
        assert Tag.objects.count() == 3

    def test_loses_a_call_whose_tool_is_withdrawn_while_it_waits(self, wire, tags):
        stream = messages(wire.send("tools/call", name="delete_tags"))
        asked = next(stream)
        row = elsewhere(
            lambda: ToolConfiguration.objects.create(tool="delete_tags", server="under-test", enabled=False)
        )
        self.answer(wire, asked, result=YES)
        (last,) = stream
        row.delete()
        assert Tag.objects.count() == 3
        assert "no tool" in last["error"]["message"]

    def test_loses_a_permission_while_it_waits_when_middleware_names_the_user(self, editor, tags, settings):
        settings.MIDDLEWARE = [*settings.MIDDLEWARE, f"{URLCONF}.from_proxy"]
        wire = Wire(revision="2025-11-25", capabilities=ABLE, path="/own", headers={"X-Proxy-User": "editor"})
        stream = messages(wire.send("tools/call", name="delete_tags"))
        asked = next(stream)
        elsewhere(editor.groups.clear)
        self.answer(wire, asked, result=YES)
        (last,) = stream
        assert details(last["result"]) == {"category": "access"}

    def test_runs_inside_the_sites_middleware_after_its_answer(self, token, settings):
        settings.MIDDLEWARE = [*settings.MIDDLEWARE, f"{URLCONF}.by_tenant"]
        wire = Wire(token, revision="2025-11-25", capabilities=ABLE, headers={"X-Tenant": "north"})
        stream = messages(wire.send("tools/call", name="name_tenant", arguments={"ask": True}))
        self.answer(wire, next(stream), result=YES)
        assert [one["result"]["structuredContent"] for one in stream] == [{"result": ["north", "editor"]}]

    def test_that_cancels_a_call_cannot_confirm_it_afterwards(self, wire, token, tags):
        cancel = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 7}}
        for canceller, left in ((wire, 3), (Wire(token, revision="2025-11-25"), 0)):
            stream = messages(wire.send("tools/call", name="delete_tags"))
            asked = next(stream)
            assert elsewhere(lambda: canceller.post(cancel)).status_code == 202  # noqa: B023
            self.answer(wire, asked, result=YES)
            (last,) = stream
            assert last.get("method") == ("notifications/cancelled" if left else None)
            assert (Tag.objects.count(), Note.objects.count()) == (left, 0)

    def test_has_one_wait_for_all_questions_on_a_synchronous_worker(self, wire, monkeypatch):
        stream = messages(wire.send("tools/call", name="name_a_tag", arguments={"topic": "x"}))
        asked, clock, skipped = next(stream), time.monotonic, [20]
        monkeypatch.setattr(time, "monotonic", lambda: clock() + sum(skipped))
        self.answer(wire, asked, result=IDEA)
        assert next(stream)["method"] == "elicitation/create"
        skipped.append(6)
        started = clock()
        *_, last = stream
        assert "25 seconds" in last["result"]["content"][0]["text"]
        assert clock() - started < 15, "gunicorn would have killed the worker"

    def test_that_hangs_up_leaves_nothing_waiting(self, wire, tags):
        response = wire.send("tools/call", name="delete_tags")
        next(messages(response))
        response.close()
        assert (Tag.objects.count(), Note.objects.count()) == (3, 0)

    def test_that_takes_no_stream_is_told_so(self, wire):
        wire.headers["Accept"] = "application/json"
        assert "text/event-stream" in wire.call("delete_tags")["content"][0]["text"]

    @pytest.mark.server
    def test_is_not_asked_by_one_synchronous_worker(self, token):
        async def never(context, params):
            raise AssertionError

        async def converse(url):
            async with over_http(url, token, mode="legacy", elicitation_callback=never) as client:
                return await client.call_tool("delete_tags")

        with serve(urlconf=URLCONF) as site:
            result = async_to_sync(converse)(f"{site.url}/mcp")
        assert result.is_error
        assert "one synchronous worker" in result.content[0].text


class Scripted(Client):
    def __init__(self, **content):
        self.content = content

    def ask(self, question):
        self.schema = question.details["schema"]
        return Answer("accept", self.content)


class Size(IntegerChoices):
    SMALL = 1
    LARGE = 2


@dataclass
class Order:
    price: Decimal
    sizes: list[Size]
    size: Size = Size.SMALL


def test_a_form_takes_decimals_and_numbered_choices_as_text():
    client = Scripted(price="1.10", sizes=["1", "2"], size="2")
    assert client.elicit("Order?", Order).data == Order(Decimal("1.10"), [Size.SMALL, Size.LARGE], Size.LARGE)
    fields = client.schema["properties"]
    assert (fields["price"], fields["size"]["default"]) == ({"type": "string", "title": "Price"}, "1")


class Optional(IntegerChoices):
    ONE = 1
    __empty__ = "Unknown"


class Usual(BaseModel):
    price: Decimal = 0
    sizes: list[Size] = [Size.LARGE]
    count: Optional = Optional.ONE


def test_a_forms_defaults_and_choices_are_values_that_it_takes():
    (client := Scripted()).elicit("Order?", Usual)
    fields = client.schema["properties"]
    assert [field["default"] for field in fields.values()] == ["0", ["2"], "1"]
    assert fields["count"]["oneOf"] == [{"const": "1", "title": "One"}]


def test_a_lazy_url_is_sent_as_text():
    class Reading(Client):
        def ask(self, question):
            return Answer("accept" if type(question.details["url"]) is str else "cancel")

    assert Reading().elicit("Sign.", url=lazystr("https://example.org/sign"))


@dataclass
class Nested:
    order: Order


@dataclass
class Login:
    password: SecretStr | None = None


@pytest.mark.parametrize(("form", "said"), [(Nested, "Nested.order"), (str, "is no form"), (Login, "password.*url=")])
def test_a_form_that_no_client_can_show_names_its_fix(form, said):
    with pytest.raises(DefinitionError, match=said):
        Scripted().elicit("Order?", form)
