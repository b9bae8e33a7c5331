"""No value of a deleted row stays in Handrail's tables after UNDO_DAYS, or after ``handrail forget``."""

import json
from datetime import timedelta
from io import StringIO

import pytest
from django.contrib import admin
from django.core.management import CommandError, call_command
from django.db.models import F
from django.db.models.deletion import Collector
from django.urls import reverse

from blog.models import Article, Source, Tag
from handrail.entities.history import erasure
from handrail.handles import expiry
from handrail.models import Edit, Handle, Proposal
from tests.entities.admins import draft, new, save, staff
from tests.entities.history.tables import holders_of
from tests.entities.history.test_history import history
from tests.entities.history.test_undoing_deletes import delete, undo, why_not
from tests.wire import exposed, ok, ref
from tests.zoo.models import Species


def handrail(*arguments):
    call_command("handrail", *arguments, stdout=(out := StringIO()))
    return out.getvalue()


def days_pass(days):
    for model in (Edit, Proposal):
        model.objects.update(at=F("at") - timedelta(days=days))
    Handle.objects.update(expires_at=F("expires_at") - timedelta(days=days))


@pytest.fixture
def marked(client, root, editor, settings):
    """An article with a marker in its label, a field and an inline row, in each kind of record."""
    settings.HANDRAIL = {"HANDLE_DAYS": 100}
    client.force_login(root)
    values = {"title": "MARK title", "slug": "a", "body": "MARK body", "author": ref(editor.author)}
    values["sources"] = {"add": [{"title": "MARK source", "url": "https://example.org/"}]}
    with exposed(Article, write=True, approval=True):
        client.post(save(editor, new(editor, Article, **values))["approval_url"], {"decision": "approve"})
        article = Article.objects.get(slug="a")
        url = save(editor, article, notes="MARK rejected")["approval_url"]
        client.post(url, {"decision": "reject", "reason": "MARK is wrong"})
        save(editor, article, notes="MARK waiting")
    save(editor, article, body="MARK later")
    ok(editor, "entity_action", action="publish", entities=[ref(article)])
    draft(editor, article, body="MARK draft")
    assert holders_of("MARK") == {"Edit", "Proposal", "Handle"}
    return article


@pytest.fixture(params=["tool", "admin", "code"])
def deleted(request, client, editor, marked):
    if request.param == "tool":
        delete(editor, marked)
    elif request.param == "admin":
        client.post(reverse("admin:blog_article_delete", args=[marked.pk]), {"post": "yes"})
    else:
        Article.objects.filter(pk=marked.pk).delete()
    assert not Article.objects.filter(pk=marked.pk).exists()
    return marked


def test_nothing_stays_after_undo_days(client, editor, article, deleted):
    other = save(editor, article, title="Kept")
    days_pass(29)
    handrail("purge")
    assert holders_of("MARK") == {"Edit", "Proposal", "Handle"}
    days_pass(1)
    handrail("purge")
    assert holders_of("MARK") == set()
    assert history(editor, article)[0]["fields"][0]["new"] == "Kept"
    undo(editor, other)
    pages = [reverse("admin:handrail_proposal_change", args=[each.pk]) for each in Proposal.objects.all()]
    pages += [reverse("admin:handrail_edit_change", args=[each.change]) for each in Edit.objects.all()]
    assert {client.get(url).status_code for url in (*pages, reverse("admin:handrail_edit_changelist"))} == {200}


def test_nothing_stays_after_forget(editor, article, editors_article, deleted):
    save(editor, article, sources={"remove": [article.sources.get().pk]})
    other = delete(editor, editors_article)
    counts = json.loads(handrail("forget", ref(deleted), "--json"))
    assert holders_of("MARK") == set()
    assert (counts["proposals"], counts["row_exists"]) == (3, False)
    assert "waiting" not in {proposal.state for proposal in Proposal.objects.all()}
    undo(editor, other)
    undo(editor, history(editor, article)[0])


def test_writes_erase_a_batch_at_a_time(editor, marked, monkeypatch, django_capture_on_commit_callbacks):
    monkeypatch.setattr(erasure, "BATCH", 1)
    Article.objects.all().delete()
    days_pass(30)
    rounds = 0
    while holders_of("MARK") and rounds < 5:
        monkeypatch.setattr(expiry, "_next_sweep", 0)
        with django_capture_on_commit_callbacks(execute=True):
            save(editor, editor.author, bio=str(rounds := rounds + 1))
    assert 1 < rounds < 5


def test_old_history_stays_while_a_recent_delete_can_bring_its_row_back(editor, article):
    edit = save(editor, article, title="New", sources={"change": {article.sources.get().pk: {"title": "S"}}})
    days_pass(40)
    receipt = delete(editor, article)
    handrail("purge")
    undo(editor, receipt)
    undo(editor, edit)
    assert Source.objects.get().title == "Timetable"


def test_a_forgotten_delete_cannot_be_undone(editor, article):
    receipt = delete(editor, article)
    handrail("forget", ref(article))
    assert "erased" in why_not(editor, receipt)


@pytest.mark.parametrize("how", ["purge", "forget"])
def test_an_inline_row_is_erased_from_the_history_of_its_parent(editor, article, how):
    receipt = save(editor, article, title="Kept", sources={"add": [{"title": "MARK", "url": "https://example.org/"}]})
    reference = ref(source := Source.objects.get(title="MARK"))
    source.delete()
    days_pass(30 * (how == "purge"))
    handrail(how, *[reference] * (how == "forget"))
    assert holders_of("MARK") == set()
    assert [entry["new"] for entry in history(editor, article)[0]["fields"]] == ["Kept"]
    assert "erased" in why_not(editor, receipt)


def test_forgetting_a_row_of_a_cascade_erases_what_was_kept_of_the_delete(editor, article):
    source = article.sources.create(title="MARK")
    delete(editor, article)
    handrail("forget", ref(source))
    assert holders_of("MARK") == set()


def test_a_key_that_says_something_is_erased_and_a_later_row_with_it_keeps_its_own_history(root):
    (site := admin.AdminSite("species")).register(Species)
    with exposed(Species, write=True, delete=True, site=site):
        for key in ("MARK-key", "owl"):
            save(root, row := Species.objects.create(id=key), name="MARK")
            delete(root, row)
        save(root, new(root, Species, id="owl", name="Second"))
        days_pass(30)
        handrail("purge")
        assert holders_of("MARK") == set()
        assert "Second" in json.dumps(history(root, row))


def test_forget_says_that_a_row_still_exists(editor, marked):
    assert "still in its table" in handrail("forget", ref(marked))
    assert holders_of("MARK") == set()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["42"], "type and its id"),
        (["blog.artcle:1"], "blog.article"),
        (["blog.article:x"], "can have the id"),
        (["blog.article:1", "--database", "others"], "no database"),
    ],
)
def test_forget_refuses_what_names_no_row(db, arguments, message):
    with pytest.raises(CommandError, match=message):
        handrail("forget", *arguments)


def test_the_sites_own_deletes_stay_fast(db, django_assert_num_queries):
    assert Collector("default").can_fast_delete(Source.objects.all())
    with django_assert_num_queries(1):
        Tag.objects.all().delete()


def test_someone_who_may_only_view_a_row_sees_no_old_value(client, editor, root):
    save(editor, editor.author, bio="MARK old")
    change = save(editor, editor.author, bio="New")["change"]
    gone = delete(root, type(editor.author).objects.create(name="MARK name"))["change"]
    client.force_login(viewer := staff("view_author"))
    assert "MARK" not in json.dumps(history(viewer, editor.author))
    for key in (change, gone):
        assert "MARK" not in client.get(reverse("admin:handrail_edit_change", args=[key])).text
    assert "MARK old" in json.dumps(history(editor, editor.author))
