"""Every write through the tools records a version, as a save in the admin does."""

import pytest
from reversion.models import Version

from tests.packages.demo.reversion import CASES, Contract


@pytest.fixture
def site(start):
    return start(CASES["reversion"])


def versions(key):
    """Return the name and the user of each version of a contract, newest first."""
    found = Version.objects.get_for_object_reference(Contract, key)
    return [(version.field_dict["name"], version.revision.user) for version in found]


def test_a_save_records_a_version_by_the_user(site):
    site.pages.change({"name": "By hand"})
    assert versions(1) == [("By hand", site.user)]
    site.tools.change({"name": "By tool"})
    assert versions(1) == [("By tool", site.user), ("By hand", site.user)]


def test_a_bulk_edit_records_a_version_of_each_row(site):
    site.tools.call("entity_update_many", type="demo.contract", all=True, values={"name": "Void"})
    assert versions(1) == versions(2) == [("Void", site.user)]


def test_an_undo_records_a_version(site):
    site.tools.undo(site.tools.change({"name": "Changed"}))
    assert versions(1) == [("First", site.user), ("Changed", site.user)]


def test_a_dry_run_records_no_version(site):
    site.tools.call("entity_update_many", type="demo.contract", all=True, values={"name": "Void"}, dry_run=True)
    assert not Version.objects.exists()
