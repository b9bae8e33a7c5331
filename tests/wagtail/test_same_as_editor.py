"""A change through the tools leaves the rows, the revisions and the audit log as Wagtail's own pages do."""

import pytest
from django.urls import reverse

from tests.wagtail.calls import act, add, save
from tests.wagtail.cms.models import Category
from tests.wagtail.editor import address, assert_same, inputs_of, post, submit
from tests.wire import ok, ref


@pytest.mark.parametrize("role", ["editor", "moderator"])
def test_the_writable_fields_are_the_inputs_of_the_editor(site, role):
    user, category = getattr(site, role), Category.objects.create(name="Sport")
    save(site.moderator, site.event, categories=[ref(category)])
    inputs = {name.partition("-")[0] for name in inputs_of(user, address("edit", site.event))}
    fields = ok(user, "entity_describe", entity=ref(site.event))["fields"]
    writable = {field["name"] for field in fields if field["writable"]}

    assert writable - inputs == {"show_in_menus"}  # An empty box sends nothing.
    assert {name for name in inputs - writable if hasattr(site.event, name)} == set()
    assert ({"budget", "memo"} <= writable) == (role == "moderator")


@pytest.mark.parametrize("is_live", [True, False])
def test_an_edit_of_a_page(site, is_live):
    user, page, category = site.moderator, site.event, Category.objects.create(name="Sport")
    if not is_live:
        page.unpublish()
    assert_same(
        lambda: submit(
            user, address("edit", page), title="Boat race", tags="sea", categories=category.pk, see_also=site.news.pk
        ),
        lambda: save(user, page, title="Boat race", tags=["sea"], categories=[ref(category)], see_also=ref(site.news)),
    )


@pytest.mark.parametrize("is_live", [True, False])
def test_inline_rows_are_added_changed_removed_and_moved(site, is_live):
    user, page = site.moderator, site.event
    ada, ben = page.speakers.all()
    if not is_live:
        page.unpublish()
    typed = {"TOTAL_FORMS": 3, "0__DELETE": "1", "1__name": "Benno", "1__ORDER": 2, "2__name": "Cy", "2__ORDER": 1}
    typed |= {"2__talks__TOTAL_FORMS": 1, "2__talks__INITIAL_FORMS": 0, "2__talks__0__title": "Knots"}
    typed |= {"2__talks__0__ORDER": 1}
    rows = {
        "add": [{"name": "Cy", "sort_order": 0, "talks": [{"title": "Knots"}]}],
        "change": {str(ben.pk): {"name": "Benno"}},
        "remove": [ada.pk],
    }
    assert_same(
        lambda: submit(user, address("edit", page), **{f"speakers__{name}": value for name, value in typed.items()}),
        lambda: save(user, page, speakers=rows),
    )


def test_a_new_page(site):
    url, user = reverse("wagtailadmin_pages:add", args=["cms", "eventpage", site.news.pk]), site.moderator
    assert_same(
        lambda: submit(user, url, title="Night swim", slug="night-swim", place="Lido"),
        lambda: add(user, "cms.eventpage", parent=ref(site.news), title="Night swim", place="Lido"),
    )


@pytest.mark.parametrize("name", ["event", "notice"])
@pytest.mark.parametrize("action", ["publish", "submit"])
def test_a_button_of_the_editor(site, name, action):
    user, row, _ = site.moderator, getattr(site, name), site.workflow
    save(site.editor, row, title="Changed")
    assert_same(lambda: submit(user, address("edit", row), **{f"action__{action}": 1}), lambda: act(user, row, action))


@pytest.mark.parametrize("name", ["event", "notice"])
@pytest.mark.parametrize("action", ["approve", "reject"])
def test_a_decision_in_a_workflow(site, name, action):
    user, row, _ = site.moderator, getattr(site, name), site.workflow
    save(site.editor, row, title="Changed")
    act(site.editor, row, "submit")
    typed = {"action__workflow__action": 1, "workflow__action__name": action}
    assert_same(
        lambda: submit(user, address("edit", row), workflow__action__extra__data='{"comment": "Hm."}', **typed),
        lambda: act(user, row, action, comment="Hm."),
    )


@pytest.mark.parametrize("name", ["event", "notice"])
def test_a_schedule(site, name):
    user, row = site.moderator, getattr(site, name)
    assert_same(
        lambda: submit(user, address("edit", row), go_live_at="2099-01-01 10:00", action__publish=1),
        lambda: act(user, row, "schedule", go_live_at="2099-01-01T10:00"),
    )


@pytest.mark.parametrize("name", ["news", "notice"])
def test_a_revert(site, name):
    user, row = site.moderator, getattr(site, name)
    save(user, row, title="Changed")
    assert_same(
        lambda: submit(user, address("revisions_revert", row, row.live_revision_id)),
        lambda: act(user, row, "revert", revision=row.live_revision_id),
    )


@pytest.mark.parametrize("name", ["event", "notice"])
@pytest.mark.parametrize("action", ["unpublish", "lock"])
def test_an_action_with_a_view_of_its_own(site, name, action):
    user, row = site.moderator, getattr(site, name)
    assert_same(lambda: post(user, address(action, row)), lambda: act(user, row, action))


@pytest.mark.parametrize("name", ["event", "notice"])
def test_a_delete(site, name):
    user, row = site.moderator, getattr(site, name)
    assert_same(lambda: post(user, address("delete", row)), lambda: ok(user, "entity_delete", entity=ref(row)))


def test_an_edit_of_a_snippet_with_drafts(site):
    user, row = site.editor, site.notice
    typed = {"lines__TOTAL_FORMS": 1, "lines__0__text": "Mind the steps.", "lines__0__ORDER": 1}
    assert_same(
        lambda: submit(user, address("edit", row), text="At one.", **typed),
        lambda: save(user, row, text="At one.", lines={"add": [{"text": "Mind the steps."}]}),
    )


def test_an_edit_of_a_snippet_without_drafts(site):
    user, row = site.editor, Category.objects.create(name="Sport")
    assert_same(lambda: submit(user, address("edit", row), rank=3), lambda: save(user, row, rank=3))


def test_a_new_snippet_in_another_locale(site):
    user, url = site.editor, reverse("wagtailsnippets_cms_notice:add") + "?locale=fr"
    assert_same(
        lambda: submit(user, url, title="Marée"),
        lambda: add(user, "cms.notice", title="Marée", locale=ref(site.french)),
    )
