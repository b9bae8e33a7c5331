"""Several writes are all validated, and put to the approval gate, before the first hook runs."""

import pytest
from django import forms
from django.core import mail
from django.db.models import F

from blog.models import Article, Author, Source, Tag
from handrail import ANY_USER, Context, InputError, entities, tool
from handrail.entities.approval.decisions import approve
from handrail.models import Proposal
from tests.entities.approval.test_approval import cleaning, hook, step, visit
from tests.wire import exposed, ok, ref, refused

EVERY = {"type": "blog.article", "all": True}


@pytest.fixture(autouse=True)
def _mailing(monkeypatch):
    def save_model(request, obj, form, change):
        obj.save()
        mail.send_mail(str(obj), "", None, ["desk@example.org"])

    for model in (Article, Author):
        hook(monkeypatch, model, "save_model", save_model)


@pytest.fixture
def rows(editor):
    return [
        Article.objects.create(title=f"T{n}", slug=f"s{n}", body="B", author=editor.author, price=4 - n)
        for n in range(5)
    ]


def mailed():
    return [message.subject for message in mail.outbox]


def saving(row, **values):
    return step("entity_save", entity=ref(row), values=values)


def test_a_bulk_edit_with_a_bad_last_row_runs_no_hook(editor, rows):
    failure = refused("input", editor, "entity_update_many", **EVERY, values={"price": {"add": -1}})
    assert (ref(rows[4]) in failure.message, failure.hooks_ran, mailed()) == (True, False, [])


def test_rows_that_are_valid_only_one_at_a_time_run_no_hook(editor, rows, monkeypatch):
    def only_two(form):
        if Article.objects.filter(hero_alt="Featured").count() >= 2:
            raise forms.ValidationError("Two are featured already.")

    cleaning(monkeypatch, Article, only_two)
    refused("input", editor, "entity_update_many", **EVERY, values={"hero_alt": "Featured"})
    assert mailed() == []


def test_a_bulk_edit_and_its_undo_check_every_row_and_then_run_each_hook_once(editor, rows, tags, monkeypatch):
    cleaned = []
    cleaning(monkeypatch, Article, lambda form: cleaned.append(len(mail.outbox)))
    change = ok(editor, "entity_update_many", **EVERY, values={"price": 9, "tags": {"add": [ref(tags[0])]}})["change"]
    assert (cleaned, mailed()) == ([0] * 5 + [0, 1, 2, 3, 4], ["T0", "T1", "T2", "T3", "T4"])
    assert Article.objects.filter(price=9, tags=tags[0]).count() == 5
    ok(editor, "entity_undo", change=change)
    assert (cleaned[10:], len(mailed()), tags[0].articles.count()) == ([5] * 5 + [5, 6, 7, 8, 9], 10, 0)


def test_a_later_row_sees_what_earlier_hooks_wrote(editor, rows, tags, monkeypatch):
    def count(request, obj, form, change):
        obj.save()
        obj.author.bio += "x"
        obj.author.save()

    def tag_the_last(request, obj, form, change):
        obj.save()
        if obj == rows[0]:
            rows[4].tags.add(tags[0])

    hook(monkeypatch, Article, "save_model", count)
    ok(editor, "entity_update_many", **EVERY, values={"price": 8})
    assert Author.objects.get(pk=editor.author.pk).bio.endswith("xxxxx")
    hook(monkeypatch, Article, "save_model", tag_the_last)
    ok(editor, "entity_update_many", **EVERY, values={"price": 9})
    assert list(rows[4].tags.all()) == [tags[0]]


def test_what_a_form_writes_as_it_cleans_is_kept(editor, rows, monkeypatch):
    cleaning(monkeypatch, Article, lambda form: Tag.objects.get_or_create(name=form.instance.title))
    ok(editor, "entity_update_many", **EVERY, values={"price": 9})
    assert Tag.objects.filter(name__startswith="T").count() == 5


def test_a_bulk_edit_whose_last_row_needs_approval_runs_hooks_only_on_approval(editor, rows):
    with exposed(Article, write=True, approval=lambda ctx, write: write.row == rows[4]):
        assert "notices" not in ok(editor, "entity_update_many", **EVERY, values={"price": 9})
        assert mailed() == []
        approve(visit(editor), Proposal.objects.get().pk)
    assert len(mailed()) == 5


def test_an_approval_with_a_conflict_in_its_last_row_runs_no_hook(editor, rows):
    with exposed(Article, write=True, approval=True):
        ok(editor, "entity_update_many", **EVERY, values={"price": 9})
        Article.objects.filter(pk=rows[4].pk).update(price=7)
        with pytest.raises(InputError, match="Conflict"):
            approve(visit(editor), Proposal.objects.get().pk)
    assert mailed() == []


def test_an_undo_with_a_conflict_in_its_last_row_runs_no_hook(editor, rows):
    change = ok(editor, "entity_update_many", **EVERY, values={"price": 9})["change"]
    mail.outbox.clear()
    Article.objects.filter(pk=rows[0].pk).update(price=7)
    refused("input", editor, "entity_undo", change=change)
    assert mailed() == []


@pytest.mark.parametrize("gated", ["save", "action", "own tool"])
def test_steps_with_one_that_needs_approval_run_hooks_once(editor, rows, gated):
    @tool(permission=ANY_USER, operation="write")
    def hold_title(ctx: Context, article: Article) -> None:
        """Save through a site's own tool."""
        article.title = "Held"
        entities.save(ctx, article)

    last = {
        "save": saving(rows[0], title="Held"),
        "action": step("entity_action", action="publish", entities=[ref(rows[0])]),
        "own tool": step("hold_title", article=ref(rows[0])),
    }[gated]
    with exposed(Article, write=True, approval=True):
        for _ in range(2):
            ok(editor, "run_steps", steps=[saving(editor.author, name="Free"), last])
        assert mailed() == []
        approve(visit(editor), Proposal.objects.get().pk)
    assert mailed().count("Free") == 1


def test_steps_with_a_bad_last_one_run_no_hook(editor, rows, monkeypatch):
    hook(monkeypatch, Article, "delete_model", lambda *arguments: pytest.fail("The hook ran."))
    steps = [saving(rows[0], title="Fine"), step("entity_delete", entity=ref(rows[2])), saving(rows[1], price=-1)]
    assert refused("input", editor, "run_steps", steps=steps).errors[0].location.startswith("steps.2")
    assert mailed() == []


def test_a_step_may_rely_on_earlier_saves_and_deletes(editor, rows, tags):
    rows[0].tags.add(*tags)
    source = Source.objects.create(article=rows[1], title="Old", url="https://example.org/")
    inline = {"add": [{"title": "New", "url": "https://example.org/"}], "remove": [source.pk]}
    steps = [
        step("entity_delete", entity=ref(rows[0])),
        saving(rows[1], slug="s0", sources=inline),
        saving(rows[2], slug="s1"),
    ]
    assert not ok(editor, "run_steps", steps=steps, dry_run=True)["saved"]
    ok(editor, "run_steps", steps=steps)
    assert (mailed(), Source.objects.get().title) == (["T1", "T2"], "New")


def test_a_step_may_rely_on_an_action_or_on_what_a_hook_sets(editor, rows, monkeypatch):
    publish = step("entity_action", action="publish", entities=[ref(rows[0])])
    expecting = step("entity_save", entity=ref(rows[0]), values={"title": "N"}, expect={"status": "published"})
    ok(editor, "run_steps", steps=[publish, expecting])

    def save_model(request, obj, form, change):
        obj.save()
        Article.objects.filter(pk=obj.pk).update(hero_alt=F("title"))

    hook(monkeypatch, Article, "save_model", save_model)
    read = step("field_get_value", entity=ref(rows[1]), field="hero_alt")
    ok(editor, "run_steps", steps=[saving(rows[1], title="Copied"), read, saving(rows[2], title={"$from": "1.value"})])
    assert Article.objects.get(pk=rows[2].pk).title == "Copied"


@pytest.mark.parametrize("approval", [False, True])
def test_a_sites_tool_that_writes_by_itself_writes_once(editor, rows, approval):
    @tool(permission=ANY_USER, operation="write")
    def add_source(ctx: Context) -> None:
        """Write directly."""
        Source.objects.create(article=rows[0], title="Raw")
        mail.send_mail("Raw", "", None, ["desk@example.org"])

    with exposed(Tag, approval=approval):
        ok(editor, "run_steps", steps=[saving(rows[0], price=8), step("add_source"), saving(rows[1], price=8)])
    assert (mailed(), Source.objects.count()) == (["T0", "Raw", "T1"], 1)


@pytest.mark.parametrize(("row", "bad"), [(0, {"price": -1}), (1, {"price": -1}), (1, {"slug": "s2"}), (1, {"no": 1})])
def test_a_bad_value_beside_a_passed_one_runs_no_hook(editor, rows, tags, row, bad):
    last = saving(rows[row], tags={"$from": "1.items.*.ref"}, **bad)
    steps = [saving(rows[0], title="N"), step("entity_list", type="blog.tag"), last]
    refused("input", editor, "run_steps", steps=steps)
    assert mailed() == []
