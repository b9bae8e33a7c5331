"""A bulk edit changes every row only when it is told to."""

import pytest
from django.contrib.auth.models import User
from django.utils import timezone

from blog.models import Article
from tests.entities.approval.test_approval import step
from tests.wire import exposed, ok, ref, refused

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
        {"title__gte": ""},
        {"not": {"title__lt": ""}},
        {"not": {"id__in": []}},
    ],
)
def test_an_empty_filter_never_means_every_row(editor, article, filters, entities):
    failure = refused("input", editor, "entity_update_many", **EDIT, filters=filters, entities=entities)
    assert ("list is empty" if entities == [] else '"all": true') in failure.message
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


def test_a_list_without_matches_does_not_lead_to_the_advice_to_change_every_row(editor, article):
    steps = [
        step("entity_list", type="blog.article", filters={"title": "No such title"}),
        step("entity_update_many", type="blog.article", entities={"$from": "0.items.*.ref"}, values={"price": 9}),
    ]
    message = refused("input", editor, "run_steps", steps=steps).message
    assert ("list is empty" in message, '"all"' in message) == (True, False)


def test_a_negated_empty_value_of_a_field_whose_name_ends_in_in_is_a_condition(root):
    User.objects.update(last_login=timezone.now())
    with exposed(User, write=True):
        filters = {"not": {"last_login": None}}
        ok(root, "entity_update_many", type="auth.user", filters=filters, values={"first_name": "Seen"})
    assert User.objects.get(pk=root.pk).first_name == "Seen"
