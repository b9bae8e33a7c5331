"""What a query finds in blocks, and what it says where a draft differs from the published row."""

import pytest

from tests.wagtail.calls import act, save
from tests.wagtail.cms.models import ArticlePage, EventPage, IndexPage
from tests.wagtail.content import member, publish
from tests.wire import ok, ref, refused, run


def found(user, **arguments):
    return [item["label"] for item in ok(user, "entity_list", type="cms.articlepage", **arguments)["items"]]


def notices(user, tool="entity_list", type="cms.eventpage", **arguments):
    outcome = run(user, tool, type=type, **arguments)
    assert outcome.ok, outcome.message
    return [hint for hint in outcome.hints if "published" in hint]


def test_a_search_and_a_filter_look_in_the_texts_of_blocks(site):
    body = [("heading", 'Über "Кафе"'), ("paragraph", "<p>Fish &amp; chips</p>")]
    publish(site.news, ArticlePage(title="Lunch", slug="lunch", body=body))

    assert [item["ref"] for item in ok(site.editor, "entity_search", query="fish")["items"]] != []
    assert site.article
    assert found(site.editor, search="SAILS returns") == ["Ferry returns"]
    for text in ("über", '"кафе"', "fish & chips"):
        assert found(site.editor, filters={"body__icontains": text}) == ["Lunch"]
    assert found(site.editor, filters={"not": {"body__icontains": "fish"}}) == ["Ferry returns"]
    for stored_only in ("paragraph", "value", "<b>", "amp"):
        assert found(site.editor, filters={"body__icontains": stored_only}) == []


@pytest.mark.parametrize("filters", [{"body": "May"}, {"body__icontains": ["May"]}, {"body__icontains": "\0"}])
def test_blocks_take_no_other_filter(site, filters):
    refused("input", site.editor, "entity_list", type="cms.articlepage", filters=filters)


def test_a_search_that_too_many_blocks_match_says_so(site, settings):
    settings.HANDRAIL = settings.HANDRAIL | {"MAX_LIST_LENGTH": 1}
    publish(site.news, ArticlePage(title="Sails", slug="sails", body=site.article.body))
    outcome = run(site.editor, "entity_list", type="cms.articlepage", search="sails")

    assert outcome.outputs["count"] == 1
    assert "The search left out body" in outcome.hints[0]


def test_find_and_replace_chooses_its_pages_by_their_blocks(site):
    chosen = {"type": "cms.articlepage", "filters": {"body__icontains": "sails"}}
    assert site.article
    assert ok(site.editor, "entity_update_many", values={"body": {"find": "May", "replace": "June"}}, **chosen)["count"]


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("entity_list", {"filters": {"place": "Quay"}}),
        ("entity_list", {"filters": {"tags": "boats"}}),
        ("entity_list", {"search": "Quay"}),
        ("entity_list", {"order": ["seats"]}),
        ("entity_aggregate", {"totals": {"n": {"sum": "seats"}}}),
        ("entity_aggregate", {"group_by": ["place"]}),
        ("entity_export", {"filters": {"place": "Pier"}}),
        ("entity_update_many", {"filters": {"place": "Pier"}, "values": {"seats": 1}, "dry_run": True}),
    ],
)
@pytest.mark.urls("tests.wagtail.oauth_urls")
def test_a_query_says_when_it_has_passed_over_a_draft(site, tool, arguments):
    assert site.event
    assert notices(site.editor, tool, **arguments) == []
    save(site.editor, site.event, place="Quay")

    [notice] = notices(site.editor, tool, **arguments)
    assert "has_unpublished_changes" in notice


def test_a_row_that_was_unpublished_still_has_its_published_values(site):
    save(site.editor, site.notice, title="Low tide")
    act(site.moderator, site.notice, "unpublish")

    assert notices(site.editor, type="cms.notice", filters={"title": "Low tide"})


def test_nothing_is_said_of_the_status_or_of_drafts_that_the_user_cannot_see(site):
    save(site.editor, site.event, place="Quay")
    sport = publish(site.home, IndexPage(title="Sport", slug="sport"))
    publish(sport, EventPage(title="Race", slug="race", place="Lido"))

    assert notices(site.editor, filters={"has_unpublished_changes": True, "parent": ref(site.news)}) == []
    assert notices(site.editor, type="wagtailcore.page", search="Regatta") == []
    assert notices(member("coach", sport, ["change"]), filters={"place": "Lido"}) == []
