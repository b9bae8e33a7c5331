"""A site adds a kind of field with one adapter, and every tool then serves it."""

import ast
from decimal import Decimal
from pathlib import Path

import pytest
from django import forms
from django.db import models

import handrail
from handrail import ANY_USER, DefinitionError, entities, tool
from tests.entities.admins import changes_of, draft, fresh, new, places, save, unsaved
from tests.wire import ok, ref, refused
from tests.zoo.quantities import Sack, Weight, WeightAdapter, WeightField

TWO_KILOS, TWO_POUNDS = {"amount": "2.00", "unit": "kg"}, {"amount": "2.00", "unit": "lb"}


@pytest.fixture
def sack(administer):
    administer(Sack)
    return Sack.objects.create(name="Oats", weight=Weight(Decimal(2), "kg"))


def test_it_is_described_and_read_as_one_field(root, sack):
    [_, field] = ok(root, "entity_describe", type="zoo.sack")["fields"]
    assert field == {"name": "weight", "type": "weight", "writable": True, "units": ["kg", "lb"]}
    loaded = ok(root, "entity_load", type="zoo.sack", id=str(sack.pk))
    assert (loaded["label"], loaded["values"]) == ("Oats, kg", {"name": "Oats", "weight": TWO_KILOS})


def test_it_is_filtered_by_both_columns(root, sack):
    other = Sack.objects.create(name="Hay", weight=5, weight_unit="lb")
    [item] = ok(root, "entity_list", type="zoo.sack", filters={"weight__gte": TWO_POUNDS})["items"]
    assert (item["ref"], item["values"]["weight"]) == (ref(other), {"amount": "5.00", "unit": "lb"})
    assert "gte and lte" in refused("input", root, "entity_list", type="zoo.sack", filters={"weight__in": []}).message
    refused("input", root, "entity_list", type="zoo.sack", filters={"weight_unit": "kg"})
    refused("input", root, "entity_list", type="zoo.sack", order=["weight"])


def test_a_change_to_its_second_column_alone_is_drafted_shown_saved_and_undone(root, sack, client):
    handle = draft(root, sack, weight=TWO_POUNDS)
    assert changes_of(root, handle) == [{"field": "weight", "old": TWO_KILOS, "new": TWO_POUNDS}]
    change = save(root, handle)["change"]
    assert fresh(sack).weight == (2, "lb")
    client.force_login(root)
    assert "2.00 lb" in client.get(f"/admin/handrail/edit/{change}/change/").text
    ok(root, "entity_undo", change=change)
    assert fresh(sack).weight == (2, "kg")


def test_it_is_added_validated_and_cleared(root, sack):
    save(root, new(root, Sack, name="Hay", weight=TWO_POUNDS))
    assert Sack.objects.get(name="Hay").weight == (2, "lb")
    for wrong in ("2 kg", {"amount": "-1", "unit": "kg"}, {"amount": "1", "unit": "oz"}):
        assert places(unsaved(root, sack, weight=wrong)) == ["values.weight"]
    save(root, sack, weight=None)
    assert fresh(sack).weight is None


def test_a_colleagues_change_to_its_second_column_is_a_conflict(root, sack):
    handle = draft(root, sack, weight={"amount": "3", "unit": "kg"})
    Sack.objects.update(weight_unit="lb")
    assert unsaved(root, handle).errors[0].data["theirs"] == TWO_POUNDS


def test_a_tools_assignment_is_drafted_and_outlasts_a_refresh(root, sack):
    @tool(permission=ANY_USER, operation="write")
    def in_pounds(sack: Sack, refresh: bool = False) -> Sack:
        """Relabel a sack."""
        if refresh:
            sack.refresh_from_db()
        else:
            sack.weight = sack.weight._replace(unit="lb")
        return sack

    handle = ok(root, in_pounds, sack=ref(sack))["result"]
    ok(root, in_pounds, sack=handle, refresh=True)
    assert changes_of(root, handle) == [{"field": "weight", "old": TWO_KILOS, "new": TWO_POUNDS}]


@pytest.mark.parametrize(
    "arguments", [(WeightAdapter, WeightField), (WeightField, object), (forms.Field, WeightAdapter)]
)
def test_registering_the_wrong_kind_of_class_names_the_fix(arguments):
    with pytest.raises(DefinitionError, match=r"model field class|FieldAdapter"):
        entities.register_field(*arguments)


def test_only_the_fields_package_tests_the_class_of_a_field():
    classes = {
        name
        for module in (models, forms)
        for name, member in vars(module).items()
        if isinstance(member, type) and issubclass(member, models.Field | forms.Field | models.ForeignObjectRel)
    }
    root = Path(handrail.__file__).parent
    found = [
        f"{path.name}:{node.lineno}"
        for package in ("db", "entities", "ui")
        for path in (root / package).rglob("*.py")
        if path.parent.name != "fields"
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") in ("isinstance", "issubclass")
        if any(getattr(part, "id", getattr(part, "attr", "")) in classes for part in ast.walk(node.args[1]))
    ]
    assert not found
