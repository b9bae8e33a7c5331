"""What an action or a hook does to exposed rows is recorded with its change, and undone where that is sound."""

import json

import pytest
from django.contrib import admin
from django.db import connection
from django.db.models import F, Subquery

from blog.models import Article, Author, Source, Tag
from handrail.models import Edit
from tests.entities.admins import fresh, new, save, staff
from tests.entities.history.tables import content
from tests.entities.history.test_history import history, seen_in_the_admin
from tests.entities.history.test_undoing_deletes import undo, why_not
from tests.queries import captured_queries
from tests.wire import exposed, ok, ref
from tests.zoo.models import Note, Specimen


def without_stamps():
    Article.objects.update(updated_at="2027-01-01T00:00Z")
    return content()


def sql(text, *params):
    with connection.cursor() as cursor:
        cursor.execute(text, params)


@pytest.fixture
def act(monkeypatch):
    """Run a function of a queryset as an action on rows."""

    def act(user, function, *rows):
        def own(model_admin, request, queryset):
            function(queryset)

        monkeypatch.setattr(admin.site.get_model_admin(type(rows[0])), "actions", [own])
        return ok(user, "entity_action", action="own", entities=[ref(row) for row in rows])

    return act


@pytest.fixture
def hook(monkeypatch):
    """Run a function of the author whenever the admin has saved one."""

    def hook(function):
        def save_model(request, obj, form, change):
            obj.save()
            function(obj)

        monkeypatch.setattr(admin.site.get_model_admin(Author), "save_model", save_model)

    return hook


class TestActions:
    def test_an_update_is_shown_and_undone(self, editor, article, editors_article):
        before = without_stamps()
        receipt = ok(editor, "entity_action", action="publish", entities=[ref(article), ref(editors_article)])
        [change] = history(editor, article)
        assert (change["action"], change["can_undo"], receipt["can_undo"]) == ("Publish selected articles", True, True)
        assert change["fields"][0] == {"field": "status", "old": "draft", "new": "published"}
        assert undo(editor, receipt)["count"] == 2
        assert without_stamps() == before

    @pytest.mark.parametrize(
        "function",
        [
            lambda rows: [setattr(row, "title", "WHERE %s") or row.save() for row in rows],
            lambda rows: rows.filter(author__name__contains="o").update(price=F("price") + 1, title="a, b = %s"),
            lambda rows: rows.update(title=Subquery(Tag.objects.filter(name="coast").values("name")[:1])),
            lambda rows: Article.objects.bulk_update([Article(pk=row.pk, body="Bulk") for row in rows], ["body"]),
            lambda rows: sql("update blog_article set title = 'It''s (100%%' where title <> %s;", ""),
            lambda rows: Author.objects.update(bio="Another type"),
            lambda rows: rows.get().tags.set(Tag.objects.exclude(name="coast")),
            lambda rows: Tag.objects.get(name="science").articles.add(*rows),
            lambda rows: rows.update(author=Author.objects.create(name="New")),
            lambda rows: rows.delete(),
            lambda rows: Article.objects.all().delete(),
            lambda rows: (
                old := rows.get().author_id,
                rows.update(author=Author.objects.exclude(pk=old).get()),
                Author.objects.filter(pk=old).delete(),
            ),
        ],
    )
    def test_each_way_to_write_is_undone(self, root, article, editors_article, act, function):
        before = without_stamps()
        receipt = act(root, function, article)
        assert receipt["can_undo"], receipt["why_not"]
        assert without_stamps() != before
        undo(root, receipt)
        # A member that joins again has a new link.
        links = "blog.Article_tags"
        assert without_stamps() | {links: ""} == before | {links: ""}
        assert [tag.name for tag in fresh(article).tags.all()] == ["coast"]

    @pytest.mark.parametrize(
        ("function", "reason"),
        [
            (lambda rows: None, "changed no row"),
            (lambda rows: (rows.update(title="X"), Note.objects.create(text="Paid")), "not open to the tools"),
            (lambda rows: (rows.update(title="X"), Source.objects.update(title="X")), "not open to the tools"),
            (lambda rows: (rows.update(title="X"), Source.objects.all().delete()), "not open to the tools"),
            (lambda rows: Author.objects.bulk_create([Author(name="Bulk")]), "without save()"),
            (lambda rows: sql("/* note */ UPDATE blog_article SET title = 'X'"), "cannot record"),
            (lambda rows: Tag.objects.update(name=F("id")), "may not change"),
        ],
    )
    def test_otherwise_the_receipt_and_the_history_say_why(self, root, article, act, function, reason):
        receipt = act(root, function, article)
        assert (receipt["can_undo"], reason in receipt["why_not"]) == (False, True), receipt
        assert history(root, article)[0]["why_not"] == receipt["why_not"]
        why_not(root, receipt, "access" if "may not" in reason else "input")

    def test_a_later_edit_is_not_overwritten(self, editor, article):
        receipt = ok(editor, "entity_action", action="publish", entities=[ref(article)])
        Article.objects.update(status="review")
        assert "later edit" in why_not(editor, receipt)

    def test_hidden_rows_and_fields_stay_hidden(self, contributor, editor, article, editors_article, act):
        receipt = act(contributor, lambda rows: Article.objects.update(notes="MARK", body="New"), article)
        assert not receipt["can_undo"]
        assert "MARK" not in "".join(Edit.objects.values_list("data", flat=True))
        assert [shown.label for shown in seen_in_the_admin(contributor, receipt["change"])] == [article.title]
        assert editors_article.title not in json.dumps(receipt)
        assert len(history(editor, editors_article)) == 1


class TestHooks:
    def test_a_change_to_another_row_is_in_its_history_and_is_undone(self, editor, article, hook):
        hook(lambda author: author.bio and Article.objects.update(hero_alt="By hook"))
        receipt = save(editor, editor.author, bio="New")
        [change] = history(editor, article)
        assert (change["change"], change["fields"][0]["new"], receipt["can_undo"]) == (
            receipt["change"],
            "By hook",
            True,
        )
        assert undo(editor, receipt)["count"] == 2
        assert fresh(article).hero_alt == ""

    def test_what_the_hook_writes_again_is_left_to_it(self, root, hook):
        row = Specimen.objects.create(integer=0)
        hook(lambda author: Specimen.objects.update(integer=F("integer") + 1))
        receipt = save(root, Author.objects.create(name="Ann"), bio="New")
        undo(root, receipt)
        assert undo(root, receipt)["count"] == 0
        assert fresh(row).integer == 2

    def test_a_count_that_the_delete_lowers_is_not_lowered_twice(self, root, hook, monkeypatch):
        def delete_model(request, obj):
            obj.delete()
            Specimen.objects.update(integer=F("integer") - 1)

        row = Specimen.objects.create(integer=0)
        hook(lambda author: Specimen.objects.update(integer=F("integer") + 1))
        monkeypatch.setattr(admin.site.get_model_admin(Author), "delete_model", delete_model)
        first, _ = (save(root, new(root, Author, name=name)) for name in ("Ann", "Bob"))
        undo(root, first)
        assert fresh(row).integer == 1

    def test_a_deleted_row_comes_back(self, editor, article, hook):
        before = content()
        hook(lambda author: author.bio and Article.objects.all().delete())
        receipt = save(editor, fresh(article.author), bio="New")
        assert (receipt["can_undo"], Article.objects.count()) == (True, 0)
        undo(editor, receipt)
        assert content() == before

    def test_an_added_row_goes_again(self, root, hook):
        hook(lambda author: author.bio and Specimen.objects.create(char="By hook"))
        with exposed(Specimen, write=True, delete=True):
            undo(root, save(root, Author.objects.create(name="Ann"), bio="New"))
        assert not Specimen.objects.exists()

    def test_a_row_that_the_user_may_not_change_stops_the_undo(self, article, hook):
        hook(lambda author: author.bio and Article.objects.update(hero_alt="By hook"))
        user = staff("change_author")
        receipt = save(user, article.author, bio="New")
        assert (receipt["can_undo"], "also wrote to other rows" in receipt["why_not"]) == (False, True)
        assert "blog.article" not in receipt["why_not"] + why_not(user, receipt)

    def test_what_cannot_be_recorded_is_said(self, root, hook):
        hook(lambda author: Specimen.objects.bulk_create([Specimen()]))
        assert "without save()" in save(root, Author.objects.create(name="Ann"), bio="New")["why_not"]

    def test_a_table_that_is_not_exposed_is_the_sites_own_affair(self, root, hook):
        hook(lambda author: (Note.objects.all().delete(), Note.objects.create(), Note.objects.update(count=1)))
        assert save(root, Author.objects.create(name="Ann"), bio="New")["can_undo"]
        assert Edit.objects.count() == 1


@pytest.mark.parametrize("kind", ["column", "members", "inline", "new"])
def test_a_save_without_hooks_reads_nothing_for_them(editor, article, tags, kind):
    values = {
        "members": {"tags": [ref(tags[1])]},
        "inline": {"sources": {"remove": [article.sources.get().pk], "add": [{"title": "S", "url": "https://a.org/"}]}},
        "new": {"body": "B", "slug": "b", "author": ref(editor.author), "tags": [ref(tags[1])]},
    }.get(kind, {})
    entity = new(editor, Article) if kind == "new" else article
    with captured_queries() as queries:
        save(editor, entity, title="New", **values)
    # The ORM names the table before each column, and a journal does not.
    selected = [query["sql"].partition(" FROM ")[0] for query in queries if query["sql"].startswith("SELECT")]
    assert [columns for columns in selected if "," in columns and "." not in columns] == []
