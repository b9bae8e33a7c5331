"""A field that only ``list_editable`` has is saved by the change list's POST."""

from decimal import Decimal

import pytest
from django import forms
from django.contrib import admin
from django.contrib.admin.models import LogEntry
from django.core.exceptions import PermissionDenied

from blog.models import Article, Author, Source
from tests.entities.admins import changes_of, draft, fresh, inline, save, staff, unsaved
from tests.wire import exposed, ok, ref


class Priced(admin.ModelAdmin):
    fields = ["title", "status"]
    inlines = [inline(Source)]
    list_display = ["title", "price", "status", "author"]
    list_editable = ["price", "status", "author"]

    def save_model(self, request, obj, form, change):
        obj.notes = f"{request.resolver_match.url_name}: {form.changed_data}"
        super().save_model(request, obj, form, change)


@pytest.fixture
def row(db):
    return Article.objects.create(title="One", slug="one", body="Text", author=Author.objects.create(name="Ann"))


def test_it_is_described_saved_recorded_and_undone(root, row, administer):
    administer(Article, Priced)
    described = {field["name"]: field["writable"] for field in ok(root, "entity_describe", entity=ref(row))["fields"]}
    assert described["price"]
    receipt = save(root, row, price="4.50", status="review")
    assert (fresh(row).price, fresh(row).notes) == (Decimal("4.50"), "blog_article_changelist: ['price', 'status']")
    assert "notices" not in receipt
    assert LogEntry.objects.count() == 1
    assert "4.50" in str(ok(root, "entity_history", entity=ref(row)))
    ok(root, "entity_undo", change=receipt["change"])
    assert (fresh(row).price, fresh(row).status) == (0, "draft")


def test_a_field_that_the_change_form_has_is_saved_there(root, row, administer):
    administer(Article, Priced)
    save(root, row, status="review")
    assert fresh(row).notes == "blog_article_change: ['status']"


def test_a_relation_is_drafted_and_a_bulk_edit_is_undone(root, row, administer):
    administer(Article, Priced)
    other = Article.objects.create(title="Two", slug="two", author=Author.objects.create(name="Bob"))
    handle = draft(root, row, author=ref(other.author))
    assert [change["field"] for change in changes_of(root, handle)] == ["author"]
    save(root, handle)
    assert fresh(row).author == other.author
    bulk = {"type": "blog.article", "all": True, "values": {"price": {"add": 2}}}
    assert ok(root, "entity_update_many", dry_run=True, **bulk)["count"] == 2
    assert fresh(row).price == 0
    receipt = ok(root, "entity_update_many", **bulk)
    assert [fresh(each).price for each in (row, other)] == [2, 2]
    ok(root, "entity_undo", change=receipt["change"])
    assert [fresh(each).price for each in (row, other)] == [0, 0]


def test_it_is_not_saved_together_with_a_field_of_the_change_form(root, row, administer):
    administer(Article, Priced)
    assert "separate calls" in unsaved(root, row, price=1, title="New").message
    assert (fresh(row).price, fresh(row).title) == (0, "One")


def test_a_save_whose_hook_set_such_a_field_is_undone(root, row, administer):
    def save_model(self, request, obj, form, change):
        obj.price = len(obj.title)
        obj.save()

    administer(Article, Priced, save_model=save_model)
    ok(root, "entity_undo", change=save(root, row, title="Longer")["change"])
    assert (fresh(row).title, fresh(row).price) == ("One", 3)


def test_the_lists_own_form_validates(root, row, administer):
    class Capped(forms.ModelForm):
        def clean_price(self):
            raise forms.ValidationError("Too dear.")

    administer(Article, Priced, get_changelist_form=lambda self, request, **kwargs: Capped)
    assert "Too dear." in unsaved(root, row, price=99).message


@pytest.mark.parametrize(("method", "category"), [("GET", "input"), ("POST", "access")])
def test_a_list_that_refuses_saves_nothing(root, row, administer, method, category):
    def changelist_view(self, request, extra_context=None):
        if request.method == method:
            raise PermissionDenied
        return admin.ModelAdmin.changelist_view(self, request, extra_context)

    administer(Article, Priced, changelist_view=changelist_view)
    unsaved(root, row, category, price=1)
    assert fresh(row).price == 0


def test_it_needs_the_right_to_change_and_to_be_exposed(root, row, administer):
    administer(Article, Priced)
    unsaved(staff("view_article"), row, "access", price=1)
    administer(Article, Priced, only=["title"])
    assert "no field" in unsaved(root, row, price=1).message


def test_it_waits_for_approval(root, row, administer):
    with exposed(Article, write=True, approval=True, site=administer(Article, Priced)):
        assert save(root, row, price=1)["approval_url"]
    assert fresh(row).price == 0
