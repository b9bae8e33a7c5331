"""Every successful output matches its published schema, and nothing undeclared leaves."""

import dataclasses
import datetime
import enum
import json
import uuid
from collections.abc import Sequence
from decimal import Decimal
from typing import Annotated, Any, NamedTuple, TypeVar

import jsonschema
import pytest
from django.contrib.auth.models import User
from django.utils.functional import SimpleLazyObject
from django.utils.translation import gettext_lazy
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, ConfigDict, Field, create_model
from typing_extensions import TypeAliasType, TypedDict

from blog.models import Tag
from handrail import ANY_USER, Result, is_handle, tool
from handrail.tools import DefinitionError
from tests.wire import WIRE, ok, refused, run

USER = User(pk=1, username="nobody")


class Size(enum.Enum):
    SMALL = 1
    LARGE = "large"


def returning(hint, value):
    def give() -> hint:
        """Give a value."""
        return value

    return tool(permission=ANY_USER, operation="read")(give)


LEAVES = [bool, int, float, str, bytes, Decimal, Size, uuid.UUID, type(None)]
LEAVES += [datetime.date, datetime.datetime, datetime.time, datetime.timedelta]


def records(inner):
    def record(kind, hints):
        fields = dict(zip("abc", hints, strict=False))
        if kind == "model":
            return create_model("Made", **{name: (hint, ...) for name, hint in fields.items()})
        return TypedDict("Made", fields) if kind == "dict" else dataclasses.make_dataclass("Made", fields.items())

    return st.builds(record, st.sampled_from(["model", "dict", "dataclass"]), st.lists(inner, min_size=1, max_size=3))


hints = st.recursive(
    st.sampled_from(LEAVES),
    lambda inner: (
        inner.map(lambda hint: list[hint])
        | inner.map(lambda hint: dict[str, hint])
        | st.tuples(inner, inner).map(lambda pair: tuple[pair])
        | st.tuples(inner, st.sampled_from(LEAVES)).map(lambda pair: pair[0] | pair[1])
        | records(inner)
    ),
    max_leaves=5,
)


def values_of(hint):
    if isinstance(hint, type) and issubclass(hint, BaseModel):
        return st.builds(hint.model_construct, **{n: values_of(f.annotation) for n, f in hint.model_fields.items()})
    if dataclasses.is_dataclass(hint) or getattr(hint, "__name__", "") == "Made":
        return st.builds(hint, **{name: values_of(inner) for name, inner in hint.__annotations__.items()})
    parts = [values_of(inner) for inner in getattr(hint, "__args__", ())]
    makers = {
        list: lambda x: st.lists(x, max_size=2),
        dict: lambda k, v: st.dictionaries(k, v, max_size=2),
        tuple: st.tuples,
    }
    return makers.get(getattr(hint, "__origin__", None), st.one_of)(*parts) if parts else st.from_type(hint)


@pytest.mark.django_db
def test_every_successful_output_matches_its_published_schema():
    successes = []

    @settings(max_examples=200)
    @given(st.data())
    def check(data):
        hint = data.draw(hints)
        # Sometimes a value of another type, which must fail or be made to fit.
        give = returning(hint, data.draw(values_of(data.draw(st.just(hint) | st.just(hint) | hints))))
        outcome, schema = run(USER, give), give.definition(WIRE).output_schema
        successes.append(outcome.ok)
        if outcome.ok:
            jsonschema.validate(outcome.outputs, schema, format_checker=jsonschema.FormatChecker())
        else:
            assert outcome.category == "runtime"

    check()
    assert len(successes) / 2 < sum(successes) < len(successes)


class Public(BaseModel):
    name: str
    anything: Any = None
    score: Annotated[float, Field(ge=0)] = 0


class Private(Public):
    secret: str = "secret"


class Named(TypedDict):
    name: str


@dataclasses.dataclass(frozen=True)
class Plain:
    name: str


@pytest.mark.django_db
class TestOutputs:
    def test_nothing_undeclared_leaves(self):
        assert "secret" not in ok(USER, returning(Public, Private(name="a")))
        assert ok(USER, returning(Named, {"name": "a", "secret": "secret"})) == {"name": "a"}

    def test_lazy_text_goes_out_as_text(self):
        lazy = gettext_lazy("Yes")
        assert ok(USER, returning(list[Plain], [Plain(lazy)])) == {"result": [{"name": "Yes"}]}
        assert ok(USER, returning(dict[str, Any], {"a": lazy})) == {"result": {"a": "Yes"}}

    def test_python_callers_get_python_values(self):
        assert returning(Decimal, Decimal("1.10")).run(USER).outputs == {"result": Decimal("1.10")}
        assert ok(USER, returning(Decimal, Decimal("1.10"))) == {"result": "1.10"}

    @pytest.mark.parametrize(
        ("hint", "value"),
        [
            (int, "many"),
            (Plain, Plain(5)),
            (float, float("nan")),
            (Any, [float("inf")]),
            (Any, object()),
            (str, "\ud800"),
            (Public, Public(name="a", anything=float("nan"))),
            (Public, Public.model_construct(name=5)),
            (Public, Public.model_construct(name="a", score=-1.0)),
        ],
    )
    def test_a_broken_output_is_a_runtime_failure(self, hint, value):
        refused("runtime", USER, returning(hint, value))


class Card(BaseModel):
    name: str = "a"
    nickname: str = None


class StaffCard(Card):
    salary: int = 1


class Wallet(BaseModel):
    model_config = ConfigDict(arbitrary_types_allowed=True)
    result: Tag | Card


@pytest.mark.parametrize(
    ("hint", "value"), [(Tag | Card, StaffCard()), (Card | Tag, StaffCard()), (Wallet, Wallet(result=StaffCard()))]
)
def test_a_subclass_shows_only_the_declared_fields_in_a_union_with_an_entity(editor, hint, value):
    assert ok(editor, returning(hint, value)) == {"result": {"name": "a"}}


def test_none_leaves_a_model_only_where_its_schema_has_null(editor):
    card = Card()
    assert ok(editor, returning(Card, card)) == {"name": "a"}
    card.name = None
    refused("runtime", editor, returning(Card, card))


T = TypeVar("T")


@pytest.mark.parametrize(
    "hint",
    [
        Annotated[Result[str], Field(description="A word.")],
        TypeAliasType("Reply", Result[str]),
        TypeAliasType("Reply", Result[T], type_params=(T,))[str],
    ],
)
def test_a_result_may_be_annotated_or_aliased(editor, hint):
    assert ok(editor, returning(hint, Result("a", message="Said."))) == {"result": "a"}


@pytest.mark.parametrize("hint", [list[Tag], Sequence[Tag], Any])
def test_a_queryset_passes_for_a_list(editor, tags, hint):
    assert [*map(is_handle, ok(editor, returning(hint, Tag.objects.all()))["result"])] == [True] * 3


class Label(NamedTuple):
    text: str


@pytest.mark.parametrize(
    ("hint", "value"), [(Label, Label(gettext_lazy("Yes"))), (list[str], {1: gettext_lazy("Yes")}.values())]
)
def test_lazy_text_passes_in_any_container(editor, hint, value):
    assert ok(editor, returning(hint, value)) == {"result": ["Yes"]}


def test_a_lazy_description_is_published_as_text():
    give = returning(Annotated[int, Field(description=gettext_lazy("Yes"))], 1)
    assert '"description": "Yes"' in json.dumps(give.definition(WIRE).output_schema)


def test_the_lazy_user_of_a_request_is_an_entity(editor):
    [hint] = run(editor, returning(User, SimpleLazyObject(lambda: editor))).hints
    assert f"auth.user id {editor.pk}" in hint


def test_an_entity_is_refused_as_a_key(editor, tags):
    with pytest.raises(DefinitionError, match="list of records"):
        returning(dict[Tag, int], {})
    refused("runtime", editor, returning(dict, {tags[0]: 1}))
