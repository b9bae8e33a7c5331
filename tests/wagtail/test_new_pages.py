"""A new page starts with what the site's receivers of ``init_new_page`` put in the editor's empty form."""

import pytest
from wagtail.signals import init_new_page

from tests.wagtail.calls import add, undo
from tests.wagtail.cms.models import ArticlePage
from tests.wagtail.content import latest
from tests.wire import ref


@pytest.fixture(autouse=True)
def starting_values():
    def fill_in(sender, page, parent, **kwargs):
        page.seo_title, page.show_in_menus = f"{parent.title} by {page.owner}", True
        page.body = [("heading", "Summary")]
        page.tags.add("news")

    init_new_page.connect(fill_in)
    yield
    init_new_page.disconnect(fill_in)


def test_the_fields_that_the_caller_leaves_out_get_the_sites_values(site):
    added = add(site.editor, "cms.articlepage", parent=ref(site.news), title="Tides")

    page = latest(ArticlePage.objects.get())
    assert (page.seo_title, page.show_in_menus, page.body[0].value) == ("News by editor", True, "Summary")
    assert [tag.name for tag in page.tags.all()] == ["news"]
    undo(site.editor, added)
    assert not ArticlePage.objects.exists()


def test_what_the_caller_sends_is_kept_even_if_it_is_empty(site):
    values = {"seo_title": "", "show_in_menus": False, "body": [], "tags": []}
    add(site.editor, "cms.articlepage", parent=ref(site.news), title="Tides", **values)

    page = latest(ArticlePage.objects.get())
    assert (page.seo_title, page.show_in_menus, len(page.body), page.tags.count()) == ("", False, 0, 0)
