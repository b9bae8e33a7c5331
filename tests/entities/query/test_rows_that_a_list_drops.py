"""A row that the list's view drops from its page has no say in a total, a search, a relation, an export or a key."""

import pytest

from blog.models import Article, Author
from tests.entities.admins import fresh
from tests.entities.policies.test_rules_in_list_pages import articles, drop, in_the_response  # noqa: F401
from tests.exports import browser_of, content, csv_rows, fetch
from tests.wire import ok, refused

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
