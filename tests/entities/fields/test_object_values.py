"""A field whose adapter reads it as a JSON object, and that is no JSON field."""

from decimal import Decimal

import pytest

from handrail import entities
from tests.entities.admins import save
from tests.wire import ok, ref, refused
from tests.zoo.quantities import Sack, Weight, WeightAdapter


@pytest.fixture
def sack(administer):
    administer(Sack)
    return Sack.objects.create(name="Oats", weight=Weight(Decimal(2), "kg"))


def test_the_default_filter_takes_an_object_that_the_adapter_parses(root, sack, monkeypatch):
    monkeypatch.setattr(WeightAdapter, "filter", entities.FieldAdapter.filter)
    Sack.objects.create(name="Hay", weight=Weight(Decimal(5), "kg"))
    [item] = ok(root, "entity_list", type="zoo.sack", filters={"weight": {"amount": "2", "unit": "kg"}})["items"]
    assert item["ref"] == ref(sack)
    failure = refused("input", root, "entity_list", type="zoo.sack", filters={"weight": {"gte": 2}})
    assert "The lookup goes in the key" in failure.message


def test_clearing_it_reports_no_dropped_keys(root, sack):
    saved = save(root, sack, weight=None)
    assert saved["saved"]
    assert "dropped_keys" not in saved
