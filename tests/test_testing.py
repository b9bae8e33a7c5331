from dataclasses import dataclass

import pytest
from django.contrib.auth.models import AnonymousUser, User

from blog.models import Tag
from handrail import ANY_USER, Context, entities, tool
from handrail.mcp import Anonymous, Server, resource
from handrail.testing import Client, ProtocolError
from tests.callers import offers


@dataclass
class Rank:
    rank: int


@tool(permission=ANY_USER, operation="write")
def ask_everything(ctx: Context) -> str:
    """Add a tag, then ask each kind of question."""
    Tag.objects.create(name="asked")
    ctx.client.progress(1, 2, "Asking")
    if not (sure := ctx.client.elicit("Go on?")):
        return sure.action
    rank = ctx.client.elicit("Which rank?", Rank).data.rank
    visit = ctx.client.elicit("Sign it.", url="https://example.org/sign").action
    answers = f"{rank} {visit} {ctx.client.sample('A title?')} {ctx.client.roots()}"
    ctx.client.log("Done", "warning")
    return answers


@resource("callers://motto", permission=ANY_USER)
def motto() -> str:
    """The motto."""
    return "Check twice."


server = Server("callers-testing", tools=[*entities.TOOLS, ask_everything], resources=[motto])


@pytest.fixture
def mcp(editor):
    return Client(server, editor)


def test_answers_are_given_in_order_and_the_tool_takes_effect_once(mcp):
    reply = mcp.call("ask_everything", answers=[True, {"rank": 2}, False, "Ferry", ["file:///desk"]])
    assert reply.outputs == {"result": "2 decline Ferry ['file:///desk']"}
    assert [(question.kind, question.message) for question in reply.questions] == [
        *[("form", "Go on?"), ("form", "Which rank?"), ("url", "Sign it."), ("sample", "A title?"), ("roots", "")]
    ]
    assert reply.progress == [{"progress": 1, "total": 2, "message": "Asking"}]
    assert reply.logs == [{"level": "warning", "data": "Done"}]
    assert Tag.objects.count() == 1


def test_a_function_can_answer(mcp):
    assert mcp.call("ask_everything", answers=lambda question: None).outputs == {"result": "cancel"}


def test_without_answers_the_client_takes_no_questions(mcp):
    reply = mcp.call("ask_everything")
    assert (reply.ok, reply.category, reply.questions) == (False, "runtime", [])
    with pytest.raises(AssertionError, match=r"failed \(runtime\).*does not offer"):
        _ = reply.outputs


@pytest.mark.parametrize(
    ("answers", "message"),
    [([True], "has no answer: 'Which rank"), ([False, True], "never asked"), (["yes"], "does not answer the form")],
)
def test_answers_that_do_not_match_the_questions_fail_the_test(mcp, answers, message):
    with pytest.raises(AssertionError, match=message):
        mcp.call("ask_everything", answers=answers)


def test_an_instance_is_sent_as_its_reference_and_errors_have_paths(mcp, article):
    reply = mcp.call("entity_save", {"entity": article, "values": {"price": "cheap"}})
    assert [error["path"] for error in reply.errors] == ["values.price"]
    assert "is not a number" in reply.text


def test_an_unsaved_instance_has_no_reference(mcp):
    with pytest.raises(ValueError, match="not saved"):
        mcp.call("entity_describe", {"entity": Tag(name="new")})


def test_the_user_and_a_tokens_limits_decide_what_is_listed(editor, mcp):
    assert "entity_save" in mcp.tools()
    assert "entity_save" not in Client(server, editor, read_only=True).tools()
    assert list(Client(server, editor, tools=["entity_list"]).tools()) == ["entity_list"]
    editor.groups.clear()
    assert "entity_save" not in mcp.tools()
    User.objects.update(is_active=False)
    with pytest.raises(ProtocolError, match="not active"):
        mcp.tools()


def test_an_anonymous_user_gets_only_into_a_server_that_lets_everyone_in(db):
    with pytest.raises(ProtocolError, match="needs a user"):
        Client(offers.server, AnonymousUser()).call("who_calls")
    public = Server("callers-public", tools=[offers.who_calls], auth=Anonymous())
    assert Client(public, AnonymousUser()).call("who_calls").outputs == {"result": "AnonymousUser through mcp_server"}


def test_other_requests_and_refusals_are_the_servers_own(mcp):
    assert mcp.request("resources/read", {"uri": "callers://motto"})["contents"][0]["text"] == "Check twice."
    with pytest.raises(ProtocolError, match="There is no tool"):
        mcp.call("who_calls")
