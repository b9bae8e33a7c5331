"""An editor works through the waiting proposals, in Chromium, against a real server."""

from datetime import UTC, datetime

import pytest
from playwright.sync_api import expect

from blog import pictures
from blog.models import Article
from handrail.models import Edit, Proposal
from tests.admin.test_browser import look
from tests.admin.test_queue import articles, propose_steps
from tests.admin.test_review import approval, propose  # noqa: F401
from tests.browsers import log_in
from tests.servers import serve
from tests.ui.conftest import stored
from tests.wire import ref

pytestmark = [pytest.mark.browser, pytest.mark.django_db(transaction=True), pytest.mark.usefixtures("approval")]

STORY = " ".join(f"Sentence {n} tells of the ferry." for n in range(30))


@pytest.fixture
def site(page, editor):
    expect.set_options(timeout=20_000)
    with serve(urlconf="tests.admin.approving", threads=4) as site:
        log_in(page, site.url, "editor")
        yield site


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def test_an_editor_is_told_what_waits_and_works_through_it(page, site, editor, contributor, chief, article):
    old, new = (stored(title, pictures.landscape(title)) for title in [*pictures.SCENES][:2])
    Article.objects.update(
        hero=old, body=f"{STORY}\n\nBicycles travel free.", published_at=datetime(2027, 1, 5, 9, tzinfo=UTC)
    )
    rows = articles(contributor.author, 5)
    for row in rows:
        propose(contributor, row, price="15")
    Article.objects.filter(pk=rows[2].pk).update(price=5)
    values = {"body": f"News. {STORY} Bicycles travel free.", "status": "review", "published_at": "2027-03-01T18:30Z"}
    propose(chief, article, hero=ref(new), **values)

    page.reload()
    expect(page.locator(".messagelist")).to_contain_text("6 proposals wait for your decision. The first expires on")
    page.goto(f"{site.url}/admin/blog/article/{article.pk}/change/")
    look(page, "row-notice")
    page.get_by_role("link", name="A proposal by chief waits for approval.").click()
    expect(page.locator("#deadline")).to_contain_text("in 6")
    expect(page.locator("ins")).to_contain_text(["News.", "In review", new.title, "March 1, 2027, 6:30 p.m."])
    expect(page.locator("del").first).to_have_text("¶ ¶")
    expect(page.get_by_alt_text("After")).to_have_js_property("complete", True)
    assert "Sentence 15" not in page.inner_text(".handrail-diff")
    look(page, "rich-diff")
    page.get_by_text("unchanged characters").click()
    assert "Sentence 15" in page.inner_text(".handrail-diff")
    button(page, "Approve").dblclick()
    expect(page.locator("#state")).to_have_text("Approved")
    expect(page.locator(".errornote, .messagelist .error")).to_have_count(0)
    page.get_by_role("link", name=article.title).click()
    expect(page.locator("[name=status]")).to_have_value("review")

    page.get_by_role("link", name="Home").click()
    page.get_by_role("link", name="5 proposals wait for your decision.").click()
    page.get_by_label("Select all").check()
    for title in ("Story 0", "Story 1"):
        page.get_by_role("checkbox", name=title).uncheck()
    look(page, "queue")
    page.get_by_role("checkbox", name="Story 0").press("Enter")
    assert Proposal.objects.filter(status="waiting").count() == 5
    button(page, "Approve selected").click()
    expect(page.locator(".messagelist .success")).to_contain_text("2 proposals: Approved")
    expect(page.locator(".messagelist .error")).to_contain_text("One was not decided. Story 2: Price has changed")
    look(page, "queue-decided")

    page.get_by_role("link", name="Change 1 article").first.click()
    expect(page.locator(".stale")).to_have_text("Price has changed since this was proposed. It is now “5.00”.")
    expect(button(page, "Approve")).to_be_disabled()
    look(page, "stale")
    page.get_by_label("Or say why not").fill("Look again.")
    button(page, "Reject").click()
    expect(page.locator(".handrail-diff h3")).to_contain_text("Story 1")
    button(page, "Approve").click()
    expect(page.locator(".handrail-diff h3")).to_contain_text("Story 0")
    # The second click of a double click, on the page that the first has led to.
    button(page, "Approve").dispatch_event("click", {"detail": 2})
    page.get_by_role("link", name="Proposals").first.click()
    page.get_by_role("checkbox", name="Story 0").check()
    page.get_by_label("Reason to reject").fill("Enough.")
    button(page, "Reject selected").click()
    expect(page.get_by_text("Nothing waits for you.")).to_be_visible()
    assert [row.price for row in Article.objects.filter(title__startswith="Story").order_by("pk")] == [
        10,
        15,
        5,
        15,
        15,
    ]
    assert Edit.objects.count() == 4


def test_an_editor_reads_a_large_proposal_and_withdraws_their_own(page, site, editor, chief):
    rows = articles(editor.author, 40)
    prices = {row: "950" if row is rows[30] else str(row.price + 1) for row in rows[:39]}
    saves = [("entity_save", {"entity": ref(row), "values": {"price": price}}) for row, price in prices.items()]
    page.goto(site.url + propose_steps(chief, *saves, ("entity_delete", {"entity": ref(rows[39])})))
    for selector in ("#summary", "#consequences", "[value=Approve]"):
        expect(page.locator(selector)).to_be_in_viewport()
    expect(page.locator("#consequences")).to_contain_text("Story 39: Deletes 1 of blog.article")
    expect(page.locator("#rows tbody th a")).to_contain_text(["Story 39", "Story 30", "Story 0"])
    look(page, "large")
    page.get_by_role("link", name="2", exact=True).click()
    expect(page.locator("#rows tbody tr")).to_have_count(15)

    Article.objects.filter(pk__in=[rows[7].pk, rows[28].pk]).update(price=1)
    gone = ref(rows[3])
    rows[3].delete()
    button(page, "Approve").click()
    expect(page.get_by_role("alert")).to_have_text("Nothing was saved.")
    for name in (gone, "Story 7", "Story 28"):
        expect(page.locator("#stale")).to_contain_text(name)
    page.get_by_role("link", name="1", exact=True).click()
    look(page, "large-stale")

    own = propose(editor, rows[0], title="Mine")
    page.get_by_role("link", name="Proposals").first.click()
    look(page, "queue-large")
    page.goto(site.url + own)
    button(page, "Withdraw").click()
    expect(page.locator("#state")).to_have_text("Withdrawn")
    page.get_by_role("link", name="Home").click()
    expect(page.locator(".messagelist")).to_contain_text("1 proposal waits")


def test_an_editor_sees_that_a_proposed_slug_has_been_taken(page, site, contributor):
    first, second = articles(contributor.author, 2)
    propose(contributor, first, slug="ferry")
    Article.objects.filter(pk=second.pk).update(slug="ferry")
    page.goto(f"{site.url}/admin/handrail/proposal/")
    page.get_by_role("link", name="Change 1 article").click()
    expect(page.locator(".stale")).to_have_text("Slug has been taken by another row since this was proposed.")
    expect(button(page, "Approve")).to_be_disabled()
    look(page, "taken-slug")


def test_an_editor_sees_what_the_form_has_come_to_refuse(page, site, contributor, article):
    source = article.sources.get()
    url = propose(contributor, article, title="Ferry returns", sources={"change": {source.pk: {"title": "Times"}}})
    Article.objects.update(slug="no slug")
    page.goto(site.url + url)
    expect(page.locator("#refusals li")).to_contain_text("Slug: Enter a valid")
    expect(button(page, "Approve")).to_be_disabled()
    look(page, "refused")
    Article.objects.update(slug="ferry")
    page.reload()
    button(page, "Approve").click()
    expect(page.locator("#state")).to_have_text("Approved")


def test_an_editor_finds_and_undoes_the_delete_that_they_approved(page, site, chief, article):
    page.goto(site.url + propose_steps(chief, ("entity_delete", {"entity": ref(article)})))
    button(page, "Approve").click()
    expect(page.locator("#state")).to_have_text("Approved")
    page.get_by_role("link", name="History", exact=True).click()
    for client, count in (("Another client", 0), ("", 1)):
        page.get_by_label("Client", exact=True).fill(client)
        with page.expect_navigation():
            button(page, "Show").click()
        expect(page.get_by_role("link", name=article.title)).to_have_count(count)
    page.get_by_role("link", name=article.title).click()
    button(page, "Undo").click()
    button(page, "Approve").click()
    expect(page.locator("#state")).to_have_text("Approved")
    assert Article.objects.get().sources.count() == 1
