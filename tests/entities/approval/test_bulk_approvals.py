"""A proposal of many rows is applied once, and never over what has happened to its rows since."""

import pytest
from django.test import Client

from handrail.models import Edit
from tests.entities.admins import staff
from tests.entities.writes.test_parallel import at_once
from tests.wire import exposed, ok
from tests.zoo.feeds import Delivery

ways = pytest.mark.parametrize(
    "options", [{}, {"save_model": lambda self, request, obj, form, change: obj.save()}], ids=["bulk", "view"]
)


def propose(user):
    Delivery.objects.bulk_create(Delivery(notes=notes) for notes in "abc")
    return ok(user, "entity_update_many", type="zoo.delivery", all=True, values={"sacks": 5})["approval_url"]


@pytest.mark.django_db(transaction=True)
def test_parallel_approvals_add_the_rows_once(administer, root):
    clients = [Client() for _ in range(3)]
    for client in clients:
        client.force_login(root)
    with exposed(Delivery, write=True, approval=True, site=administer(Delivery)):
        url = ok(root, "entity_import", type="zoo.delivery", rows=[{"notes": "a"}, {"notes": "b"}], create=True)[
            "approval_url"
        ]
        at_once(lambda client: client.post(url, {"decision": "approve"}), clients)
    assert (Delivery.objects.count(), Edit.objects.count()) == (2, 2)


@ways
@pytest.mark.parametrize(("theirs", "sacks", "edits"), [(7, [1, 7, 1], 0), (5, [5, 5, 5], 3)])
def test_a_colleagues_change_stays_theirs(administer, root, client, options, theirs, sacks, edits):
    client.force_login(root)
    with exposed(Delivery, write=True, approval=True, site=administer(Delivery, **options)):
        url = propose(root)
        Delivery.objects.filter(notes="b").update(sacks=theirs)
        client.post(url, {"decision": "approve"})
    assert (list(Delivery.objects.order_by("pk").values_list("sacks", flat=True)), Edit.objects.count()) == (
        sacks,
        edits,
    )


@pytest.mark.parametrize("barred", ["proposer", "approver"])
@pytest.mark.parametrize("rule", ["has_change_permission", "get_readonly_fields"])
def test_both_people_need_the_right_to_each_row(administer, root, client, barred, rule):
    def is_barred(request, obj):
        return obj is not None and obj.notes == "closed" and request.user == people[barred]

    rules = {
        "has_change_permission": lambda self, request, obj=None: not is_barred(request, obj),
        "get_readonly_fields": lambda self, request, obj=None: ["sacks"] if is_barred(request, obj) else [],
    }
    people = {"proposer": root, "approver": staff("change_delivery")}
    client.force_login(people["approver"])
    with exposed(Delivery, write=True, approval=True, site=administer(Delivery, **{rule: rules[rule]})):
        url = propose(root)
        for notes, edits in (("closed", 0), ("open", 3)):
            Delivery.objects.filter(pk=Delivery.objects.latest("pk").pk).update(notes=notes)
            client.post(url, {"decision": "approve"})
            assert Edit.objects.count() == edits
