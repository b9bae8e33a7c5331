"""A database trigger that writes to a later row of a batch is obeyed, as it is when rows are saved one by one."""

import pytest
from django.db import connection

from handrail.models import Edit
from tests.entities.writes.test_bulk_saves import queries_of
from tests.wire import exposed, ok, run
from tests.zoo.feeds import Delivery

pytestmark = pytest.mark.skipif(connection.vendor == "mysql", reason="No trigger of MariaDB's can write its own table.")
RESTOCK = "UPDATE zoo_delivery SET sacks = sacks + 10 WHERE notes = 'Second'"


def trigger(event, statement, *, table="zoo_delivery", when="OLD.notes = 'First'"):
    head = f"CREATE TRIGGER on_{table} AFTER {event} ON {table} FOR EACH ROW WHEN ({when})"
    with connection.cursor() as cursor:
        if connection.vendor == "sqlite":
            cursor.execute(f"{head} BEGIN {statement}; END")
        else:
            body = f"BEGIN {statement}; RETURN NULL; END"
            cursor.execute(f"CREATE FUNCTION on_{table}() RETURNS trigger LANGUAGE plpgsql AS $$ {body} $$")
            cursor.execute(f"{head} EXECUTE FUNCTION on_{table}()")


@pytest.fixture(params=[{}, {"save_model": lambda self, request, obj, form, change: obj.save()}], ids=["bulk", "view"])
def site(request, administer):
    return administer(Delivery, **request.param)


def deliver():
    Delivery.objects.bulk_create(Delivery(notes=notes) for notes in ("First", "Second"))


def sacks():
    return list(Delivery.objects.order_by("pk").values_list("sacks", flat=True))


def add_a_sack(user):
    return ok(user, "entity_update_many", type="zoo.delivery", all=True, values={"sacks": {"add": 1}})


@pytest.mark.parametrize("is_direct", [True, False])
def test_a_relative_edit_starts_from_what_the_trigger_wrote(site, root, is_direct):
    trigger("UPDATE", RESTOCK if is_direct else "INSERT INTO zoo_mill (name) VALUES ('Log')")
    trigger("INSERT", RESTOCK, table="zoo_mill", when="1 = 1")
    deliver()
    add_a_sack(root)
    assert sacks() == [2, 12]


def test_an_approval_does_not_overwrite_it(site, root, client):
    trigger("UPDATE", RESTOCK)
    deliver()
    client.force_login(root)
    with exposed(Delivery, write=True, approval=True, site=site):
        client.post(add_a_sack(root)["approval_url"], {"decision": "approve"})
    assert (sacks(), Edit.objects.count()) == ([1, 1], 0)


def test_the_undo_of_an_import_does_not_delete_it(site, root):
    trigger("DELETE", RESTOCK)
    rows = [{"notes": "Second"}, {"notes": "First"}]
    with exposed(Delivery, write=True, delete=True, site=site):
        change = ok(root, "entity_import", type="zoo.delivery", rows=rows, create=True)["change"]
        assert not run(root, "entity_undo", change=change).ok
    assert sacks() == [1, 1]


def test_a_trigger_that_only_keeps_a_log_leaves_the_batch_in_bulk(administer, root):
    def count():
        deliver()
        return queries_of(lambda: add_a_sack(root))

    trigger("UPDATE", "INSERT INTO zoo_mill (name) VALUES ('Log')")
    administer(Delivery)
    count()
    assert count() == count()
