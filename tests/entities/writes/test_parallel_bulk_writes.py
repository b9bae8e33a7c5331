"""Writes that go in bulk lose nothing to the calls that run beside them."""

import pytest

from tests.entities.writes.test_parallel import at_once
from tests.wire import ok, run
from tests.zoo.feeds import Delivery

pytestmark = pytest.mark.django_db(transaction=True)
ADMINS = {
    "plain": {},
    "its own rows": {"get_queryset": lambda self, request: Delivery.objects.select_related("mill")},
    "fields by row": {"get_exclude": lambda self, request, obj=None: []},
}


@pytest.fixture(params=ADMINS.values(), ids=ADMINS)
def keys(request, administer):
    administer(Delivery, **request.param)
    return [Delivery.objects.create(notes="Oats", sacks=0).pk for _ in range(4)]


def add_a_sack(user):
    return ok(user, "entity_update_many", type="zoo.delivery", all=True, values={"sacks": {"add": 1}})


def test_bulk_edits_saves_and_imports_all_count(root, keys):
    calls = [
        lambda: add_a_sack(root),
        lambda: ok(root, "entity_save", entity=f"zoo.delivery:{keys[-1]}", values={"sacks": {"add": 1}}),
        lambda: ok(root, "entity_import", type="zoo.delivery", rows=[{"id": key, "notes": "Bran"} for key in keys]),
    ]
    at_once(lambda call: call(), calls * 2)
    assert list(Delivery.objects.order_by("pk").values_list("notes", "sacks")) == [("Bran", n) for n in (2, 2, 2, 4)]


def test_an_undo_never_overwrites_an_edit_beside_it(root, keys):
    change, undos = add_a_sack(root)["change"], []
    calls = [
        lambda: undos.append(run(root, "entity_undo", change=change)),
        lambda: ok(root, "entity_update_many", type="zoo.delivery", all=True, values={"sacks": {"add": 10}}),
    ]
    at_once(lambda call: call(), calls * 2)
    undone = sum(undo.ok and undo.outputs["saved"] for undo in undos)
    assert undone <= 1
    assert {*Delivery.objects.values_list("sacks", flat=True)} == {21 - undone}
