"""A receipt tells whether its change can be undone from the edits that the call has just written."""

from tests.entities.admins import save
from tests.queries import captured_queries
from tests.zoo.models import Enclosure


def test_a_save_reads_no_history(administer, root):
    administer(Enclosure, fields=["name"])
    pen = Enclosure.objects.create(name="Pen")
    with captured_queries() as queries:
        assert save(root, pen, name="Yard")["can_undo"]
    reads = [query["sql"] for query in queries if query["sql"].startswith("SELECT")]
    assert not [sql for sql in reads if "row_digest" in sql]


def test_nothing_can_be_undone_on_a_site_that_keeps_no_history(administer, root, settings):
    settings.HANDRAIL = {"HISTORY_DAYS": 0}
    administer(Enclosure, fields=["name"])
    outputs = save(root, Enclosure.objects.create(name="Pen"), name="Yard")
    assert (outputs["can_undo"], outputs["why_not"]) == (False, "This site keeps no history.")
