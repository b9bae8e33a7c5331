"""Proposals and exports of Wagtail's types, on the pages that Wagtail's admin has for them."""

from contextlib import ExitStack
from urllib.parse import urlsplit

import pytest

from handrail.contrib.wagtail.exposing import policies
from tests.wagtail.calls import act, add, save
from tests.wagtail.cms.models import EventPage
from tests.wagtail.content import fresh, latest
from tests.wagtail.editor import client_of, database
from tests.wire import exposed, ok, ref

pytestmark = pytest.mark.urls("tests.wagtail.oauth_urls")


@pytest.fixture
def needing(site):
    """Return a function that exposes everything with this ``approval``."""
    with ExitStack() as stack:

        def expose_all(approval):
            assert site.event
            for model, policy in policies():
                stack.enter_context(exposed(model, policy=policy, write=True, approval=approval))

        yield expose_all


def approve(user, receipt):
    client, path = client_of(user), urlsplit(receipt["approval_url"]).path
    assert client.get(path).status_code == 200
    client.post(path, {"decision": "approve"})


def test_drafts_are_saved_at_once_and_only_a_publish_waits(site, needing):
    needing(lambda ctx, write: write.action == "publish")
    assert save(site.moderator, site.event, place="Quay")["saved"]
    assert add(site.moderator, "cms.eventpage", parent=ref(site.news), title="New")["saved"]
    proposal = act(site.moderator, site.event, "publish")
    assert fresh(site.event).place == "Pier"

    approve(site.moderator, proposal)
    assert fresh(site.event).place == "Quay"


def test_a_proposed_publish_goes_stale_with_a_new_revision(site, needing):
    needing(lambda ctx, write: write.action == "publish")
    save(site.moderator, site.event, place="Quay")
    proposal = act(site.moderator, site.event, "publish")
    save(site.editor, site.event, speakers={"add": [{"name": "Unseen"}]})

    approve(site.moderator, proposal)
    assert fresh(site.event).place == "Pier"


def test_inline_rows_and_a_new_page_wait_for_approval(site, needing):
    needing(True)
    ada, before = site.event.speakers.first(), database()
    rows = {"add": [{"name": "Cy"}], "remove": [ada.pk]}
    edit = save(site.editor, site.event, speakers=rows, tags=["sea"])
    new = add(site.editor, "cms.eventpage", parent=ref(site.news), title="New")
    assert database() == before

    approve(site.moderator, edit)
    approve(site.moderator, new)
    assert [each.name for each in latest(site.event).speakers.all()] == ["Ben", "Cy"]
    assert EventPage.objects.child_of(site.news).get(slug="new").owner == site.editor


@pytest.mark.parametrize("name", ["event", "article", "notice"])
def test_an_export_imports_again_without_taking_a_draft_back(site, name):
    row = getattr(site, name)
    save(site.editor, row, title="Drafted")
    url = ok(site.editor, "entity_export", type=row._meta.label_lower, format="csv")["url"]
    text = b"".join(client_of(site.editor).get(url).streaming_content).decode("utf-8-sig")

    assert ok(site.editor, "entity_import", type=row._meta.label_lower, text=text, key="id")["unchanged"] == 1
    assert latest(row).title == "Drafted"
