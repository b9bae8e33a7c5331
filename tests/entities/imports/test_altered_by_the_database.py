"""New rows that are added together are recorded as the database has stored them."""

import pytest
from django.db import connection

from tests.entities.imports.files import imported
from tests.zoo.feeds import Delivery


@pytest.mark.skipif(connection.vendor != "sqlite", reason="Each database has its own triggers.")
def test_a_value_that_a_trigger_replaces_is_reported(root, administer):
    administer(Delivery)
    with connection.cursor() as cursor:
        cursor.execute(
            "CREATE TRIGGER most_sacks AFTER INSERT ON zoo_delivery "
            "BEGIN UPDATE zoo_delivery SET sacks = 9 WHERE sacks > 9; END"
        )
    reply = imported(root, "zoo.delivery", "notes,sacks\nOats,1\nBran,20\nRye,2\n", create=True)
    assert reply["adjusted"] == {f"zoo.delivery:{Delivery.objects.get(notes='Bran').pk}.sacks": 9}
