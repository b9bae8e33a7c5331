"""A proposal's page shows what the site's forms would now refuse, and opening it changes nothing."""

import pytest
from django.core.exceptions import ValidationError
from django.db.models.signals import post_save

from blog.models import Article, Source, Tag
from handrail.entities.approval import refusals
from handrail.models import Edit, Proposal
from tests.admin.test_queue import articles, propose_all
from tests.entities.admins import new, save
from tests.entities.history.tables import content
from tests.entities.history.test_undoing_deletes import delete, undo
from tests.wire import exposed, ok, ref


@pytest.fixture(autouse=True)
def _reviewed(client, root):
    client.force_login(root)
    with exposed(Article, write=True, delete=True, approval=True):
        yield


def foreseen(client, url):
    before, page = (content(), Edit.objects.count()), client.get(url)
    assert (content(), Edit.objects.count()) == before
    assert ('value="Approve" disabled' in page.text) == bool(page.context["refusals"])
    return page.context["refusals"]


def refuse(monkeypatch, error, applies=lambda row: True):
    def clean(row):
        if applies(row):
            raise error

    monkeypatch.setattr(Article, "clean", clean)


def test_a_pair_of_values_that_has_been_taken(client, editor, article, monkeypatch):
    monkeypatch.setattr(Article._meta, "unique_together", (("title", "author"),))
    url = save(editor, article, title="Wanted")["approval_url"]
    assert foreseen(client, url) == []
    rival = Article.objects.create(title="Wanted", slug="rival", author=article.author)
    assert foreseen(client, url) == ["Article with this Title and Author already exists."]
    rival.delete()
    assert foreseen(client, url) == []
    client.post(url, {"decision": "approve"})
    assert Article.objects.get().title == "Wanted"


def test_an_inline_rows_value_that_has_been_taken(client, editor, article, editors_article, monkeypatch):
    monkeypatch.setattr(Source._meta, "unique_together", (("url",),))
    url = save(editor, article, sources={"add": [{"title": "S", "url": "https://a.org/"}]})["approval_url"]
    Source.objects.create(article=editors_article, title="Rival", url="https://a.org/")
    [reason] = foreseen(client, url)
    assert reason.startswith("Sources: Source with this")


def test_the_row_is_named_among_several_up_to_a_limit(client, editor, monkeypatch):
    articles(editor.author, 3)
    url = propose_all(editor, hero_alt="All")
    refuse(monkeypatch, ValidationError({"hero_alt": "Too vague."}), lambda row: row.slug == "s1")
    assert foreseen(client, url) == ["Story 1: Hero description: Too vague."]
    monkeypatch.setattr(refusals, "REHEARSED_ROWS", 2)
    assert foreseen(client, url) == []


def test_a_deleted_row_that_can_no_longer_come_back(client, editor, article):
    with exposed(Article, write=True, delete=True):
        receipt = delete(editor, article)
    url = undo(editor, receipt)["approval_url"]
    assert foreseen(client, url) == []
    Article.objects.create(pk=article.pk, slug="other", author=editor.author)
    assert foreseen(client, url) == ["Conflict: another row has since taken its id."]


def test_no_hook_runs_and_the_proposal_still_waits(client, editor, article, editors_article):
    handle, saved = new(editor, Article, title="One", slug="one", body="B", author=editor.author.pk), []
    steps = [
        {"tool": "entity_save", "arguments": {"entity": handle}},
        {"tool": "entity_action", "arguments": {"action": "publish", "entities": [ref(article)]}},
        {"tool": "entity_delete", "arguments": {"entity": ref(editors_article)}},
    ]
    url = ok(editor, "run_steps", steps=steps)["approval_url"]

    def receiver(instance, **kwargs):
        saved.append(instance)

    post_save.connect(receiver, Article)
    try:
        assert (foreseen(client, url), saved) == ([], [])
    finally:
        post_save.disconnect(receiver, Article)
    client.post(url, {"decision": "approve"})
    assert Proposal.objects.get().state == "approved"


def test_a_form_that_writes_or_fails_leaves_the_decision_open(client, editor, article, monkeypatch):
    url = save(editor, article, title="New")["approval_url"]
    refuse(monkeypatch, ValidationError("No."), lambda row: Tag.objects.create(name="by the form"))
    assert foreseen(client, url) == []
    refuse(monkeypatch, RuntimeError("Broken"))
    assert foreseen(client, url) == []


def test_someone_who_cannot_approve_is_told_nothing(client, editor, contributor, article, monkeypatch):
    url = save(editor, article, status="published")["approval_url"]
    refuse(monkeypatch, ValidationError("MARK"))
    assert foreseen(client, url) == ["MARK"]
    client.force_login(contributor)
    assert "MARK" not in client.get(url).text
