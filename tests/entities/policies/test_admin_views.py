"""A rule that lives in one of the admin's add or change views holds for the tools too."""

import inspect

import pytest
from django.contrib import admin, messages
from django.contrib.admin import helpers
from django.contrib.admin.models import LogEntry
from django.core.exceptions import PermissionDenied
from django.http import HttpResponse, HttpResponseRedirect

from handrail import entities
from tests.entities.admins import fresh, inline, save, unsaved
from tests.wire import exposed, ok, ref, refused
from tests.zoo.models import Animal, Enclosure

TYPE = "zoo.enclosure"
Stock = admin.ModelAdmin


@pytest.fixture
def pens(db):
    return [Enclosure.objects.create(name=name, notes=notes) for name, notes in (("Open", "Hay"), ("Shut", "SECRET"))]


def is_shut(object_id):
    return object_id is not None and Enclosure.objects.filter(pk=object_id, name="Shut").exists()


def deny(self, request):
    raise PermissionDenied


def turn_away(self, request):
    self.message_user(request, "It is being cleaned.", messages.ERROR)
    return HttpResponseRedirect("..")


def guarded(view, refuse, methods=("GET", "POST")):
    def method(self, request, object_id=None, *args, **kwargs):
        if request.method in methods and (is_shut(object_id) or object_id is None):
            return refuse(self, request)
        return getattr(Stock, view)(self, request, object_id, *args, **kwargs)

    return {view: method}


@pytest.mark.parametrize("refuse", [deny, turn_away])
@pytest.mark.parametrize("view", ["change_view", "changeform_view"])
def test_a_row_that_the_view_refuses_is_neither_read_nor_saved(root, pens, administer, view, refuse):
    administer(Enclosure, **guarded(view, refuse))
    failure = refused("access", root, "entity_load", type=TYPE, id=str(pens[1].pk))
    assert ("It is being cleaned." in failure.message) == (refuse is turn_away)
    unsaved(root, pens[1], "access", notes="Straw")
    assert fresh(pens[1]).notes == "SECRET"
    assert "SECRET" not in str(ok(root, "entity_list", type=TYPE))
    assert ok(root, "entity_list", type=TYPE, filters={"notes": "SECRET"})["items"] == []
    assert save(root, pens[0], notes="Straw")["saved"]
    assert fresh(pens[0]).notes == "Straw"


@pytest.mark.parametrize("refuse", [deny, turn_away])
@pytest.mark.parametrize("dry_run", [False, True])
def test_a_view_that_refuses_only_the_post_stops_a_save_and_a_dry_run(root, pens, administer, refuse, dry_run):
    administer(Enclosure, **guarded("change_view", refuse, ["POST"]))
    steps = [{"tool": "entity_save", "arguments": {"entity": ref(pens[1]), "values": {"notes": "Straw"}}}]
    refused("access", root, "run_steps", steps=steps, dry_run=dry_run)
    assert fresh(pens[1]).notes == "SECRET"
    assert not LogEntry.objects.exists()


@pytest.mark.parametrize("refuse", [deny, turn_away])
def test_an_add_view_that_refuses_stops_a_new_row(root, pens, administer, refuse):
    administer(Enclosure, add_view=lambda self, request, **kwargs: refuse(self, request))
    refused("access", root, "entity_new", type=TYPE, values={"name": "New"})
    assert len(ok(root, "entity_list", type=TYPE)["items"]) == 2


def test_a_field_that_the_view_hides_is_hidden_and_the_shared_admin_is_left_alone(root, pens, administer):
    def change_view(self, request, object_id, **kwargs):
        if is_shut(object_id):
            self.exclude = ["notes"]
        return Stock.change_view(self, request, object_id, **kwargs)

    administer(Enclosure, change_view=change_view)
    assert "notes" not in ok(root, "entity_load", type=TYPE, id=str(pens[1].pk))["values"]
    assert "has no field" in unsaved(root, pens[1], notes="Straw").message
    save(root, pens[1], name="Closed")
    assert fresh(pens[1]).notes == "SECRET"
    assert ok(root, "entity_load", type=TYPE, id=str(pens[0].pk))["values"]["notes"] == "Hay"


@pytest.mark.parametrize("readonly", [[], ["notes"]])
def test_a_mask_from_get_object_holds(root, pens, administer, readonly):
    def get_object(self, *args, **kwargs):
        row = Stock.get_object(self, *args, **kwargs)
        if row.name == "Shut":
            row.notes = "******"
        return row

    administer(Enclosure, get_object=get_object, readonly_fields=readonly)
    replies = [ok(root, "entity_load", type=TYPE, id=str(pens[1].pk)), ok(root, "entity_list", type=TYPE)]
    assert "SECRET" not in str(replies)
    assert ok(root, "entity_list", type=TYPE, filters={"notes": "SECRET"})["items"] == []
    assert ok(root, "entity_load", type=TYPE, id=str(pens[0].pk))["values"]["notes"] == "Hay"
    save(root, pens[1], locked=True)
    assert (fresh(pens[1]).locked, fresh(pens[1]).notes) == (True, "SECRET")


def test_response_change_runs_and_only_its_own_message_is_told(root, pens, administer):
    def response_change(self, request, obj):
        Enclosure.objects.filter(pk=obj.pk).update(locked=False)
        self.message_user(request, "The approval was withdrawn.", messages.WARNING)
        return Stock.response_change(self, request, obj)

    administer(Enclosure, response_change=response_change)
    Enclosure.objects.update(locked=True)
    reply = str(save(root, pens[0], notes="Straw"))
    assert (fresh(pens[0]).notes, fresh(pens[0]).locked) == ("Straw", False)
    assert "The approval was withdrawn." in reply
    assert "successfully" not in reply


def test_a_save_that_the_view_rolls_back_is_not_reported_as_saved(root, pens, administer):
    def save_related(self, *args):
        raise ValueError("The keeper said no.")

    def change_view(self, request, *args, **kwargs):
        try:
            return Stock.change_view(self, request, *args, **kwargs)
        except ValueError as error:
            self.message_user(request, str(error), messages.ERROR)
            return HttpResponseRedirect(request.path)

    administer(Enclosure, change_view=change_view, save_related=save_related)
    assert "The keeper said no." in unsaved(root, pens[0], notes="Straw").message
    assert fresh(pens[0]).notes == "Hay"


def test_a_value_that_the_view_puts_into_the_post_is_saved(root, pens, administer):
    def change_view(self, request, *args, **kwargs):
        if request.method == "POST":
            request.POST = request.POST.copy()
            request.POST["notes"] = f"Edited by {request.user}"
        return Stock.change_view(self, request, *args, **kwargs)

    administer(Enclosure, change_view=change_view)
    save(root, pens[0], name="Wide")
    assert (fresh(pens[0]).name, fresh(pens[0]).notes) == ("Wide", f"Edited by {root}")


def test_a_page_without_save_buttons_is_read_only(root, pens, administer):
    def change_view(self, request, object_id):
        return Stock.change_view(self, request, object_id, "", {"show_save": False, "show_save_and_continue": False})

    administer(Enclosure, change_view=change_view)
    refused("input", root, "entity_save", entity=ref(pens[0]), values={"notes": "Straw"})
    assert fresh(pens[0]).notes == "Hay"


def test_opening_a_row_keeps_nothing_that_the_view_writes(root, pens, administer):
    def change_view(self, request, object_id):
        Enclosure.objects.filter(pk=object_id).update(locked=True)
        return Stock.change_view(self, request, object_id)

    administer(Enclosure, change_view=change_view)
    ok(root, "entity_list", type=TYPE)
    assert not Enclosure.objects.filter(locked=True).exists()


def test_a_page_that_is_not_a_form_is_refused(root, pens, administer):
    administer(Enclosure, change_view=lambda self, request, object_id: HttpResponse("<div id=app></div>"))
    assert "a person must use it" in refused("runtime", root, "entity_load", type=TYPE, id=str(pens[0].pk)).message


def test_inlines_are_validated_after_the_sites_save_form(root, pens, administer):
    def save_form(self, request, form, change):
        form.instance.keeper_on_duty = "Ann"
        return Stock.save_form(self, request, form, change)

    class Formset(admin.TabularInline.formset):
        def clean(self):
            assert self.instance.keeper_on_duty == "Ann"

    administer(Enclosure, save_form=save_form, inlines=[inline(Animal, fields=["name"], formset=Formset)])
    save(root, pens[0], animals={"add": [{"name": "Leo"}]})
    assert [animal.name for animal in pens[0].animals.all()] == ["Leo"]


def test_a_policys_own_save_and_fields_hold_with_an_overridden_view(root, pens, administer):
    class Signed(entities.AdminPolicy):
        def fields(self, ctx, row):
            return [name for name in super().fields(ctx, row) if name != "notes"]

        def save(self, ctx, form, formsets, *, adding):
            form.instance.notes += " (by an agent)"
            return super().save(ctx, form, formsets, adding=adding)

    site = administer(Enclosure, inlines=[inline(Animal, fields=["name"])], **guarded("change_view", deny, ["POST"]))
    with exposed(Enclosure, write=True, policy=Signed(site)):
        assert "notes" not in ok(root, "entity_load", type=TYPE, id=str(pens[0].pk))["values"]
        save(root, pens[0], name="Wide", animals={"add": [{"name": "Leo"}]})
        unsaved(root, pens[1], "access", name="Narrow")
    assert (fresh(pens[0]).notes, pens[0].animals.count(), LogEntry.objects.count()) == ("Hay (by an agent)", 1, 1)


@pytest.mark.parametrize(
    ("method", "parameters"),
    [
        (Stock._changeform_view, "self request object_id form_url extra_context"),
        (Stock._create_formsets, "self request obj change"),
        (Stock._get_preserved_qsl, "self request preserved_filters"),
        (Stock._delete_view, "self request object_id extra_context"),
        (Stock.render_change_form, "self request context add change form_url obj"),
        (helpers.AdminForm, "form fieldsets prepopulated_fields readonly_fields model_admin"),
    ],
)
def test_django_still_has_the_undocumented_names_that_run_a_view(method, parameters):
    assert list(inspect.signature(method).parameters) == parameters.split()
