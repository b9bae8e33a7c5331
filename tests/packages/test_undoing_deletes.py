"""With each package, a delete comes back whole, or its receipt says why it cannot."""

import pytest
from django.apps import apps
from django.db import connection

CASES = apps.get_app_config("demo").cases
REASONS = {
    "mptt": "node of a tree",
    "treebeard-sorted": "node of a tree",
    "treebeard-unsorted": "node of a tree",
    "safedelete": "kept the row",
    "polymorphic-parent": "rights to add",
}


def stored(site):
    """Return the demo's tables, less the logs that a package adds to."""
    return {
        name: rows
        for name, rows in site.tables().items()
        if name.startswith(("demo_", "taggit_")) and "historical" not in name
    }


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if "delete" not in case.refuses])
def test_a_delete_is_undone(start, name):
    site = start(CASES[name])
    before, receipt = stored(site), site.tools.delete()
    if reason := REASONS.get(name):
        assert reason in receipt["why_not"]
        return
    site.tools.undo(receipt)
    connection.check_constraints()
    assert stored(site) == before
