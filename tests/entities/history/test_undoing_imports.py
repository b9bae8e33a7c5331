"""New rows that are undone together go as they would through the admin's delete view, one at a time."""

from contextlib import nullcontext

import pytest
from django.contrib import admin
from django.contrib.admin.models import LogEntry
from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.db.models.signals import post_delete, post_save, pre_delete
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from handrail.entities.drafts.remains import Remains
from tests.entities.admins import staff
from tests.entities.writes.test_bulk_saves import (
    LONG_AGO,
    SENT,
    fill,
    queries_of,
    receiver,
    said,
    site,  # noqa: F401 - a fixture
    some_of,
    tables,
)
from tests.wire import exposed, ok, refused, run
from tests.zoo.feeds import Delivery, Feed, Mill

LATER = {
    "nothing": lambda: None,
    "an edit": lambda: Feed.objects.filter(pk="n").update(stock=9),
    "a link": lambda: [feed.resellers.add(1) for feed in Feed.objects.filter(pk="m")],
    "a file": lambda: Feed.objects.filter(pk="n").update(leaflet="feed.pdf"),
    "a delete": lambda: Feed.objects.filter(pk="o").delete(),
}


@pytest.fixture
def deletable(site):  # noqa: F811
    with exposed(Feed, write=True, delete=True, site=site), exposed(Mill, write=True, delete=True, site=site):
        yield site


def readable_tables():
    """Return all that is stored, with the remains decrypted."""
    *others, edits = tables()
    for edit in edits:
        edit["data"]["remains"] = Remains.unpack(edit["data"].get("remains", ""))
    return *others, edits


@settings(max_examples=25, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
@given(st.lists(some_of(SENT), min_size=2, max_size=2), st.sampled_from(sorted(LATER)), st.booleans(), st.booleans())
def test_the_undo_of_an_import_gives_what_the_view_gives(deletable, root, sent, later, skip, dry_run):
    needed = {"name": "New", "mill": "zoo.mill:1"}
    rows = [needed | values | {"code": code} for code, values in zip("mnaop", [{}, *sent, {}, {}], strict=True)]
    results = []
    with transaction.atomic():
        fill([{"name": "Oats", "mill_id": 2}])
        if (added := run(root, "entity_import", type="zoo.feed", rows=rows, key=["code"], create=True)).ok:
            LATER[later]()
            Feed.objects.update(updated=LONG_AGO)
            for code in (nullcontext(), receiver(post_save, Feed)):
                with transaction.atomic(), code:
                    call = {"change": added.outputs["change"], "skip_conflicts": skip, "dry_run": dry_run and skip}
                    results.append([said(run(root, "entity_undo", **call)), *readable_tables()])
                    transaction.set_rollback(True)
        transaction.set_rollback(True)
    assert results[:1] == results[1:]


def add_mills(user, count):
    rows = [{"name": f"No. {n}"} for n in range(count)]
    return ok(user, "entity_import", type="zoo.mill", rows=rows, create=True)["change"]


def test_the_queries_do_not_grow_with_the_rows_even_where_those_could_have_members(deletable, root):
    def counts(count):
        rows, replies = [{"code": str(n), "name": "New", "mill": "zoo.mill:1"} for n in range(count)], []
        yield queries_of(lambda: replies.append(ok(root, "entity_import", type="zoo.feed", rows=rows, create=True)))
        yield queries_of(lambda: replies.append(ok(root, "entity_undo", change=replies[0]["change"])))
        assert (replies[1]["count"], replies[1]["deleted"]) == (count, {"zoo.feed": count})
        assert not Feed.objects.exists()

    list(counts(2))
    assert list(counts(40)) == list(counts(4))


def test_the_undo_can_be_undone(deletable, root):
    change = add_mills(root, 3)
    before = list(Mill.objects.order_by("pk").values())
    reply = ok(root, "entity_undo", change=change)
    assert (reply["can_undo"], Mill.objects.count()) == (True, 2)
    ok(root, "entity_undo", change=reply["change"])
    assert list(Mill.objects.order_by("pk").values()) == before


def test_a_row_that_another_has_come_to_depend_on_stays(deletable, root):
    change = add_mills(root, 6)
    Delivery.objects.create(mill=Mill.objects.get(name="No. 2"))
    assert "depend on it" in refused("input", root, "entity_undo", change=change).message
    assert ok(root, "entity_undo", change=change, skip_conflicts=True)["count"] == 5
    assert Delivery.objects.get().mill.name == "No. 2"


def test_it_takes_the_right_to_delete(deletable):
    change = add_mills(user := staff("add_mill", "change_mill"), 3)
    assert not run(user, "entity_undo", change=change).ok
    assert Mill.objects.count() == 5


def refuse(*args, **kwargs):
    raise PermissionDenied


def only_listed(self, request):
    return Mill.objects.none() if request.path.endswith("/delete/") else Mill.objects.all()


@pytest.mark.parametrize(
    "attributes",
    [
        {"delete_model": refuse},
        {"delete_view": refuse},
        {"get_deleted_objects": refuse},
        {"has_delete_permission": lambda self, request, obj=None: obj is None or obj.name != "No. 1"},
        {"get_queryset": only_listed},
    ],
)
def test_an_admins_own_rule_for_a_delete_holds(administer, root, attributes):
    with exposed(Mill, write=True, delete=True, site=administer(Mill, admin.ModelAdmin, **attributes)):
        assert not run(root, "entity_undo", change=add_mills(root, 3)).ok
    assert Mill.objects.count() == LogEntry.objects.count() == 3


@pytest.mark.parametrize("signal", [pre_delete, post_delete])
def test_a_receiver_hears_each_row_from_its_own_delete(deletable, root, signal):
    def hear(instance, origin, **kwargs):
        heard.append(origin is instance)

    heard, change = [], add_mills(root, 3)
    signal.connect(hear, sender=Mill)
    try:
        ok(root, "entity_undo", change=change)
    finally:
        signal.disconnect(hear, sender=Mill)
    assert heard == [True] * 3


def test_a_models_own_delete_runs(deletable, root, monkeypatch):
    change = add_mills(root, 3)
    monkeypatch.setattr(Mill, "delete", refuse, raising=False)
    assert not run(root, "entity_undo", change=change).ok
    assert Mill.objects.count() == 5
