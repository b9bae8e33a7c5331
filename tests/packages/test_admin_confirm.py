"""An action that django-admin-confirm asks about runs once the caller has confirmed it."""

import pytest

from tests.packages.demo.admin_confirm import CASES


@pytest.fixture
def site(start):
    return start(CASES["admin-confirm"])


def test_a_confirmed_action_does_what_the_pages_do(site):
    site.same(
        lambda pages: pages.act("send"),
        lambda tools: tools.call("entity_action", action="send", entities=[tools.ref()], inputs={}),
    )


def test_an_action_that_is_not_confirmed_writes_nothing(site):
    before = site.tables()
    assert "inputs" in site.tools.refusal("entity_action", action="send", entities=[site.tools.ref()])
    assert site.tables() == before
