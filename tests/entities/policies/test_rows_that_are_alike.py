"""A list that asks once about rows that are alike shows what it would by asking about each."""

from contextlib import ExitStack
from unittest import mock

import pytest
from django import forms
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from blog.models import Article, Author
from handrail.entities import AdminPolicy
from tests.wire import ok

ROWS = 4
SHORTCUTS = ("_changes_all_or_none", "_has_stock_field_list", "_views_all")


def is_marked(row):
    return row is not None and row.price > 0


class Masking(forms.ModelForm):
    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        if is_marked(self.instance):
            self.initial["notes"] = "***"


OPTIONS = {
    "get_exclude": lambda self, request, obj=None: ["notes"] if is_marked(obj) else [],
    "get_readonly_fields": lambda self, request, obj=None: ["updated_at"] if is_marked(obj) else [],
    "get_fields": lambda self, request, obj=None: ["title"] if is_marked(obj) else ["title", "notes", "body"],
    "has_change_permission": lambda self, request, obj=None: not is_marked(obj),
    "has_view_permission": lambda self, request, obj=None: not is_marked(obj),
    "formfield_overrides": {Article._meta.get_field("body").__class__: {"widget": forms.PasswordInput}},
    "form": Masking,
}


@pytest.fixture
def rows(db):
    author = Author.objects.create(name="Ann")
    return [Article.objects.create(title=n, slug=n, body="Text", author=author, notes="Note") for n in range(ROWS)]


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow])
@given(
    options=st.sets(st.sampled_from(sorted(OPTIONS)), max_size=3),
    prices=st.lists(st.integers(0, 1), min_size=ROWS, max_size=ROWS),
)
def test_the_shortcuts_of_a_list_change_nothing_in_it(editor, administer, rows, options, prices):
    def listings():
        queries = [{}, {"filters": {"title__gte": "1"}}]
        return [ok(editor, "entity_list", type="blog.article", **query) for query in queries]

    for row, price in zip(rows, prices, strict=True):
        Article.objects.filter(pk=row.pk).update(price=price)
    administer(Article, list_display=["title"], **{name: OPTIONS[name] for name in options})
    with ExitStack() as stack:
        for name in SHORTCUTS:
            stack.enter_context(mock.patch.object(AdminPolicy, name, return_value=False))
        asked = listings()
    assert listings() == asked


def test_a_list_does_not_ask_for_each_row_whether_the_user_may_change_it(editor, rows):
    def questions(limit):
        with mock.patch.object(AdminPolicy, "_may_write", autospec=True, side_effect=AdminPolicy._may_write) as asked:
            assert len(ok(editor, "entity_list", type="blog.article", limit=limit)["items"]) == limit
        return asked.call_count

    assert questions(ROWS) == questions(1) > 0
