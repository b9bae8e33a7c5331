"""Through the parent type, a row is shown and saved as its own type's admin decides."""

import pytest

from tests.packages.demo.polymorphic import CASES, ArtProject, Project
from tests.packages.pages import Refused


@pytest.fixture
def site(start):
    return start(CASES["polymorphic-parent"])


def test_a_field_that_the_child_admin_excludes_is_not_shown(site):
    assert "remarks" not in site.pages.load()
    assert "remarks" not in site.tools.values()
    site.tools.refusal("field_get_value", entity=site.tools.ref(), field="remarks")


@pytest.mark.parametrize("arguments", [{"fields": ["remarks"]}, {"filters": {"remarks": "Overspent"}}])
def test_a_list_does_not_give_the_excluded_field_away(site, arguments):
    try:
        items = site.tools.call("entity_list", type="demo.project", **arguments)["items"]
    except Refused:
        items = []
    assert "Overspent" not in str(items)
    assert "filters" not in arguments or not items


def test_another_child_type_shows_that_field(site):
    assert 'value="On time"' in site.pages.change_page(2).text
    assert site.tools.values(2)["remarks"] == "On time"


@pytest.mark.parametrize("values", [{"budget": 5}, {"remarks": "Fine"}])
def test_a_field_that_the_child_admin_does_not_offer_is_not_written(site, values):
    site.change(values, refused=True)


def test_a_bulk_edit_does_not_write_the_read_only_field(site):
    site.tools.refusal("entity_update_many", type="demo.project", all=True, values={"budget": 5})
    assert ArtProject.objects.get().budget == 100


def test_a_field_of_the_child_is_written_through_the_parent_type(site):
    site.change({"artist": "Klee"})


def test_a_bare_parent_row_cannot_be_made(site):
    assert 'name="ct_id"' in site.pages.get(site.pages.url("add")).text
    with pytest.raises(Refused):
        site.tools.add({"name": "Bare"})
    assert Project.objects.count() == 2
