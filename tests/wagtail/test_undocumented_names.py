"""The names that Wagtail does not document. Each is used in one module, and a test here fails if it changes."""

from pathlib import Path

import pytest
from django.urls import resolve, reverse
from wagtail.admin.rich_text.converters.contentstate import ContentstateConverter
from wagtail.admin.rich_text.converters.html_ruleset import HTMLRuleset

from handrail.contrib import wagtail
from handrail.contrib.wagtail.pages import page_view
from tests.wagtail.cms.models import EventPage
from tests.wagtail.editor import address, client_of, inputs_of

USERS = {
    "_bound_blocks": "blocks/values.py",
    "HTMLRuleset": "features.py",
    "ContentstateConverter": "features.py",
    "html_to_contentstate": "features.py",
    "page_viewset_registry": "pages.py",
    "self.form_class": "pages.py",
    "policy_registry": "permissions.py",
    "registerables": "viewsets.py",
}


@pytest.mark.parametrize("name", USERS)
def test_one_module_uses_the_name(name):
    root = Path(wagtail.__file__).parent
    assert [path.relative_to(root).as_posix() for path in root.rglob("*.py") if name in path.read_text()] == [
        USERS[name]
    ]


def test_a_stream_notes_which_blocks_have_been_read(site):
    body = site.article.body
    assert body._bound_blocks == [None, None]
    block = body[1]
    assert body._bound_blocks == [None, block]


def test_a_ruleset_gives_the_rule_that_fits_a_tag():
    rules = HTMLRuleset({"a[href]": "address", 'a[linktype="page"]': "page"})

    assert [rules.match("a", each) for each in ({"href": "/"}, {"linktype": "page"}, {})] == ["address", "page", None]


def test_the_converter_drops_what_no_feature_keeps():
    converter = ContentstateConverter(["bold"])
    saved = converter.to_database_format(converter.from_database_format('<p><b class="x">A</b><i>B</i></p>'))

    assert saved.endswith("><b>A</b>B</p>")


@pytest.mark.parametrize("is_new", [True, False])
def test_a_pages_view_makes_its_form_from_form_class_and_saves_it_in_form_valid(site, monkeypatch, is_new):
    url = reverse("wagtailadmin_pages:add", args=["cms", "eventpage", site.news.pk])
    url = url if is_new else address("edit", site.event)
    data, seen = inputs_of(site.editor, url) | {"title": "Race", "slug": "race"}, []
    match = resolve(url)
    view = page_view(EventPage, "add" if is_new else "edit", match.func).view_class
    form_valid = view.form_valid

    def watched(self, form):
        seen.append(type(form) is self.form_class and form.instance is self.page)
        assert not EventPage.objects.filter(draft_title="Race").exists()
        return form_valid(self, form)

    monkeypatch.setattr(view, "form_valid", watched)
    client_of(site.editor).post(url, data)

    assert seen == [True]
    assert EventPage.objects.filter(draft_title="Race").exists()
