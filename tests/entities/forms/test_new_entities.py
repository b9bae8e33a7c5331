"""New rows: initial values, the add form, and users with their passwords."""

import datetime
import json

import pytest
from django import forms
from django.contrib.admin.models import ADDITION, LogEntry
from django.contrib.auth.admin import UserAdmin
from django.contrib.auth.hashers import check_password, make_password
from django.contrib.auth.models import User

from handrail.models import Handle
from tests.entities.admins import changes_of, fresh, new, places, save, staff, unsaved, value_of, without
from tests.wire import ok, ref, refused
from tests.zoo.models import Enclosure, Keeper

PASSWORD = " correct horse "  # The spaces are part of it.


def test_a_new_row_exists_only_once_it_is_saved_and_only_once(administer):
    administer(Enclosure)
    user = staff("add_enclosure", "view_enclosure")
    started = ok(user, "entity_new", type="zoo.enclosure", values={"notes": "x"})
    assert (started["ref"], started["pending"]) == (None, ["notes"])
    assert places(unsaved(user, started["entity"])) == ["name"]
    assert not Enclosure.objects.exists()
    saved = save(user, started["entity"], name="Pen")
    assert (saved["entity"], saved["ref"], saved["pending"]) == (started["entity"], ref(Enclosure.objects.get()), [])
    unsaved(user, started["entity"], "access", name="Yard")
    assert LogEntry.objects.get().action_flag == ADDITION


def test_the_admins_initial_values_are_shown_saved_and_can_be_replaced(root, administer):
    keeper, opened = Keeper.objects.create(code="k"), datetime.datetime(2030, 1, 1, tzinfo=datetime.UTC)
    initial = {"name": "Pen", "area": "10", "opened": opened, "warden": keeper, "locked": True}
    administer(Enclosure, get_changeform_initial_data=lambda self, request: initial)
    handle = new(root, Enclosure, area={"add": 5}, locked=False)
    shown = [value_of(root, handle, name) for name in ("name", "opened", "warden")]
    assert shown == ["Pen", opened.isoformat(), {"ref": ref(keeper), "label": "Keeper k"}]
    save(root, handle)
    assert Enclosure.objects.values_list(*initial).get() == ("Pen", 15, opened, keeper.pk, False)


@pytest.mark.parametrize(
    ("values", "slug"),
    [
        ({"name": "Große Käfige"}, "grosse-kafig"),
        ({"name": "Penguin bay 2"}, "penguin-bay"),
        ({"name": "A", "slug": "b"}, "b"),
    ],
)
def test_a_slug_is_prepopulated_unless_it_is_given(root, administer, values, slug):
    administer(Enclosure, prepopulated_fields={"slug": ["name"]})
    save(root, save(root, new(root, Enclosure, **values))["entity"], name="Renamed")
    assert Enclosure.objects.get().slug == slug


def test_the_add_form_and_the_change_form_each_have_their_own_rules(root, administer):
    administer(
        Enclosure,
        get_fields=lambda self, request, obj=None: ["name", "notes"] if obj else ["name"],
        get_readonly_fields=lambda self, request, obj=None: ["name"] if obj else [],
    )
    refused("input", root, "entity_new", type="zoo.enclosure", values={"notes": "x"})
    handle = save(root, new(root, Enclosure, name="Pen"))["entity"]
    unsaved(root, handle, name="Yard")
    save(root, handle, notes="x")
    assert Enclosure.objects.values_list("name", "notes").get() == ("Pen", "x")


def test_the_right_to_add_is_checked_again_at_the_save(administer):
    administer(Enclosure)
    user = staff("add_enclosure", "change_enclosure")
    handle = new(user, Enclosure, name="Pen")
    unsaved(without(user, "add_enclosure"), handle, "access")
    assert not Enclosure.objects.exists()


def test_a_user_is_added_with_a_password_that_is_never_kept_or_shown(root, administer):
    administer(User, UserAdmin)
    early = refused("input", root, "entity_new", type="auth.user", values={"username": "ann", "password1": PASSWORD})
    assert "entity_save" in early.message
    handle = new(root, User, username="ann")
    assert places(unsaved(root, handle)) == ["password1", "password2"]
    mismatch = unsaved(root, handle, password1=PASSWORD, password2="other")
    assert "in quotes" in unsaved(root, handle, password1=[PASSWORD], password2=[PASSWORD]).message
    saved = save(root, handle, password1=PASSWORD, password2=PASSWORD)
    ann = User.objects.get(username="ann")
    assert ann.check_password(PASSWORD)
    loaded = ok(root, "entity_load", type="auth.user", id=ann.pk)
    kept = [bytes(data).decode() for data in Handle.objects.values_list("data", flat=True)]
    everything = json.dumps([early.details(), mismatch.details(), saved, loaded, kept])
    assert "horse" not in everything
    assert ann.password[-20:] not in everything


def test_editing_a_user_keeps_the_hash_and_cannot_reach_it(root, administer):
    administer(User, UserAdmin)
    ann = User.objects.create_user("ann", password=PASSWORD)
    assert "has no field" in unsaved(root, ann, password="md5$x$y").message
    refused("input", root, "field_get_value", entity=ref(ann), field="password")
    refused("input", root, "entity_save", entity=ref(ann), expect={"password": ann.password})
    save(root, ann, first_name="Ann")
    assert (fresh(ann).first_name, fresh(ann).password, fresh(ann).date_joined) == (
        "Ann",
        ann.password,
        ann.date_joined,
    )


def test_adding_a_user_also_needs_the_change_permission(administer):
    administer(User, UserAdmin)
    refused("access", staff("add_user", "view_user"), "entity_new", type="auth.user")
    new(staff("add_user", "change_user"), User, username="ann")


def gate_form(*, required, hashed):
    class Form(forms.ModelForm):
        gate_code = forms.CharField(widget=forms.PasswordInput, required=required)

        def save(self, commit=True):
            if hashed and (required or self.cleaned_data["gate_code"]):
                self.instance.gate_code = make_password(self.cleaned_data["gate_code"])
            return super().save(commit)

    return Form


@pytest.mark.parametrize("hashed", [True, False])
def test_an_untouched_password_input_keeps_its_stored_value(root, administer, hashed):
    administer(Enclosure, form=gate_form(required=False, hashed=hashed))
    pen = Enclosure.objects.create(name="Pen", gate_code="stored")
    handle = save(root, pen, name="Yard")["entity"]
    assert (fresh(pen).gate_code, value_of(root, handle, "gate_code"), changes_of(root, handle)) == (
        "stored",
        "(secret)",
        [],
    )
    save(root, pen, gate_code="new")
    assert check_password("new", fresh(pen).gate_code) if hashed else fresh(pen).gate_code == "new"


def test_a_required_password_input_must_be_typed_again_as_in_the_admin(root, administer):
    administer(Enclosure, form=gate_form(required=True, hashed=True))
    pen = Enclosure.objects.create(name="Pen", gate_code="stored")
    assert places(unsaved(root, pen, name="Yard")) == ["gate_code"]
    assert fresh(pen).gate_code == "stored"
