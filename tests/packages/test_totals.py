"""Totals of the fields that packages add."""

import json
from collections import Counter

import pytest
from django.apps import apps
from djmoney.money import Money

from tests.packages.demo import encrypted, taggit
from tests.packages.demo.money import CASES, Product
from tests.wire import run

EVERY_CASE = apps.get_app_config("demo").cases


def test_prices_are_totalled_for_each_currency(start):
    site = start(CASES["money"])
    Product.objects.create(name="Third", price=Money("0.05", "USD"))
    expected = [{"price__currency": "EUR", "sum": "10.00", "n": 1}, {"price__currency": "USD", "sum": "10.05", "n": 2}]
    for path, group_by in [("price", []), ("price__amount", []), ("price", ["price__currency"])]:
        totals = {"sum": {"sum": path}, "n": "count"}
        assert (
            site.tools.call("entity_aggregate", type="demo.product", totals=totals, group_by=group_by)["groups"]
            == expected
        )
    found = site.tools.call(
        "entity_aggregate", type="demo.product", group_by=["price"], totals={"top": {"max": "price"}}
    )
    assert [tuple(group.values()) for group in found["groups"]] == [
        ("0.05", "USD", "0.05"),
        ("10.00", "EUR", "10.00"),
        ("10.00", "USD", "10.00"),
    ]


def test_rows_are_counted_under_each_of_their_tags(start):
    tools = start(taggit.CASES["taggit"]).tools
    taggit.Recipe.objects.create(name="Untagged")
    found = tools.call("entity_aggregate", type=tools.type, group_by=["tags"])["groups"]
    assert [tuple(group.values()) for group in found] == [("quick", 2), ("sweet", 1), ("vegan", 1), (None, 1)]
    totals = {"rows": "count", "links": {"count": "tags"}, "tags used": {"count_distinct": "tags__name"}}
    assert tools.call("entity_aggregate", type=tools.type, totals=totals)["groups"] == [
        {"rows": 4, "links": 4, "tags used": 3}
    ]


def test_an_encrypted_field_has_no_groups_or_totals(start):
    site = start(encrypted.CASES["encrypted"])
    for question in ({"group_by": ["diagnosis"]}, {"totals": {"kinds": {"count_distinct": "diagnosis"}}}):
        assert "encrypted" in site.tools.refusal("entity_aggregate", type="demo.patient", **question)


@pytest.mark.parametrize("name", [name for name, case in EVERY_CASE.items() if "list" not in case.refuses])
def test_the_groups_of_each_field_are_those_of_the_list_or_are_refused(start, name):
    tools = start(EVERY_CASE[name]).tools
    rows = [item["values"] for item in tools.call("entity_list", type=tools.type)["items"]]
    assert tools.call("entity_aggregate", type=tools.type)["groups"] == [{"count": len(rows)}]
    for field, value in rows[0].items() if rows else ():
        outcome = run(tools.user, "entity_aggregate", type=tools.type, group_by=[field])
        assert outcome.ok or outcome.category == "input", (field, outcome.message)
        if outcome.ok and not isinstance(value, list) and name != "money":
            found = {as_listed(group[field]): group["count"] for group in outcome.outputs["groups"]}
            assert found == Counter(as_listed(row.get(field)) for row in rows), field


def as_listed(value):
    """A list gives a choice without its label."""
    return json.dumps(value.get("value", value) if isinstance(value, dict) else value)
