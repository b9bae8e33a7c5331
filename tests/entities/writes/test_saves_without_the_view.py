"""One row of a plain admin is saved without the admin's view, and ends up as it would through that view."""

import pytest
from django.contrib import admin
from django.db import connection
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from tests.entities.writes.test_bulk_saves import RELATIVE, SENT, STORED, both_ways, fill, said, some_of, tables
from tests.entities.writes.test_bulk_saves import site as site  # noqa: PLC0414 - a fixture
from tests.entities.writes.test_parallel import at_once
from tests.queries import captured_queries
from tests.wire import ok, refused, run
from tests.zoo.feeds import Delivery, Feed

VALUES = some_of(SENT) | some_of(RELATIVE)


@settings(max_examples=50, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
@given(st.lists(STORED, min_size=3, max_size=3), VALUES, st.sampled_from([{}, {}, {"stock": 3}, {"name": "Hay"}]))
def test_a_save_and_its_undo_give_what_the_view_gives(site, root, rows, values, colleagues):
    def story():
        fill(rows)
        (field, value), *rest = values.items()
        drafted = run(root, "field_set_value", entity="zoo.feed:a", field=field, value=value)
        Feed.objects.filter(pk="a").update(**colleagues)
        entity = drafted.outputs["entity"] if drafted.ok else "zoo.feed:a"
        outcome = run(root, "entity_save", entity=entity, values=dict(rest))
        yield said(outcome), tables()
        if outcome.ok and outcome.outputs["saved"]:
            yield said(run(root, "entity_undo", change=outcome.outputs["change"]))

    both_ways(root, story)


@pytest.fixture
def delivery(site):
    return f"zoo.delivery:{Delivery.objects.create(notes='Oats', mill_id=1).pk}"


def test_a_save_reads_its_row_before_and_after_and_no_related_row(root, delivery):
    with captured_queries() as queries:
        reply = ok(root, "entity_save", entity=delivery, values={"sacks": 5})
    own = [query["sql"] for query in queries if "zoo_" in query["sql"].partition(" VALUES ")[0]]
    assert [sql.split()[0] for sql in own] == ["SELECT", "UPDATE", "SELECT"]
    assert (" FOR " in own[0]) == connection.features.has_select_for_update
    assert reply["can_undo"]
    assert Delivery.objects.get().sacks == 5


def test_an_earlier_value_that_the_form_refuses_cannot_be_undone(root, delivery):
    Delivery.objects.update(notes="")
    reply = ok(root, "entity_save", entity=delivery, values={"notes": "Bran"})
    assert (reply["can_undo"], reply["why_not"]) == (
        False,
        "The site's form does not accept the earlier value of notes.",
    )


def test_a_patch_that_comes_after_the_first_save_is_obeyed(root, delivery, monkeypatch):
    def save_model(self, request, row, form, change):
        row.sacks += 100
        row.save()

    ok(root, "entity_save", entity=delivery, values={"sacks": 2})
    monkeypatch.setattr(admin.ModelAdmin, "save_model", save_model)
    assert ok(root, "entity_save", entity=delivery, values={"sacks": 3})["adjusted"] == {"sacks": 103}


def test_a_stored_key_that_no_constraint_guards_is_checked(root, delivery, monkeypatch):
    Feed.objects.create(code="a", name="Oats", mill_id=1)
    monkeypatch.setattr(Feed._meta.get_field("mill"), "db_constraint", False)
    with connection.constraint_checks_disabled():
        Feed.objects.update(mill=9)
    try:
        failure = refused("input", root, "entity_save", entity="zoo.feed:a", values={"stock": 5})
    finally:
        Feed.objects.update(mill=1)
    assert [problem.location for problem in failure.errors] == ["mill"]


@pytest.mark.skipif(connection.vendor != "sqlite", reason="The trigger is written for SQLite.")
@pytest.mark.parametrize("values", [{"notes": "Bran", "sacks": 5}, {"notes": "Bran", "sacks": 1}])
def test_a_value_that_a_trigger_replaces_is_reported(root, delivery, values):
    with connection.cursor() as cursor:
        cursor.execute("CREATE TRIGGER weigh AFTER UPDATE ON zoo_delivery BEGIN UPDATE zoo_delivery SET sacks = 9; END")
    assert ok(root, "entity_save", entity=delivery, values=values)["adjusted"] == {"sacks": 9}


@pytest.mark.django_db(transaction=True)
def test_parallel_saves_lose_no_change(root, delivery):
    at_once(lambda _: ok(root, "entity_save", entity=delivery, values={"sacks": {"add": 1}}), range(6))
    assert Delivery.objects.get().sacks == 7
