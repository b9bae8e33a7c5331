"""Aliases, and pages that are locked, expired or in review."""

from datetime import timedelta

import pytest
from django.utils import timezone

from tests.wagtail.calls import act, load, refused_action, save
from tests.wagtail.cms.models import IndexPage
from tests.wagtail.content import fresh, latest, publish
from tests.wagtail.editor import address, assert_same, post
from tests.wire import ok, ref, refused


@pytest.fixture
def alias(site):
    return site.event.create_alias(update_slug="again")


def test_an_alias_names_its_original_and_can_be_left_out_of_a_bulk_edit(site, alias):
    assert load(site.editor, alias)["alias_of"]["ref"] == ref(site.event)
    ok(site.editor, "entity_update_many", type="cms.eventpage", filters={"alias_of__isnull": True}, values={"seats": 3})

    assert (latest(site.event).seats, fresh(alias).seats) == (3, 40)


def test_an_alias_is_moved_and_unpublished_as_in_the_admin(site, alias):
    user, sport = site.moderator, publish(site.home, IndexPage(title="Sport", slug="sport"))
    refused_action("access", site.editor, alias, "unpublish")

    assert_same(
        lambda: post(user, address("move_confirm", alias, sport.pk)),
        lambda: act(user, alias, "move", parent=ref(sport)),
    )
    act(user, alias, "unpublish")
    assert (fresh(alias).live, fresh(site.event).live) == (False, True)


@pytest.mark.parametrize("name", ["event", "notice"])
def test_a_row_that_a_colleague_has_locked_is_not_deleted(site, name):
    act(site.moderator, row := getattr(site, name), "unpublish")
    act(site.moderator, row, "lock")

    assert "locked" in refused("access", site.editor, "entity_delete", entity=ref(row)).message
    ok(site.moderator, "entity_delete", entity=ref(row))


def test_the_undo_of_a_publish_does_not_cancel_a_colleagues_review(site):
    assert site.workflow
    save(site.editor, site.event, place="Quay")
    published = act(site.moderator, site.event, "publish")
    save(site.editor, site.event, place="Lido")
    act(site.editor, site.event, "submit")

    assert "cancel_review" in refused("input", site.moderator, "entity_undo", change=published["change"]).message
    assert fresh(site.event).workflow_in_progress


def test_a_revision_that_has_expired_is_not_made_live_again(site):
    site.event.expire_at = timezone.now() - timedelta(days=1)
    (revision := site.event.save_revision()).publish()
    fresh(site.event).unpublish(set_expired=True)

    assert "expired" in refused_action("input", site.moderator, site.event, "publish", revision=revision.pk)
    assert not fresh(site.event).live


def test_the_receipt_of_a_deleted_page_says_that_it_cannot_be_undone(site):
    deleted = ok(site.moderator, "entity_delete", entity=ref(site.event))

    assert not deleted["can_undo"]
    assert "tree" in deleted["why_not"]
