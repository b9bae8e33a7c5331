"""The tree's actions, redirects, and the tools for many rows, on Wagtail's types."""

import re
from pathlib import Path

import pytest
from django.core import checks
from django.db import connection
from django.test.utils import CaptureQueriesContext
from wagtail.contrib.redirects.models import Redirect

from handrail import DefinitionError, entities
from handrail.contrib import wagtail
from handrail.contrib.wagtail.pages import PagePolicy
from tests.wagtail.calls import act, add, load, refused_action, save, undo
from tests.wagtail.cms.models import EventPage, IndexPage, Speaker
from tests.wagtail.content import fresh, latest, publish
from tests.wagtail.editor import client_of, database
from tests.wire import exposed, ok, ref, refused


def events(site, count):
    return [
        publish(site.news, EventPage(title=f"Race {n}", slug=f"race-{n}-{count}", place="Lido", seats=10))
        for n in range(count)
    ]


def test_every_type_is_described_listed_and_totalled(site):
    assert site.event
    assert site.notice
    types = [each["type"] for each in ok(site.moderator, "entity_types")["types"]]

    assert {"cms.eventpage", "cms.notice", "wagtailcore.page", "wagtailredirects.redirect"} <= {*types}
    for name in types:
        assert ok(site.moderator, "entity_describe", type=name)["fields"]
        count = ok(site.moderator, "entity_list", type=name)["count"]
        assert ok(site.moderator, "entity_aggregate", type=name, totals={"n": "count"})["groups"] == [{"n": count}]


def test_a_move_keeps_to_the_trees_rules_and_is_undone(site):
    sport = publish(site.home, IndexPage(title="Sport", slug="sport"))
    assert "cannot be under" in refused_action("input", site.moderator, site.event, "move", parent=ref(site.home))
    refused_action("access", site.editor, site.event, "move", parent=ref(sport))
    moved = act(site.moderator, site.event, "move", parent=ref(sport))

    assert fresh(site.event).url == "/sport/regatta/"
    undo(site.moderator, moved)
    assert fresh(site.event).url == "/news/regatta/"


def test_a_copy_is_a_draft_with_a_slug_of_its_own(site):
    assert "already in use" in refused_action("input", site.editor, site.event, "copy")
    [message] = act(site.editor, site.event, "copy", slug="again", title="Again")["messages"]

    made = EventPage.objects.get(slug="again")
    assert ref(made) in message
    assert (made.title, made.live, made.speakers.count()) == ("Again", False, 2)


def test_a_translation_is_a_draft_in_the_other_locale(site):
    refused_action("access", site.editor, site.home, "translate", locale="fr")
    assert "en, fr" in refused_action("input", site.moderator, site.home, "translate", locale="de")
    assert "parent page first" in refused_action("input", site.moderator, site.news, "translate", locale="fr")
    for row in (site.home, site.news, site.notice):
        [message] = act(site.moderator, row, "translate", locale="fr")["messages"]
        assert ref(row.get_translation(site.french)) in message

    found = ok(site.moderator, "entity_list", type="cms.indexpage", filters={"locale__language_code": "fr"})
    assert [item["values"]["live"] for item in found["items"]] == [False]


def test_a_revert_lists_the_revisions_and_is_undone(site):
    save(site.editor, site.event, place="Quay")
    assert f"{site.event.live_revision_id} (" in refused_action("input", site.editor, site.event, "revert")
    reverted = act(site.editor, site.event, "revert", revision=site.event.live_revision_id)

    assert latest(site.event).place == "Pier"
    undo(site.editor, reverted)
    assert latest(site.event).place == "Quay"


def test_a_redirect_is_added_changed_and_deleted(site):
    refused("access", site.editor, "entity_list", type="wagtailredirects.redirect")
    add(site.moderator, "wagtailredirects.redirect", old_path="/old/", redirect_page=ref(site.news))
    assert client_of(site.editor).get("/old").url == "/news/"
    save(site.moderator, redirect := Redirect.objects.get(), redirect_page=ref(site.event))
    assert client_of(site.editor).get("/old").url == "/news/regatta/"
    ok(site.moderator, "entity_delete", entity=ref(redirect))
    assert not Redirect.objects.exists()


def test_search_and_totals(site):
    events(site, 2)
    assert site.event

    assert [item["ref"] for item in ok(site.editor, "entity_search", query="Regatta")["items"]] == [ref(site.event)]
    totals = ok(
        site.editor, "entity_aggregate", type="cms.eventpage", group_by=["place"], totals={"n": {"sum": "seats"}}
    )
    assert sorted((group["place"], group["n"]) for group in totals["groups"]) == [("Lido", 20), ("Pier", 40)]


@pytest.mark.parametrize("type", ["cms.eventpage", "wagtailcore.page"])
def test_a_list_makes_no_query_for_each_page(site, type):
    counts = []
    for more in (1, 6):
        events(site, more)
        ok(site.editor, "entity_list", type=type)  # It fills Wagtail's caches.
        with CaptureQueriesContext(connection) as queries:
            ok(site.editor, "entity_list", type=type)
        counts.append(sum("handrail_toolconfiguration" not in query["sql"] for query in queries))
    assert counts[0] == counts[1]


def test_a_bulk_edit_makes_drafts_and_a_bulk_publish_is_undone_whole(site):
    pages, chosen = events(site, 2), {"type": "cms.eventpage", "filters": {"place": "Lido"}}
    ok(site.editor, "entity_update_many", values={"seats": {"add": 5}}, **chosen)
    assert [(fresh(page).seats, latest(page).seats) for page in pages] == [(10, 15)] * 2

    published = ok(site.moderator, "entity_action", action="publish", **chosen)
    assert [fresh(page).seats for page in pages] == [15, 15]
    undo(site.moderator, published)
    assert [fresh(page).seats for page in pages] == [10, 10]


def test_an_import_adds_pages_as_drafts(site):
    rows = [{"parent": ref(site.news), "title": title, "place": "Lido"} for title in ("One", "Two")]
    before = database()
    assert ok(site.editor, "entity_import", type="cms.eventpage", rows=rows, create=True, dry_run=True)["created"] == 2
    assert database() == before
    ok(site.editor, "entity_import", type="cms.eventpage", rows=rows, create=True)

    assert [(page.slug, page.live) for page in fresh(site.news).get_children()] == [("one", False), ("two", False)]


def test_steps_make_a_page_and_one_under_it_and_publish_them(site):
    child = {"parent": {"$from": "1.ref"}, "title": "Race", "place": "Lido"}
    steps = [
        {
            "tool": "entity_new",
            "arguments": {"type": "cms.indexpage", "values": {"parent": ref(site.home), "title": "Sport"}},
        },
        {"tool": "entity_save", "arguments": {"entity": {"$from": "0.entity"}}},
        {"tool": "entity_new", "arguments": {"type": "cms.eventpage", "values": child}},
        {"tool": "entity_save", "arguments": {"entity": {"$from": "2.entity"}}},
        {"tool": "entity_action", "arguments": {"action": "publish", "entities": [{"$from": "3.entity"}]}},
    ]
    ok(site.moderator, "run_steps", steps=steps)

    assert EventPage.objects.live().get().url == "/sport/race/"


def test_steps_that_save_and_publish_are_undone_together(site):
    steps = [
        {"tool": "entity_save", "arguments": {"entity": ref(site.event), "values": {"place": "Quay"}}},
        {"tool": "entity_action", "arguments": {"action": "publish", "entities": [ref(site.event)]}},
    ]
    done = ok(site.moderator, "run_steps", steps=steps)
    assert fresh(site.event).place == "Quay"
    undo(site.moderator, done)

    assert (fresh(site.event).place, latest(site.event).place) == ("Pier", "Pier")


def test_expose_takes_only_wagtails_own_content():
    with pytest.raises(DefinitionError, match="not a page type"):
        wagtail.expose(Speaker)
    with pytest.raises(DefinitionError, match="about one model"):
        wagtail.expose_all(fields=["title"])
    assert not entities.is_exposed(Speaker)


def test_an_exposure_may_name_the_fields_that_no_column_holds(site):
    with exposed(EventPage, policy=PagePolicy, write=True, fields=["title", "parent", "url"]):
        assert checks.run_checks(tags=["handrail"]) == []
        assert save(site.editor, site.event, title="Race")["label"] == "Race"
        assert [*load(site.editor, site.event)] == ["title", "parent", "url"]
    assert (latest(site.event).place, latest(site.event).speakers.count()) == ("Pier", 2)


def test_the_reference_has_every_action_with_its_inputs(site):
    table = (Path(__file__).parents[2] / "docs/reference/wagtail.md").read_text().partition("\n## Actions")[2]
    rows = re.findall(r"^\| `(\w+)` \|(.*?)\|", table.partition("\n## ")[0], re.MULTILINE)
    actions = ok(site.moderator, "entity_describe", type="cms.eventpage")["actions"]

    assert {name: re.findall(r"\w+", inputs) for name, inputs in rows} == {
        action["name"]: [each["name"] for each in action.get("inputs", ())] for action in actions
    }
