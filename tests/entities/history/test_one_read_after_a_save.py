"""A save through the admin's view reads its row back once, for the history and for the receipt."""

from tests.queries import captured_queries
from tests.wire import ok
from tests.zoo.feeds import Delivery


def test_the_receipt_needs_no_read_of_its_own_and_knows_a_row_that_is_now_hidden(administer, root):
    def save_model(self, request, row, form, change):
        row.save()

    administer(Delivery, save_model=save_model, get_queryset=lambda self, request: Delivery.objects.exclude(sacks=9))
    entity = f"zoo.delivery:{Delivery.objects.create(notes='Oats').pk}"
    with captured_queries() as queries:
        assert ok(root, "entity_save", entity=entity, values={"sacks": 2})["can_undo"]
    verbs = [query["sql"].split()[0] for query in queries if "zoo_delivery" in query["sql"]]
    assert verbs[verbs.index("UPDATE") :] == ["UPDATE", "SELECT"]
    reply = ok(root, "entity_save", entity=entity, values={"sacks": 9})
    assert (reply["saved"], reply["can_undo"]) == (True, False)
