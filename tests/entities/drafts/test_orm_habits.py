"""What Django developers are used to doing with an instance, done with one that came by handle."""

import pickle
import uuid
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal

import pytest
from django.db import models
from django.db.models import F
from django.test.utils import isolate_apps
from django.utils.functional import SimpleLazyObject

from blog.models import Article, Image, Tag
from handrail import ANY_USER, Context, ToolError, entities, tool
from tests.entities.drafts.test_drafts import keep, load, notes, retitle, reword, stored, title_of
from tests.wire import ok, ref, refused, run
from tests.zoo.models import Note, Specimen


def doing(model, action):
    """A write tool that does this to its entity, and returns what that gives, or else the entity."""

    def act(ctx: Context, entity: model) -> model:
        """Act on an entity."""
        return action(ctx, entity) or entity

    return tool(permission=ANY_USER, operation="write")(act)


def pending(user, handle):
    return [change["field"] for change in ok(user, "entity_diff", entity=handle)["changes"]]


def tag_names(article):
    return [tag.name for tag in article.tags.all()]


@pytest.fixture
def reworded(editor):
    """The handle of a note whose text is "a" in the database, and "ours" in the draft."""
    Note.objects.create(text="a")
    [handle] = ok(editor, notes)["result"]
    return ok(editor, reword, note=handle, text="ours")["result"]


@pytest.mark.parametrize("fields", [None, ["title"], ["price"]])
def test_refreshing_keeps_the_draft(editor, article, fields):
    handle = ok(editor, retitle, article=ref(article), title="New")["result"]
    ok(editor, doing(Article, lambda ctx, article: article.refresh_from_db(fields=fields)), entity=handle)
    assert ok(editor, title_of, article=handle) == {"result": "New"}


@pytest.mark.parametrize("fields", [None, ["text"]])
def test_refreshing_and_then_saving_writes_the_draft(editor, reworded, fields):
    def act(ctx, note):
        note.refresh_from_db(fields=fields)
        note.count = F("count") + 1
        note.save()

    ok(editor, doing(Note, act), entity=reworded)
    assert Note.objects.values_list("text", "count").get() == ("ours", 1)


@pytest.mark.parametrize("fields", [None, ["price"]])
def test_an_expression_that_is_saved_and_refreshed_leaves_no_draft(editor, article, fields):
    def act(ctx, article):
        article.price = F("price") + 1
        article.save(update_fields=["price"])
        article.refresh_from_db(fields=fields)

    assert pending(editor, ok(editor, doing(Article, act), entity=ref(article))["result"]) == []
    assert stored(article).price == Decimal("2.50")


@pytest.mark.parametrize("fields", [None, ["price"]])
def test_a_tools_own_update_is_neither_a_draft_nor_a_conflict(editor, article, fields):
    def update(ctx, article):
        Article.objects.update(price=F("price") + 1)
        article.refresh_from_db(fields=fields)

    def double(ctx, article):
        update(ctx, article)
        article.price *= 2
        entities.save(ctx, article)

    assert "unsaved" not in run(editor, doing(Article, update), entity=ref(article)).hints[0]
    ok(editor, doing(Article, double), entity=ref(article))
    assert stored(article).price == 7


def test_a_row_that_a_tool_loads_and_saves_itself_has_no_draft(editor, article):
    def act(ctx, unused):
        own = Article.objects.get()
        own.price = F("price") + 1
        own.save()
        Article.objects.update(body="Set by a receiver")
        return own

    assert pending(editor, ok(editor, doing(Article, act), entity=ref(article))["result"]) == []


def test_a_tool_that_sets_and_saves_settles_a_conflict_that_was_shown(editor, reworded):
    def act(ctx, note):
        note.text = "agreed"
        note.save()

    Note.objects.update(text="theirs")
    refused("input", editor, doing(Note, act), entity=reworded)
    ok(editor, doing(Note, act), entity=reworded)
    assert Note.objects.get().text == "agreed"


def test_saving_some_fields_keeps_the_rest_of_the_draft(editor, reworded):
    def act(ctx, note):
        note.count += 1
        note.save(update_fields=["count"])

    assert "changes to text" in run(editor, doing(Note, act), entity=reworded).hints[0]
    assert Note.objects.values_list("text", "count").get() == ("a", 1)


def test_a_tool_may_save_its_own_changes_twice(editor, article, tags):
    def act(ctx, article):
        entities.set_value(ctx, article, "tags", {"add": [tags[1]]})
        article.save()
        article.title = "Twice"
        article.save()
        article.tags.add(tags[2])

    ok(editor, doing(Article, act), entity=ref(article))
    assert (stored(article).title, tag_names(article)) == ("Twice", ["coast", "science", "transport"])


@pytest.mark.parametrize("method", ["add", "remove", "set", "clear"])
def test_a_many_to_many_manager_cannot_write_past_the_draft(editor, article, tags, method):
    def act(ctx, article):
        with suppress(ToolError):
            getattr(article.tags, method)(*{"set": [tags[1:]], "clear": []}.get(method, tags[:2]))

    failure = refused("runtime", editor, doing(Article, act), entity=load(editor, article))
    assert 'entities.set_value(ctx, instance, "tags"' in failure.message
    assert tag_names(article) == ["coast"]


@pytest.mark.parametrize("fields", [None, ["tags"], ["title"]])
def test_drafted_members_show_on_the_instance_and_outlast_a_refresh(editor, article, tags, fields):
    def act(ctx, article):
        entities.set_value(ctx, article, "tags", {"add": [tags[1]], "remove": [tags[0]]})
        assert tag_names(article) == ["science"]
        article.refresh_from_db(fields=fields)
        entities.save(ctx, article)

    ok(editor, doing(Article, act), entity=ref(article))
    assert tag_names(article) == ["science"]


def test_setting_a_drafted_field_back_is_no_refresh_though_the_row_is_loaded_again(root):
    def act(ctx, specimen):
        assert list(Specimen.objects.all())
        specimen.boolean = False

    handle = ok(root, "field_set_value", entity=ref(Specimen.objects.create(char="one")), field="boolean", value=True)
    assert pending(root, ok(root, doing(Specimen, act), entity=handle["entity"])["result"]) == []


def test_a_saved_copy_can_be_given_the_drafted_members(editor, article, tags):
    def act(ctx, article):
        members = list(article.tags.all())
        article.pk, article.slug = None, "copy"
        article.save()
        article.tags.set(members)

    handle = load(editor, article)
    ok(editor, "field_set_value", entity=handle, field="tags", value={"add": [ref(tags[1])]})
    assert ok(editor, doing(Article, act), entity=handle)["result"] != handle
    assert (tag_names(Article.objects.get(slug="copy")), pending(editor, handle)) == (["coast", "science"], ["tags"])


@pytest.mark.parametrize(
    "between",
    [entities.save, lambda ctx, entity: ctx.call("entity_diff", {"entity": entity})],
    ids=["save", "inner call"],
)
class TestObjectsThatAToolHolds:
    def test_a_json_value_is_still_the_instances(self, root, between):
        def act(ctx, specimen):
            data = specimen.json
            data["a"] = 1
            between(ctx, specimen)
            data["b"] = 2
            entities.save(ctx, specimen)

        specimen = Specimen.objects.create(json={"z": 0})
        ok(root, doing(Specimen, act), entity=ref(specimen))
        assert stored(specimen).json == {"z": 0, "a": 1, "b": 2}

    def test_a_related_row_keeps_its_changes(self, editor, article, between):
        def act(ctx, article):
            article.title, article.author.bio = "New", "Writes of ferries."
            between(ctx, article)
            article.author.save()

        ok(editor, doing(Article, act), entity=ref(article))
        assert stored(article).author.bio == "Writes of ferries."


def test_a_relation_that_is_set_again_forgets_the_earlier_row(editor, article, image):
    def act(ctx, article):
        article.hero = image
        entities.set_value(ctx, article, "hero", None)

    assert pending(editor, ok(editor, doing(Article, act), entity=ref(article))["result"]) == []


def test_a_pickled_instance_holds_nothing_of_handrail(editor, article):
    def act(ctx, article):
        assert b"handrail." not in pickle.dumps(article)

    ok(editor, doing(Article, act), entity=ref(article))


def test_running_another_tool_directly_does_not_open_a_way_around_the_form(editor, article):
    def act(ctx, article):
        assert title_of.run(ctx.user, {"article": article}).outputs == {"result": "New"}
        article.save()

    handle = ok(editor, retitle, article=ref(article), title="New")["result"]
    assert "entities.save" in refused("runtime", editor, doing(Article, act), entity=handle).message


def test_a_new_entity_that_is_saved_through_run_is_saved_once(editor):
    def act(ctx, note):
        assert keep.run(ctx.user, {"note": note}).ok

    @tool(permission=ANY_USER, operation="write")
    def begin() -> Note:
        """A new note."""
        return Note(text="new")

    handle = ok(editor, begin)["result"]
    result = run(editor, doing(Note, act), entity=handle)
    assert (result.outputs["result"], Note.objects.count()) == (handle, 1)
    assert "unsaved" not in run(editor, doing(Note, lambda ctx, note: None), entity=handle).hints[0]


def test_a_changed_primary_key_is_refused_rather_than_dropped(editor, reworded):
    act = doing(Note, lambda ctx, note: setattr(note, "pk", uuid.uuid4()))
    assert "primary key" in refused("runtime", editor, act, entity=reworded).message


def test_a_lazy_instance_can_be_saved(editor, article):
    def act(ctx, unused):
        lazy = SimpleLazyObject(Article.objects.get)
        lazy.title = "Lazy"
        entities.save(ctx, lazy)

    ok(editor, doing(Article, act), entity=ref(article))
    assert stored(article).title == "Lazy"


@isolate_apps("tests.zoo")
def test_a_new_entity_may_set_a_field_that_has_a_database_default(editor):
    class Ticket(models.Model):
        seats = models.IntegerField(db_default=1)

        class Meta:
            app_label = "zoo"

        def __str__(self):
            return "A ticket"

    @tool(permission=ANY_USER, operation="write")
    def book() -> Ticket:
        """Draft a ticket."""
        return Ticket(seats=3)

    assert "changes to seats" in run(editor, book).hints[0]


def test_a_draft_cannot_unlock_an_object_permission(editor, article, editors_article):
    def owns(ctx, inputs):
        return inputs["article"].author.user == ctx.user

    @tool(permission=ANY_USER, operation="trigger", object_permission=owns)
    def announce(article: Article) -> str:
        """Announce one's own article."""
        return article.title

    theirs, own = load(editor, article), load(editor, editors_article)
    ok(editor, "field_set_value", entity=theirs, field="author", value=ref(editor.author))
    refused("access", editor, announce, article=theirs)
    ok(editor, retitle, article=own, title="Drafted")
    assert ok(editor, announce, article=own) == {"result": "Drafted"}
    assert (pending(editor, theirs), pending(editor, own)) == (["author"], ["title"])


def test_a_mappings_key_stays_text_in_a_hint(editor, article):
    @tool(permission=ANY_USER, operation="read")
    def by_body() -> dict[str, Article]:
        """Articles by their text."""
        return {article.body: article}

    assert "\n" not in run(editor, by_body).hints[0]


@dataclass
class Pictured:
    subject: Image


@dataclass
class Tagged:
    subject: Tag


def test_entities_tell_the_members_of_a_union_apart(editor, image, tags):
    @tool(permission=ANY_USER, operation="read")
    def kinds(one: Pictured | Tagged, several: list[Image] | list[Tag]) -> list[str]:
        """Name what was given."""
        return [type(given).__name__ for given in (one, *several)]

    assert ok(editor, kinds, one={"subject": ref(tags[0])}, several=[ref(tags[0])])["result"] == ["Tagged", "Tag"]
    assert ok(editor, kinds, one={"subject": ref(image)}, several=[ref(image)])["result"] == ["Pictured", "Image"]
    assert kinds.run(editor, {"one": Tagged(tags[0]), "several": [image]}).outputs["result"] == ["Tagged", "Image"]
