"""Rows that are proposed together give the proposal that the admin's view gives, one row at a time."""

import json

import pytest
from django.db import connection
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from handrail.models import Edit, Proposal
from tests.entities.admins import staff
from tests.entities.writes.test_bulk_saves import (
    EDITS,
    STORED,
    both_ways,
    deliveries,
    fill,
    imports,
    queries_of,
    said,
    site,  # noqa: F401 - a fixture
)
from tests.wire import exposed, ok, refused, run
from tests.zoo.feeds import Delivery, Feed, Mill


def proposals():
    """Return the stored proposals. An import's new rows may come before its others."""
    return [
        (
            sorted(json.dumps(write | {"undoes": "undoes" in write}) for write in json.loads(data)["writes"]),
            sorted(targets.split()),
            bool(undoes),
        )
        for data, targets, undoes in Proposal.objects.values_list("data", "targets", "undoes")
    ]


@settings(max_examples=30, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
@given(st.lists(STORED, min_size=4, max_size=4), EDITS | imports(), st.booleans())
def test_a_proposal_of_a_batch_or_of_its_undo_is_what_the_view_gives(site, root, rows, call, of_undo):  # noqa: F811
    def story():
        fill(rows)
        tool, arguments = call[0], {"type": "zoo.feed", **call[1]}
        if of_undo and (outcome := run(root, tool, **arguments)).ok and outcome.outputs["saved"]:
            tool, arguments = "entity_undo", {"change": outcome.outputs["change"]}
        with exposed(Feed, write=True, approval=True, site=site):
            yield said(run(root, tool, **arguments)), proposals()

    both_ways(root, story)


@pytest.fixture
def guarded(site):  # noqa: F811
    with exposed(Delivery, write=True, approval=True, site=site):
        yield site


def propose(user, **values):
    return ok(user, "entity_update_many", type="zoo.delivery", all=True, values=values)["approval_url"]


def test_the_queries_of_a_proposal_and_of_a_colleagues_approval_do_not_grow_with_the_rows(guarded, root, client):
    def counts(count):
        deliveries(count)
        mills = Mill.objects.bulk_create(Mill(pk=100 * count + n, name="Mill") for n in range(count))
        keys = Delivery.objects.values_list("pk", flat=True)
        rows = [{"id": key, "mill": f"zoo.mill:{mill.pk}"} for key, mill in zip(keys, mills, strict=True)]
        replies, call = [], {"type": "zoo.delivery", "rows": rows, "key": ["id"]}
        yield queries_of(lambda: replies.append(ok(root, "entity_import", **call)))
        assert not Delivery.objects.exclude(mill=1)
        yield queries_of(lambda: client.post(replies[0]["approval_url"], {"decision": "approve"}))
        assert {*Delivery.objects.values_list("mill", flat=True)} == {mill.pk for mill in mills}

    client.force_login(staff("change_delivery", "view_mill"))
    list(counts(2))
    assert list(counts(40)) == list(counts(4))


def test_the_same_call_again_finds_its_proposal(guarded, root):
    deliveries(5)
    assert propose(root, sacks=9) == propose(root, sacks=9) != propose(root, sacks=8)
    assert Proposal.objects.count() == 2


def test_nobody_approves_a_proposal_of_which_one_row_is_hidden_from_them(administer, root, client):
    def get_queryset(self, request):
        return Delivery.objects.exclude(sacks__in=() if request.user.is_superuser else hidden)

    hidden = [1]
    Delivery.objects.bulk_create(Delivery(notes="Oats", sacks=sacks) for sacks in range(3))
    client.force_login(staff("change_delivery"))
    with exposed(Delivery, write=True, approval=True, site=administer(Delivery, get_queryset=get_queryset)):
        url = propose(root, notes="Bran")
        assert (client.post(url, {"decision": "approve"}).status_code, Edit.objects.count()) == (404, 0)
        hidden.clear()
        assert (client.post(url, {"decision": "approve"}).status_code, Edit.objects.count()) == (302, 3)


def test_a_viewer_may_not_approve(guarded, root, client):
    deliveries(3)
    client.force_login(staff("view_delivery"))
    assert "permission" in client.post(propose(root, sacks=9), {"decision": "approve"}).context["error"]
    assert not Edit.objects.exists()


def test_the_page_tells_of_a_related_row_that_is_gone_whichever_write_names_it(guarded, root, client):
    deliveries(3)
    Mill.objects.create(pk=3, name="Mill 3")
    keys = Delivery.objects.order_by("pk").values_list("pk", flat=True)
    rows = [{"id": key, "mill": f"zoo.mill:{mill}"} for key, mill in zip(keys, (2, 3, 2), strict=True)]
    url = ok(root, "entity_import", type="zoo.delivery", rows=rows, key=["id"])["approval_url"]
    client.force_login(root)
    assert not client.get(url).context["review"].cannot_approve
    Mill.objects.filter(pk=3).delete()
    assert client.get(url).context["review"].cannot_approve


def test_a_callable_is_asked_about_each_row(site, root):  # noqa: F811
    deliveries(6)
    with exposed(Delivery, write=True, approval=lambda ctx, write: write.values["sacks"] > 6, site=site):
        call = {"type": "zoo.delivery", "all": True, "values": {"sacks": {"add": 1}}}
        assert [ok(root, "entity_update_many", **call)["saved"] for _ in range(2)] == [True, False]
    assert len(proposals()[0][0]) == 6
    assert sorted(Delivery.objects.values_list("sacks", flat=True)) == [1, 2, 3, 4, 5, 6]


def test_a_row_that_breaks_a_constraint_is_not_proposed(site, root):  # noqa: F811
    fill([{"name": "Oats", "mill_id": 1, "stock": stock} for stock in (3, 0, 2)])
    with exposed(Feed, write=True, approval=True, site=site):
        failure = refused("input", root, "entity_update_many", type="zoo.feed", all=True, values={"stock": {"add": -1}})
    assert "zoo.feed:b" in failure.errors[0].message
    assert not Proposal.objects.exists()


@pytest.mark.skipif(connection.vendor != "mysql", reason="Only MariaDB limits the size of a statement")
def test_a_proposal_that_is_too_large_for_mariadb_is_refused(guarded, root):
    with connection.cursor() as cursor:
        cursor.execute("SELECT @@max_allowed_packet")
        deliveries(cursor.fetchone()[0] // 100_000 + 1)
    call = {"type": "zoo.delivery", "all": True, "values": {"notes": "x" * 100_000}}
    assert "max_allowed_packet" in refused("input", root, "entity_update_many", **call).message
    assert not Proposal.objects.exists()
