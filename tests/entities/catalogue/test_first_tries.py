"""What a model that has never seen the site sends first. It works, or the error gives the call that does."""

import pytest

from blog.models import Article
from tests.entities.admins import draft, fresh, save, unsaved
from tests.wire import ok, ref, refused

TYPE = "blog.article"


@pytest.mark.parametrize("sent", ["science", "Sciense", "blog.tag:science", {"name": "science"}])
def test_a_name_in_place_of_a_reference_leads_to_the_reference(editor, article, tags, sent):
    assert f'Did you mean "{ref(tags[1])}" for "science"?' in unsaved(editor, article, tags={"add": [sent]}).message


def test_only_a_choice_that_the_user_has_is_suggested(editor, contributor, article):
    name = editor.author.name
    assert ref(editor.author) in unsaved(editor, article, author=name).message
    assert ref(editor.author) not in unsaved(contributor, article, author=name).message


@pytest.mark.parametrize(
    ("filters", "advice"),
    [
        ({"status": ["draft", "review"]}, '"status__in"'),
        ({"tags": [1, 2]}, '"tags__in"'),
        ({"price": {"gte": 1}}, '"price__gte"'),
        ({"price": ">1"}, "__gt"),
        ({"status__ne": "draft"}, "name the wanted values with in"),
        ({"author": "Ann"}, "field_choices"),
        ({"author__icontains": "ann"}, '"author__name__icontains"'),
    ],
)
def test_a_filter_in_another_notation_leads_to_djangos(editor, article, filters, advice):
    assert advice in refused("input", editor, "entity_list", type=TYPE, filters=filters).message


def test_an_order_may_be_written_as_in_sql(editor, article, editors_article):
    for order, first in (("price DESC", article), ("price asc", editors_article)):
        assert ok(editor, "entity_list", type=TYPE, order=order)["items"][0]["ref"] == ref(first)


def test_an_inlines_rows_are_taken_back_as_they_were_read(editor, article):
    [row] = ok(editor, "entity_load", type=TYPE, id=str(article.pk))["values"]["sources"]
    for title, change in (("A", [row | {"title": "A"}]), ("B", {row["id"]: row | {"title": "B"}})):
        save(editor, article, sources={"change": change})
        assert article.sources.get().title == title
    assert "once" in unsaved(editor, article, sources={"change": [row, row]}).message
    unsaved(editor, article, sources={"change": {row["id"]: row | {"id": "999"}}})
    save(editor, article, sources={"remove": [row]}, author={"id": editor.author.pk})
    assert (article.sources.count(), fresh(article).author) == (0, editor.author)


def test_a_handle_is_loaded_with_its_changes(editor, contributor, article):
    for handle in (
        draft(editor, article, title="Mine"),
        ok(editor, "entity_new", type=TYPE, values={"title": "Mine"})["entity"],
    ):
        loaded = ok(editor, "entity_load", type=TYPE, id=handle)
        assert (loaded["entity"], loaded["pending"], loaded["values"]["title"]) == (handle, ["title"], "Mine")
        assert "not a blog.author" in refused("input", editor, "entity_load", type="blog.author", id=handle).message
        refused("input", contributor, "entity_load", type=TYPE, id=handle)
    assert Article.objects.get().title == article.title


def test_an_operation_on_a_text_leads_to_the_tool_for_it(editor, article):
    assert "field_edit_text" in unsaved(editor, article, body={"append": "More."}).message


@pytest.mark.parametrize(
    ("entity", "advice"),
    [("blog.article", '"blog.article:ID"'), ("$0.entity", '{"$from": "0.entity"}'), ("{{steps.0.entity}}", "$from")],
)
def test_what_is_sent_in_place_of_an_entity_leads_to_one(editor, entity, advice):
    assert advice in unsaved(editor, entity, title="Mine").message
