"""A load reads a page's latest revision, and a save makes a new one."""

import pytest
from wagtail.models import Comment, PageSubscription

from tests.wagtail.calls import act, add, load, refused_action, save, undo
from tests.wagtail.cms.models import Category, EventPage, Notice
from tests.wagtail.content import fresh, latest
from tests.wagtail.editor import address, submit
from tests.wire import ok, ref, refused


def test_a_page_is_listed_loaded_and_saved_as_a_draft(site):
    assert [item["ref"] for item in ok(site.editor, "entity_list", type="cms.indexpage")["items"]] == [ref(site.news)]
    saved = ok(site.editor, "entity_save", entity=ref(site.news), values={"intro": "From the pier."})

    assert (fresh(site.news).intro, latest(site.news).intro) == ("From the harbour.", "From the pier.")
    assert fresh(site.news).latest_revision.user == site.editor
    assert (saved["admin_url"], saved["preview_url"], saved["url"]) == (
        f"http://testserver/admin/pages/{site.news.pk}/edit/",
        f"http://testserver/admin/pages/{site.news.pk}/view_draft/",
        "http://testserver/news/",
    )
    values = ok(site.editor, "entity_load", entity=ref(site.news))["values"]
    assert (values["intro"], values["live"], values["has_unpublished_changes"]) == ("From the pier.", True, True)
    assert values["parent"] == {"ref": f"wagtailcore.page:{site.home.pk}", "label": "Home"}


def test_a_colleagues_newer_revision_survives(site):
    draft = ok(site.editor, "field_set_value", entity=ref(site.event), field="place", value="Quay")["entity"]
    submit(site.moderator, address("edit", site.event), seats=60)
    ok(site.editor, "entity_save", entity=draft)

    page = latest(site.event)
    assert (page.place, page.seats, page.budget, page.memo) == ("Quay", 60, 900, "Ask the mayor.")


def test_the_same_field_changed_by_both_is_a_conflict(site):
    draft = ok(site.editor, "field_set_value", entity=ref(site.event), field="place", value="Quay")["entity"]
    submit(site.moderator, address("edit", site.event), place="Lido")

    assert "Lido" in refused("input", site.editor, "entity_save", entity=draft).message
    assert latest(site.event).place == "Lido"


def test_a_drafted_slug_does_not_change_the_live_url(site):
    assert save(site.editor, site.event, slug="race")["url"] == "http://testserver/news/regatta/"
    assert load(site.editor, site.event)["url"] == "http://testserver/news/regatta/"


def test_tags_and_members_stay_in_the_draft_until_it_is_published(site):
    sport, art = (Category.objects.create(name=name) for name in ("Sport", "Art"))
    save(site.editor, site.event, tags=["sea", "open air"], categories=[ref(sport)])
    saved = save(site.editor, site.event, tags={"remove": ["sea"]}, categories={"add": [ref(art)]})
    listed = ok(site.editor, "entity_list", type="cms.eventpage", fields=["tags", "categories"])["items"][0]["values"]

    for values in (load(site.editor, site.event), listed):
        assert (values["tags"], [link["label"] for link in values["categories"]]) == (["open air"], ["Sport", "Art"])
    assert not saved["adjusted"]
    assert not fresh(site.event).tags.exists()
    assert not fresh(site.event).categories.exists()
    undo(site.editor, saved)
    act(site.moderator, site.event, "publish")
    assert sorted(fresh(site.event).tags.names()) == ["open air", "sea"]
    assert list(fresh(site.event).categories.all()) == [sport]


def speakers(page):
    return [(each.name, [talk.title for talk in each.talks.all()]) for each in page.speakers.all()]


def test_an_inline_row_that_was_never_published_can_be_changed_and_removed(site):
    save(site.editor, site.event, speakers={"add": [{"name": "Cy", "talks": [{"title": "Knots"}]}]})
    save(site.editor, site.event, place="Quay")
    cy = load(site.editor, site.event)["speakers"][2]
    talks = {"change": {cy["talks"][0]["id"]: {"title": "Sails"}}}
    save(site.editor, site.event, speakers={"change": {cy["id"]: {"name": "Cyd", "sort_order": 1, "talks": talks}}})

    assert speakers(latest(site.event)) == [("Ada", []), ("Cyd", ["Sails"]), ("Ben", [])]
    assert [each["pk"] for each in fresh(site.event).latest_revision.content["speakers"]][1] is None
    assert speakers(fresh(site.event)) == [("Ada", []), ("Ben", [])]
    save(site.editor, site.event, speakers={"remove": [load(site.editor, site.event)["speakers"][1]["id"]]})
    assert speakers(latest(site.event)) == [("Ada", []), ("Ben", [])]


def test_an_unpublished_inline_row_that_a_colleague_has_changed_is_not_overwritten(site):
    save(site.editor, site.event, speakers={"add": [{"name": "Cy"}]})
    change = {"change": {load(site.editor, site.event)["speakers"][2]["id"]: {"name": "Cyd"}}}
    draft = ok(site.editor, "field_set_value", entity=ref(site.event), field="speakers", value=change)["entity"]
    submit(site.moderator, address("edit", site.event), speakers__2__name="Di")

    refused("input", site.editor, "entity_save", entity=draft)
    assert speakers(latest(site.event))[2] == ("Di", [])


@pytest.mark.parametrize("is_live", [True, False])
@pytest.mark.parametrize("kind", ["add", "change", "remove", "move", "inner", "unpublished"])
def test_an_undo_restores_the_drafts_inline_rows(site, kind, is_live):
    ada, ben = (str(each.pk) for each in site.event.speakers.all())
    if not is_live:
        site.event.unpublish()
    if kind == "unpublished":
        save(site.editor, site.event, speakers={"add": [{"name": "Cy"}]})
    last = load(site.editor, site.event)["speakers"][-1]["id"]
    rows = {
        "add": {"add": [{"name": "Cy", "sort_order": 0}]},
        "change": {"change": {ben: {"name": "Benno"}}},
        "remove": {"remove": [ada]},
        "move": {"change": {ada: {"sort_order": 1}}},
        "inner": {"change": {ada: {"talks": {"add": [{"title": "Knots"}]}}}},
        "unpublished": {"change": {last: {"name": "Cyd"}}},
    }
    before = speakers(latest(site.event))
    saved = save(site.editor, site.event, speakers=rows[kind])

    assert speakers(latest(site.event)) != before
    undo(site.editor, saved)
    assert speakers(latest(site.event)) == before


@pytest.mark.parametrize("name", ["event", "notice"])
def test_an_undo_restores_the_draft_and_not_the_live_version(site, name):
    row = getattr(site, name)
    save(site.editor, row, title="Second")
    undo(site.editor, save(site.editor, row, title="Third"))

    assert (fresh(row).title, latest(row).title) == (row.title, "Second")


@pytest.mark.parametrize("name", ["event", "notice"])
def test_an_undo_of_a_publish_makes_the_earlier_revision_live_and_keeps_the_draft(site, name):
    row = getattr(site, name)
    save(site.editor, row, title="Second")
    published = act(site.moderator, row, "publish")
    assert fresh(row).title == "Second"
    refused("access", site.editor, "entity_undo", change=published["change"])
    undo(site.moderator, published)

    assert (fresh(row).title, fresh(row).live_revision_id) == (row.title, row.live_revision_id)
    assert load(site.editor, row)["title"] == "Second"


def test_an_undo_of_a_publish_never_replaces_a_later_one(site):
    save(site.editor, site.event, title="Second")
    first = act(site.moderator, site.event, "publish")
    submit(site.moderator, address("edit", site.event), title="Third", action__publish=1)

    assert "changed since" in refused("input", site.moderator, "entity_undo", change=first["change"]).message
    assert fresh(site.event).title == "Third"


@pytest.mark.parametrize(("type", "model"), [("cms.eventpage", EventPage), ("cms.notice", Notice)])
def test_an_undo_of_an_add_deletes_the_draft(site, type, model):
    place = {"parent": ref(site.news), "speakers": [{"name": "Ada"}], "tags": ["sea"]} if model is EventPage else {}
    undo(site.editor, add(site.editor, type, title="New", **place))

    assert not model.objects.exists()


def test_a_deleted_snippet_comes_back_with_its_draft(site):
    save(site.editor, site.notice, title="Second")
    undo(site.editor, ok(site.editor, "entity_delete", entity=ref(site.notice)))

    assert (fresh(site.notice).title, latest(site.notice).title) == ("High tide", "Second")


def test_a_draft_may_lack_a_required_field_until_it_is_published(site):
    page = EventPage(pk=add(site.editor, "cms.eventpage", parent=ref(site.news), title="New")["ref"].split(":")[1])

    assert "place" in refused_action("input", site.moderator, page, "publish")
    save(site.editor, page, place="Lido")
    published = act(site.moderator, page, "publish")
    assert published["messages"] == [f"{ref(page)} is live at http://testserver/news/new/"]
    undo(site.moderator, published)
    assert not fresh(page).live


def test_a_revision_that_was_never_live_is_not_published_by_its_id(site):
    save(site.editor, site.event, title="Unchecked")
    message = refused_action(
        "input", site.moderator, site.event, "publish", revision=fresh(site.event).latest_revision_id
    )

    assert f"{site.event.live_revision_id} (" in message
    assert fresh(site.event).title == "Regatta"


def test_several_inline_rows_are_added_at_once_and_copied(site):
    save(site.editor, site.notice, lines={"add": [{"text": "One"}, {"text": "Two"}, {"text": "Two"}]})
    assert len({line["id"] for line in load(site.editor, site.notice)["lines"]}) == 3
    new = ok(site.editor, "entity_new", copy_of=ref(site.notice), include=["lines"])
    ok(site.editor, "entity_save", entity=new["entity"])
    act(site.moderator, site.notice, "publish")

    assert [[line.text for line in each.lines.all()] for each in Notice.objects.all()] == [["One", "Two", "Two"]] * 2


def test_comments_and_the_subscription_to_them_are_kept(site):
    comment = Comment.objects.create(page=site.event, user=site.moderator, text="Which pier?", contentpath="place")
    PageSubscription.objects.create(page=site.event, user=site.moderator, comment_notifications=True)
    save(site.moderator, site.event, place="Quay")
    act(site.moderator, site.event, "publish")

    assert list(fresh(site.event).wagtail_admin_comments.all()) == [comment]
    assert PageSubscription.objects.get().comment_notifications
