"""Wagtail's permissions, panels, locks, tree rules and hooks decide what the tools may do."""

import pytest
from django.contrib.auth.models import Permission
from django.http import HttpResponse
from django.shortcuts import redirect
from wagtail import hooks
from wagtail.admin import messages

from tests.wagtail.calls import act, add, load, refused_action, refused_save, save, undo
from tests.wagtail.cms.models import Category, ContactPage, EventPage, IndexPage
from tests.wagtail.content import fresh, latest, member, publish
from tests.wagtail.editor import address, client_of, database
from tests.wire import ok, ref, refused, run


def refs(user, type, **arguments):
    return [item["ref"] for item in ok(user, "entity_list", type=type, **arguments)["items"]]


def test_a_page_opens_for_just_those_whom_its_editor_admits(site):
    sport = publish(site.home, IndexPage(title="Sport", slug="sport"))
    own = publish(site.news, EventPage(title="Own", slug="own", place="Pier", owner=site.author))
    users = [site.editor, site.author, member("sport", sport, ["change"]), member("locker", site.home, ["lock"])]
    answers = set()
    for user in users:
        for page in (sport, own, site.event):
            opens = client_of(user).get(address("edit", page)).status_code == 200
            assert run(user, "entity_load", entity=ref(page)).ok == opens
            assert run(user, "entity_save", entity=ref(page), values={"title": user.username}).ok == opens
            answers.add(opens)
    assert answers == {True, False}
    assert refs(site.author, "cms.eventpage") == [ref(own)]


def test_a_user_who_may_not_enter_the_admin_has_nothing(site):
    site.editor.groups.get().permissions.remove(Permission.objects.get(codename="access_admin"))

    refused("access", site.editor, "entity_types")


def test_the_tree_lists_what_the_explorer_does_with_refs_of_the_specific_type(site):
    publish(site.home, IndexPage(title="Sport", slug="sport"))
    own = publish(site.news, EventPage(title="Own", slug="own", place="Pier", owner=site.author))
    others = f"wagtailcore.page:{site.event.pk}"

    assert refs(site.author, "wagtailcore.page")[-3:] == [f"wagtailcore.page:{site.news.pk}", ref(own), others]
    assert refs(site.author, "wagtailcore.page", search="Sport") == []
    assert "place" not in ok(site.author, "entity_load", entity=others)["values"]
    assert refs(site.editor, "wagtailcore.page", filters={"parent": ref(site.news)}) == [ref(own), ref(site.event)]
    assert refs(site.editor, "wagtailcore.page", filters={"url": "http://testserver/news/own"}) == [ref(own)]
    assert ok(site.editor, "entity_save", entity=others, values={"place": "Quay"})["ref"] == ref(site.event)
    assert ok(site.editor, "entity_load", type="wagtailcore.page", id=str(own.pk))["ref"] == ref(own)


def test_a_relation_to_a_page_has_a_ref_of_the_specific_type(site):
    save(site.editor, site.event, see_also=ref(site.news))

    assert load(site.editor, site.event)["see_also"] == {"ref": ref(site.news), "label": "News"}
    ok(site.editor, "entity_save", entity=ref(site.event), values={"seats": 1}, expect={"see_also": ref(site.news)})


@pytest.mark.parametrize("name", ["budget", "memo"])
def test_a_panel_with_a_permission_is_hidden_and_its_value_is_kept(site, name):
    assert name in load(site.moderator, site.event)
    assert name not in load(site.editor, site.event)
    refused_save("input", site.editor, site.event, **{name: 1})
    refused("input", site.editor, "entity_list", type="cms.eventpage", filters={name: 1})
    save(site.editor, site.event, place="Quay")
    assert getattr(latest(site.event), name) == getattr(site.event, name)


@pytest.mark.parametrize("name", ["code", "live", "has_unpublished_changes", "url", "parent"])
def test_a_read_only_field_is_shown_and_not_written(site, name):
    assert name in load(site.editor, site.event)
    assert "may not change" in refused_save("input", site.editor, site.event, **{name: "1"})


def test_the_sites_form_and_the_panels_limits_apply(site):
    assert "500 seats" in refused_save("input", site.editor, site.event, seats=501)
    assert "at most 3" in refused_save("input", site.editor, site.event, speakers={"add": [{"name": "C"}] * 2})
    assert "already in use" in refused_save("input", site.editor, site.event, slug=site.article.slug)


@pytest.mark.parametrize("name", ["event", "notice"])
def test_a_locked_row_is_read_and_not_changed(site, name):
    row = getattr(site, name)
    locked = act(site.moderator, row, "lock")

    assert load(site.editor, row)["locked"] is True
    assert "locked by moderator" in refused_save("access", site.editor, row, title="Mine")
    refused_action("access", site.editor, row, "unlock")
    refused_action("access", site.editor, row, "revert", revision=row.live_revision_id)
    save(site.moderator, row, title="Theirs")
    undo(site.moderator, locked)
    save(site.editor, row, title="Mine")


def test_someone_who_may_unlock_lifts_a_colleagues_lock(site):
    act(site.moderator, site.event, "lock")
    chief = member("chief", site.home, ["change", "unlock"])

    assert "unlock" in [each["name"] for each in ok(chief, "entity_describe", entity=ref(site.event))["actions"]]
    assert not act(chief, site.event, "unlock")["can_undo"]
    assert not fresh(site.event).locked


@pytest.mark.parametrize("name", ["event", "notice"])
def test_an_editor_submits_and_only_a_reviewer_decides(site, name):
    row, reviewer = getattr(site, name), member("reviewer", site.home, ["publish"], ["publish_notice"])
    site.workflow.tasks.get().specific.groups.add(reviewer.groups.get())
    save(site.editor, row, title="Changed")
    assert "permission" in refused_action("access", site.editor, row, "publish")
    assert not run(reviewer, "entity_load", entity=ref(row)).ok
    undo(site.editor, act(site.editor, row, "submit"))
    act(site.editor, row, "submit")

    assert "awaiting moderation" in refused_save("access", site.editor, row, title="Again")
    refused_action("access", site.editor, row, "approve")
    for wanted, found in ((True, [ref(row)]), (False, [])):
        assert refs(reviewer, ref(row).partition(":")[0], filters={"in_review": wanted}) == found
    act(reviewer, row, "reject", comment="Shorter.")
    save(site.editor, row, title="Short")
    act(site.editor, row, "submit")
    act(reviewer, row, "approve")
    assert fresh(row).title == "Short"


def test_a_schedule_locks_the_page_until_it_is_cancelled(site):
    assert "future" in refused_action("input", site.moderator, site.event, "schedule", go_live_at="2001-01-01T10:00")
    act(site.moderator, site.event, "schedule", go_live_at="2099-01-01T10:00")

    assert "scheduled" in refused_save("access", site.editor, site.event, title="Mine")
    act(site.moderator, site.event, "unschedule")
    save(site.editor, site.event, title="Mine")


def test_a_new_page_needs_a_parent_that_takes_it(site):
    def refusal(user, type, **values):
        outcome = run(user, "entity_new", type=type, values={"title": "New", **values})
        return (run(user, "entity_save", entity=outcome.outputs["entity"]) if outcome.ok else outcome).message

    assert "required" in refusal(site.editor, "cms.eventpage")
    assert "cannot be under a cms.homepage" in refusal(site.editor, "cms.eventpage", parent=ref(site.home))
    assert "cannot be under a cms.indexpage" in refusal(site.editor, "cms.contactpage", parent=ref(site.news))
    sport = publish(site.home, IndexPage(title="Sport", slug="sport"))
    assert "no such page" in refusal(site.author, "cms.eventpage", parent=ref(sport))
    assert "ref of a saved page" in refusal(site.editor, "cms.eventpage", parent="cms.category:1")
    add(site.editor, "cms.contactpage", parent=ref(site.home), title="Contact")
    assert "may be 1 in the site" in refusal(site.editor, "cms.contactpage", parent=ref(site.home))
    assert [(page.live, page.owner) for page in ContactPage.objects.all()] == [(False, site.editor)]


def test_a_delete_needs_wagtails_permission_and_takes_no_subpages(site):
    refused("access", site.editor, "entity_delete", entity=ref(site.event))
    assert "subpages" in refused("access", site.moderator, "entity_delete", entity=ref(site.news)).message
    ok(site.moderator, "entity_delete", entity=ref(site.event))
    assert fresh(site.news).numchild == 0


def test_an_alias_is_not_edited(site):
    alias = site.event.create_alias(update_slug="alias")

    assert "alias" in refused_save("access", site.editor, alias, title="Mine")


def refuse(request, *args):
    messages.error(request, "Not during the <strike>.")
    return redirect("wagtailadmin_home")


def calls(site):
    user, page, snippet = site.moderator, site.event, Category.objects.create(name="Sport")
    sport, notice = publish(site.home, IndexPage(title="Sport", slug="sport")), site.notice

    def new(type, **values):
        outcome = run(user, "entity_new", type=type, values=values)
        return run(user, "entity_save", entity=outcome.outputs["entity"]) if outcome.ok else outcome

    def action(name, row=page, **inputs):
        return run(user, "entity_action", action=name, entities=[ref(row)], inputs=inputs)

    return {
        "edit_page": lambda: run(user, "entity_save", entity=ref(page), values={"seats": 1}),
        "create_page": lambda: new("cms.eventpage", parent=ref(site.news), title="New"),
        "delete_page": lambda: run(user, "entity_delete", entity=ref(page)),
        "publish_page": lambda: action("publish"),
        "unpublish_page": lambda: action("unpublish"),
        "move_page": lambda: action("move", parent=ref(sport)),
        "copy_page": lambda: action("copy", slug="again"),
        "edit_snippet": lambda: run(user, "entity_save", entity=ref(snippet), values={"rank": 1}),
        "create_snippet": lambda: new("cms.category", name="Art"),
        "delete_snippet": lambda: run(user, "entity_delete", entity=ref(snippet)),
        "publish": lambda: action("publish", notice),
        "unpublish": lambda: action("unpublish", notice),
    }


EVENTS = [f"{verb}_page" for verb in ("edit", "create", "delete", "publish", "unpublish", "move", "copy")]
EVENTS += ["edit_snippet", "create_snippet", "delete_snippet", "publish", "unpublish"]


@pytest.mark.parametrize("event", EVENTS)
def test_a_hook_before_refuses_and_a_hook_after_follows(site, event):
    call, followed = calls(site)[event], []
    before = database()
    with hooks.register_temporarily(f"before_{event}", refuse):
        outcome = call()
    assert (outcome.category, database()) == ("access", before)
    assert "Not during the <strike>." in outcome.message

    def follow(request, *args):
        followed.append(request.user)
        return HttpResponse("Thank you.")

    with hooks.register_temporarily(f"after_{event}", follow):
        assert call().ok
    assert followed == [site.moderator]


def test_a_page_whose_editor_a_hook_closes_shows_no_content(site):
    other = publish(site.news, EventPage(title="Open", slug="open", place="Pier"))
    closed = site.event

    def close(request, page):
        return HttpResponse("Closed.", status=403) if page.pk == closed.pk else None

    with hooks.register_temporarily("before_edit_page", close):
        assert "Closed." in refused("access", site.editor, "entity_load", entity=ref(closed)).message
        assert refs(site.editor, "cms.eventpage", filters={"place": "Pier"}) == [ref(other)]


def test_the_tree_lacks_what_a_hook_takes_out_of_the_explorer(site):
    hidden = site.event

    def narrow(parent, pages, request):
        return pages.exclude(pk=hidden.pk) if parent.slug == "news" else pages

    assert ref(hidden) in refs(site.editor, "wagtailcore.page")
    with hooks.register_temporarily("construct_explorer_page_queryset", narrow):
        assert refs(site.editor, "wagtailcore.page")[-2:] == [ref(site.home), ref(site.news)]


def closed_admin(get_response):
    return lambda request: HttpResponse(status=403) if request.path.startswith("/admin/") else get_response(request)


def test_middleware_that_guards_wagtails_admin_guards_the_tools(site, settings):
    settings.MIDDLEWARE = [*settings.MIDDLEWARE, f"{__name__}.closed_admin"]

    assert not run(site.editor, "entity_load", entity=ref(site.news)).ok
    assert not run(site.editor, "entity_list", type="wagtailcore.page").ok
