"""A row that is marked as deleted stays out of lists and bulk edits, as it stays out of the change list."""

import pytest

from tests.packages.demo.safedelete import CASES, Contact


@pytest.fixture
def site(start):
    return start(CASES["safedelete"])


def test_a_deleted_row_is_not_counted(site):
    assert sorted(site.pages.list()) == [1, 2]
    assert site.tools.call("entity_list", type="demo.contact")["count"] == 2


def test_a_filter_does_not_find_a_deleted_row(site):
    assert site.pages.list({"name__startswith": "First"}) == [1]
    assert site.tools.list(filters={"name__startswith": "First"}) == [1]


@pytest.mark.parametrize(
    ("rows", "edited"), [({"all": True}, [1, 2]), ({"filters": {"name__startswith": "First"}}, [1])]
)
def test_a_bulk_edit_does_not_revive_a_deleted_row(site, rows, edited):
    site.tools.call("entity_update_many", type="demo.contact", values={"name": "Edited"}, **rows)
    assert [contact.name for contact in Contact.deleted_objects.all()] == ["First, deleted"]
    assert sorted(contact.pk for contact in Contact.objects.filter(name="Edited")) == edited


def test_a_row_that_the_tools_delete_is_kept_and_no_longer_listed(site):
    site.tools.delete()
    assert Contact.deleted_objects.filter(pk=1).exists()
    assert site.pages.list() == [2]
    assert site.tools.list() == [2]
