"""A reply to a first, reasonable attempt has all that the next call needs."""

import pytest

from blog.models import Article
from tests.wire import exposed, ok, ref, refused


@pytest.fixture
def two_new(editor):
    rows = [{"title": title, "body": "Text", "author": editor.author.pk} for title in ("One", "Two")]
    return {"type": "blog.article", "rows": rows, "create": True}


def test_an_import_gives_the_references_of_the_rows_that_it_added(editor, two_new):
    sample = ok(editor, "entity_import", **two_new)["sample"]
    assert [entry["ref"] for entry in sample] == [ref(Article.objects.get(title=title)) for title in ("One", "Two")]


def test_a_row_that_is_not_saved_has_no_reference(editor, two_new):
    checked = ok(editor, "entity_import", **two_new, dry_run=True)
    with exposed(Article, write=True, approval=lambda ctx, write: write.values["title"] == "Two"):
        proposed = ok(editor, "entity_import", **two_new)
    assert "approval_url" in proposed
    assert [entry["ref"] for entry in (*checked["sample"], *proposed["sample"])] == [None] * 4


def test_a_refused_choice_gives_the_labels_that_say_more_than_their_values(editor, article):
    message = refused("input", editor, "entity_save", entity=ref(article), values={"status": "waiting"}).message
    assert "The choices are: draft, review (In review), published" in message


def test_a_name_in_a_filter_on_a_relation_is_shown_the_path_to_write(editor, article):
    message = refused("input", editor, "entity_list", type="blog.article", filters={"author": "The Editor"}).message
    assert '"author__FIELD"' in message


@pytest.mark.parametrize(("kind", "order"), [("blog.author", "articles__price"), ("blog.article", "tags__name")])
def test_an_order_by_many_rows_says_what_to_do_instead(editor, article, kind, order):
    assert "entity_aggregate" in refused("input", editor, "entity_list", type=kind, order=[order]).message
