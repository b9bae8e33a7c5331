"""A read that uses the fields kept for a form class gives what it would by making the row's form."""

import gc
import weakref
from unittest import mock

import pytest
from django import forms
from django.contrib import admin
from django.db import connection, models
from django.db.models.signals import post_init
from django.test.utils import CaptureQueriesContext
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from blog.models import Article, Author, Source, Tag
from handrail import entities
from handrail.entities.fields import form_data
from handrail.entities.policies.access import Access
from tests.entities.admins import inline, staff, without
from tests.wire import ok, ref, run


def is_marked(row):
    return row is not None and row.price > 0


class WithExtra(forms.ModelForm):
    extra = forms.CharField(initial="More", required=False)


class WithHiddenNotes(forms.ModelForm):
    class Meta:
        widgets = {"notes": forms.HiddenInput}


OPTIONS = [
    {"exclude": ["notes"]},
    {"fields": ["title", "author", "tags", "notes"]},
    {"readonly_fields": ["author", "updated_at", "__str__", "shout"], "shout": lambda self, row: row.title.upper()},
    {"get_exclude": lambda self, request, obj=None: ["notes"] if is_marked(obj) else []},
    {"get_readonly_fields": lambda self, request, obj=None: ["updated_at"] if is_marked(obj) else []},
    {"has_change_permission": lambda self, request, obj=None: not is_marked(obj)},
    {"has_view_permission": lambda self, request, obj=None: not is_marked(obj)},
    {"get_queryset": lambda self, request: Article.objects.filter(price__gt=0)},
    {"formfield_overrides": {models.TextField: {"widget": forms.PasswordInput}}},
    {"form": WithExtra},
    {"form": WithHiddenNotes},
    {"list_display": ["title", "status", "updated_at"], "list_editable": ["status"]},
    {"inlines": [inline(Source)]},
    {"only": ["title", "author"]},
]


@pytest.fixture
def rows(db):
    author, tag = Author.objects.create(name="Ann"), Tag.objects.create(name="News")
    made = [Article.objects.create(title=n, slug=n, body="Text", author=author, notes="Note", price=0) for n in "ab"]
    made[1].tags.add(tag)
    return made


@pytest.fixture
def users(db):
    return [staff("view_article"), staff("change_article", "view_source", "view_author")]


def reads(user, rows):
    calls = [("entity_list", {"type": "blog.article", **more}) for more in ({}, {"fields": ["notes"]}, {"search": "e"})]
    calls += [("entity_load", {"entity": ref(row)}) for row in rows]
    calls += [("entity_describe", {"type": "blog.article"})]
    calls += [("field_choices", {"type": "blog.article", "field": "author"})]
    outcomes = [run(user, name, **arguments) for name, arguments in calls]
    return [{**each.outputs, "entity": None} if each.ok else each.message for each in outcomes]


@settings(max_examples=20, suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow])
@given(options=st.lists(st.sampled_from(OPTIONS), max_size=2), prices=st.tuples(st.integers(0, 1), st.integers(0, 1)))
def test_kept_fields_change_nothing_that_is_read(administer, users, rows, options, prices):
    for row, price in zip(rows, prices, strict=True):
        Article.objects.filter(pk=row.pk).update(price=price)
    administer(Article, **{name: value for option in options for name, value in option.items()})
    with mock.patch.object(Access, "_keeps_layouts", new=False):
        asked = [reads(user, rows) for user in users]
    assert [reads(user, rows) for user in users * 2] == asked * 2


def test_a_later_list_or_load_makes_no_form_and_reads_no_sample(administer, users, rows):
    administer(Article, fields=["title", "price"])
    ok(users[1], "entity_list", type="blog.article")
    with mock.patch.object(forms.BaseForm, "__init__") as made, CaptureQueriesContext(connection) as queries:
        listed = ok(users[1], "entity_list", type="blog.article", order=["title"])
        loaded = ok(users[1], "entity_load", entity=ref(rows[0]))
    assert listed["items"][0]["values"] == loaded["values"] == {"title": "a", "price": "0.00"}
    assert not made.called
    assert sum('FROM "blog_article"' in query["sql"].replace("`", '"') for query in queries) == len([listed, loaded])


def test_a_lost_right_counts_in_the_next_call(administer, rows):
    administer(Article, formfield_overrides={models.TextField: {"widget": forms.HiddenInput}})
    user = staff("view_article", "change_article")
    for _ in range(2):
        assert "body" not in ok(user, "entity_load", entity=ref(rows[0]))["values"]
    assert "body" in ok(without(user, "change_article"), "entity_load", entity=ref(rows[0]))["values"]


def test_a_view_that_the_site_overrides_later_is_obeyed(administer, users, rows):
    model_admin = administer(Article).get_model_admin(Article)
    assert "body" in ok(users[1], "entity_list", type="blog.article")["items"][0]["values"]

    def change_view(self, request, *args, **kwargs):
        self.exclude = ["body"]
        return admin.ModelAdmin.change_view(self, request, *args, **kwargs)

    type(model_admin).change_view = change_view
    assert "body" not in ok(users[1], "entity_list", type="blog.article")["items"][0]["values"]


def test_a_form_adapter_of_the_sites_sees_each_rows_form(administer, users, rows, monkeypatch):
    administer(Article)
    ok(users[1], "entity_load", entity=ref(rows[0]))
    monkeypatch.setattr(form_data, "_form_adapters", [*form_data.form_adapters()])
    entities.register_form(lambda form, shown: ["title"] if form.instance.title == "b" else shown)
    assert ["body" in ok(users[1], "entity_load", entity=ref(row))["values"] for row in rows] == [True, False]


def test_a_relations_choices_are_limited_anew_in_each_call(administer, users, rows, monkeypatch):
    names = ["Ann"]
    relation = Article._meta.get_field("author").remote_field
    monkeypatch.setattr(relation, "limit_choices_to", lambda: {"name__in": [*names]})
    administer(Article)
    assert ok(users[1], "entity_load", entity=ref(rows[0]))["values"]["author"]["label"] == "Ann"
    names.clear()
    assert ok(users[1], "entity_load", entity=ref(rows[0]))["values"]["author"]["ref"] is None


def test_no_row_outlives_the_call_that_kept_its_fields(administer, users, rows):
    administer(Article)
    made = []

    def note(instance, **kwargs):
        made.append(weakref.ref(instance))

    post_init.connect(note, sender=Article)
    ok(users[1], "entity_list", type="blog.article")
    post_init.disconnect(note, sender=Article)
    gc.collect()
    assert made
    assert not any(each() for each in made)
