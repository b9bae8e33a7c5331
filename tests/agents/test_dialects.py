import datetime
import enum
import json
from decimal import Decimal
from typing import Annotated, Any, Literal, NotRequired

import pytest
from google.genai import types
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, Field
from typing_extensions import TypedDict

from blog.models import Article
from handrail import ANY_USER, Context, DefinitionError, HandleStore, Stored, tool
from handrail.agents import GeminiTools, OpenAIChatTools, Toolbox
from tests.agents.constrained import check_gemini, check_strict, written
from tests.callers.offers import TOOLS, who_calls
from tests.wire import ref

CHECKS = {"strict": check_strict, "gemini": check_gemini}


class Size(enum.Enum):
    SMALL = 1
    LARGE = 2


class Tree(BaseModel):
    name: str
    children: list["Tree"] = []


class Cat(BaseModel):
    kind: Literal["cat"]
    mood: Literal["calm", "cross"] = "calm"


class Dog(BaseModel):
    kind: Literal["dog"]
    weight: float = 10


class Patch(TypedDict):
    title: NotRequired[str | None]
    rank: NotRequired[int]


class Nothing(BaseModel):
    pass


@tool(permission=ANY_USER, operation="read")
def take_anything(value: Any) -> Any:
    """Return the value."""
    return value


@tool(permission=ANY_USER, operation="read")
def pass_on(ctx: Context) -> Any:
    """Call another tool with a value of its own."""
    return ctx.call("take_anything", {"value": {"_json": "1"}}).outputs["result"]


def taking(hint):
    def take_one(value):
        return repr(value)

    take_one.__annotations__ = {"value": hint, "return": str}
    return tool(permission=ANY_USER, operation="read", description="Show the value.")(take_one)


@pytest.fixture(params=CHECKS)
def dialect(request):
    return request.param


def send(user, dialect, tools, name, arguments):
    """Call as a model that is held to the published schema."""
    toolbox = Toolbox(user, tools, dialect=dialect)
    [schema] = [one.input_schema for one in toolbox.available() if one.name == name]
    CHECKS[dialect](schema)
    return toolbox.call(name, written(arguments, schema))


def test_the_ready_made_tools_fit_strict_mode(editor):
    functions = [one["function"] for one in OpenAIChatTools(editor, TOOLS, strict=True).definitions()]
    assert {"field_set_value", "entity_list", "entity_update_many", "run_steps"} <= {one["name"] for one in functions}
    for function in functions:
        assert function["strict"] is True
        check_strict(function["parameters"])


def test_the_ready_made_tools_fit_gemini(editor):
    [declared] = GeminiTools(editor, TOOLS).definitions()
    assert len(types.Tool.model_validate(declared).function_declarations) > 15
    for function in declared["function_declarations"]:
        if "parameters" in function:
            check_gemini(function["parameters"])
    without = [function["name"] for function in declared["function_declarations"] if "parameters" not in function]
    assert "who_calls" in without


def test_the_ordinary_schemas_would_not_fit(editor, dialect):
    [schema] = [one.input_schema for one in Toolbox(editor, TOOLS).available() if one.name == "entity_list"]
    with pytest.raises(AssertionError):
        CHECKS[dialect](schema)


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text() | st.just("_json"), inner),
    max_leaves=8,
)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(JSON | JSON.map(json.dumps))
def test_any_value_arrives_as_itself_and_text_stays_text(editor, dialect, value):
    outcome = send(editor, dialect, [take_anything], "take_anything", {"value": value})
    assert outcome.outputs["result"] == value
    assert isinstance(outcome.outputs["result"], bool) == isinstance(value, bool)


def test_an_id_that_gemini_sends_as_a_float_is_an_id(editor, article):
    call = {"name": "entity_load", "args": {"type": "blog.article", "id": float(article.pk)}}
    assert GeminiTools(editor, TOOLS).reply(call).outcome.outputs["ref"] == ref(article)


@pytest.mark.parametrize(
    ("hint", "sent", "received"),
    [
        (Size, 2, Size.LARGE),
        (Literal["a", 1, None], None, None),
        (Literal["", 'say "hi"'], 'say "hi"', 'say "hi"'),
        (int | None, None, None),
        (Decimal, "1.10", Decimal("1.10")),
        (datetime.date, "2027-01-31", datetime.date(2027, 1, 31)),
        (Annotated[str, Field(min_length=2, pattern="^a")], "ab", "ab"),
        (Annotated[int, Field(gt=0, multiple_of=2)], 4, 4),
        (set[int], [3], {3}),
        (tuple[int, str], [1, "a"], (1, "a")),
        (list[Any], ["[1]", [1], None], ["[1]", [1], None]),
        (dict[str, int], {"a": 1}, {"a": 1}),
        (str | dict[str, int], '{"a": 1}', '{"a": 1}'),
        (str | dict[str, int], {"a": 1}, {"a": 1}),
        (Tree, {"name": "a", "children": [{"name": "b"}]}, Tree(name="a", children=[Tree(name="b")])),
        (list[Annotated[Cat | Dog, Field(discriminator="kind")]], [{"kind": "cat"}], [Cat(kind="cat")]),
        (Patch, {"rank": 1}, {"rank": 1}),
        (Nothing, {}, Nothing()),
    ],
)
def test_each_kind_of_input_can_be_sent(editor, dialect, hint, sent, received):
    outcome = send(editor, dialect, [taking(hint)], "take_one", {"value": sent})
    assert outcome.ok, outcome.message
    assert outcome.outputs["result"] == repr(received)


def test_a_stored_object_travels_as_its_handle(editor, dialect):
    handle = HandleStore(editor).store({"a": None})
    outcome = send(editor, dialect, [taking(Stored[dict[str, Any]])], "take_one", {"value": handle})
    assert outcome.outputs["result"] == "{'a': None}"


def test_a_rule_that_the_subset_lacks_is_described_and_still_enforced(editor, dialect):
    toolbox = Toolbox(editor, [taking(Annotated[str, Field(min_length=3, description="A code.")])], dialect=dialect)
    assert toolbox.available()[0].input_schema["properties"]["value"]["description"] == "A code. (minLength: 3)"
    assert toolbox.call("take_one", {"value": "ab"}).category == "input"


def test_the_null_of_a_strict_model_leaves_a_default_in_place(editor):
    @tool(permission=ANY_USER, operation="read")
    def limited(limit: int | None = 5) -> int | None:
        """Return the limit."""
        return limit

    assert Toolbox(editor, [limited], dialect="strict").call("limited", {"limit": None}).outputs == {"result": 5}


def test_broken_json_text_is_refused_at_its_path_with_the_schema_that_the_model_was_given(editor, article, dialect):
    toolbox = Toolbox(editor, TOOLS, dialect=dialect)
    failure = toolbox.call("entity_save", {"entity": ref(article), "values": {"_json": '{"title": "A",}'}})
    assert failure.errors[0].path == ("values",)
    assert "not JSON" in failure.message
    CHECKS[dialect](failure.input_schema)


@pytest.mark.parametrize("value", [{"add": 1}, {"_json": '{"add": 1}'}])
def test_steps_take_their_arguments_plain_or_as_their_own_schemas_say(editor, article, dialect, value):
    steps = [
        {"tool": "field_set_value", "arguments": {"entity": ref(article), "field": "price", "value": value}},
        {"tool": "entity_save", "arguments": {"entity": {"$from": "0.entity"}, "values": {"title": "[1]"}}},
    ]
    assert send(editor, dialect, TOOLS, "run_steps", {"steps": steps}).ok
    assert Article.objects.values_list("price", "title").get() == (Decimal("2.50"), "[1]")


def test_only_all_means_every_row(editor, article, dialect):
    arguments = {"type": "blog.article", "values": {"price": 9}}
    assert send(editor, dialect, TOOLS, "entity_update_many", arguments).category == "input"
    assert send(editor, dialect, TOOLS, "entity_update_many", arguments | {"all": True}).outputs["count"] == 1


def test_what_the_site_passes_is_not_decoded(editor, dialect):
    locked = take_anything.variant(name="fixed", locked={"value": {"_json": "1"}})
    toolbox = Toolbox(editor, [take_anything, pass_on, locked], dialect=dialect)
    assert toolbox.call("pass_on").outputs == toolbox.call("fixed").outputs == {"result": {"_json": "1"}}


def test_deep_nesting_is_an_input_failure(editor, dialect):
    value = []
    for _ in range(5000):
        value = [value]
    toolbox = Toolbox(editor, [take_anything], dialect=dialect)
    for deep in (value, {"_json": "[" * 5000 + "]" * 5000}):
        assert toolbox.call("take_anything", {"value": deep}).category == "input"


def test_a_name_that_gemini_would_refuse_is_refused_at_once(editor):
    with pytest.raises(DefinitionError, match="start with a letter"):
        GeminiTools(editor, [who_calls.variant(name="2fa")])
