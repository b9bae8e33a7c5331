"""The buttons that django-object-actions puts on the change page are actions."""

import re

import pytest

from tests.packages.demo.object_actions import CASES, Invoice


@pytest.fixture
def site(start):
    return start(CASES["object-actions"])


def buttons(pages):
    """Return each button's name and the URL that it posts to."""
    return {name: url for url, name in re.findall(r'action="([^"]*/actions/(\w+)/)"', pages.change_page().text)}


def test_the_buttons_are_listed(site):
    assert list(buttons(site.pages)) == ["mark_paid"]
    assert site.tools.actions() == ["mark_paid"]


def test_an_action_does_what_its_button_does(site):
    _, reply = site.same(
        lambda pages: pages.post(buttons(pages)["mark_paid"], {}), lambda tools: tools.act("mark_paid")
    )
    assert "The payment is recorded." in str(reply["messages"])


def test_a_button_that_the_user_is_not_shown_is_refused(site):
    before = site.tables()
    site.tools.refusal("entity_action", action="refund", entities=[site.tools.ref()])
    assert site.tables() == before


def test_a_button_that_is_a_link_works_too(site, settings):
    settings.DJANGO_OBJECT_ACTIONS_DEFAULT_HTTP_METHOD = "GET"
    assert 'href="/admin/demo/invoice/1/actions/mark_paid/"' in site.pages.change_page().text
    assert site.tools.act("mark_paid")["messages"] == ["The payment is recorded."]
    assert Invoice.objects.get(pk=1).paid
