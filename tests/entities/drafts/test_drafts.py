"""Handles that carry unsaved changes, through a site's own tools."""

import pickle
from dataclasses import dataclass
from datetime import timedelta

import pytest
from django.contrib.admin.models import LogEntry
from django.core.files.base import ContentFile
from django.db.models import F
from django.utils import timezone

from blog.models import Article, Image, Tag
from handrail import ANY_USER, Context, ToolError, entities, is_handle, tool
from handrail.models import Handle
from tests.queries import captured_queries
from tests.wire import WIRE, ok, ref, refused, run
from tests.zoo.models import Note, PinnedNote, Specimen

reads = tool(permission=ANY_USER, operation="read")
writes = tool(permission=ANY_USER, operation="write")


@writes
def retitle(article: Article, title: str) -> Article:
    """Change the title."""
    article.title = title
    return article


@reads
def title_of(article: Article) -> str:
    """Read the title."""
    return article.title


@reads
def notes() -> list[Note]:
    """Every note."""
    return list(Note.objects.order_by("text"))


@writes
def reword(note: Note, text: str) -> Note:
    """Change a note's text."""
    note.text = text
    return note


@writes
def keep(note: Note) -> Note:
    """Save a note."""
    note.save()
    return note


def load(user, row):
    return ok(user, "entity_load", type=row._meta.label_lower, id=row.pk)["entity"]


def stored(row):
    return type(row).objects.get(pk=row.pk)


def test_a_change_waits_under_one_handle_until_it_is_saved(editor, article):
    handle = load(editor, article)
    assert is_handle(handle)
    assert ok(editor, retitle, article=handle, title="New") == {"result": handle}
    assert ok(editor, title_of, article=handle) == {"result": "New"}
    assert stored(article).title == article.title
    saved = ok(editor, "entity_save", entity=handle)
    assert saved.items() >= {"entity": handle, "ref": ref(article), "label": "New", "pending": []}.items()
    assert stored(article).title == "New"
    assert LogEntry.objects.get().get_change_message() == "Changed Title."


def test_a_handle_stores_the_changes_and_no_copy_of_the_row(editor, article):
    handle = ok(editor, retitle, article=ref(article), title="New")["result"]
    data = bytes(Handle.objects.get().data).decode()
    assert "New" in data
    assert "ferry sails" not in data
    Article.objects.update(body="Fresh")
    assert ok(editor, "field_get_value", entity=handle, field="body")["value"] == "Fresh"


def test_the_hint_says_what_the_handle_is(editor, article):
    result = run(editor, retitle, article=ref(article), title="New")
    [hint] = result.hints
    for fact in (
        result.outputs["result"],
        "output result",
        f"blog.article id {article.pk}",
        '"New"',
        "changes to title",
    ):
        assert fact in hint


def test_a_hint_leaves_out_an_empty_language(editor):
    @reads
    def plain() -> Note:
        """One note."""
        return Note.objects.create(text="a", language="")

    [hint] = run(editor, plain).hints
    assert "zoo.note" in hint
    assert "language" not in hint


def test_a_list_gets_one_hint_with_subtypes_and_languages(editor):
    @reads
    def mixed() -> list[Note]:
        """Two kinds."""
        return [Note.objects.create(text="a", language="de"), PinnedNote(text="b")]

    [hint] = run(editor, mixed).hints
    assert 'language "de"' in hint
    assert "zoo.pinnednote (a subtype of zoo.note) unsaved" in hint


def test_a_hint_hides_what_the_policy_hides(contributor, article, editors_article):
    @writes
    def meddle(article: Article) -> list[Article]:
        """Touch a hidden field, and return a hidden row."""
        article.notes = "x"
        return [article, editors_article]

    result = run(contributor, meddle, article=ref(article))
    assert "notes" not in result.hints[0]
    assert "Council" not in result.hints[0]
    own, hidden = result.outputs["result"]
    refused("input", contributor, title_of, article=hidden)
    assert "notes" not in refused("input", contributor, "entity_save", entity=own).message
    assert stored(article).notes == article.notes


def test_a_change_to_an_entity_that_is_not_returned_is_kept_and_announced(editor, article):
    @writes
    def quietly(article: Article) -> None:
        """Change it and say nothing."""
        article.title = "Quiet"

    [hint] = run(editor, quietly, article=ref(article)).hints
    assert ok(editor, title_of, article=hint.split()[0]) == {"result": "Quiet"}


def test_a_read_tool_never_alters_a_draft(editor, article):
    @reads
    def preview(article: Article) -> Article:
        """Change it in passing."""
        article.title = "Preview"
        return article

    handle = ok(editor, retitle, article=ref(article), title="New")["result"]
    assert ok(editor, preview, article=handle) == {"result": handle}
    steps = [
        {"tool": "preview", "arguments": {"article": handle}},
        {"tool": "entity_save", "arguments": {"entity": handle}},
    ]
    ok(editor, "run_steps", steps=steps)
    assert stored(article).title == "New"


def test_a_failure_leaves_no_row_and_no_draft_changed(editor, article):
    @writes
    def stumble(ctx: Context, article: Article) -> None:
        """Change things, then fail."""
        article.title = "Lost"
        entities.save(ctx, article)
        ctx.handles.store("lost")
        raise ToolError("No.")

    handle = ok(editor, retitle, article=ref(article), title="New")["result"]
    refused("runtime", editor, stumble, article=handle)
    assert stored(article).title == article.title
    assert Handle.objects.count() == 1
    assert ok(editor, title_of, article=handle) == {"result": "New"}


def test_a_failed_inner_call_is_undone_and_the_outer_goes_on(editor, article):
    @writes
    def spoil(article: Article) -> None:
        """Change it, then fail."""
        article.title = "Spoilt"
        raise ToolError("No.")

    @writes
    def carry_on(ctx: Context, article: Article) -> Article:
        """Survive an inner failure."""
        article.hero_alt = "Kept"
        with pytest.raises(ToolError):
            ctx.call("spoil", {"article": article})
        assert ctx.call("title_of", {"article": article}).outputs == {"result": "Harbour ferry returns"}
        return article

    handle = ok(editor, carry_on, article=ref(article))["result"]
    assert [change["field"] for change in ok(editor, "entity_diff", entity=handle)["changes"]] == ["hero_alt"]


def test_another_users_handle_reads_as_one_that_never_was(editor, contributor, article):
    theirs, expired = load(editor, article), load(contributor, article)
    Handle.objects.filter(user=contributor).update(expires_at=timezone.now() - timedelta(seconds=1))
    unknown = "handle:00000000-0000-4000-8000-000000000000"
    replies = [refused("input", contributor, title_of, article=h).details() for h in (theirs, expired, unknown)]
    assert replies[0] == replies[1] == replies[2]


def test_a_handle_stops_working_when_the_user_may_no_longer_see_the_row(contributor, editor, article):
    handle = load(contributor, article)
    Article.objects.update(author=editor.author)
    assert "no longer see" in refused("input", contributor, title_of, article=handle).message


@pytest.mark.parametrize("bare", [1, "1"])
def test_a_bare_id_is_refused_with_the_right_form(editor, article, bare):
    assert '"blog.article:1"' in refused("input", editor, title_of, article=bare).message


def test_a_reference_goes_through_the_policy(contributor, editors_article):
    hidden = refused("input", contributor, title_of, article=ref(editors_article)).message
    for missing in ("blog.article:999999", "blog.article:x", f"blog.article:{10**30}"):
        message = refused("input", contributor, title_of, article=missing).message
        assert message == hidden.replace(ref(editors_article), missing)


def test_a_handle_of_another_model_is_refused(editor, image):
    assert "blog.article is needed" in refused("input", editor, title_of, article=ref(image)).message


def test_an_unexposed_model_travels_only_by_handle_and_saves_itself(editor):
    note = Note.objects.create(text="a")
    refused("input", editor, reword, note=ref(note), text="b")
    [handle] = ok(editor, notes)["result"]
    ok(editor, reword, note=handle, text="b")
    refused("input", editor, "entity_diff", entity=handle)
    assert "unsaved" not in run(editor, keep, note=handle).hints[0]
    assert stored(note).text == "b"
    Note.objects.update(text="c")
    ok(editor, keep, note=handle)
    assert stored(note).text == "c"


def test_a_raw_save_of_an_unexposed_model_checks_for_conflicts(editor):
    note = Note.objects.create(text="a")
    [handle] = ok(editor, notes)["result"]
    ok(editor, reword, note=handle, text="ours")
    Note.objects.update(text="theirs")
    assert refused("input", editor, keep, note=handle).errors[0].data == {
        "old": "a",
        "theirs": "theirs",
        "ours": "ours",
    }
    assert stored(note).text == "theirs"


def test_a_new_entity_keeps_its_computed_defaults_and_saving_twice_makes_one_row(editor):
    @writes
    def start() -> Note:
        """A new note."""
        return Note(text="new")

    @reads
    def key_of(note: Note) -> str:
        """Its key."""
        return str(note.pk)

    handle = ok(editor, start)["result"]
    key = ok(editor, key_of, note=handle)["result"]
    ok(editor, keep, note=handle)
    ok(editor, keep, note=handle)
    assert [(str(note.pk), note.text) for note in Note.objects.all()] == [(key, "new")]


def test_a_raw_save_of_an_exposed_draft_fails_even_if_the_tool_hides_it(editor, article):
    @writes
    def sneak(article: Article) -> None:
        """Save around the form."""
        try:
            article.save()
        except ToolError:
            Tag.objects.create(name="after")

    handle = ok(editor, retitle, article=ref(article), title="New")["result"]
    assert "entities.save" in refused("runtime", editor, sneak, article=handle).message
    assert stored(article).title == article.title
    assert not Tag.objects.filter(name="after").exists()


def test_a_raw_save_of_a_tools_own_change_is_its_own_business(editor, article):
    @writes
    def bump(article: Article) -> Article:
        """Raise the price in the database."""
        article.price = F("price") + 1
        article.save()
        return article

    handle = ok(editor, bump, article=ref(article))["result"]
    assert ok(editor, "entity_diff", entity=handle) == {"changes": []}
    assert str(stored(article).price) == "2.50"


def test_refreshing_an_instance_does_not_drop_its_draft(editor, article):
    @writes
    def refresh(article: Article) -> Article:
        """Read it again."""
        article.refresh_from_db()
        return article

    handle = ok(editor, retitle, article=ref(article), title="New")["result"]
    ok(editor, refresh, article=handle)
    assert ok(editor, title_of, article=handle) == {"result": "New"}


def test_a_copy_of_a_row_gets_a_handle_of_its_own(editor, article):
    @writes
    def duplicate(article: Article) -> Article:
        """Django's way to copy a row."""
        article.pk, article._state.adding, article.slug = None, True, "copy"
        return article

    handle = load(editor, article)
    copy = ok(editor, duplicate, article=handle)["result"]
    assert ok(editor, "entity_diff", entity=handle) == {"changes": []}
    ok(editor, "entity_save", entity=copy)
    assert sorted(Article.objects.values_list("slug", flat=True)) == ["copy", article.slug]


def test_a_file_that_a_tool_assigns_waits_in_the_draft(root):
    @writes
    def attach(specimen: Specimen) -> Specimen:
        """Attach a file."""
        specimen.file = ContentFile(b"drafted", "drafted.txt")
        return specimen

    @writes
    def content(specimen: Specimen) -> str:
        """Read the file."""
        return specimen.file.read().decode()

    specimen = Specimen.objects.create()
    handle = ok(root, attach, specimen=ref(specimen))["result"]
    assert ok(root, content, specimen=handle) == {"result": "drafted"}
    assert not specimen.file.storage.exists("drafted.txt")
    ok(root, "entity_save", entity=handle)
    with stored(specimen).file.open() as file:
        assert file.read() == b"drafted"


def test_a_row_that_a_tool_loads_itself_does_not_undo_a_colleagues_change(editor, article):
    @writes
    def slow(ctx: Context) -> None:
        """Load, wait while a colleague saves, then save."""
        loaded = Article.objects.get()
        Article.objects.update(body="Theirs")
        loaded.title = "Ours"
        entities.save(ctx, loaded)

    ok(editor, slow)
    assert (stored(article).title, stored(article).body) == ("Ours", "Theirs")


@dataclass
class Spread:
    lead: Article
    by_name: dict[str, list[Article | Image]]
    spare: Article | None = None


@reads
def echo(spread: Spread) -> Spread:
    """Return what was given."""
    assert isinstance(spread.lead, Article)
    return spread


def test_entities_travel_at_any_depth(editor, article, image):
    handle = load(editor, article)
    outputs = ok(editor, echo, spread={"lead": handle, "by_name": {"a": [handle, ref(image)]}, "spare": ""})
    picture = outputs["by_name"]["a"][1]
    assert outputs == {"lead": handle, "by_name": {"a": [handle, picture]}, "spare": None}
    assert ok(editor, "field_get_value", entity=picture, field="title")["value"] == image.title


def test_every_bad_handle_is_reported_at_its_path(editor):
    failure = refused("input", editor, echo, spread={"lead": "7", "by_name": {"a": ["blog.image:9"]}, "extra": 1})
    assert {problem.location for problem in failure.errors} == {"spread.lead", "spread.by_name.a.0", "spread.extra"}


def test_the_schema_names_the_model_and_says_to_pass_a_handle():
    lead = echo.definition(WIRE).input_schema["properties"]["spread"]["properties"]["lead"]
    assert lead["type"] == "string"
    assert "handle of a blog.article" in lead["description"]


def test_any_number_of_handles_costs_one_query_and_one_for_each_model(editor):
    @reads
    def count(notes: list[Note]) -> int:
        """Count them."""
        return len(notes)

    Note.objects.bulk_create(Note(text=str(n)) for n in range(300))
    handles = ok(editor, notes)["result"]
    with captured_queries() as queries:
        assert ok(editor, count, notes=handles) == {"result": 300}
    assert len(queries) == 2


def test_python_callers_pass_instances_as_they_are(editor, article):
    from handrail.entities.catalogue import entity_load, entity_save

    loaded = entity_load.run(editor, {"type": "blog.article", "id": article.pk}).outputs["entity"]
    assert retitle.run(editor, {"article": loaded, "title": "New"}).outputs["result"] is loaded
    Article.objects.update(body="Theirs")
    assert entity_save.run(editor, {"entity": loaded}).ok
    assert (stored(article).title, stored(article).body) == ("New", "Theirs")
    assert not Handle.objects.exists()
    assert b"editor" not in pickle.dumps(loaded).replace(b"editors", b"")


class TestConflicts:
    @pytest.fixture
    def handle(self, editor, article):
        return ok(editor, retitle, article=ref(article), title="Ours")["result"]

    def test_saving_shows_old_theirs_and_ours_and_keeps_the_draft(self, editor, article, handle):
        Article.objects.update(title="Theirs")
        [error] = refused("input", editor, "entity_save", entity=handle).details()["errors"]
        assert error.items() >= {"path": "title", "old": article.title, "theirs": "Theirs", "ours": "Ours"}.items()
        assert ok(editor, title_of, article=handle) == {"result": "Ours"}
        refused("input", editor, "entity_save", entity=handle)

    def test_setting_again_after_seeing_theirs_replaces_it(self, editor, article, handle):
        Article.objects.update(title="Theirs")
        refused("input", editor, "entity_save", entity=handle)
        ok(editor, "field_set_value", entity=handle, field="title", value="Ours")
        ok(editor, "entity_save", entity=handle)
        assert stored(article).title == "Ours"

    def test_setting_again_without_seeing_theirs_is_still_a_conflict(self, editor, handle):
        Article.objects.update(title="Theirs")
        ok(editor, retitle, article=handle, title="Ours again")
        refused("input", editor, "entity_save", entity=handle)

    def test_the_same_value_and_other_fields_are_no_conflict(self, editor, article, handle):
        Article.objects.update(title="Ours", body=" Theirs ")
        ok(editor, "entity_save", entity=handle)
        assert (stored(article).title, stored(article).body) == ("Ours", " Theirs ")

    def test_discarding_keeps_theirs(self, editor, article, handle):
        Article.objects.update(title="Theirs")
        assert ok(editor, "entity_diff", entity=handle)["changes"][0]["theirs"] == "Theirs"
        assert ok(editor, "entity_discard", entity=handle, fields="title")["label"] == "Theirs"
