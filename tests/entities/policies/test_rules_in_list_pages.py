"""Rows that the site's code drops or masks on a list's page, after the query, are so for the tools too."""

import pytest
from django.contrib import admin
from django.contrib.admin.views.main import ChangeList
from django.db.models import Sum

from blog.models import Article, Author
from tests.entities.admins import fresh
from tests.queries import captured_queries
from tests.wire import ok, refused

ARTICLE = "blog.article"


@pytest.fixture
def articles(db):
    author = Author.objects.create(name="Ann")
    return [
        Article.objects.create(title=title, slug=title, body="Text", author=author, price=price, notes=f"Code {price}")
        for title, price in [("one", 1), ("embargoed", 2), ("three", 3)]
    ]


def in_get_results(rule):
    class Results(ChangeList):
        def get_results(self, request):
            super().get_results(request)
            rule(self)

    return {"get_changelist": lambda self, request, **kwargs: Results}


def in_the_response(rule):
    def changelist_view(self, request, extra_context=None):
        response = admin.ModelAdmin.changelist_view(self, request, extra_context)
        rule(response.context_data["cl"])
        return response

    return {"changelist_view": changelist_view}


def drop(page):
    page.result_list = [row for row in page.result_list if row.title != "embargoed"]


def drop_by_query(page):
    if page.result_count:
        page.result_list = page.result_list.exclude(title="embargoed")


def drop_after_a_summary(page):
    page.mean = round(page.queryset.aggregate(total=Sum("price"))["total"])
    drop(page)


def mask(page):
    for row in page.result_list:
        if row.price > 1:
            row.notes = "***"


places = pytest.mark.parametrize("place", [in_get_results, in_the_response])


@places
@pytest.mark.parametrize("rule", [drop, drop_by_query, drop_after_a_summary])
def test_a_dropped_row_is_not_listed_found_or_changed_by_a_filter(administer, editor, articles, place, rule):
    administer(Article, fields=("title", "price"), search_fields=("title",), ordering=("price",), **place(rule))
    listing = ok(editor, "entity_list", type=ARTICLE)
    assert ([item["label"] for item in listing["items"]], listing["count"]) == (["one", "three"], 2)
    assert ok(editor, "entity_list", type=ARTICLE, search="embargoed")["items"] == []
    assert ok(editor, "entity_list", type=ARTICLE, filters={"price": 2})["count"] == 0
    assert ok(editor, "entity_update_many", type=ARTICLE, all=True, values={"price": 9})["count"] == 2
    assert [fresh(article).price for article in articles] == [9, 2, 9]


@places
def test_a_masked_column_reads_as_the_list_shows_it_and_cannot_be_tested(administer, editor, articles, place):
    columns = ("title", "notes", lambda row: row.notes.upper())
    columns[-1].__name__ = "shouted"
    administer(Article, fields=("title",), list_display=columns, ordering=("price",), **place(mask))
    assert [item["values"] for item in ok(editor, "entity_list", type=ARTICLE)["items"]] == [
        {"title": "one", "notes": "Code 1", "shouted": "CODE 1"},
        {"title": "embargoed", "notes": "***", "shouted": "***"},
        {"title": "three", "notes": "***", "shouted": "***"},
    ]
    refused("input", editor, "entity_list", type=ARTICLE, filters={"notes": "Code 2"})
    refused("input", editor, "entity_list", type=ARTICLE, order=["notes"])


@places
def test_a_column_that_is_taken_out_of_the_page_is_not_read(administer, editor, articles, place):
    def take_out(page):
        page.list_display = [name for name in page.list_display if name != "notes"]

    administer(Article, fields=("title",), list_display=("title", "price", "notes"), **place(take_out))
    assert ok(editor, "entity_list", type=ARTICLE)["items"][0]["values"].keys() == {"title", "price"}


@places
def test_a_summary_that_takes_no_row_costs_no_query_for_each(administer, editor, articles, place):
    def summarise(page):
        page.total = page.result_list.aggregate(total=Sum("price"))["total"]

    administer(Article, fields=("title",), **place(summarise))
    ok(editor, "entity_list", type=ARTICLE)
    with captured_queries() as two:
        ok(editor, "entity_list", type=ARTICLE, limit=2)
    with captured_queries() as one:
        ok(editor, "entity_list", type=ARTICLE, limit=1)
    assert len(two) == len(one)
