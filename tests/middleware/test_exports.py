"""An export is made inside the site's middleware, for the tenant of the call that asked for it."""

import pytest
from django.test import RequestFactory

from handrail.models import Handle
from handrail.tools import registry
from tests.exports import browser_of, content, csv_rows, fetch


@pytest.fixture(autouse=True)
def _site_url(settings):
    settings.HANDRAIL = {"SITE_URL": "http://testserver"}


def link(user, **caller):
    outcome = registry["entity_export"].run(user, {"type": "blog.tag"}, **caller)
    assert outcome.outputs["count"] == 1
    return outcome.outputs["url"]


def names(response):
    return [row["name"] for row in csv_rows(content(response))]


@pytest.mark.parametrize("session", [{}, {"tenant": "south"}])
def test_the_calls_session_keys_hold_whatever_the_browsers_are(use, editor, session):
    use("by_session")
    assert names(fetch(browser_of(editor, **session), link(editor, session={"tenant": "north"}))) == ["north pier"]


def test_a_tenant_from_a_header_holds_though_no_browser_sends_it(use, editor):
    use("by_header")
    url = link(editor, request=RequestFactory().post("/mcp", headers={"X-Tenant": "south"}), session={})
    assert names(fetch(browser_of(editor), url)) == ["south pier"]


@pytest.mark.parametrize(
    ("path", "headers"),
    [
        ("/mcp", {"Tenant": "south"}),
        ("/mcp", {"X-Api-Key": "south"}),
        ("/mcp", {"Cookie": "tenant=south"}),
        ("/mcp?tenant=south&api_key=hush", {}),
    ],
)
def test_so_does_one_from_any_other_header_a_cookie_or_the_query_string(use, editor, path, headers):
    use("by_anything")
    url = link(editor, request=RequestFactory().post(path, headers=headers | {"Authorization": "hush"}), session={})
    assert names(fetch(browser_of(editor), url)) == ["south pier"]
    assert b"hush" not in bytes(Handle.objects.get().data)


def test_the_browser_must_pass_the_admins_second_factor_too(use, editor):
    use("by_session", "second_factor")
    url = link(editor, session={"tenant": "north", "passed": 1})
    assert fetch(browser_of(editor), url).status_code == 403
    assert names(fetch(browser_of(editor, passed=1), url)) == ["north pier"]
