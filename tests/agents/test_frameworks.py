import asyncio
from decimal import Decimal

import pytest
from asgiref.sync import async_to_sync
from django.contrib.auth.models import User
from django.db import transaction
from langchain.agents import create_agent
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic_ai import Agent, BinaryContent
from pydantic_ai.models.test import TestModel as ListingModel

from blog.models import Article
from handrail import ANY_USER, tool
from handrail.agents import Toolbox
from handrail.agents.langchain import aget_tools, get_tools
from handrail.agents.pydantic_ai import HandrailToolset
from handrail.models import ToolConfiguration
from tests.agents.constrained import check_strict
from tests.callers.drivers import is_success, scripted_agent, scripted_chat, tool_messages, tool_parts
from tests.callers.offers import TOOLS, server
from tests.wire import ref

pytestmark = pytest.mark.django_db(transaction=True)
GO = {"messages": ["Go."]}


def run_pydantic_ai(user, *turns):
    run = asyncio.run(scripted_agent(HandrailToolset(user, TOOLS), *turns).run("Go."))
    return [is_success(part) for part in tool_parts(run)]


def run_langchain(user, *turns):
    state = create_agent(scripted_chat(*turns), get_tools(user, TOOLS)).invoke(GO)
    return [message.status == "success" for message in tool_messages(state)]


def run_async_langchain(user, *turns):
    async def run():
        return await create_agent(scripted_chat(*turns), await aget_tools(user, TOOLS)).ainvoke(GO)

    return [message.status == "success" for message in tool_messages(asyncio.run(run()))]


@pytest.mark.parametrize("run", [run_pydantic_ai, run_langchain, run_async_langchain])
def test_parallel_calls_of_one_turn_all_take_effect(editor, article, run):
    handle = Toolbox(editor, TOOLS).call("entity_load", {"type": "blog.article", "id": article.pk}).outputs["entity"]
    add = ("field_set_value", {"entity": handle, "field": "price", "value": {"add": 1}})
    assert run(editor, [add] * 8, [("entity_save", {"entity": handle})]) == [True] * 9
    assert Article.objects.get().price == Decimal("9.50")


@pytest.mark.parametrize("framework", ["pydantic_ai", "langchain"])
def test_an_agent_run_through_async_to_sync_works_inside_the_callers_transaction(editor, article, framework):
    turn = [("entity_save", {"entity": ref(article), "values": {"price": {"add": 1}}})]
    with transaction.atomic():
        Article.objects.update(price=5)
        if framework == "pydantic_ai":
            async_to_sync(scripted_agent(HandrailToolset(editor, TOOLS), turn).run)("Go.")
        else:
            async_to_sync(create_agent(scripted_chat(turn), get_tools(editor, TOOLS)).ainvoke)(GO)
        assert Article.objects.get().price == 6
        transaction.set_rollback(True)
    assert Article.objects.get().price == Decimal("1.50")


def test_frameworks_follow_a_servers_configuration_from_an_event_loop(editor, tags):
    agent = scripted_agent(HandrailToolset(editor, server), [("entity_list", {})])
    [listing] = [one for one in asyncio.run(aget_tools(editor, server)) if one.name == "entity_list"]
    ToolConfiguration.objects.create(tool="entity_list", server="callers", locked={"type": "blog.tag"})
    [part] = tool_parts(asyncio.run(agent.run("Go.")))
    assert '"count":3' in part.content
    assert "locked this input" in asyncio.run(listing.ainvoke({"type": "blog.article"}))


def test_pydantic_ai_retries_only_an_input_failure_within_the_agents_own_limit(contributor):
    wrong = [("show_chart", {"kind": "pie"})]
    turns = [wrong, wrong, [("entity_new", {"type": "blog.author"})], *[[("crash_midway", {})]] * 4]
    parts = tool_parts(asyncio.run(scripted_agent(HandrailToolset(contributor, TOOLS), *turns, retries=2).run("Go.")))
    assert [part.outcome for part in parts] == ["retried"] * 2 + ["failed"] * 5
    assert "for_page" not in parts[0].content


def test_pydantic_ai_gets_images_and_one_agent_serves_many_users(editor, contributor):
    toolset = HandrailToolset(lambda ctx: User.objects.get(username=ctx.deps), TOOLS)
    for name in ("editor", "contributor"):
        run = asyncio.run(scripted_agent(toolset, [("who_calls", "{}"), ("show_chart", {})]).run("Go.", deps=name))
        who, chart = tool_parts(run)
        assert who.content == f'{{"result":"{name} through agent"}}'
        assert [one.data for one in chart.content if isinstance(one, BinaryContent)] == [b"\x89PNG\xff\xfe"]


def test_pydantic_ai_is_offered_what_the_user_may_call_in_the_chosen_dialect(editor):
    model = ListingModel(call_tools=[])
    asyncio.run(Agent(model, toolsets=[HandrailToolset(editor, TOOLS, dialect="strict", read_only=True)]).run("Go."))
    offered = {one.name: one for one in model.last_model_request_parameters.function_tools}
    assert {"entity_list", "entity_save", "page_only"} & offered.keys() == {"entity_list"}
    assert offered["entity_list"].strict
    assert offered["entity_list"].annotations.read_only
    check_strict(offered["entity_list"].parameters_json_schema)


def test_langchain_gives_a_failure_its_artifact_and_a_result_its_image(editor):
    tools = {one.name: one for one in get_tools(editor, TOOLS)}
    assert "page_only" not in tools
    call = {"type": "tool_call", "id": "c1", "name": "show_chart"}
    failed = tools["show_chart"].invoke(call | {"args": {"kind": "pie"}})
    assert (failed.status, failed.artifact) == ("error", {"for_page": "kinds"})
    assert "call again" in failed.content
    assert "for_page" not in failed.content
    shown = tools["show_chart"].invoke(call | {"args": {}})
    assert shown.content_blocks[1] == {"type": "image", "base64": "iVBOR//+", "mime_type": "image/png"}


def test_langchain_keeps_a_strict_schema_strict(editor):
    for one in get_tools(editor, TOOLS, dialect="strict"):
        check_strict(convert_to_openai_tool(one, strict=True)["function"]["parameters"])


def test_langchain_passes_inputs_that_are_named_like_its_own(editor):
    @tool(permission=ANY_USER, operation="read")
    def clashing(self: str, config: str, run_manager: str, callbacks: str) -> str:
        """Join the inputs."""
        return self + config + run_manager + callbacks

    [one] = get_tools(editor, [clashing])
    arguments = {"self": "a", "config": "b", "run_manager": "c", "callbacks": "d"}
    assert one.invoke(arguments) == asyncio.run(one.ainvoke(arguments)) == '{"result":"abcd"}'
