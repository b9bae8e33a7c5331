"""The one row can be read and saved before it exists, as on its page."""

from dataclasses import replace

import pytest

from tests.packages.demo.solo import CASES, Configuration
from tests.packages.pages import Refused


@pytest.fixture
def site(start):
    return start(replace(CASES["solo"], rows=lambda user: None))


def test_a_load_shows_the_defaults(site):
    assert site.pages.load()["name"] == ("writable", "My site")
    Configuration.objects.all().delete()
    assert site.tools.values() == {"name": "My site", "closed": False}


def test_a_load_and_a_save_do_what_the_page_does(site):
    def load_and_save(tools):
        handle = tools.call("entity_load", type=tools.type, id="1")["entity"]
        tools.call("entity_save", entity=handle, values={"closed": True})

    site.same(lambda pages: pages.change({"closed": True}), load_and_save)


def test_a_list_has_the_one_row_and_no_other_can_be_added(site):
    assert site.tools.list() == [1]
    with pytest.raises(Refused):
        site.tools.add({"closed": True})
    assert list(Configuration.objects.values_list("pk", "name", "closed")) == [(1, "My site", False)]


def test_a_user_who_may_not_change_it_does_not_save_it(site):
    site.user.user_permissions.set(site.user.user_permissions.filter(codename="view_configuration"))
    for means in (site.pages, site.tools):
        with pytest.raises(Refused):
            means.change({"closed": True})
    with pytest.raises(Refused):
        site.tools.add({"closed": True})
    assert not Configuration.objects.filter(closed=True).exists()
