"""Coercion changes only what has one reading."""

import copy
import datetime
import enum
from decimal import Decimal
from typing import Any, Literal

import pytest
from pydantic import BaseModel

from handrail import ANY_USER, tool


class Colour(enum.Enum):
    RED = "red"


class Cat(BaseModel):
    kind: Literal["cat"]
    lives: list[int] = []


class Dog(BaseModel):
    kind: Literal["dog"]
    lives: str = ""


class Named(BaseModel):
    key: str


class Numbered(BaseModel):
    key: int


class Everything(BaseModel):
    limit: int = 10


def taking(hint, default=...):
    seen = []

    def take(value: hint = default) -> None:
        """Take one value."""
        seen.append(value)

    take.__defaults__ = None if default is ... else (default,)
    return tool(permission=ANY_USER, operation="read")(take), seen


@pytest.mark.parametrize(
    ("hint", "sent", "received"),
    [
        (int, "5", 5),
        (bool, "true", True),
        (Colour, "RED", Colour.RED),
        (Literal["a", "A"], "A", "A"),
        (Literal[1, 2], "2", 2),
        (Decimal, 1.1, Decimal("1.1")),
        (str, 42, "42"),
        (list[int], "[1, 2]", [1, 2]),
        (list[int], 1, [1]),
        (list[str], "a", ["a"]),
        (list[str], "[draft] notes", ["[draft] notes"]),
        (list[Cat], {"kind": "CAT", "lives": "9"}, [Cat(kind="cat", lives=[9])]),
        (dict[str, list[Colour]], '{"a": "Red"}', {"a": [Colour.RED]}),
        (Cat | Dog, {"kind": "dog", "lives": "[1]"}, Dog(kind="dog", lives="[1]")),
        (Cat | Dog, {"kind": "cat", "lives": "[1]"}, Cat(kind="cat", lives=[1])),
        (Cat | Dog, {"kind": "CAT", "lives": "[1]"}, Cat(kind="cat", lives=[1])),
        (Named | Numbered, {"key": 5}, Numbered(key=5)),
        (Numbered | Named, {"key": "5"}, Named(key="5")),
        (list[Dog] | list[Cat], [{"kind": "cat", "lives": 9}], [Cat(kind="cat", lives=[9])]),
        (int | None, "", None),
        (str, "[1]", "[1]"),
        (str, "null", "null"),
        (str | list[int], "[1]", "[1]"),
        (Any, "[1]", "[1]"),
    ],
)
def test_one_reading(editor, hint, sent, received):
    take, seen = taking(hint)
    arguments = {"value": sent}
    before = copy.deepcopy(arguments)
    assert take.run(editor, arguments).ok
    assert (seen, arguments) == ([received], before)


@pytest.mark.parametrize(
    ("hint", "default", "sent", "received"),
    [
        (int, 3, "", 3),
        (int, 3, None, 3),
        (int | None, 3, None, None),
        (list[str] | None, None, "null", None),
        (datetime.date | None, None, "", None),
        (Decimal | None, None, "", None),
        (Decimal, Decimal(1), "null", Decimal(1)),
        (str, "x", None, "x"),
        (str | None, None, "", ""),
        (str | None, None, "null", "null"),
    ],
)
def test_unset_optionals(editor, hint, default, sent, received):
    take, seen = taking(hint, default)
    assert take.run(editor, {"value": sent}).ok
    assert seen == [received]


@pytest.mark.parametrize(
    ("hint", "sent", "path"),
    [
        (int, True, "value"),
        (int, 1.5, "value"),
        (int, "", "value"),
        (float, "nan", "value"),
        (str, 1.10, "value"),
        (datetime.datetime, "2027", "value"),
        (Literal["ab", "Ab"], "AB", "value"),
        (list[str], "['a', 'b']", "value"),
        (list[int | bool], [1, "x"], "value.1"),
        (Cat, {"kind": "cat", "lifes": []}, "value.lifes"),
        (Cat, {}, "value.kind"),
        (Cat | Dog, {"kind": "cat", "lifes": []}, "value.lifes"),
        (Numbered | Everything, {"key": "abc"}, "value.key"),
        (list[list[int]], [[1], 2], "value.1"),
    ],
)
def test_refusals_have_the_path(editor, hint, sent, path):
    failure = taking(hint)[0].run(editor, {"value": sent})
    assert [problem.location for problem in failure.errors] == [path]


def test_an_unknown_argument_is_refused_with_the_nearest_name_beside_other_problems(editor):
    failure = taking(int)[0].run(editor, {"vaule": 1})
    assert [problem.location for problem in failure.errors] == ["vaule", "value"]
    assert 'Did you mean "value"' in failure.message


def test_limits_on_length_and_nesting_name_themselves(editor):
    take, deep = taking(Any)[0], []
    for _ in range(5000):
        deep = [deep]
    assert "MAX_NESTING" in take.run(editor, {"value": deep}).message
    assert "MAX_LIST_LENGTH" in take.run(editor, {"value": [0] * 10_001}).message
