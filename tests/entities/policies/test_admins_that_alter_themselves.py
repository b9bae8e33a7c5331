"""An admin whose hooks assign to its options gives each user their own fields, whoever has called before."""

from itertools import chain, repeat

import pytest
from django import forms
from django.contrib import admin
from django.db import models

from blog.models import Article, Source
from tests.entities.admins import inline, staff
from tests.wire import ok, ref

HOOKS = ("get_readonly_fields", "get_exclude", "has_change_permission", "has_view_permission", "get_queryset")
TURNS = [True, False, False, True, True, False, True, False]
"""Whether the user who calls next is the chief. Each follows each."""


@pytest.fixture
def users(db):
    """Return two users with the same permissions, by whether they are the chief."""
    permissions = ("view_article", "change_article", "view_source", "change_source")
    users = {is_chief: staff(*permissions) for is_chief in (True, False)}
    users[True].first_name = "Chief"
    return users


def assigning(base, hook, option, for_chief, for_others):
    def method(self, request, *args, **kwargs):
        setattr(self, option, (for_chief if request.user.first_name else for_others).copy())
        return getattr(base, hook)(self, request, *args, **kwargs)

    return {hook: method}


@pytest.mark.parametrize("hook", HOOKS)
@pytest.mark.parametrize(
    "change",
    [
        ("exclude", [], ["notes"]),
        ("fields", ["title", "notes"], ["title"]),
        ("formfield_overrides", {}, {models.TextField: {"widget": forms.HiddenInput}}),
    ],
)
@pytest.mark.parametrize("tool", ["entity_load", "entity_list", "entity_describe"])
def test_a_field_of_one_user_is_not_shown_to_the_next(administer, users, article, hook, change, tool):
    def values(user):
        if tool == "entity_load":
            return ok(user, tool, entity=ref(article))["values"]
        found = ok(user, tool, type="blog.article")
        return found["items"][0]["values"] if tool == "entity_list" else str(found["fields"])

    administer(Article, **assigning(admin.ModelAdmin, hook, *change))
    assert ["notes" in values(users[is_chief]) for is_chief in TURNS] == TURNS


@pytest.mark.parametrize("hook", HOOKS[:-1])
@pytest.mark.parametrize("change", [("exclude", [], ["url"]), ("fields", ["title", "url"], ["title"])])
def test_nor_is_an_inlines(administer, users, article, hook, change):
    Source.objects.create(article=article, title="Atlas", url="https://example.org/")
    administer(Article, inlines=[inline(Source, **assigning(admin.TabularInline, hook, *change))])
    loads = [ok(users[is_chief], "entity_load", entity=ref(article))["values"] for is_chief in TURNS]
    assert ["url" in values["sources"][-1] for values in loads] == TURNS


@pytest.mark.parametrize("reads", range(1, 8))
def test_nothing_is_kept_if_another_request_alters_the_admin_while_its_form_is_built(administer, root, article, reads):
    values = chain(repeat(["notes"], reads), repeat([]))
    administer(Article, exclude=property(lambda self: next(values)))
    ok(root, "entity_load", entity=ref(article))
    values = repeat(["notes"])
    assert "notes" not in ok(root, "entity_load", entity=ref(article))["values"]
