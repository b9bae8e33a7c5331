"""A save that leaves an inline alone builds no formset for it, and ends up as it would with one."""

from pprint import pformat
from unittest.mock import patch

import pytest
from django.contrib import admin
from django.core.exceptions import ValidationError
from django.db import transaction
from hypothesis import given
from hypothesis import strategies as st

from blog.models import Article, Author, Source
from tests.entities.admins import inline, save, unsaved
from tests.entities.forms.test_big_rows import FEED_FIELDS, quickly, saved_and_undone, tables, work_of
from tests.entities.writes.test_bulk_saves import STORED
from tests.zoo.feeds import Feed, Mill

Stock = admin.ModelAdmin


def with_and_without(tell):
    results = []
    for may_idle in (True, False):
        with transaction.atomic(), pytest.MonkeyPatch.context() as monkeypatch:
            if not may_idle:
                monkeypatch.setattr("handrail.entities.forms.validation.is_idle", lambda *args: False)
            results.append(pformat([*tell(), tables()]).splitlines())
            transaction.set_rollback(True)
    assert results[0] == results[1]


@pytest.mark.parametrize("habit", ["reads", "alters", "removes"])
def test_the_view_gets_the_same_data_and_the_same_is_stored(administer, root, habit):
    def change_view(self, request, *args, **kwargs):
        if request.method == "POST":
            posted.append(sorted(request.POST.lists()))
            if habit != "reads":
                request.POST = request.POST.copy()
                request.POST["feed_set-0-notes" if habit == "alters" else "feed_set-0-DELETE"] = "on"
        return Stock.change_view(self, request, *args, **kwargs)

    posted = []
    administer(Mill, inlines=[inline(Feed, fields=FEED_FIELDS, min_num=2)], change_view=change_view)

    @quickly
    @given(st.lists(STORED, max_size=3), st.booleans())
    def check(rows, is_valid):
        def tell():
            posted.clear()
            mill = Mill.objects.create(pk=1, name="Old")
            for shelf, (code, drawn) in enumerate(zip("abc", rows, strict=False)):
                values = {"name": "Oats", "stock": 30} if is_valid else drawn
                own = {"code": code, "barcode": f"bar-{code}", "shelf": shelf, "mill_id": 1}
                Feed.objects.create(**values | own).resellers.add(mill)
            yield from saved_and_undone(root, "zoo.mill:1", {"name": "New"})
            yield posted

        with_and_without(tell)

    check()


@pytest.fixture
def story(db):
    story = Article.objects.create(title="Owls", slug="owls", body="Hoot.", author=Author.objects.create(name="Ann"))
    story.sources.create(title="Atlas", url="https://example.org/")
    return story


def test_an_idle_inline_takes_one_form_whatever_hooks_get_the_request(administer, root, story):
    def work(title):
        queries, _, forms = work_of(lambda: save(root, story, title=title))
        return queries, forms

    def save_model(self, request, obj, form, change):
        counts.append(request.POST["sources-TOTAL_FORMS"])
        obj.save()

    counts = []
    administer(Article, inlines=[inline(Source)], save_model=save_model)
    work("Bats")
    few = work("Cats")
    Source.objects.bulk_create(Source(article=story, title="More", url="https://example.org/") for _ in range(7))
    assert work("Rats") == few
    assert counts == ["1", "1", "8"]


@pytest.mark.parametrize("hook", ["save_related", "save_formset", "construct_change_message"])
def test_a_hook_that_takes_formsets_gets_them(administer, root, story, hook):
    def method(self, request, form, given, *args, **kwargs):
        [formset] = given if isinstance(given, list) else [given]
        titles.extend(each["title"] for each in formset.cleaned_data)
        return getattr(Stock, hook)(self, request, form, given, *args, **kwargs)

    titles = []
    administer(Article, inlines=[inline(Source)], **{hook: method})
    save(root, story, title="Bats")
    assert titles == ["Atlas"]


def test_the_rule_of_an_inlines_model_still_stops_the_save(root, story):
    def clean(source):
        if source.article.title == "Bats":
            raise ValidationError("The atlas has no bats.")

    with patch.object(Source, "clean", clean):
        assert "The atlas has no bats." in unsaved(root, story, title="Bats").message
