"""A wrong definition fails at once and names its fix."""

import dataclasses
import subprocess
import sys
import typing
from collections.abc import Iterable
from typing import Annotated, Literal

import pytest
from django.core import checks
from pydantic import BaseModel, Field

from blog.models import Article
from handrail import ANY_USER, Context, DefinitionError, Result, Stored, entities, tool
from handrail.tools import registry
from tests.wire import WIRE, exposed
from tests.zoo.models import Note

reads = tool(permission=ANY_USER, operation="read")


def greet(ctx: Context, name: Annotated[str, Field(description="Whom.")], times: int = 1) -> str:
    """Say hello."""
    return "Hello " * times + name


@pytest.fixture
def clean_registry(monkeypatch):
    monkeypatch.setattr(registry, "_claims", {})


def test_name_title_and_descriptions_come_from_the_function(clean_registry):
    definition = reads(greet).definition(WIRE)
    assert (definition.name, definition.title, definition.description) == ("greet", "Greet", "Say hello.")
    assert definition.input_schema == {
        "type": "object",
        "properties": {"name": {"type": "string", "description": "Whom."}, "times": {"type": "integer", "default": 1}},
        "required": ["name"],
    }


def test_a_tool_is_frozen_and_calling_it_calls_the_bare_function(clean_registry):
    made = reads(greet)
    assert made(None, "you") == "Hello you"
    with pytest.raises(dataclasses.FrozenInstanceError):
        made.name = "other"


@pytest.mark.parametrize(
    ("options", "fix"),
    [
        ({"operation": "read"}, "handrail.ANY_USER"),
        ({"permission": "change_article", "operation": "read"}, "blog.change_article"),
        ({"permission": [], "operation": "read"}, "handrail.ANY_USER"),
        ({"permission": ANY_USER}, 'operation="read"'),
        ({"permission": ANY_USER, "operation": "delete"}, 'operation="read"'),
        ({"permission": ANY_USER, "operation": "read", "name": "a.b"}, "name="),
        ({"permission": ANY_USER, "operation": "read", "name": "a" * 65}, "name="),
        ({"permission": ANY_USER, "operation": "read", "destructive": True}, 'operation="write"'),
        ({"permission": ANY_USER, "operation": "read", "meta": {"a": object()}}, "JSON"),
        ({"permission": ANY_USER, "operation": "read", "object_permission": "x.y"}, "callable"),
    ],
)
def test_wrong_options(options, fix):
    with pytest.raises(DefinitionError, match=fix):
        tool(**options)(greet)


def test_a_bare_decorator():
    with pytest.raises(DefinitionError, match="needs arguments"):
        tool(greet)


def untyped(name) -> str: ...
def no_return(name: str): ...
def variadic(*names: str) -> str: ...
def bare_result() -> Result: ...
def opaque(value: subprocess.Popen) -> str: ...
def lazy() -> Iterable[int]: ...
def unknown(value: "Missing") -> str: ...  # noqa: F821
def stored_entity(value: Stored[list[Article]]) -> str: ...
def generator() -> list[int]:
    yield 1


@pytest.mark.parametrize(
    ("function", "fix"),
    [
        (untyped, "`name: str`"),
        (no_return, "-> None"),
        (variadic, "named parameters"),
        (bare_result, r"Result\[str\]"),
        (opaque, "cannot travel as JSON"),
        (lazy, "lists"),
        (unknown, "module level"),
        (stored_entity, "out of Stored"),
        (generator, "Return a list"),
    ],
)
def test_wrong_signatures(function, fix):
    with pytest.raises(DefinitionError, match=fix):
        tool(permission=ANY_USER, operation="read", description="Wrong.")(function)


def test_a_tool_needs_a_description():
    with pytest.raises(DefinitionError, match="docstring"):
        reads(bare_result)


@pytest.mark.skipif(sys.version_info >= (3, 12), reason="pydantic accepts typing.TypedDict from Python 3.12")
def test_the_standard_typed_dict_on_python_3_11():
    class Record(typing.TypedDict):
        a: int

    def record() -> Record:
        """A record."""

    with pytest.raises(DefinitionError, match=r"typing_extensions\.TypedDict"):
        reads(record)


def test_locking_an_unknown_input():
    with pytest.raises(DefinitionError, match='Did you mean "name"'):
        reads(greet).using(locked={"nmae": "x"})


def messages(prefix):
    return {m.id: f"{m.msg} {m.hint}" for m in checks.run_checks(tags=["handrail"]) if m.id.startswith(prefix)}


def test_checks_find_what_a_definition_cannot(clean_registry, settings):
    settings.HANDRAIL = {"HANDEL_DAYS": 1}
    made = tool(permission="blog.chnage_article", operation="read")(greet)
    made.using(name="greet_often", locked={"times": "many"})
    tool(permission=ANY_USER, operation="read", name="greet", description="Twin.")(lambda_free)
    with exposed(Note), exposed(Article, fields=["titel"]):
        found = messages("handrail.")
    assert "HANDLE_DAYS" in found["handrail.E001"]
    assert "valid integer" in found["handrail.E002"]
    assert "policy=" in found["handrail.E003"]
    assert '"title"' in found["handrail.E004"]
    assert "name=" in found["handrail.W001"]
    assert '"blog.change_article"' in found["handrail.W002"]


def lambda_free() -> None:
    pass


def test_exposing_a_model_twice():
    with exposed(Note), pytest.raises(DefinitionError, match="one expose"):
        entities.expose(Note)


class Address(BaseModel):
    street: str
    floor: int | None = None


class Tree(BaseModel):
    children: list["Tree"] = []


def test_schemas_are_inline_and_optionals_plain(clean_registry):
    @reads
    def shapes(
        home: Address,
        pair: tuple[int, str],
        work: Address | None = None,
        kind: Literal["a", "b"] | None = None,
        tree: Tree | None = None,
    ) -> list[int]:
        """Every shape."""

    definition = shapes.definition(WIRE)
    address = {"type": "object", "properties": {"street": {"type": "string"}, "floor": {"type": "integer"}}}
    properties = definition.input_schema["properties"]
    assert properties["home"] == properties["work"] == address | {"required": ["street"]}
    assert properties["kind"] == {"type": "string", "enum": ["a", "b"]}
    assert "items" in properties["pair"]
    assert list(definition.input_schema["$defs"]) == ["Tree"]
    assert definition.output_schema["type"] == "object"


def test_handrail_imports_before_the_apps_are_loaded_and_without_the_sdk():
    code = "import sys, handrail, handrail.mcp; handrail.entities.TOOLS; assert 'mcp' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True, env={})
