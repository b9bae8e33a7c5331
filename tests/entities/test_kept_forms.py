"""A form class that is built once never carries one call's rights or rows into another."""

from django import forms
from django.contrib import admin
from django.contrib.auth.models import Permission, User

from blog.models import Author
from tests.wire import ok, ref, refused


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
