"""A text is found in a JSON value as the user is shown it: in objects too, and never in a secret."""

import pytest

from tests.wire import ok, ref, refused, run
from tests.zoo.models import Specimen

TYPE = "zoo.specimen"


@pytest.fixture
def rows(db, administer):
    administer(Specimen, search_fields=["char", "json"])
    places = [{"city": "Oslo"}, [{"city": "Oslo"}], "Oslo", {"city": "Rome", "password": "Oslo"}, "Rome"]
    values = [*({"address": place} for place in places), {}]
    return [ref(Specimen.objects.create(json=value)) for value in values]


def found(user, **query):
    return [item["ref"] for item in ok(user, "entity_list", type=TYPE, order=["id"], **query)["items"]]


@pytest.mark.parametrize("lookup", ["json__icontains", "json__address__icontains"])
def test_a_filter_and_its_negation_divide_the_rows(root, rows, lookup):
    assert found(root, filters={lookup: "oslo"}) == rows[:3]
    assert found(root, filters={"not": {lookup: "oslo"}}) == rows[3:]


def test_a_search_looks_in_json(root, rows):
    assert found(root, search="oslo") == rows[:3]


def test_the_caller_is_told_when_there_are_too_many_objects_to_look_through(root, rows, settings):
    settings.HANDRAIL = {"MAX_EXAMINED_ROWS": 2}
    edit = {"filters": {"not": {"json__address__icontains": "Oslo"}}, "values": {"char": "abroad"}}
    assert "json__address__KEY__icontains" in refused("input", root, "entity_update_many", type=TYPE, **edit).message
    assert "left out json" in run(root, "entity_list", type=TYPE, search="oslo").hints[0]
    assert found(root, filters={"json__address__city__icontains": "oslo"}) == rows[:1]
