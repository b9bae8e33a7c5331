"""A host may show an App again from the result that it stored, and may send that App further results."""

import pytest
from playwright.sync_api import expect

from blog.models import Article
from handrail.models import Proposal
from tests.ui.conftest import stored
from tests.ui.test_picker_page import button, loaded, tile
from tests.ui.test_review_page import BODY, drafted
from tests.wire import ok, ref

pytestmark = [pytest.mark.browser, pytest.mark.node, pytest.mark.django_db(transaction=True)]


def send(host, result):
    host.page.evaluate("result => host.bridge.sendToolResult(result)", result)


def reopen(host, site, user, tool, arguments, result):
    host.open(site, user, tool, arguments, withhold=True)
    send(host, result)


def test_saved_work_is_not_shown_as_unsaved_and_further_results_are_no_error(host, site, editor, article):
    arguments = {"entity": drafted(editor, ref(article), body=BODY)}
    first = host.open(site, editor, "entity_review", arguments)
    host.app.get_by_role("link", name=article.title).click()
    assert host.last("links")["url"] == f"{site.url}/admin/blog/article/{article.pk}/change/"
    host.press("Save")
    host.last("contexts", "was saved")
    calls = host.all("calls")
    for result in (first, {"content": [], "structuredContent": {"state": "saved"}}):
        send(host, result)
    host.check_fit("review-saved")
    expect(host.app.locator("#badge")).to_have_text("Saved")
    expect(host.app.get_by_role("alert")).to_have_count(0)
    assert host.all("calls") == calls
    reopen(host, site, editor, "entity_review", arguments, first)
    expect(host.app.get_by_text("have since been saved or discarded")).to_be_visible()
    expect(host.app.get_by_role("button")).to_have_count(0)

    image = stored("Dunes at noon")
    arguments = {"entity": drafted(editor, ref(article), hero=ref(image))}
    first = host.open(site, editor, "media_pick", arguments)
    host.press("Save")
    host.last("contexts", "It is saved.")
    for result in (first, {"content": [], "structuredContent": first["structuredContent"]["target"]}):
        send(host, result)
    host.check_fit("picker-saved")
    expect(host.app.get_by_text("Saved.", exact=True)).to_be_visible()
    expect(host.app.get_by_role("alert")).to_have_count(0)
    reopen(host, site, editor, "media_pick", arguments, first)
    expect(host.app.get_by_text("The current choice.")).to_be_visible()
    expect(button(host, "Save")).to_be_disabled()


def test_another_image_does_not_keep_the_old_ones_description(host, site, editor, article):
    old, new = stored("Dunes at noon"), stored("Harbour at dawn")
    Article.objects.update(hero=old, hero_alt="Sand")
    description = host.app.get_by_label("Hero description")
    for theme, width in (("dark", 360), ("light", 800)):
        host.open(site, editor, "media_pick", {"entity": ref(article)}, theme=theme, width=width)
        loaded(host)
        for image, text in ((new, ""), (old, "Sand"), (new, "")):
            tile(host, image.title).click()
            expect(description).to_have_value(text)
        host.check_fit(f"picker-description-{theme}")
    description.fill("Boats")
    host.press("Save")
    host.last("contexts", "It is saved.")
    assert Article.objects.values_list("hero", "hero_alt").get() == (new.pk, "Boats")


def test_discard_and_withdraw_leave_nothing_to_approve(host, guarded_site, editor, article):
    arguments = {"entity": drafted(editor, ref(article), body=BODY)}
    first = host.open(guarded_site, editor, "entity_review", arguments)
    host.press("Save")
    expect(button(host, "Withdraw")).to_be_visible()
    reopen(host, guarded_site, editor, "entity_review", arguments, first)
    expect(host.app.get_by_text("Discard withdraws it too")).to_be_visible()
    host.press("Discard")
    host.last("contexts", "its proposal was withdrawn")
    assert ok(editor, "entity_diff", **arguments)["changes"] == []

    host.open(
        guarded_site,
        editor,
        "entity_review",
        {"entity": drafted(editor, ref(article), title="New")},
        theme="dark",
        width=360,
    )
    host.press("Save")
    expect(button(host, "Withdraw")).to_be_visible()
    host.check_fit("review-withdrawable")
    host.press("Withdraw")
    expect(host.app.get_by_text("nobody can approve it")).to_be_visible()
    assert [proposal.state for proposal in Proposal.objects.all()] == ["withdrawn"] * 2
