"""Reads follow the site's router to a replica, and a user still sees their own last save."""

from itertools import cycle

import pytest
from django.apps import apps
from django.contrib import admin
from django.core.files.base import ContentFile
from django.core.files.storage import default_storage

from blog.models import Article, Author, Image, Source, Tag
from handrail import ANY_USER, Context, tool
from handrail.models import Note
from tests.entities.admins import fresh, inline, new, save
from tests.wire import exposed, ok, ref

pytestmark = pytest.mark.django_db(transaction=True, databases=["default", "other"])
ARTICLE = "blog.article"


class Router:
    def __init__(self, *on_primary):
        self.on_primary = on_primary

    def db_for_read(self, model, **hints):
        return "default" if model._meta.app_label in ("auth", "contenttypes") or model in self.on_primary else "other"

    def db_for_write(self, model, **hints):
        return "default"

    def allow_relation(self, *rows, **hints):
        return True


def replicate():
    """Copy the primary, and mark the copy's titles so that a test can tell where it has read."""
    names = "auth.user blog.author blog.tag blog.article blog.article_tags blog.source handrail.note"
    models = [apps.get_model(name) for name in names.split()]
    for model in reversed(models):
        model._base_manager.using("other")._raw_delete("other")
    for model in models:
        model._base_manager.using("other").bulk_create(model._base_manager.using("default"))
    Article.objects.using("other").update(title="Copy")


@pytest.fixture
def replica(settings, editor, article):
    replicate()
    settings.DATABASE_ROUTERS = [Router()]


def titles(user):
    """Return the title as each kind of read gives it."""
    query = {"type": ARTICLE, "filters": {"tags__name": "coast", "author__articles__price__gt": 1}}
    [item] = ok(user, "entity_list", **query, fields=["title", "author__name", "tags"], order=["author__name"])["items"]
    [group] = ok(user, "entity_aggregate", **query, group_by=["title"], totals={"n": "count"})["groups"]
    loaded = ok(user, "entity_load", entity=item["ref"], include=["author"])
    return {item["values"]["title"], group["title"], loaded["values"]["title"]}


def test_reads_go_to_the_replica(replica, editor):
    assert titles(editor) == {"Copy"}


def test_the_file_that_is_read_is_the_one_that_the_replica_names(replica, editor):
    for alias in ("default", "other"):
        Image.objects.using(alias).create(pk=1, title="Notes", file=default_storage.save("a.txt", ContentFile(alias)))
    assert ok(editor, "file_read", entity="blog.image:1", field="file")["text"] == "other"


def test_a_user_stays_on_the_primary_until_the_replica_has_their_save(replica, editor, contributor, article):
    for title in ("First", "Second"):
        save(editor, article, title=title)
        assert (titles(editor), titles(contributor)) == ({title}, {"Copy"})
        replicate()
        assert titles(editor) == {"Copy"}


def test_a_write_of_the_sites_own_tool_counts_too(replica, editor):
    @tool(permission=ANY_USER, operation="write")
    def rename_every_article(ctx: Context) -> int:
        """Rename them."""
        return Article.objects.update(title="Renamed")

    ok(editor, rename_every_article)
    assert titles(editor) == {"Renamed"}


def test_a_row_that_was_loaded_from_the_replica_is_saved_to_the_primary(replica, editor, article):
    handle = ok(editor, "entity_load", entity=ref(article))["entity"]
    assert save(editor, handle, price="9.00")["can_undo"]
    assert (str(fresh(article).price), fresh(article).title) == ("9.00", article.title)
    assert ok(editor, "entity_history", entity=handle)["changes"]


def test_a_router_that_keeps_one_exposed_model_on_the_primary_keeps_every_read_there(
    replica, editor, article, settings
):
    settings.DATABASE_ROUTERS = [Router(Tag)]
    assert titles(editor) == {article.title}


def test_a_site_without_a_replica_stores_no_mark(editor, article):
    save(editor, article, title="New")
    assert not Note.objects.exists()


def calling_through(*names):
    def method_for(name):
        def method(self, *args, **kwargs):
            return getattr(admin.ModelAdmin, name)(self, *args, **kwargs)

        return method

    return {name: method_for(name) for name in names}


admins = pytest.mark.parametrize(
    "overridden", [(), ("change_view", "get_queryset"), ("render_change_form",), ("get_object",), ("save_model",)]
)


@admins
def test_a_row_that_the_replica_lacks_can_be_loaded_changed_and_deleted(replica, root, administer, overridden):
    site = administer(Author, **calling_through(*overridden))
    added = save(root, new(root, Author, name="Zed"))["ref"]
    assert ok(root, "entity_load", entity=added)["values"]["name"] == "Zed"
    save(root, added, name="Zoe")
    with exposed(Author, site=site, delete=True):
        ok(root, "entity_delete", entity=added)
    assert not Author.objects.using("default").filter(name__startswith="Z").exists()


@admins
def test_no_save_brings_back_what_the_replica_still_has(replica, root, article, administer, overridden):
    fields, sources = ["price", "notes", "tags"], inline(Source, fields=["title", "url"])
    Source.objects.using("default").all()._raw_delete("default")
    tag = Tag.objects.create(name="ferries")
    replicate()
    administer(Article, fields=fields, inlines=[sources], **calling_through(*overridden))

    save(root, article, price=3, tags=[tag.pk], sources={"add": [{"title": "Atlas", "url": "https://example.org/"}]})
    source = str(Source.objects.using("default").get().pk)
    save(root, article, notes="Checked", sources={"change": {source: {"title": "Map"}}})

    assert (fresh(article).title, list(article.tags.using("default"))) == (article.title, [tag])
    assert ok(root, "entity_load", entity=ref(article))["values"] == {
        "price": "3.00",
        "notes": "Checked",
        "tags": [{"ref": ref(tag), "label": "ferries"}],
        "sources": [{"id": source, "title": "Map", "url": "https://example.org/"}],
    }


def test_a_column_of_the_list_is_saved_on_the_primarys_row(replica, root, article, administer):
    administer(Article, fields=["notes"], list_display=["title", "price"], list_editable=["price"])
    save(root, article, price=3)
    assert (fresh(article).title, fresh(article).price) == (article.title, 3)


def test_an_action_is_given_the_primarys_rows(replica, root, article, administer):
    def mark(model_admin, request, rows):
        for row in rows:
            row.notes = "Marked"
            row.save()

    administer(Article, actions=[mark])
    ok(root, "entity_action", type=ARTICLE, action="mark", entities=[ref(article)])
    assert (fresh(article).title, fresh(article).notes) == (article.title, "Marked")


@pytest.mark.parametrize(("tags_from", "title"), [(["archive"], None), (["archive", "other"], "Copy")])
def test_a_replica_serves_only_if_the_router_reads_every_exposed_model_there(
    replica, editor, article, settings, tags_from, title
):
    aliases = cycle(tags_from)

    class Choosing(Router):
        def db_for_read(self, model, **hints):
            return next(aliases) if model is Tag else super().db_for_read(model)

    settings.DATABASE_ROUTERS = [Choosing()]
    [item] = ok(editor, "entity_list", type=ARTICLE, fields=["title"])["items"]
    assert item["values"]["title"] == (title or article.title)
