"""Blocks in exports, imports, copies and proposals, and on Wagtail's own pages in a browser."""

import json
from urllib.parse import urlsplit

import pytest
from django.urls import include, path

from handrail.contrib.wagtail.pages import PagePolicy
from tests.browsers import look_at, screenshot
from tests.wagtail import urls
from tests.wagtail.blocks.pages import Article, block
from tests.wagtail.blocks.test_editing import AWKWARD, QUOTE, every_kind
from tests.wagtail.cms.models import ArticlePage
from tests.wagtail.content import latest
from tests.wire import exposed, ok, ref

urlpatterns = [path("agents/", include("handrail.entities.urls")), *urls.urlpatterns]


def with_every_kind(site, *stored):
    article = Article(site, *stored)
    article.save({"add": [{"type": name, "value": value} for name, value in every_kind(site).items()]})
    return article


def exported(site, client, file_format):
    arguments = {"type": "cms.articlepage", "fields": ["body", "intro"], "format": file_format}
    client.force_login(site.editor)
    return b"".join(client.get(ok(site.editor, "entity_export", **arguments)["url"]).streaming_content).decode(
        "utf-8-sig"
    )


@pytest.mark.urls(__name__)
@pytest.mark.parametrize("file_format", ["csv", "json"])
def test_an_export_imports_again_unchanged_and_restores_what_was_lost(site, client, file_format):
    article = with_every_kind(site, *(each for each in AWKWARD if each["type"] != "route"))
    stored, shown, text = article.stored, article.read(), exported(site, client, file_format)
    arguments = {"type": "cms.articlepage"} | ({"text": text} if file_format == "csv" else {"rows": json.loads(text)})
    assert ok(site.editor, "entity_import", **arguments)["unchanged"] == 1
    assert article.stored == stored
    article.save({"remove": [each["id"] for each in shown[8:]]})
    assert ok(site.editor, "entity_import", **arguments)["updated"] == 1
    assert article.read() == shown


def test_a_copy_has_the_same_blocks(site):
    article = with_every_kind(site)
    values = {"slug": "again", "parent": ref(site.news)}
    draft = ok(site.editor, "entity_new", copy_of=article.ref, values=values)
    saved = ok(site.editor, "entity_save", entity=draft["entity"])
    assert article.read(saved["ref"]) == article.read()


def proposal(article, body):
    """Return the path of the page on which a change to the blocks waits."""
    return urlsplit(article.save(body)["approval_url"]).path


def test_a_proposal_is_approved_beside_a_later_change_to_another_block_but_not_to_its_own(site, client):
    article = Article(site, block("a", "heading", "A"), block("b", "heading", "B"))
    with exposed(ArticlePage, policy=PagePolicy, write=True, approval=True):
        first, second = (proposal(article, {"change": {key: "Ours"}}) for key in "ab")
        article.store(block("a", "heading", "A"), block("b", "heading", "Theirs"))
        client.force_login(site.moderator)
        assert "Body: Heading (block 2) has changed since this was proposed" in client.get(second).text
        for page in (first, second):
            client.post(page, {"decision": "approve"})
    assert [each["value"] for each in article.stored] == ["Ours", "Theirs"]


def log_in(page, client, server, user):
    client.force_login(user)
    page.context.add_cookies([{"name": "sessionid", "value": client.session.session_key, "url": server.url}])


@pytest.mark.browser
def test_a_person_reads_a_proposal_and_its_history_by_block(live_server, site, page, client):
    text = "<p>The ferry sails again in <b>May</b>.</p><p>Tickets are sold at the pier.</p>"
    article = Article(site, block("h", "heading", "Ferry"), block("p", "paragraph", text), block("q", "quote", QUOTE))
    body = {
        "change": {"p": {"find": "May", "replace": "June"}, "q": {"size": "l"}},
        "add": [{"type": "table", "value": [["Day", "Time"], ["Monday", "<9:00>"]]}],
        "remove": ["h"],
    }
    log_in(page, client, live_server, site.moderator)
    with exposed(ArticlePage, policy=PagePolicy, write=True, approval=True):
        page.goto(live_server.url + proposal(article, body))
        look_at(page, "blocks-proposal")
        labels = page.locator(".handrail-diff dt").all_inner_texts()
        assert labels == [
            "Body: Paragraph (block 1)",
            "Body: Quote (block 2), Size",
            "Body: Table (block 3)",
            "Body: Heading (block 1)",
        ]
        assert "Monday | <9:00>" in page.locator(".handrail-diff dd").nth(2).inner_text()
        with page.expect_navigation():
            page.get_by_role("button", name="Approve").click()
        page.goto(f"{live_server.url}/admin/handrail/history/")
        with page.expect_navigation():
            page.locator("tbody a").first.click()
        assert page.locator(".handrail-diff dt").all_inner_texts() == labels
        look_at(page, "blocks-history")


@pytest.mark.browser
def test_the_editor_opens_an_edited_page_and_saves_every_block(live_server, site, page, client):
    article = with_every_kind(site, {"type": "heading", "value": "No id"}, block("bare", "bullets", ["One"]))
    link = f'<p>See <a linktype="page" id="{site.news.pk}">the news</a>.<br>Soon</p><ul><li>One</li></ul>'
    article.save(intro=link, body={"add": [{"type": "paragraph", "value": link, "after": None}]})
    draft = article.draft({"change": {article.read()[1]["id"]: "Still ours"}})
    shown = article.read()
    log_in(page, client, live_server, site.editor)
    page.goto(f"{live_server.url}/admin/pages/{article.page.pk}/edit/")
    page.wait_for_selector(".Draftail-Editor")
    assert page.input_value("[name=body-count]") == str(len(shown))
    screenshot(page, "blocks-editor")
    revision = article.content
    with page.expect_navigation():
        page.click("button.action-save")
    assert page.locator(".messages .success").count() == 1
    assert article.content != revision
    # The editor has rewritten every block in its own way, and none reads as changed.
    ok(site.editor, "entity_save", entity=draft, expect={"intro": link.replace("<br>", "<br/>")})
    assert [each["type"] for each in article.read()] == [each["type"] for each in shown]
    assert latest(article.page).body[1].value == "Still ours"
    article.save({"change": {article.read()[1]["id"]: "No id"}})
    ok(site.editor, "entity_save", entity=article.ref, expect={"body": shown})
