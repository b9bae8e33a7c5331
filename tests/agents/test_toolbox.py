import asyncio
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest
from django.contrib.auth.models import AnonymousUser, User
from django.db import connection, transaction
from django.utils.functional import SimpleLazyObject

from blog.models import Article, Tag
from handrail import DefinitionError
from handrail.agents import AnthropicTools, GeminiTools, OpenAIChatTools, OpenAIResponsesTools, Toolbox
from handrail.models import ToolConfiguration
from tests.callers.offers import TOOLS, server, who_calls
from tests.servers import environment
from tests.wire import ref

real_transactions = pytest.mark.django_db(transaction=True)


def names(toolbox):
    return {definition.name for definition in toolbox.available()}


def test_a_tool_for_pages_is_neither_offered_nor_run_nor_suggested(editor):
    toolbox = Toolbox(editor, server.catalogue())
    assert "who_calls" in names(toolbox)
    assert "page_only" not in names(toolbox)
    assert toolbox.call("page_only").message.startswith('There is no tool "page_only".')
    assert "page_only" not in toolbox.call("page_onl").message


def test_only_the_given_tools_exist_even_for_steps(editor):
    toolbox = Toolbox(editor, [one for one in TOOLS if one is not who_calls])
    assert toolbox.call("who_calls").category == "input"
    assert "There is no tool" in toolbox.call("run_steps", {"steps": [{"tool": "who_calls"}]}).message


def test_a_read_only_agent_is_offered_and_allowed_only_reads(editor, article):
    toolbox = Toolbox(editor, TOOLS, read_only=True)
    assert {"entity_list", "entity_save"} & names(toolbox) == {"entity_list"}
    assert toolbox.call("entity_save", {"entity": ref(article)}).category == "access"


@pytest.mark.parametrize(
    "withdraw",
    [
        lambda user: User.objects.get(pk=user.pk).groups.clear(),
        lambda user: User.objects.filter(pk=user.pk).update(is_active=False),
        lambda user: User.objects.filter(pk=user.pk).delete(),
        lambda user: ToolConfiguration.objects.create(tool="find_images", enabled=False),
    ],
    ids=["permission", "inactive", "deleted", "switched off"],
)
def test_a_running_agent_loses_a_tool_at_its_next_call(editor, withdraw):
    assert editor.has_perm("blog.view_image")
    toolbox = Toolbox(SimpleLazyObject(lambda: editor), TOOLS)
    assert toolbox.call("find_images").ok
    withdraw(editor)
    assert toolbox.call("find_images").category == "access"
    assert "find_images" not in names(toolbox)


def test_an_agent_that_is_given_a_server_follows_its_configuration(editor, tags):
    toolbox = Toolbox(editor, server)
    assert {"who_calls", "page_only"} & names(toolbox) == {"who_calls"}
    ToolConfiguration.objects.create(tool="who_calls", server="callers", enabled=False)
    ToolConfiguration.objects.create(tool="entity_list", server="callers", locked={"type": "blog.tag"})
    assert "who_calls" not in names(toolbox)
    assert not toolbox.call("who_calls").ok
    assert toolbox.call("entity_list").outputs["count"] == 3
    step = {"tool": "entity_list", "arguments": {"type": "blog.article"}}
    assert "locked this input" in toolbox.call("run_steps", {"steps": [step]}).message


def test_a_row_with_a_name_that_gemini_refuses_harms_no_other_tool(editor, caplog):
    tools = GeminiTools(editor, server)
    before = tools.definitions()
    ToolConfiguration.objects.create(tool="who_calls", server="callers", name="1st")
    assert tools.definitions() == before
    assert "'1st'" in caplog.text


def test_a_username_in_place_of_a_user_names_the_fix(db):
    with pytest.raises(DefinitionError, match="not as a str"):
        Toolbox("editor", TOOLS).available()


def test_an_anonymous_user_gets_nothing(db):
    toolbox = Toolbox(AnonymousUser(), TOOLS)
    assert names(toolbox) == set()
    assert toolbox.call("who_calls").category == "access"


@pytest.mark.parametrize("text", ['{"query": "a"', "[]", '{"query": NaN}', '{"query": "a", "query": "b"}'])
def test_broken_arguments_ask_for_another_try_but_show_no_schema_to_a_stranger(editor, text):
    call = {"id": "c1", "function": {"name": "find_images", "arguments": text}}
    content = OpenAIChatTools(editor, TOOLS).reply(call).message["content"]
    assert "call again" in content
    assert "query" in json.loads(content.splitlines()[-1])["input_schema"]["properties"]
    stranger = User.objects.create(username="stranger")
    assert OpenAIChatTools(stranger, TOOLS).reply(call).outcome.details() == {"category": "access"}


def test_no_text_at_all_is_no_arguments(editor):
    assert Toolbox(editor, TOOLS).call("who_calls", "").outputs == {"result": "editor through agent"}


def test_images_reach_the_models_that_can_see_them_and_are_named_to_the_others(editor):
    call = {"id": "c1", "call_id": "c1", "name": "show_chart", "input": {}, "function": {"name": "show_chart"}}
    block = AnthropicTools(editor, TOOLS).reply(call).message["content"][1]
    assert block == {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "iVBOR//+"}}
    item = OpenAIResponsesTools(editor, TOOLS).reply(call).message["output"][1]
    assert item == {"type": "input_image", "image_url": "data:image/png;base64,iVBOR//+"}
    assert OpenAIChatTools(editor, TOOLS).reply(call).message["content"].splitlines() == [
        "Drawn.",
        "[Not shown here: an image, image/png, 6 bytes.]",
        "Chart: https://example.org/chart",
        '{"result":7}',
    ]


def test_a_call_that_could_not_be_answered_is_not_run(editor, article):
    call = {"name": "entity_save", "input": {"entity": ref(article), "values": {"title": "Lost"}}}
    with pytest.raises(TypeError, match="has no id"):
        AnthropicTools(editor, TOOLS).reply(call)
    assert Article.objects.get().title == article.title


def test_editing_a_definition_changes_no_later_one(editor):
    tools = AnthropicTools(editor, TOOLS)
    before = json.dumps(tools.definitions())
    tools.definitions()[1]["input_schema"]["properties"].clear()
    assert json.dumps(tools.definitions()) == before


@pytest.mark.parametrize(
    ("tools", "options", "message"),
    [
        ([TOOLS], {}, "is not a tool"),
        (who_calls, {}, "in brackets"),
        ([who_calls, who_calls.variant(description="Other.")], {}, "two tools named"),
        (TOOLS, {"dialect": "openai"}, "plain, strict, gemini"),
        (TOOLS, {"readonly": True}, "Use read_only"),
    ],
)
def test_a_wrong_definition_names_its_fix(tools, options, message):
    with pytest.raises(DefinitionError, match=message):
        Toolbox(AnonymousUser(), tools, **options)


@real_transactions
def test_parallel_calls_on_one_handle_all_take_effect_and_leave_no_connection(editor, article):
    toolbox = Toolbox(editor, TOOLS)
    handle = toolbox.call("entity_load", {"type": "blog.article", "id": article.pk}).outputs["entity"]

    def add_one(_):
        outcome = toolbox.call("field_set_value", {"entity": handle, "field": "price", "value": {"add": 1}})
        return outcome.ok, connection.connection

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(add_one, range(16))) == [(True, None)] * 16
    assert asyncio.run(toolbox.acall("entity_save", {"entity": handle})).ok
    assert Article.objects.get().price == Decimal("17.50")


@real_transactions
def test_calls_join_the_callers_transaction_and_a_failure_does_not_spoil_it(editor, article):
    toolbox = Toolbox(editor, TOOLS)
    with transaction.atomic():
        Tag.objects.create(name="mine")
        assert toolbox.call("entity_save", {"entity": ref(article), "values": {"title": "Inside"}}).ok
        assert toolbox.call("crash_midway").category == "runtime"
        assert Article.objects.get().title == "Inside"
        assert list(Tag.objects.filter(name__in=["mine", "half done"]).values_list("name", flat=True)) == ["mine"]
        transaction.set_rollback(True)
    assert Article.objects.get().title == article.title


@real_transactions
def test_the_callers_open_cursor_survives_calls(editor, tags):
    toolbox = Toolbox(editor, TOOLS)
    assert [toolbox.call("who_calls").ok for _ in Tag.objects.iterator(chunk_size=1)] == [True] * 3


@real_transactions
@pytest.mark.skipif(connection.vendor != "postgresql", reason="only a server drops connections")
def test_a_connection_that_died_while_idle_is_replaced(editor):
    toolbox = Toolbox(editor, TOOLS)
    other = connection.copy()
    with other.cursor() as cursor:
        cursor.execute("SELECT pg_terminate_backend(%s, 5000)", [connection.connection.info.backend_pid])
    other.close()
    assert toolbox.call("entity_types").ok


def test_function_calling_imports_no_framework_and_a_missing_extra_names_itself(db):
    script = """
import sys, django
django.setup()
import handrail.agents
print(sorted({"openai", "pydantic_ai", "langchain_core", "mcp", "opentelemetry"} & sys.modules.keys()))
sys.modules["pydantic_ai"] = sys.modules["langchain_core"] = None
for name in ("pydantic_ai", "langchain"):
    try:
        __import__(f"handrail.agents.{name}")
    except ImportError as error:
        print(str(error).split()[-1])
"""
    output = subprocess.check_output([sys.executable, "-c", script], env=environment(), text=True)
    assert output.split() == ["[]", '"django-handrail[pydantic-ai]"', '"django-handrail[langchain]"']
