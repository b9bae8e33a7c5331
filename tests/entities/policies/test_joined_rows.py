"""A label from a related row that came with its owner is the one that a query of its own would give."""

from contextlib import ExitStack
from unittest import mock

import pytest
from django.contrib import admin
from django.db import connection
from django.db.models import Manager, Prefetch, Value
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from blog.models import Article, Author
from handrail.entities.display import values
from handrail.entities.policies import joined_rows, related, row_access
from tests.queries import captured_queries
from tests.wire import exposed, ok, ref

SHORTCUTS = [(row_access, "joined"), (values, "loaded_with"), (related, "_is_unguarded")]
ARTICLES = [
    Article.objects.all,
    lambda: Article.objects.select_related("author"),
    lambda: Article.objects.select_related("author__user", "hero"),
    lambda: Article.objects.select_related("author").defer("author__name"),
    lambda: Article.objects.prefetch_related(Prefetch("author", Author.objects.filter(name="Ann").only("pk"))),
    lambda: Article.objects.extra(where=["id > 0"]),  # A join would make the column ambiguous.
    lambda: Article.objects.extra(select={"key": "id"}),
]
AUTHOR_OPTIONS = [
    {},
    {"get_queryset": lambda self, request: Author.objects.filter(name="Ann")},
    {"get_queryset": lambda self, request: Author.objects.annotate(mark=Value(1))},
    {"has_view_or_change_permission": lambda self, request, obj=None: obj is None or obj.name == "Ann"},
]


@pytest.fixture
def articles(db):
    names = ("Ann", "Bob")
    return [Article.objects.create(title=n, slug=n, body="Text", author=Author.objects.create(name=n)) for n in names]


@settings(max_examples=50, suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow])
@given(st.sampled_from(ARTICLES), st.sampled_from(AUTHOR_OPTIONS), st.sampled_from([None, ["bio"]]), st.booleans())
def test_joined_rows_change_nothing_that_is_read(administer, root, articles, rows, options, author_fields, is_apart):
    def reads():
        loads = [ok(root, "entity_load", entity=ref(article)) | {"entity": None} for article in articles]
        return [*loads, ok(root, "entity_list", type="blog.article")]

    site = administer(Article, get_queryset=lambda self, request: rows())
    site.register(Author, type("AuthorAdmin", (admin.ModelAdmin,), options))
    if is_apart:
        (site := admin.AdminSite("authors")).register(Author)
    with exposed(Author, site=site, fields=author_fields):
        with ExitStack() as stack:
            for module, name in SHORTCUTS:
                stack.enter_context(mock.patch.object(module, name, return_value=None))
            apart = reads()
        assert reads() == apart


def selects(user, tool, **arguments):
    ok(user, tool, **arguments)
    with captured_queries() as queries:
        outputs = ok(user, tool, **arguments)
    return outputs, sum(query["sql"].startswith("SELECT") and "blog_" in query["sql"] for query in queries)


def test_a_load_reads_the_row_and_a_required_relation_in_one_query(administer, root, articles):
    administer(Article, fields=["title", "author"])
    loaded, count = selects(root, "entity_load", entity=ref(articles[1]))
    assert (loaded["values"]["author"]["label"], count) == ("Bob", 1)


def test_a_list_takes_the_labels_from_the_admins_own_join(administer, root, articles):
    administer(Article, fields=["author"], get_queryset=lambda self, request: Article.objects.select_related("author"))
    listed, count = selects(root, "entity_list", type="blog.article")
    assert ([item["values"]["author"]["label"] for item in listed["items"]], count) == (["Ann", "Bob"], 1)


def test_a_row_whose_foreign_key_leads_nowhere_still_loads(administer, root, articles):
    administer(Article, fields=["title", "author"])
    row = Article.objects.filter(pk=articles[0].pk)
    with connection.constraint_checks_disabled():
        row.update(author=articles[1].author_id + 1)
        loaded = ok(root, "entity_load", entity=ref(articles[0]))
        row.update(author=articles[0].author_id)
    assert loaded["values"] == {"title": "Ann", "author": {"ref": None, "label": "(hidden from you)"}}


def test_no_join_brings_a_row_that_the_base_manager_hides(administer, root, articles, monkeypatch, request):
    class Living(Manager):
        def get_queryset(self):
            return super().get_queryset().exclude(name="Bob")

    monkeypatch.setattr(Author._meta, "base_manager", manager := Living())
    manager.model = Author
    joined_rows._required_relations.cache_clear()
    request.addfinalizer(joined_rows._required_relations.cache_clear)
    administer(Article, fields=["byline"], readonly_fields=["byline"], byline=lambda self, row: row.author.name)
    assert [ok(root, "entity_load", entity=ref(row))["values"]["byline"] for row in articles] == ["Ann", None]
