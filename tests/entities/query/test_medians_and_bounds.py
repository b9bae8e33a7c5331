"""A median is one call, and a filter takes it as a bound though it has more decimal places than the field."""

import operator
from datetime import timedelta
from decimal import Decimal

import pytest
from django.db.models import DecimalField, Q

from handrail.entities import adapter_of
from tests.vault.exposures import vault_exposed
from tests.vault.models import Reading
from tests.wire import ok, ref, refused

READING = "vault.reading"


@pytest.fixture(autouse=True)
def _vault():
    with vault_exposed():
        yield


def found(user, **filters):
    return {item["ref"] for item in ok(user, "entity_list", type=READING, filters=filters)["items"]}


def test_the_rows_above_the_median(root):
    rows = [Reading.objects.create(decimal=value) for value in ("100", "44.21", None, "9", "44.96")]
    [group] = ok(root, "entity_aggregate", type=READING, totals={"middle": {"median": "decimal"}})["groups"]
    assert group == {"middle": "44.585"}
    assert found(root, decimal__gt=group["middle"]) == {ref(rows[0]), ref(rows[4])}


def test_groups_are_ordered_by_their_medians(root):
    for boolean, values in ((True, [1, 2, 900]), (False, [3, 4, None]), (None, [None])):
        Reading.objects.bulk_create(Reading(boolean=boolean, integer=value) for value in values)
    question = {"group_by": ["boolean"], "totals": {"middle": {"median": "integer"}}, "order": ["-middle"]}
    assert ok(root, "entity_aggregate", type=READING, **question)["groups"] == [
        {"boolean": False, "middle": 3.5},
        {"boolean": True, "middle": 2},
        {"boolean": None, "middle": None},
    ]


def test_the_median_of_durations(root):
    Reading.objects.bulk_create(Reading(duration=timedelta(hours=hours)) for hours in (1, 2, 4, 90))
    totals = {"middle": {"median": "duration"}, "same": {"avg": "duration"}}
    [everything] = ok(root, "entity_aggregate", type=READING, totals=totals)["groups"]
    inner = {"duration__range": ["PT2H", "PT4H"]}
    [middle_two] = ok(root, "entity_aggregate", type=READING, totals=totals, filters=inner)["groups"]
    assert everything["middle"] == middle_two["same"] != everything["same"]


def test_a_text_has_no_median(root):
    failure = refused("input", root, "entity_aggregate", type=READING, totals={"middle": {"median": "sky"}})
    assert "takes a number" in failure.message


@pytest.mark.parametrize(("field", "step"), [("decimal", Decimal("0.01")), ("integer", 1)])
def test_a_bound_between_two_values_matches_as_in_arithmetic(root, field, step):
    values = {ref(Reading.objects.create(**{field: n * step})): n * step for n in range(-2, 3)}
    for bound in (Decimal(share) * step for share in ("-1.5", "-0.1", "0.999", "1.000")):
        for lookup, holds in {"gt": operator.gt, "gte": operator.ge, "lt": operator.lt, "lte": operator.le}.items():
            expected = {row for row, value in values.items() if holds(value, bound)}
            assert found(root, **{f"{field}__{lookup}": str(bound)}) == expected
        ends = [-float(abs(bound)), float(abs(bound))]
        expected = {row for row, value in values.items() if abs(value) <= abs(bound)}
        assert found(root, **{f"{field}__range": ends}) == expected


def test_a_value_that_no_row_can_equal_is_refused(root):
    failure = refused("input", root, "entity_list", type=READING, filters={"decimal": "1.005"})
    assert "too many decimal places" in failure.message


def test_a_field_that_keeps_any_number_of_places_takes_a_bound_as_it_is():
    adapter = adapter_of(DecimalField())
    assert adapter.compare("price", ["gt"], "44.585") == Q(price__gt=Decimal("44.585"))
