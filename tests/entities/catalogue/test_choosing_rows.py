"""A bulk edit changes every row only when it is told to."""

import pytest

from blog.models import Article
from tests.wire import ok, ref, refused

EDIT = {"type": "blog.article", "values": {"price": 9}}


def changed():
    return Article.objects.filter(price=9).count()


@pytest.mark.parametrize("entities", ["", [], None])
@pytest.mark.parametrize(
    "filters",
    [
        {},
        "",
        "{}",
        {"and": []},
        {"or": [{}]},
        {"not": {}},
        {"and": [{"or": []}, {"not": {"not": {}}}], "or": ""},
        {"or": [{}, {"title": "x"}]},
        {"title__icontains": ""},
        {"not": {"id__in": []}},
    ],
)
def test_an_empty_filter_never_means_every_row(editor, article, filters, entities):
    failure = refused("input", editor, "entity_update_many", **EDIT, filters=filters, entities=entities)
    assert '"all": true' in failure.message
    assert changed() == 0


def test_all_changes_every_row_beside_unset_inputs(editor, article, editors_article):
    ok(editor, "entity_update_many", **EDIT, all=True, filters={}, entities="", expect_count="")
    assert changed() == 2


def test_all_cannot_be_combined_with_another_choice(editor, article, editors_article):
    refused("input", editor, "entity_update_many", **EDIT, all=True, filters={"id": article.pk})
    refused("input", editor, "entity_update_many", **EDIT, all=True, entities=[ref(article)])
    assert changed() == 0


def test_another_count_than_the_expected_one_saves_nothing(editor, article, editors_article):
    failure = refused("input", editor, "entity_update_many", **EDIT, all=True, expect_count=1)
    assert ("2 rows match, not 1" in failure.message, changed()) == (True, 0)
    assert ok(editor, "entity_update_many", **EDIT, all=True, expect_count=2)["count"] == 2
