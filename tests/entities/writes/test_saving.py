"""A save goes through the admin's form and hooks, as this user, and never over a colleague."""

import datetime
from decimal import Decimal

import pytest
from django import forms
from django.contrib import admin
from django.contrib.admin.models import LogEntry
from django.db.models import Count
from django.db.models.signals import post_init
from django.utils import translation

from tests.entities.admins import (
    changes_of,
    draft,
    fresh,
    inline,
    new,
    places,
    save,
    staff,
    unsaved,
    value_of,
    without,
)
from tests.wire import ok, ref, refused
from tests.zoo.models import Animal, Enclosure, Keeper, Specimen


@pytest.fixture
def pen(db):
    return Enclosure.objects.create(name="Pen", notes=" spaced\r\n")


@pytest.fixture
def watched(administer):
    """Administer enclosures, and collect the forms that save_model is given."""

    def watched(**attributes):
        saved = []

        def save_model(self, request, obj, form, change):
            saved.append(form)
            obj.save()

        administer(Enclosure, save_model=save_model, **attributes)
        return saved

    return watched


def test_changed_data_names_what_changed_and_nothing_else(root, watched, pen):
    saved, keeper = watched(), Keeper.objects.create(code="k")
    save(root, pen, name=" Pen ", area="1.0", locked=True, keepers=[keeper.pk], notes=pen.notes)
    save(root, new(root, Enclosure, name="Yard", area=1))
    assert [form.changed_data for form in saved] == [["locked", "keepers"], ["name"]]
    assert saved[0].initial["locked"] is False
    assert fresh(pen).notes == pen.notes


def test_a_save_without_a_change_runs_no_hook_and_logs_nothing(root, watched, pen):
    saved = watched()
    save(root, pen, name="Pen")
    assert (saved, LogEntry.objects.count()) == ([], 0)


def test_the_hooks_run_in_order_with_the_users_request(root, administer, pen, settings):
    settings.HANDRAIL = {"SITE_URL": "https://zoo.example"}
    calls = []

    class Hooked(admin.ModelAdmin):
        inlines = [inline(Animal)]

        def get_queryset(self, request):
            return super().get_queryset(request).annotate(heads=Count("animals"))

        def save_model(self, request, obj, form, change):
            calls.append((request.user, request.method, request.POST["name"], request.build_absolute_uri("/a"), change))
            self.message_user(request, "Noted.")
            obj.notes = f"{obj.heads} before"
            super().save_model(request, obj, form, change)

        def save_formset(self, request, form, formset, change):
            for animal in formset.save(commit=False):
                animal.slug = request.user.username
                animal.save()

        def save_related(self, request, form, formsets, change):
            super().save_related(request, form, formsets, change)
            calls.append(form.instance.animals.count())

    administer(Enclosure, Hooked)
    handle = save(root, pen, name="Yard", animals={"add": [{"name": "Hen"}]})["entity"]
    assert calls == [(root, "POST", "Yard", "https://zoo.example/a", True), 1]
    assert (value_of(root, handle, "notes"), Animal.objects.get().slug) == ("0 before", "root")


def test_a_hook_that_fails_leaves_no_row_and_keeps_the_draft(root, administer, pen):
    administer(Enclosure, save_related=lambda *arguments: 1 / 0)
    handle = draft(root, pen, name="Yard")
    unsaved(root, handle, "runtime")
    assert (fresh(pen).name, value_of(root, handle, "name")) == ("Pen", "Yard")


def test_a_change_tracker_follows_the_instance_that_is_saved(root, watched, pen):
    def track(instance, **kwargs):
        before = instance.name
        instance.was_renamed = lambda: instance.name != before

    saved = watched()
    post_init.connect(track, sender=Enclosure)
    try:
        save(root, pen, name="Yard")
    finally:
        post_init.disconnect(track, sender=Enclosure)
    assert saved[0].instance.was_renamed()


def test_the_sites_own_cleaning_may_change_an_untouched_field(root, administer, pen):
    class Form(forms.ModelForm):
        def clean(self):
            if self.cleaned_data["locked"] and not self.cleaned_data["warden"]:
                raise forms.ValidationError("A lock needs a warden.")
            return self.cleaned_data | {"slug": self.cleaned_data["name"].lower()}

    administer(Enclosure, form=Form)
    assert unsaved(root, pen, locked=True).message == "A lock needs a warden."
    save(root, pen, area=2)
    assert (fresh(pen).slug, fresh(pen).notes) == ("pen", pen.notes)


class WithExtras(forms.ModelForm):
    reason = forms.CharField(max_length=10)
    notify = forms.BooleanField(required=False, initial=True)
    urgency = forms.ChoiceField(choices=[("lo", "Low"), ("hi", "High")], initial="lo")
    fee = forms.DecimalField(required=False, localize=True)
    due = forms.DateField(required=False)
    helpers = forms.ModelMultipleChoiceField(Keeper.objects.all(), required=False)
    boss = forms.ModelChoiceField(Keeper.objects.all(), required=False)


def test_a_forms_own_fields_are_drafted_and_reach_the_hook(root, watched, pen, settings):
    settings.USE_THOUSAND_SEPARATOR = True
    saved, keeper = watched(form=WithExtras), Keeper.objects.create(code="k")
    shown = ok(root, "entity_load", type="zoo.enclosure", id=pen.pk)["values"]
    assert (shown["notify"], shown["urgency"], shown["reason"]) == (True, "lo", None)
    assert places(unsaved(root, pen, name="Yard")) == ["reason"]
    wrong = unsaved(root, pen, reason="x" * 11, urgency="mid", due="01/02/2027", fee="1,5")
    assert places(wrong) == ["values.reason", "values.urgency", "values.due", "values.fee"]
    with translation.override("de"):
        handle = draft(root, pen, reason="why", notify=True, urgency="High", fee="1.500", due="2027-02-01")
        assert changes_of(root, handle)[0] == {"field": "reason", "old": None, "new": "why"}
        save(root, handle, helpers=[ref(keeper)], boss="")
    [form] = saved
    assert sorted(form.changed_data) == ["due", "fee", "helpers", "reason", "urgency"]
    got = [form.cleaned_data[name] for name in ("notify", "urgency", "fee", "due", "boss")]
    assert got == [True, "hi", Decimal("1.5"), datetime.date(2027, 2, 1), None]
    assert list(form.cleaned_data["helpers"]) == [keeper]


def test_a_read_only_field_stays_so_in_a_form_that_the_admin_did_not_build(root, administer, pen):
    form = forms.modelform_factory(Enclosure, fields=["name", "locked", "notes"])
    administer(Enclosure, fields=["name", "locked"], readonly_fields=["locked"], get_form=lambda *a, **k: form)
    assert "may not change locked" in unsaved(root, pen, locked=True).message
    save(root, pen, name="Yard")
    assert fresh(pen).notes == pen.notes


def test_a_file_whose_widget_has_no_clear_box_cannot_be_cleared(root, administer):
    administer(Specimen, form=forms.modelform_factory(Specimen, fields=["file"], widgets={"file": forms.FileInput}))
    assert "not cleared" in unsaved(root, Specimen.objects.create(file="a.txt"), file=None).message


def test_a_draft_cannot_unlock_its_own_field(root, administer, pen):
    administer(Enclosure, get_readonly_fields=lambda self, request, obj=None: ["name"] if obj and obj.locked else [])
    Enclosure.objects.update(locked=True)
    handle = draft(root, pen, locked=False)
    assert places(unsaved(root, handle, name="Yard")) == ["values.name"]
    save(root, handle)
    save(root, handle, name="Yard", locked=True)


def test_a_draft_cannot_unlock_its_own_row_and_stays_when_the_row_is_locked(root, administer, pen):
    administer(Enclosure, has_change_permission=lambda self, request, obj=None: not (obj and obj.locked))
    handle = draft(root, pen, name="Yard")
    Enclosure.objects.update(locked=True)
    unsaved(root, handle, "access")
    unsaved(root, handle, "access", locked=False)
    Enclosure.objects.update(locked=False)
    assert save(root, handle)["label"] == "Yard"


@pytest.mark.parametrize("rule", ["get_readonly_fields", "get_exclude"])
def test_a_field_that_is_lost_before_the_save_is_refused_and_not_dropped(administer, pen, rule):
    lost = lambda self, request, obj=None: [] if request.user.has_perm("zoo.add_keeper") else ["notes"]  # noqa: E731
    administer(Enclosure, **{rule: lost})
    user = staff("change_enclosure", "add_keeper")
    handle = draft(user, pen, name="Yard", notes="Mine")
    failure = unsaved(user := without(user, "add_keeper"), handle)
    assert ("notes" in failure.message, fresh(pen).name) == (rule == "get_readonly_fields", "Pen")
    assert ok(user, "entity_discard", entity=handle)["pending"] == []


@pytest.mark.parametrize("flag", ["is_staff", "is_active"])
def test_a_user_who_is_no_longer_staff_saves_nothing(administer, pen, flag):
    administer(Enclosure)
    user = staff("change_enclosure")
    handle = draft(user, pen, name="Yard")
    setattr(user, flag, False)
    unsaved(user, handle, "access")


def test_a_conflict_stays_until_the_field_is_set_again_or_discarded(root, administer, pen):
    administer(Enclosure)
    handle = draft(root, pen, name="Ours", area=5, locked=True)
    Enclosure.objects.update(name="Theirs", area=7, locked=True, slug="kept")
    draft(root, handle, name="Ours again")
    assert [problem.data for problem in unsaved(root, handle).errors] == [
        {"old": "1.000", "theirs": "7.000", "ours": "5.000"},
        {"old": "Pen", "theirs": "Theirs", "ours": "Ours again"},
    ]
    assert places(unsaved(root, handle, name="Ours", area={"add": 1})) == ["area"]
    assert ok(root, "entity_discard", entity=handle, fields=["Area"])["pending"] == ["locked", "name"]
    save(root, handle, name="Ours")
    assert Enclosure.objects.values_list("name", "area", "slug").get() == ("Ours", 7, "kept")


def test_a_second_change_by_the_colleague_is_a_new_conflict(root, administer, pen):
    administer(Enclosure)
    handle = draft(root, pen, name="Ours")
    for theirs in ("First", "Second"):
        Enclosure.objects.update(name=theirs)
        assert unsaved(root, handle, name="Ours").errors[0].data["theirs"] == theirs


def test_discarding_an_unknown_field_drops_nothing(root, administer, pen):
    administer(Enclosure)
    handle = draft(root, pen, name="Yard")
    assert places(refused("input", root, "entity_discard", entity=handle, fields=["name", "nme"])) == ["fields.1"]
    assert value_of(root, handle, "name") == "Yard"


@pytest.mark.parametrize("field", ["name", "notes", "area", "opened", "locked", "warden", "keepers"])
def test_expect_takes_values_as_they_were_shown_and_fails_once_one_has_changed(root, administer, pen, field):
    administer(Enclosure)
    a, b = (Keeper.objects.create(code=code) for code in "ab")
    save(root, pen, warden=a.pk, keepers=[a.pk])
    seen = ok(root, "entity_load", type="zoo.enclosure", id=pen.pk)["values"]
    del seen["slug"]
    ok(root, "entity_save", entity=ref(pen), values={"slug": "first"}, expect=seen)
    other = {"area": 9, "opened": "2030-01-01 10:00", "locked": True, "warden": b.pk, "keepers": [b.pk]}
    save(root, pen, **{field: other.get(field, "x")})
    [problem] = refused("input", root, "entity_save", entity=ref(pen), values={"slug": "second"}, expect=seen).errors
    assert (problem.location, problem.data["old"]) == (field, seen[field])
    assert (problem.data["theirs"], fresh(pen).slug) == (value_of(root, pen, field), "first")


def test_expecting_the_colleagues_value_settles_a_conflict(root, administer, pen):
    administer(Enclosure)
    handle = draft(root, pen, name="Ours")
    Enclosure.objects.update(name="Theirs")
    ok(root, "entity_save", entity=handle, expect={"name": "Theirs", "warden": ""})
    assert fresh(pen).name == "Ours"


def test_a_text_that_was_cut_short_is_neither_written_nor_expected(root, administer, pen):
    administer(Enclosure)
    Enclosure.objects.update(notes="a" * 3000)
    seen = ok(root, "entity_load", type="zoo.enclosure", id=pen.pk)["values"]["notes"]
    Enclosure.objects.update(notes="a" * 2999 + "b")
    assert "cut short" in unsaved(root, pen, notes=seen).message
    failure = refused("input", root, "entity_save", entity=ref(pen), values={"notes": "x"}, expect={"notes": seen})
    assert "cut short" in failure.message


@pytest.mark.parametrize("language", ["en", "de", "fr", "ar", "hi"])
@pytest.mark.parametrize("use_tz", [True, False])
def test_values_mean_the_same_in_any_locale_and_with_time_zones_off(root, administer, settings, language, use_tz):
    settings.USE_TZ, settings.TIME_ZONE, settings.USE_THOUSAND_SEPARATOR = use_tz, "Europe/Berlin", True
    form = forms.modelform_factory(Enclosure, fields="__all__", localized_fields="__all__")
    administer(Enclosure, form=form, inlines=[inline(Animal)])
    keeper = Keeper.objects.create(pk=12345, code="k")
    pen = Enclosure.objects.create(pk=54321, name="Pen")
    pen.animals.create(pk=67890, name="Goat")
    with translation.override(language):
        save(root, pen, area="1234.500", opened="2027-02-01T08:30:00.5Z", warden=12345, keepers=[12345])
        save(root, pen, animals={"change": {"67890": {"legs": 1000}}})
        shown = ok(root, "entity_load", type="zoo.enclosure", id=54321)["values"]
    assert (shown["area"], shown["opened"]) == ("1234.500", "2027-02-01T09:30:00.500000" + "+01:00" * use_tz)
    assert (fresh(pen).warden, pen.keepers.get(), shown["animals"][0]["legs"]) == (keeper, keeper, 1000)


def test_a_row_that_is_false_is_still_a_stored_row(root, administer, pen, monkeypatch):
    monkeypatch.setattr(Enclosure, "__len__", lambda self: 0, raising=False)
    administer(Enclosure)
    handle = draft(root, pen, area={"add": 1})
    Enclosure.objects.update(area=5)
    assert changes_of(root, handle)[0]["theirs"] == "5.000"
    ok(root, "entity_save", entity=handle, expect={"area": 5})
    assert Enclosure.objects.get().area == 2
    assert LogEntry.objects.count() == 1


@pytest.mark.parametrize(("sent", "stored"), [("AP8=", b"\x00\xff"), ("", None), (None, None)])
def test_an_editable_binary_field_is_base64(root, administer, monkeypatch, sent, stored):
    monkeypatch.setattr(Specimen._meta.get_field("binary"), "editable", True)
    administer(Specimen, fields=["binary", "char"])
    specimen = Specimen.objects.create(binary=b"old")
    save(root, specimen, binary=sent)
    save(root, specimen, char="x")
    assert fresh(specimen).binary == stored


def test_a_change_that_the_filled_in_form_would_ignore_is_refused(root, administer, pen):
    class Form(forms.ModelForm):
        def __init__(self, *args, **kwargs):
            super().__init__(*args, **kwargs)
            self.fields["area"].disabled = "locked" in self.data

    administer(Enclosure, form=Form)
    assert places(unsaved(root, pen, locked=True, area=2)) == ["area"]
