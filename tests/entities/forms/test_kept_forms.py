"""A form class that is built once never carries one call's rights or rows into another."""

import gc
import weakref

import pytest
from django import forms
from django.contrib import admin
from django.contrib.auth.models import Permission, User
from django.db import models
from django.forms.models import ModelFormMetaclass

from blog.models import Author
from tests.entities.admins import staff
from tests.wire import ok, ref, refused
from tests.zoo.models import Enclosure


def writable(user, row):
    fields = ok(User.objects.get(pk=user.pk), "entity_describe", entity=ref(row))["fields"]
    return [field["name"] for field in fields if field["writable"]]


def test_rights_and_options_hold_from_the_next_call(editor, monkeypatch):
    model_admin = admin.site.get_model_admin(Author)
    assert writable(editor, editor.author) == ["user", "name", "bio"]
    monkeypatch.setattr(model_admin, "readonly_fields", ["user"])
    assert writable(editor, editor.author) == ["name", "bio"]
    monkeypatch.setattr(model_admin, "fields", ["name"])
    assert writable(editor, editor.author) == ["name"]
    editor.groups.get().permissions.remove(Permission.objects.get(codename="change_author"))
    assert writable(editor, editor.author) == []


def test_a_kept_form_holds_on_to_no_caller(administer):
    administer(Enclosure)
    user = staff("change_enclosure")
    ok(user, "entity_describe", entity=ref(Enclosure.objects.create(name="Pen")))
    user = weakref.ref(user)
    gc.collect()
    assert user() is None


def test_a_row_that_is_added_later_is_a_choice(editor):
    ok(editor, "entity_describe", entity=ref(editor.author))
    ok(editor, "entity_save", entity=ref(editor.author), values={"user": User.objects.create_user("later").pk})
    refused("input", editor, "entity_save", entity=ref(editor.author), values={"user": 10**6})


def test_a_form_that_alters_its_own_class_alters_no_other_calls(editor, contributor, monkeypatch):
    class Meddling(forms.ModelForm):
        def __init__(self, *args, instance=None, **kwargs):
            if instance == contributor.author:
                self.base_fields["bio"].disabled = True
            super().__init__(*args, instance=instance, **kwargs)

    monkeypatch.setattr(admin.site.get_model_admin(Author), "form", Meddling)
    assert "bio" not in writable(editor, contributor.author)
    assert "bio" in writable(editor, editor.author)


def test_no_exclusion_and_an_empty_one_are_different_forms(administer, root):
    class WithoutNotes(forms.ModelForm):
        class Meta:
            exclude = ["notes"]

    administer(
        Enclosure,
        form=WithoutNotes,
        readonly_fields=["slug"],
        get_exclude=lambda _, request, obj=None: [] if request.user == root else None,
    )
    pen = Enclosure.objects.create(name="Pen")
    assert "notes" in writable(root, pen)
    assert "notes" not in writable(staff("change_enclosure"), pen)


@pytest.mark.parametrize("through", ["field_classes", "formfield_overrides", "metaclass"])
def test_a_field_that_the_sites_code_builds_is_built_for_each_call(administer, root, through):
    closed = []

    class Seasonal(forms.CharField):
        def __init__(self, **kwargs):
            super().__init__(disabled=bool(closed), **kwargs)

    class Making(ModelFormMetaclass):
        def __new__(cls, *args):
            form = super().__new__(cls, *args)
            form.base_fields["notes"] = Seasonal()
            return form

    meta = type("Meta", (), {"field_classes": {"notes": Seasonal}})
    options = {
        "field_classes": {"form": type("Form", (forms.ModelForm,), {"Meta": meta})},
        "formfield_overrides": {"formfield_overrides": {models.TextField: {"form_class": Seasonal}}},
        "metaclass": {"form": Making("Form", (forms.ModelForm,), {})},
    }
    administer(Enclosure, **options[through])
    pen = Enclosure.objects.create(name="Pen")
    assert "notes" in writable(root, pen)
    closed.append(True)
    assert "notes" not in writable(root, pen)
