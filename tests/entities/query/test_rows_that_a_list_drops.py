"""A row that the list's view drops from its page has no say in a total, a search, a relation, an export or a key."""

import pytest
from django.contrib import admin
from django.contrib.admin.views.main import ChangeList
from django.http import HttpResponseForbidden

from blog.models import Article, Author
from tests.entities.admins import fresh
from tests.entities.policies.test_rules_in_list_pages import articles, drop, in_the_response  # noqa: F401
from tests.exports import browser_of, content, csv_rows, fetch
from tests.wire import ok, refused, run

ARTICLE, AUTHOR = "blog.article", "blog.author"


@pytest.fixture(autouse=True)
def _dropping(administer, articles):  # noqa: F811
    administer(Article, fields=("title", "price", "author"), search_fields=("title",), **in_the_response(drop))
    administer(Author, fields=("name",))


def test_it_is_in_no_total(root):
    assert ok(root, "entity_aggregate", type=ARTICLE, totals={"sum": {"sum": "price"}})["groups"] == [{"sum": "4.00"}]
    totals = {"sum": {"sum": "articles__price"}, "n": {"count": "articles"}}
    assert ok(root, "entity_aggregate", type=AUTHOR, totals=totals)["groups"] == [{"sum": "4.00", "n": 2}]


def test_no_relation_leads_to_it(root):
    assert ok(root, "entity_list", type=AUTHOR, filters={"articles__title": "embargoed"})["items"] == []
    [item] = ok(root, "entity_list", type=AUTHOR, filters={"name": "Ann"}, fields=["articles__title"])["items"]
    assert item["values"] == {"articles__title": ["one", "three"]}
    assert ok(root, "entity_load", entity=item["ref"], include=["articles"])["included"]["articles"]["count"] == 2


def test_it_is_not_found_or_exported(root, settings):
    settings.HANDRAIL = {"SITE_URL": "http://testserver"}
    assert ok(root, "entity_search", query="embargoed")["items"] == []
    export = ok(root, "entity_export", type=ARTICLE)
    assert export["count"] == len(csv_rows(content(fetch(browser_of(root), export["url"])))) == 2


def test_no_import_key_matches_it(root, articles):  # noqa: F811
    rows = [{"title": "embargoed", "price": 9}]
    assert (
        "No row that you may see"
        in refused("input", root, "entity_import", type=ARTICLE, rows=rows, key=["title"]).message
    )
    assert fresh(articles[1]).price == 2


def test_a_list_that_refuses_the_user_cannot_be_read_through_a_relation(administer, root):
    administer(Article, fields=("price", "author"), changelist_view=lambda *args, **kwargs: HttpResponseForbidden())
    refused("access", root, "entity_list", type=ARTICLE)
    refused("input", root, "entity_aggregate", type=AUTHOR, totals={"sum": {"sum": "articles__price"}})
    refused("input", root, "entity_list", type=AUTHOR, fields=["articles__price"])


class CheapOnly(ChangeList):
    def get_queryset(self, *args, **kwargs):
        return super().get_queryset(*args, **kwargs).filter(price__lt=3)


class CheapFirst(admin.SimpleListFilter):
    title = parameter_name = "prices"

    def lookups(self, request, model_admin):
        return [("all", "All")]

    def queryset(self, request, queryset):
        return queryset if self.value() else queryset.filter(price__lt=3)


@pytest.mark.parametrize(
    ("rule", "total"),
    [({"get_changelist": lambda *args, **kwargs: CheapOnly}, "3.00"), ({"list_filter": [CheapFirst]}, "6.00")],
)
def test_a_relation_and_a_key_keep_to_a_filter_that_the_user_cannot_lift(administer, root, rule, total):
    administer(Article, fields=("title", "price", "author"), **rule)
    assert ok(root, "entity_aggregate", type=AUTHOR, totals={"sum": {"sum": "articles__price"}})["groups"] == [
        {"sum": total}
    ]
    imported = run(root, "entity_import", type=ARTICLE, rows=[{"title": "three", "price": 9}], key=["title"])
    assert imported.ok == (total == "6.00")
