"""The review as a person uses it, in Chromium, against a real server."""

import pytest
from playwright.sync_api import expect

from blog.models import Article
from tests.browsers import log_in
from tests.servers import serve
from tests.wire import ok, ref

pytestmark = [pytest.mark.browser, pytest.mark.node, pytest.mark.django_db(transaction=True)]

BODY = "The ferry sails again in June.\n\nBicycles and dogs travel free."


def drafted(user, entity, **values):
    for field, value in values.items():
        entity = ok(user, "field_set_value", entity=entity, field=field, value=value)["entity"]
    return entity


def button(host, name):
    return host.app.get_by_role("button", name=name, exact=True)


@pytest.mark.parametrize("drops", [None, "always"])
def test_a_person_reads_the_changed_words_and_saves(host, editor, article, drops):
    handle = drafted(editor, ref(article), body=BODY)
    with serve() as newsroom:
        host.open(newsroom, editor, "entity_review", {"entity": handle}, drops=drops)
        expect(host.app.locator("del")).to_have_text(["May"])
        expect(host.app.locator("ins")).to_have_text(["June", "and dogs"])
        button(host, "Save").dblclick()
        host.last("contexts", f"{handle} was saved as {ref(article)}")
        expect(host.app.get_by_role("button")).to_have_count(0)
    assert Article.objects.get().body.splitlines() == BODY.splitlines()


def test_markup_shows_as_text_and_discard_drops_it(host, site, editor, article):
    markup = '<img src=x onerror="window.ran=1"></script><b>'
    handle = drafted(editor, ref(article), title=markup, hero_alt=markup)
    host.open(site, editor, "entity_review", {"entity": handle})
    expect(host.app.locator("ins").last).to_have_text(markup)
    assert host.inside("[window.ran, document.querySelectorAll('img, b').length]") == [None, 0]
    button(host, "Discard").press("Enter")
    host.last("contexts", "were discarded")
    assert ok(editor, "entity_diff", entity=handle)["changes"] == []
    assert Article.objects.get().title == article.title

    host.open(site, editor, "entity_review", {"entity": handle})
    expect(host.app.get_by_text("Nothing to review")).to_be_visible()
    host.check_fit("review-empty")


def test_save_shows_the_new_diff_when_the_draft_has_changed(host, site, editor, article):
    handle = drafted(editor, ref(article), body=BODY)
    host.open(site, editor, "entity_review", {"entity": handle})
    expect(button(host, "Save")).to_be_visible()
    drafted(editor, handle, price="9.00")
    button(host, "Save").click()
    expect(host.app.get_by_text("The draft has changed")).to_be_visible()
    expect(host.app.locator("ins").last).to_have_text("9.00")
    host.check_fit("review-changed")
    assert Article.objects.values_list("body", "price").get() == (article.body, article.price)
    button(host, "Save").click()
    host.last("contexts", "was saved")
    assert Article.objects.get().price == 9


def test_a_conflict_and_an_invalid_value_are_shown_and_told(host, site, editor, article, editors_article):
    handle = drafted(editor, ref(article), title="Ours")
    Article.objects.filter(pk=article.pk).update(title="Theirs")
    host.open(site, editor, "entity_review", {"entity": handle})
    expect(host.app.get_by_text("Someone else has since changed title to “Theirs”")).to_be_visible()
    button(host, "Save").click()
    expect(host.app.get_by_role("alert")).to_contain_text("“Theirs”")
    host.last("contexts", "which failed")
    host.check_fit("review-conflict")

    host.open(site, editor, "entity_review", {"entity": drafted(editor, ref(article), slug=editors_article.slug)})
    button(host, "Save").click()
    expect(host.app.get_by_role("alert")).to_contain_text("already exists")
    assert Article.objects.filter(title="Theirs", slug=article.slug).exists()


def test_a_proposal_links_to_the_admin_which_shows_the_same_diff(host, browser, guarded_site, editor, article):
    host.open(guarded_site, editor, "entity_review", {"entity": drafted(editor, ref(article), body=BODY)})
    button(host, "Save").click()
    expect(host.app.get_by_text("Nothing is saved until a person approves")).to_be_visible()
    button(host, "Open the approval page").click()
    url = host.last("links")["url"]
    host.last("contexts", url)
    assert Article.objects.get().body == article.body

    host.open(guarded_site, editor, "entity_review", {"proposal": url}, lacks=["openLinks"], width=360)
    expect(host.app.get_by_role("button")).to_have_text(["Withdraw", "Check again", "Open the approval page"])
    host.check_fit("review-waiting")
    button(host, "Open the approval page").click()
    expect(host.app.get_by_role("alert")).to_contain_text(url)

    admin = browser.new_page()
    log_in(admin, guarded_site.url, "editor")
    admin.goto(url)
    assert admin.locator(".handrail-diff").inner_html() == host.app.locator(".handrail-diff").inner_html()
    admin.get_by_role("button", name="Approve").click()
    admin.wait_for_selector(".messagelist")
    button(host, "Check again").click()
    expect(host.app.get_by_text("editor approved these changes")).to_be_visible()
    host.last("contexts", "is approved")


def test_it_fits_narrow_and_wide_hosts_in_their_theme(host, site, editor, article, tags):
    values = {"title": "Harbour ferry returns in June", "body": BODY, "price": "2.00", "tags": {"add": [tags[2].pk]}}
    handle = drafted(editor, ref(article), **values)
    for width in (360, 800):
        for theme in ("light", "dark"):
            host.open(site, editor, "entity_review", {"entity": handle}, width=width, theme=theme)
            expect(host.app.locator("dt")).to_have_count(4)
            expect(host.app.locator("html")).to_have_css("color-scheme", theme)
            host.check_fit(f"review-{width}-{theme}")
