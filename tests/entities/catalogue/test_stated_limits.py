"""A limit that refuses a call can be read in the tool's schema beforehand.

Each value of each tool's example calls is made larger, step by step and in several ways, until a limit refuses it.
"""

import json
import re
from dataclasses import replace
from typing import Annotated

import pytest
from django.db import transaction
from pydantic import Field

from handrail import InputError, entities, tool
from handrail.tools import registry
from tests.entities.admins import inline
from tests.entities.catalogue.test_odd_arguments import examples  # noqa: F401 - a fixture
from tests.wire import WIRE, ok
from tests.zoo.models import Animal, Enclosure

SETTINGS = {"MAX_LIST_LENGTH": 1234, "MAX_STEPS": 17, "MAX_UPLOAD_BYTES": 4321, "SITE_URL": "https://example.org"}
INVOKER = replace(WIRE, id="limits")
"""A tool's definition is kept for each invoker, and this one's is made with these settings."""
LIMIT = re.compile(r"(?:at most|up to|more than|over|less than or equal to) (\d[\d,]*)", re.IGNORECASE)
# The limits of the site's own fields and inlines are in entity_describe.
OF_THE_SITE = re.compile(r"Ensure |There may be at most \d+ rows")
LARGE_FILE = {"name": "a.txt", "base64": "eHh4" * 2000}
MORE = {
    "filters": [
        {"or": [{"id": 1}], "id__in": [1], "text__icontains": "a", "json__a": 1, "station__readings__id__gt": 0}
    ],
    "values": [{"file": LARGE_FILE}],
    "value": [LARGE_FILE],
}
"""Further values for these arguments, in the calls about a reading."""


@pytest.fixture(autouse=True)
def _settings(settings):
    settings.HANDRAIL = SETTINGS


def nested(value, depth):
    return {"not": nested(value, depth - 1)} if depth else value


def longer_key(value, key, times):
    first, _, rest = key.partition("__")
    steps = "__readings__station" if first == "station" else "__a"
    return {first + steps * times + "__" + rest: value[key]}


def growths(value):
    """Yield series of ever larger values, made by enlarging this one or one value inside it."""
    if isinstance(value, str):
        yield ["x" * size for size in (600, 6000, 200_000)]
        yield ["a " * 100]
    elif isinstance(value, int) and not isinstance(value, bool):
        yield [2**40]
    elif isinstance(value, list) and value:
        yield [value * size for size in (7, 40, 150, 1001 // len(value) + 1, 1300)]
        if isinstance(value[0], str):
            yield [[f"{value[0]}{n}" for n in range(size)] for size in (7, 150)]
        yield from ([[each, *value[1:]] for each in series] for series in growths(value[0]))
    elif isinstance(value, dict):
        yield [nested(value, 10)]
        for key, item in value.items():
            if "__" in key:
                yield [longer_key(value, key, 12)]
            yield from ([value | {key: each} for each in series] for series in growths(item))


def first_limits(user, found, calls):
    """Return each limit, with its message, of the first call that any limit refuses."""
    for arguments in calls:
        with transaction.atomic():
            outcome = found.run(user, arguments, invoker=INVOKER)
            transaction.set_rollback(True)
        messages = (
            [] if outcome.ok else [each.message for each in outcome.errors if not OF_THE_SITE.search(each.message)]
        )
        if limits := {number.replace(",", ""): text for text in messages for number in LIMIT.findall(text)}:
            return limits
    return {}


def same_argument(name, schema):
    """Return an argument's schema in another tool, where "values" are as one "value"."""
    return schema["properties"].get(name) or schema["properties"].get(name.removesuffix("s"))


def unstated(user, found, calls):
    """Return each refusal whose limit is not in the argument's schema, the description, or a tool that they name."""
    definition, missing = found.definition(INVOKER), set()
    for call in calls:
        is_reading = "vault.reading" in str(call)
        for name, schema in definition.input_schema.get("properties", {}).items():
            text = json.dumps([schema, definition.description])
            others = [each.definition(INVOKER).input_schema for each in entities.TOOLS if each.name in text]
            stated = re.findall(r"\d+", text + json.dumps([same_argument(name, each) for each in others]))
            if name == "filters":
                # Only a filter that is wrong anyway gets past its own, lower limits to this one.
                stated.append(str(SETTINGS["MAX_LIST_LENGTH"]))
            more = MORE.get(name, ()) if is_reading else ()
            for value in [*([call[name]] if name in call else []), *more]:
                for series in [[value], *growths(value)]:
                    limits = first_limits(user, found, [call | {name: each} for each in series])
                    missing |= {f"{name}: {text[:150]}" for limit, text in limits.items() if limit not in stated}
    return missing


@pytest.mark.parametrize("found", entities.TOOLS, ids=lambda found: found.name)
def test_every_limit_that_a_call_meets_is_in_the_schema(root, examples, found):  # noqa: F811
    calls = examples[found.name]
    if found.name == "run_steps":
        # A step's arguments have the limits of that step's tool.
        calls = [{"steps": [{"tool": "entity_types"}]}]
    elif found.name == "field_set_value":
        calls = [*calls, {"entity": examples["field_get_value"][0]["entity"], "field": "file", "value": None}]
    assert unstated(root, found, calls) == set()


@tool(permission="blog.view_tag", operation="read")
def label_rows(label: Annotated[str, Field(max_length=9)], ids: list[int]) -> str:
    """One of its limits is in its schema, and one is not."""
    if len(ids) > 20:
        raise InputError("Send at most 20 ids.", path="ids")
    return label


def test_a_limit_that_the_schema_lacks_is_found(root):
    assert unstated(root, label_rows, [{"label": "a", "ids": [1]}]) == {"ids: Send at most 20 ids."}


def test_an_inline_is_described_with_its_limit_on_rows(root, administer):
    administer(Enclosure, fields=["name"], inlines=[inline(Animal, max_num=3)])
    assert ok(root, "entity_describe", type="zoo.enclosure")["fields"][-1]["max_rows"] == 3


def test_an_export_states_the_most_rows_that_it_gives(settings):
    settings.HANDRAIL = {"MAX_EXPORT_ROWS": 777}
    schema = registry["entity_export"].definition(replace(WIRE, id="export-limits")).input_schema
    assert "At most 777 rows" in schema["properties"]["limit"]["description"]
