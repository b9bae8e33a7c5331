"""ModelAdmins as real sites write them."""

from functools import partial

import pytest
from django import forms
from django.contrib import admin, messages
from django.contrib.admin.helpers import ActionForm
from django.contrib.auth.forms import ReadOnlyPasswordHashField
from django.db import connection
from django.db.models import Count, F, Prefetch

from blog.models import Article
from tests.entities.admins import draft, fresh, inline, new, save, staff, unsaved, value_of
from tests.queries import captured_queries
from tests.wire import ok, ref, refused, run
from tests.zoo.models import Animal, Enclosure, Keeper

TYPE = "zoo.enclosure"


@pytest.fixture
def pen(db):
    pen = Enclosure.objects.create(name="Pen", gate_code="s3cret")
    pen.animals.create(name="Goat")
    return pen


def names(user, **arguments):
    """Every page of a list, two rows at a time."""
    found, cursor = [], None
    for _ in range(10):
        page = ok(user, "entity_list", type=TYPE, limit=2, cursor=cursor, **arguments)
        found += [item["label"] for item in page["items"]]
        if (cursor := page["cursor"]) is None:
            break
    return found


class AsksWhoEdits(forms.ModelForm):
    def __init__(self, *args, request=None, **kwargs):
        self.request = request
        super().__init__(*args, **kwargs)

    def clean_name(self):
        if self.request and not self.request.user.is_superuser and "name" in self.changed_data:
            raise forms.ValidationError("Only the director renames.")
        return self.cleaned_data["name"]


def by_new(form, request):
    class WithRequest(form):
        def __new__(cls, *args, **kwargs):
            return form(*args, request=request, **kwargs)

    return WithRequest


@pytest.mark.parametrize("wrap", [by_new, lambda form, request: partial(form, request=request)])
def test_a_form_is_handed_the_request_at_the_save_too(administer, root, pen, wrap):
    def get_form(self, request, obj=None, **kwargs):
        return wrap(admin.ModelAdmin.get_form(self, request, obj, **kwargs), request)

    administer(Enclosure, form=AsksWhoEdits, fields=["name", "notes"], get_form=get_form)
    assert "Only the director" in unsaved(staff("change_enclosure"), pen, name="Mine").message
    save(root, pen, name="Paddock")
    assert fresh(pen).name == "Paddock"


def test_a_read_only_field_stays_so_when_the_form_adds_it_itself(administer, root, pen):
    def adding(name, field):
        def init(self, *args, **kwargs):
            forms.ModelForm.__init__(self, *args, **kwargs)
            self.fields[name] = field()

        return type("Form", (forms.ModelForm,), {"__init__": init})

    rows = inline(Animal, form=adding("legs", forms.IntegerField), fields=["name", "legs"], readonly_fields=["legs"])
    options = {"fields": ["name", "notes"], "readonly_fields": ["notes"], "inlines": [rows]}
    administer(Enclosure, form=adding("notes", forms.CharField), **options)
    goat = str(pen.animals.get().pk)
    assert "may not change notes" in unsaved(root, pen, notes="Mine").message
    assert "may not change legs" in unsaved(root, pen, animals={"change": {goat: {"legs": 3}}}).message
    save(root, pen, name="Paddock", animals={"change": {goat: {"name": "Billy"}}})
    assert (fresh(pen).name, pen.animals.get().name, pen.animals.get().legs) == ("Paddock", "Billy", 4)


def only_to_look(self, request, obj=None):
    return request.method in ("GET", "HEAD")


def test_a_permission_that_holds_only_for_looking_lets_nothing_be_written(administer, root, pen):
    administer(Enclosure, has_change_permission=only_to_look, has_add_permission=only_to_look)
    unsaved(root, pen, "access", name="Mine")
    refused("access", root, "entity_new", type=TYPE)
    assert value_of(root, pen, "name") == "Pen"


def test_an_inlines_permission_that_holds_only_for_looking_lets_nothing_be_written(administer, root, pen):
    rules = {f"has_{verb}_permission": only_to_look for verb in ("add", "change", "delete")}
    administer(Enclosure, inlines=[inline(Animal, fields=["name"], **rules)])
    goat = str(pen.animals.get().pk)
    for change in ({"add": [{"name": "Pig"}]}, {"change": {goat: {"name": "Billy"}}}, {"remove": [goat]}):
        unsaved(root, pen, "access", animals=change)
    save(root, pen, name="Paddock")
    assert pen.animals.get().name == "Goat"


@pytest.mark.parametrize(
    "is_list",
    [
        lambda request: request.resolver_match.url_name.endswith("_changelist"),
        lambda request: "object_id" not in request.resolver_match.kwargs,
    ],
)
def test_a_row_that_is_listed_and_cannot_be_opened_is_out_of_reach(administer, root, pen, is_list):
    def get_queryset(self, request):
        return Enclosure.objects.all() if is_list(request) else Enclosure.objects.filter(locked=False)

    administer(Enclosure, get_queryset=get_queryset)
    vault = Enclosure.objects.create(name="Vault", locked=True)
    assert "does not exist" in unsaved(root, vault, name="Mine").message
    assert names(root) == ["Pen"]
    save(root, pen, name="Paddock")


def test_a_queryset_that_only_annotates_its_list_costs_no_query_for_each_row(administer, root):
    def get_queryset(self, request):
        rows = Enclosure.objects.filter(locked=False)
        return rows.annotate(size=Count("animals")) if request.resolver_match.url_name.endswith("list") else rows

    administer(Enclosure, get_queryset=get_queryset)
    counts = []
    for _ in range(3):
        Enclosure.objects.bulk_create(Enclosure(name="Pen") for _ in range(8))
        with captured_queries() as queries:
            ok(root, "entity_list", type=TYPE)
        counts.append(len(queries))
    assert counts[0] >= counts[1] == counts[2]


@pytest.mark.parametrize(
    "rows",
    [
        lambda: Enclosure.objects.order_by("name").reverse(),
        lambda: Enclosure.objects.annotate(size=Count("animals")).filter(size=2).order_by("-size"),
        lambda: Enclosure.objects.filter(animals__legs=4).distinct(),
        pytest.param(
            lambda: Enclosure.objects.filter(animals__legs=4).order_by("name").distinct("name"),
            marks=pytest.mark.skipif(connection.vendor != "postgresql", reason="DISTINCT ON is PostgreSQL's"),
        ),
    ],
)
def test_any_queryset_is_paged_filtered_and_saved(administer, root, rows):
    administer(Enclosure, get_queryset=lambda self, request: rows())
    for name in "CAEBD":
        pen = Enclosure.objects.create(name=name)
        pen.animals.bulk_create(Animal(enclosure=pen, name=animal) for animal in ("Goat", "Pig"))
    assert names(root, order=["name"]) == [*"ABCDE"]
    assert sorted(names(root)) == [*"ABCDE"]
    assert ok(root, "entity_list", type=TYPE, filters={"name__gt": "B"})["count"] == 3
    assert ok(root, "entity_update_many", type=TYPE, all=True, values={"area": {"add": 1}})["count"] == 5
    assert {pen.area for pen in Enclosure.objects.all()} == {2}


@pytest.mark.parametrize(
    "rows",
    [Enclosure.objects.order_by("name").reverse(), Enclosure.objects.order_by(F("name").desc())],
    ids=["reverse", "F"],
)
def test_a_list_has_the_querysets_order_however_that_is_written(administer, root, rows):
    administer(Enclosure, get_queryset=lambda self, request: rows.all())
    Enclosure.objects.bulk_create(Enclosure(name=name) for name in "BCA")
    assert names(root) == [*"CBA"]


def test_a_prefetch_of_some_members_hides_none_from_an_edit(administer, root, pen):
    some = Prefetch("keepers", Keeper.objects.filter(code="a"))
    administer(Enclosure, get_queryset=lambda self, request: Enclosure.objects.prefetch_related(some))
    _, b, _ = keepers = [Keeper.objects.create(code=code) for code in "abc"]
    pen.keepers.set(keepers)
    assert len(value_of(root, pen, "keepers")) == 3
    save(root, pen, keepers={"remove": [b.pk]})
    assert sorted(pen.keepers.values_list("code", flat=True)) == ["a", "c"]


class Masking(forms.ModelForm):
    """Shows that there is a code, and keeps it unless another is typed."""

    secret = "gate_code"

    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        if getattr(self.instance, self.secret):
            self.initial[self.secret] = "xxxx"

    def clean(self):
        if self.cleaned_data.get(self.secret) == "xxxx":
            self.cleaned_data[self.secret] = getattr(self.instance, self.secret)


class Hashed(forms.ModelForm):
    gate_code = ReadOnlyPasswordHashField()


@pytest.mark.parametrize("form", [Masking, Hashed])
def test_a_value_that_the_form_masks_is_not_read_from_its_column(administer, root, pen, form):
    administer(Enclosure, form=form, fields=["name", "gate_code"])
    replies = [
        run(root, "entity_load", type=TYPE, id=str(pen.pk)),
        run(root, "entity_list", type=TYPE),
        run(root, "field_get_value", entity=ref(pen), field="gate_code"),
        run(root, "entity_save", entity=ref(pen), values={"name": "Paddock"}, expect={"gate_code": "?"}),
        run(root, "entity_save", entity=ref(pen), values={"name": "Paddock"}),
        run(root, "entity_history", entity=ref(pen)),
    ]
    assert "s3cret" not in repr([reply.outputs if reply.ok else reply.details() for reply in replies])
    assert names(root, search="s3cret") == []
    assert (fresh(pen).name, fresh(pen).gate_code) == ("Paddock", "s3cret")


def test_a_masked_value_stays_so_when_the_first_row_has_none(administer, root):
    administer(Enclosure, form=Masking, fields=["name", "gate_code"])
    Enclosure.objects.create(name="Open")
    shut = Enclosure.objects.create(name="Shut", gate_code="s3cret")
    assert "s3cret" not in repr(ok(root, "entity_list", type=TYPE))
    assert names(root, search="s3cret") == []
    save(root, shut, gate_code="another")
    assert fresh(shut).gate_code == "another"


def test_a_value_that_is_masked_in_one_row_alone_stays_so(administer, root):
    class Secretive(forms.ModelForm):
        def __init__(self, *args, **kwargs):
            super().__init__(*args, **kwargs)
            if self.instance.name == "Vault":
                self.initial["gate_code"] = "xxxx"

    administer(Enclosure, form=Secretive, fields=["name", "gate_code"])
    Enclosure.objects.create(name="Open", gate_code="public")
    Enclosure.objects.create(name="Vault", gate_code="s3cret")
    listing = repr(ok(root, "entity_list", type=TYPE))
    assert ("public" in listing, "Vault" in listing, "s3cret" in listing) == (True, True, False)
    assert ok(root, "entity_list", type=TYPE, filters={"gate_code__startswith": "s3"})["count"] == 0
    assert names(root, search="s3cret") == []


def test_asking_each_rows_form_costs_a_list_no_query_for_each_row(root, editor, tags, monkeypatch):
    class Starting(forms.ModelForm):
        def __init__(self, *args, **kwargs):
            super().__init__(*args, **kwargs)

    monkeypatch.setattr(admin.site.get_model_admin(Article), "form", Starting)
    for number in range(40):
        Article.objects.create(title="T", slug=f"t{number}", body="B", author=editor.author).tags.set(tags)
    counts = []
    for limit in (5, 30):
        with captured_queries() as queries:
            assert len(ok(root, "entity_list", type="blog.article", limit=limit)["items"]) == limit
        counts.append(len(queries))
    assert counts[0] == counts[1]


def test_a_value_that_an_inlines_form_masks_is_not_read_from_its_column(administer, root, pen):
    form = type("Form", (Masking,), {"secret": "slug"})
    administer(Enclosure, fields=["name"], inlines=[inline(Animal, form=form, fields=["name", "slug"])])
    pen.animals.update(slug="s3cret")
    assert "s3cret" not in repr(ok(root, "entity_load", type=TYPE, id=str(pen.pk)))


def test_a_value_that_the_form_converts_is_read_as_it_is_written(administer, root, pen):
    class InHectares(forms.ModelForm):
        def __init__(self, *args, **kwargs):
            super().__init__(*args, **kwargs)
            self.initial["area"] = self.instance.area / 100

        def clean_area(self):
            return self.cleaned_data["area"] * 100

    administer(Enclosure, form=InHectares, fields=["name", "area"])
    Enclosure.objects.update(area=200)
    assert float(value_of(root, pen, "area")) == 2
    unsaved(root, pen, area={"multiply": 2})
    save(root, pen, area=200)
    assert fresh(pen).area == 20000
    handle = draft(root, pen, area=3)
    Enclosure.objects.update(area=500)
    assert "Conflict" in unsaved(root, handle).message
    save(root, handle, area=3)
    assert fresh(pen).area == 300


def test_a_save_that_the_hook_declines_fails_with_its_words_and_keeps_the_draft(administer, root, pen):
    def save_model(self, request, obj, form, change):
        if obj.name == "Taken":
            messages.error(request, "That name is reserved.")
        else:
            obj.save()

    administer(Enclosure, save_model=save_model)
    for handle in (draft(root, pen, name="Taken"), new(root, Enclosure, name="Taken")):
        assert "That name is reserved." in unsaved(root, handle).message
        assert value_of(root, handle, "name") == "Taken"
    assert [row.name for row in Enclosure.objects.all()] == ["Pen"]


def test_what_the_hooks_tell_the_user_reaches_the_caller(administer, root, pen):
    def save_model(self, request, obj, form, change):
        obj.save()
        self.message_user(request, "The sign maker was not reached.", messages.ERROR)

    administer(Enclosure, save_model=save_model)
    Enclosure.objects.create(name="Other")
    assert save(root, pen, name="Paddock")["notices"] == ["The sign maker was not reached."]
    many = ok(root, "entity_update_many", type=TYPE, all=True, values={"notes": "Swept"})
    assert (many["count"], many["notices"]) == (2, ["The sign maker was not reached."])


def test_a_formset_is_built_from_the_parent_as_it_is_stored(administer, root, pen):
    class WhileOpen(forms.BaseInlineFormSet):
        def __init__(self, *args, **kwargs):
            super().__init__(*args, **kwargs)
            for form in self.forms:
                form.fields["name"].disabled = self.instance.locked

    administer(Enclosure, inlines=[inline(Animal, formset=WhileOpen, fields=["name"])])
    goat = str(pen.animals.get().pk)
    save(root, pen, locked=True, animals={"change": {goat: {"name": "Billy"}}})
    assert pen.animals.get().name == "Billy"
    unsaved(root, pen, locked=False, animals={"change": {goat: {"name": "Nanny"}}})


def test_hooks_stamp_the_user_and_a_soft_delete_takes_the_row_out_of_sight(administer, root, pen):
    def save_formset(self, request, form, formset, change):
        for row in formset.save(commit=False):
            row.slug = request.user.username
            row.save()
        for row in formset.deleted_objects:
            row.delete()
        formset.save_m2m()

    options = {"raw_id_fields": ["warden", "keepers"], "inlines": [inline(Animal, fields=["name", "feeders"])]}
    administer(
        Enclosure, get_queryset=lambda *_: Enclosure.objects.filter(locked=False), save_formset=save_formset, **options
    )
    keys = [Keeper.objects.create(code=code).pk for code in "ab"]
    saved = save(
        root, pen, locked=True, warden=keys[0], keepers=keys, animals={"add": [{"name": "Pig", "feeders": keys}]}
    )
    assert saved["saved"]
    assert dict(pen.animals.values_list("name", "slug")) == {"Goat": "", "Pig": "root"}
    assert (fresh(pen).warden_id, pen.keepers.count(), pen.animals.get(name="Pig").feeders.count()) == (keys[0], 2, 2)
    assert "may no longer see" in unsaved(root, saved["entity"], locked=False).message


@pytest.mark.parametrize(
    "protect",
    [
        lambda fields: setattr(fields["DELETE"], "disabled", True),
        lambda fields: setattr(fields["DELETE"], "widget", forms.HiddenInput()),
        lambda fields: fields["DELETE"].widget.attrs.update(disabled=True),
        lambda fields: fields.pop("DELETE"),
    ],
)
def test_a_row_without_a_delete_box_is_not_removed(administer, root, pen, protect):
    class KeepsGoats(forms.BaseInlineFormSet):
        def add_fields(self, form, index):
            super().add_fields(form, index)
            if form.instance.slug == "goat":
                protect(form.fields)

    administer(Enclosure, inlines=[inline(Animal, formset=KeepsGoats, fields=["name"])])
    goat, pig = pen.animals.get(), pen.animals.create(name="Pig")
    earlier = draft(root, pen, animals={"remove": [goat.pk]})
    Animal.objects.filter(pk=goat.pk).update(slug="goat")
    unsaved(root, earlier, "access")
    refused("access", root, "field_set_value", entity=ref(pen), field="animals", value={"remove": [goat.pk]})
    save(root, pen, animals={"remove": [pig.pk]})
    assert pen.animals.get() == goat


def test_an_input_that_the_page_disables_is_not_written(administer, root, pen):
    form = forms.modelform_factory(
        Enclosure, fields=["name", "notes"], widgets={"notes": forms.Textarea({"disabled": True})}
    )
    administer(Enclosure, form=form)
    assert "may not change notes" in unsaved(root, pen, notes="Mine").message


@pytest.mark.parametrize(("initial", "area"), [(None, 1), (7, 7)])
def test_an_action_never_runs_without_the_input_that_its_page_asks_for(administer, root, pen, initial, area):
    def resize(model_admin, request, rows):
        rows.update(area=request.POST.get("size", 0))

    form = type("Form", (ActionForm,), {"size": forms.IntegerField(initial=initial)})
    administer(Enclosure, action_form=form, actions=[resize])
    outcome = run(root, "entity_action", action="resize", entities=[ref(pen)])
    assert outcome.ok if initial else "needs size" in outcome.message
    assert fresh(pen).area == area


def test_an_inlines_hook_finds_the_row_that_get_form_noted(administer, root, pen):
    def get_form(self, request, obj=None, **kwargs):
        request._pen = obj
        return admin.ModelAdmin.get_form(self, request, obj, **kwargs)

    def of_this_pen(self, db_field, request, **kwargs):
        return db_field.formfield(queryset=Keeper.objects.filter(enclosures=request._pen))

    rows = inline(Animal, fields=["name", "feeders"], formfield_for_manytomany=of_this_pen)
    administer(Enclosure, fields=["name"], get_form=get_form, inlines=[rows])
    ours, other = pen.keepers.create(code="a"), Keeper.objects.create(code="b")
    unsaved(root, pen, animals={"add": [{"name": "Pig", "feeders": [other.pk]}]})
    change = save(root, pen, animals={"add": [{"name": "Pig", "feeders": [ours.pk]}]})["change"]
    assert pen.animals.count() == 2
    ok(root, "entity_undo", change=change)
    assert pen.animals.count() == 1


def test_a_hook_that_asks_which_button_was_pressed_finds_save(administer, root, pen):
    administer(Enclosure, save_model=lambda self, request, obj, *_: "_save" in request.POST and obj.save())
    save(root, pen, name="Paddock")
    assert fresh(pen).name == "Paddock"


def test_a_change_that_the_sites_code_drops_without_a_word_is_named(administer, root, pen):
    def save_model(self, request, obj, form, change):
        obj.locked = False
        obj.save()

    administer(Enclosure, save_model=save_model)
    assert save(root, pen, name="Paddock", locked=True)["adjusted"] == {"locked": False}
    assert save(root, pen, name="Yard")["adjusted"] == {}


def test_the_history_does_not_show_what_was_typed_into_a_masked_field(administer, root):
    rows = inline(Animal, form=type("Form", (Masking,), {"secret": "slug"}), fields=["name", "slug"])
    administer(Enclosure, form=Masking, fields=["name", "gate_code"], inlines=[rows])
    handle = new(root, Enclosure, name="Pen", gate_code="s3cret", animals=[{"name": "Goat", "slug": "s3cret"}])
    history = repr(ok(root, "entity_history", entity=save(root, handle)["ref"]))
    assert ("s3cret" in history, "Goat" in history, history.count("(set)")) == (False, True, 2)
