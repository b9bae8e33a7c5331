"""A policy that raises fails the calls about its own type, and no others."""

import pytest
from django.contrib import admin
from django.db import connection
from django.urls import reverse

from blog.models import Article, Author, Tag
from handrail import entities
from handrail.entities.policies.exposures import exposures
from handrail.mcp import Server
from handrail.testing import Client
from tests.entities.admins import fresh, save, staff, unsaved
from tests.wire import exposed, ok, ref, refused, run


def raising(*arguments, **options):
    raise ValueError("private detail")


def bad_query(*arguments, **options):
    with connection.cursor() as cursor:
        cursor.execute("SELECT * FROM no_such_table")


@pytest.fixture(params=[raising, bad_query])
def broken(request, monkeypatch):
    def break_policy(model, *methods):
        for method in methods or ("has_view_permission", "has_add_permission", "has_change_permission"):
            monkeypatch.setattr(admin.site.get_model_admin(model), method, request.param)
        # First, so that no other type has answered before it is asked.
        for label in [label for label in exposures if label != model._meta.label_lower]:
            exposures[label] = exposures.pop(label)

    before = list(exposures)
    yield break_policy
    for label in before:
        exposures[label] = exposures.pop(label)


def test_the_other_types_are_listed_and_the_fault_is_logged(root, broken, caplog):
    broken(Tag)
    outcome = run(root, "entity_types")
    types = [kind["type"] for kind in outcome.outputs["types"]]
    assert ("blog.article" in types, "blog.tag" in types) == (True, False)
    assert "left out" in outcome.hints[0]
    assert "tag" not in outcome.hints[0]
    assert [record.getMessage() for record in caplog.records] == ["The policy of blog.tag failed"]


def test_the_tools_are_listed(root, broken):
    broken(Tag)
    assert {tool.name for tool in entities.TOOLS} <= set(Client(Server("site", tools=entities.TOOLS), root).tools())


def test_a_call_about_the_broken_type_fails_with_no_detail(root, broken):
    broken(Tag)
    assert "private" not in refused("runtime", root, "entity_list", type="tag").message


def test_a_user_with_no_other_type_is_not_told_that_they_lack_permission(db, broken):
    broken(Tag)
    refused("runtime", staff("view_tag"), "entity_types")


def test_a_type_that_links_to_it_is_listed_loaded_and_saved(root, article, broken):
    broken(Tag, "get_queryset")
    outcome = run(root, "entity_list", type="article")
    assert outcome.outputs["items"][0]["values"]["tags"] == []
    assert "Some related rows are hidden" in outcome.hints[0]
    assert ok(root, "entity_load", type="blog.article", id=article.pk)["values"]["title"] == article.title
    assert "Did you mean" in refused("input", root, "entity_list", type="blog.articel").message
    save(root, article, title="New")
    assert (fresh(article).title, article.tags.count()) == ("New", 1)


def test_nothing_is_written_on_a_guess_about_its_rows(root, article, broken):
    broken(Tag, "get_queryset")
    unsaved(root, article, "runtime", tags=[])
    filters = {"not": {"tags__name": "coast"}}
    refused("runtime", root, "entity_update_many", type="blog.article", filters=filters, values={"title": "New"})


def test_a_type_that_it_links_to_is_filtered_and_searched(root, article, broken, monkeypatch):
    broken(Article, "get_queryset")
    monkeypatch.setattr(admin.site.get_model_admin(Author), "search_fields", ["name", "articles__title"])
    query = {"filters": {"Name__icontains": "contributor"}, "search": "The"}
    assert [item["ref"] for item in ok(root, "entity_list", type="blog.author", **query)["items"]] == [
        ref(article.author)
    ]


@pytest.mark.parametrize("page", ["edit", "proposal"])
@pytest.mark.parametrize("is_author", [True, False])
def test_the_history_and_the_proposals_of_other_types_are_listed(root, article, broken, client, page, is_author):
    options = {"write": True, "approval": page == "proposal"}
    with exposed(Author, **options), exposed(Tag, **options):
        save(root, article.author, name="Ann")
        save(root, article.tags.get(), name="hush")
        broken(Tag, "get_queryset")
        client.force_login(root if is_author else staff("view_author", "view_tag"))
        text = client.get(reverse(f"admin:handrail_{page}_changelist")).text
    assert fresh(article.author).name in text
    assert (article.tags.get().name in text, "may be missing" in text) == (False, True)
