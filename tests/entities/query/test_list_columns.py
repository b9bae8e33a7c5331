"""What a change list's columns, filters and date hierarchy show can be read, though the change form lacks it."""

from datetime import UTC, datetime

import pytest
from django.contrib import admin
from django.contrib.auth.models import User
from django.utils.html import format_html

from blog.models import Article, Author
from tests.vault.models import Case
from tests.wire import ok, refused, run

ARTICLE = "blog.article"


@pytest.fixture
def articles(db):
    return [
        Article.objects.create(
            title=title,
            slug=title,
            body="Text",
            author=Author.objects.create(name=name, user=User.objects.create_user(name, password="x")),
            published_at=datetime(year, 1, 1, tzinfo=UTC),
        )
        for title, name, year in [("old", "Ann", 2001), ("new", "Bob", 2021)]
    ]


def values(user, type=ARTICLE, **arguments):
    return [item["values"] for item in ok(user, "entity_list", type=type, **arguments)["items"]]


@pytest.mark.parametrize(
    "option",
    [{"list_display": ["published_at"]}, {"list_filter": ["published_at"]}, {"date_hierarchy": "published_at"}],
)
def test_a_field_that_only_the_list_has_is_read_filtered_and_ordered(root, articles, administer, option):
    administer(Article, fields=["title"], **option)
    [found] = values(root, filters={"published_at__lt": "2010-01-01"})
    assert (found["title"], found["published_at"][:3]) == ("old", "200")
    assert [row["title"] for row in values(root, order=["-published_at"])] == ["new", "old"]
    [column] = ok(root, "entity_describe", type=ARTICLE)["columns"]
    assert (column["name"], column["type"], column["writable"]) == ("published_at", "datetime", False)


def test_a_filter_on_emptiness_does_not_show_the_value(root, articles, administer):
    administer(Article, fields=["title"], list_filter=[("body", admin.EmptyFieldListFilter)])
    Article.objects.filter(title="new").update(body="")
    assert values(root) == [{"title": "old"}, {"title": "new"}]
    assert values(root, filters={"body__isempty": True}) == [{"title": "new"}]


def test_a_related_rows_field_in_a_column_or_a_filter(root, articles, administer):
    administer(Article, fields=["title"], list_display=["author__name"], list_filter=["author__user__username"])
    assert values(root, filters={"author__name__startswith": "B"}) == [{"title": "new", "author__name": "Bob"}]
    assert values(root, filters={"author__user__username": "Ann"}, fields=["title"]) == [{"title": "old"}]
    refused("input", root, "entity_list", type=ARTICLE, filters={"author__bio": ""})


def length(article):
    return len(article.title)


def test_a_method_is_read_as_plain_text(root, articles, administer):
    def badge(self, article):
        return format_html("<style>b {{}}</style><b>{}</b><br>by&nbsp;{}", "R&D <1>", article.author)

    administer(Article, fields=["title"], list_display=["badge", length, "raw"], badge=badge, raw=lambda *_: "a <b>")
    assert values(root)[0] == {"title": "old", "badge": "R&D <1>\nby Ann", "length": 3, "raw": "a <b>"}
    assert values(root, fields=["length"]) == [{"length": 3}] * 2
    assert ok(root, "entity_describe", type=ARTICLE)["columns"][0] == {
        "name": "badge",
        "type": "computed",
        "writable": False,
        "label": "Badge",
    }
    assert "computed" in refused("input", root, "entity_list", type=ARTICLE, filters={"badge": "x"}).message


def test_a_method_that_fails_does_not_fail_the_list(root, articles, administer):
    administer(Article, fields=["title"], list_display=["ratio"], ratio=lambda self, article: 1 / 0)
    outcome = run(root, "entity_list", type=ARTICLE)
    assert outcome.outputs["items"][0]["values"] == {"title": "old", "ratio": None}
    assert "failed" in " ".join(outcome.hints)


def test_a_secret_stays_hidden_in_a_column_and_in_a_method(root, administer):
    Case.objects.create(title="Case", portal_password="hunter2")
    methods = {"start": lambda self, case: case.portal_password[:4], "api_key": lambda self, case: "k"}
    administer(Case, fields=["title"], list_display=["portal_password", *methods], **methods)
    assert values(root, "vault.case") == [{"title": "Case", "start": "(secret)"}]
    refused("input", root, "entity_list", type="vault.case", filters={"portal_password": "hunter2"})


def test_expose_hides_the_columns_that_it_does_not_name(root, articles, administer):
    columns = ["slug", "author__name", length, "shout"]
    administer(Article, only=["title", "length"], list_display=columns, shout=lambda self, row: row.slug.upper())
    assert values(root)[0] == {"title": "old", "length": 3}
    refused("input", root, "entity_list", type=ARTICLE, filters={"author__name": "Ann"})
