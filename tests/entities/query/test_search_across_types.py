"""entity_search, and the research tools that are made from it."""

import json
from collections import Counter
from functools import partial
from itertools import product

import pytest
from django.apps import apps
from django.contrib import admin
from django.core.exceptions import PermissionDenied
from django.db import OperationalError, connection
from django.urls import path

from blog.models import Article, Author, Tag
from handrail import entities
from handrail.mcp import Server
from handrail.tokens import issue
from handrail.tools import registry
from tests.entities.admins import staff
from tests.mcp.clients import Wire
from tests.queries import captured_queries
from tests.wire import exposed, ok, ref, refused

urlpatterns = [*Server("research", tools=entities.RESEARCH_TOOLS).urls, path("admin/", admin.site.urls)]


def refs(user, query, **arguments):
    return [item["ref"] for item in ok(user, "entity_search", query=query, **arguments)["items"]]


def test_rows_of_several_types_are_found_by_each_admins_search(root, article, administer):
    administer(Author, search_fields=["name"])
    named, tag = Author.objects.create(name="Ferry Porsche"), Tag.objects.create(name="ferry")
    Author.objects.create(name="Other", bio="ferry")
    assert {*refs(root, "ferry")} == {ref(article), ref(named), ref(tag)}
    assert ok(root, "entity_search", query="ferry", types=["tag"]) == {"items": [{"ref": ref(tag), "label": "ferry"}]}
    assert refs(staff("view_tag"), "ferry") == [ref(tag)]


def test_a_type_with_many_matches_crowds_no_other_out(root, article):
    Tag.objects.bulk_create(Tag(name=f"ferry {n}") for n in range(100))
    found = ok(root, "entity_search", query="ferry", types=["tag", "article"])
    assert [item["label"] for item in found["items"][:3]] == ["ferry 99", article.title, "ferry 98"]
    assert found["more"] == ["blog.tag"]


def bad_query(*arguments):
    with connection.cursor() as cursor:
        cursor.execute("SELECT private_detail FROM no_such_table")


def denying(*arguments):
    raise PermissionDenied


def timing_out(*arguments):
    raise OperationalError(1969, "Query execution was interrupted (max_statement_time exceeded)")


METHODS = ["get_search_results", "get_queryset", "changelist_view", "get_search_fields"]


@pytest.mark.parametrize(("method", "fault"), [*product(METHODS, [bad_query, denying]), (METHODS[0], timing_out)])
def test_a_broken_or_refusing_admin_is_skipped(root, article, administer, method, fault):
    administer(Author, search_fields=["name"], **{method: fault})
    tag = Tag.objects.create(name="ferry")
    found = ok(root, "entity_search", query="ferry", types=["author", "tag"])
    assert ([item["ref"] for item in found["items"]], list(found["skipped"])) == ([ref(tag)], ["blog.author"])
    assert "private_detail" not in json.dumps(found)
    assert ref(tag) in refs(root, "ferry")


@pytest.mark.parametrize("query", [" ", "a\0", "word " * 13])
def test_a_query_that_no_type_takes_is_refused(root, query):
    assert refused("input", root, "entity_search", query=query).errors[0].location == "query"


def test_300_types_are_searched_40_at_a_time(root, request):
    site = admin.AdminSite("many")
    request.addfinalizer(apps.clear_cache)
    Tag.objects.bulk_create(Tag(name=f"ferry {n}") for n in range(3))
    for number in range(300):
        model = type(f"Kind{number}", (Tag,), {"__module__": "blog.models", "Meta": type("Meta", (), {"proxy": True})})
        site.register(model, search_fields=["name"])
        entities.expose(model, site=site)
        request.addfinalizer(partial(entities.unexpose, model))
        request.addfinalizer(partial(apps.all_models["blog"].pop, f"kind{number}"))
    with captured_queries() as queries:
        first = ok(root, "entity_search", query="ferry")
    assert len([query for query in queries if query["sql"].startswith("SELECT")]) <= 3 * 40
    kinds = Counter(item["ref"].partition(":")[0] for item in first["items"])
    assert (len(first["items"]), max(kinds.values())) == (40, 2)
    assert "not searched yet" in first["incomplete"]
    second = ok(root, "entity_search", query="ferry", cursor=first["cursor"])
    assert len(second["items"]) == 40
    assert kinds.keys().isdisjoint(item["ref"].partition(":")[0] for item in second["items"])
    refused("input", root, "entity_search", query="ferry", cursor="nonsense")


@pytest.mark.urls(__name__)
def test_the_research_tools_take_one_text_and_answer_with_one_block_of_json(contributor, article, editors_article):
    Article.objects.filter(pk=article.pk).update(body="ferry " * 1000 + "The end.")
    wire = Wire(issue(contributor)[1])
    tools = wire.send("tools/list").json()["result"]["tools"]
    assert {tool["name"]: list(tool["inputSchema"]["properties"]) for tool in tools} == {
        "search": ["query"],
        "fetch": ["id"],
    }

    def call(tool, **arguments):
        result = wire.call(tool, **arguments)
        [block] = result["content"]
        assert json.loads(block["text"]) == result["structuredContent"]
        return result["structuredContent"]

    source = {
        "id": ref(article),
        "title": article.title,
        "url": f"http://testserver/admin/blog/article/{article.pk}/change/",
    }
    assert call("search", query="ferry") == {"results": [source]}
    assert call("search", query="Council") == {"results": []}
    document = call("fetch", id=ref(article))
    text = document.pop("text")
    assert document == source | {"metadata": {"type": "blog.article"}}
    assert ("price: 1.50" in text, text.endswith("The end."), article.notes in text) == (True, True, False)
    assert wire.call("fetch", id=ref(editors_article))["isError"]
    assert wire.call("fetch", id="42")["isError"]


def test_fetch_cuts_only_the_longest_text_and_says_so(root, article):
    Article.objects.update(body="ferry " * 10_000)
    with exposed(Article):
        document = ok(root, entities.RESEARCH_TOOLS[1], id=ref(article))
    assert 20_000 < len(json.dumps(document)) < 24_000
    assert ("price: 1.50" in document["text"], document["text"].endswith("characters in all]")) == (True, True)


def test_a_site_may_have_its_own_tools_named_search_and_fetch():
    assert not {*entities.RESEARCH_TOOLS} & {*registry.every()}
