"""Every kind of key, inheritance, site and database."""

import uuid

import pytest
from django.contrib import admin
from django.contrib.admin.models import LogEntry

from handrail import entities
from tests.entities.admins import draft, fresh, inline, new, save, staff, unsaved, value_of
from tests.wire import exposed, ok, ref, refused
from tests.zoo.models import Animal, Aviary, Crate, Enclosure, Fish, Keeper, Reef, Shift, Species, Tank

both_databases = pytest.mark.django_db(databases=["default", "other"])


class Open(entities.Policy):
    def rows(self, ctx):
        return self.model.objects.all()

    def allows(self, ctx, verb, row):
        return True

    def fields(self, ctx, row):
        return [field.name for field in (*self.model._meta.concrete_fields, *self.model._meta.many_to_many)]


@pytest.mark.parametrize(
    ("model", "key"),
    [
        (Enclosure, 2**62 + 1),
        (Crate, uuid.UUID(int=7)),
        (Reef, uuid.UUID(int=7)),
        (Aviary, 5),
        *((Species, key) for key in ["a/b_c d:é", "007", "null", '["x"]', "zoo.crate:1", " padded "]),
    ],
)
def test_a_row_is_loaded_edited_and_logged_whatever_its_key(root, administer, model, key):
    administer(model)
    row = model.objects.create(id=key, name="Old")
    loaded = ok(root, "entity_load", type=model._meta.label_lower, id=str(key))
    assert loaded["ref"] == ref(row)
    save(root, draft(root, loaded["entity"], name="New"))
    save(root, loaded["ref"], name="Newer")
    assert list(model.objects.values_list("pk", "name")) == [(key, "Newer")]
    assert LogEntry.objects.first().get_edited_object() == row


@pytest.mark.parametrize("model", [Species, Tank, Reef])
def test_a_key_is_chosen_once_and_never_replaces_a_row(root, administer, model):
    administer(model)
    key = str(uuid.UUID(int=7))
    handle = save(root, new(root, model, id=key, name="First"))["entity"]
    assert "may not change id" in unsaved(root, handle, id=str(uuid.UUID(int=8))).message
    assert "exists" in unsaved(root, new(root, model, id=key, name="Second")).message
    assert [(str(row.pk), row.name) for row in model.objects.all()] == [(key, "First")]


def test_a_new_parent_with_a_generated_key_takes_rows_with_text_keys(root, administer):
    administer(Crate, inlines=[inline(Species)])
    handle = new(root, Crate, name="Box", species={"add": [{"id": "new-1", "name": "Ant"}, {"id": "b", "name": "Bee"}]})
    save(root, handle)
    save(root, handle, species={"change": {"new-1": {"name": "Asp"}}, "remove": ["b"]})
    assert list(Crate.objects.get().species.values_list()) == [("new-1", "Asp", Crate.objects.get().pk)]
    unsaved(root, new(root, Crate, name="Bag", species={"add": [{"id": "new-1", "name": "Thief"}]}))


@pytest.mark.parametrize("model", [Tank, Reef])
@pytest.mark.parametrize("chosen", [{}, {"id": str(uuid.UUID(int=7))}])
def test_a_new_parent_keeps_the_key_that_it_showed_and_each_row_gets_its_own(root, administer, model, chosen):
    administer(model, inlines=[inline(Fish)])
    handle = new(root, model, name="Blue", fish={"add": [{"name": "Cod"}, {"name": "Eel"}]}, **chosen)
    key = value_of(root, handle, "id")
    assert save(root, handle)["ref"].endswith(chosen.get("id", key))
    assert model.objects.get(pk=key).fish.count() == 2


def test_a_child_model_saves_both_its_tables(root, administer):
    administer(Reef)
    reef = Reef.objects.create(name="Old")
    handle = draft(root, reef, name="New", depth=3)
    Tank.objects.update(name="Theirs")
    unsaved(root, handle)
    save(root, handle, name="New")
    assert (Tank.objects.get().name, fresh(reef).depth) == ("New", 3)


def test_a_proxy_has_its_own_permissions_and_takes_its_models_inlines(administer):
    administer(Enclosure)
    administer(Aviary, inlines=[inline(Animal)])
    user, aviary = staff("change_aviary", "view_enclosure", "add_animal"), Aviary.objects.create(name="Old")
    unsaved(user, f"zoo.enclosure:{aviary.pk}", "access", name="New")
    save(user, aviary, name="New", animals={"add": [{"name": "Owl"}]})
    assert Animal.objects.get().enclosure.name == "New"


def test_a_composite_key(root):
    with exposed(Shift, write=True, policy=Open):
        saved = save(root, new(root, Shift, day="2027-01-31", post='gate, "A"', name="Ann"))
        assert saved["ref"] == 'zoo.shift:["2027-01-31","gate, \\"A\\""]'
        save(root, ok(root, "entity_load", type="zoo.shift", id=saved["ref"].partition(":")[2])["entity"], name="Bo")
        unsaved(root, saved["ref"], post="other")
        assert "exists" in unsaved(root, new(root, Shift, day="2027-01-31", post='gate, "A"', name="Thief")).message
        for wrong in ("1", '["2027-01-31"]', '["x","y"]', "{}"):
            refused("input", root, "entity_load", type="zoo.shift", id=wrong)
    assert Shift.objects.get().name == "Bo"


def test_a_custom_site_says_who_comes_in(administer):
    class ByName(admin.AdminSite):
        def has_permission(self, request):
            return request.user.first_name == "Member"

    administer(Enclosure, site=ByName("members"))
    user, pen = staff("change_enclosure"), Enclosure.objects.create(name="Pen")
    unsaved(user, pen, "access", name="Yard")
    user.first_name, user.is_staff = "Member", False
    assert save(user, pen, name="Yard")["label"] == "Yard"


class ZooElsewhere:
    def db_for_read(self, model, **hints):
        return "other" if model._meta.app_label == "zoo" else None

    db_for_write = db_for_read


class UsingOther:
    """As Django's guide to multiple databases has it."""

    def get_queryset(self, request):
        return super().get_queryset(request).using("other")

    def save_model(self, request, obj, form, change):
        obj.save(using="other")

    def formfield_for_foreignkey(self, db_field, request, **kwargs):
        return super().formfield_for_foreignkey(db_field, request, using="other", **kwargs)

    def formfield_for_manytomany(self, db_field, request, **kwargs):
        return super().formfield_for_manytomany(db_field, request, using="other", **kwargs)


@both_databases
@pytest.mark.parametrize("way", ["router", "using"])
def test_a_second_database_is_written_and_rolled_back(root, administer, settings, way):
    mixins = (UsingOther,) if way == "using" else ()
    settings.DATABASE_ROUTERS = [ZooElsewhere()] if way == "router" else []
    rows = inline(Animal, type("Rows", (*mixins, admin.TabularInline), {}))
    administer(Enclosure, type("Pens", (*mixins, admin.ModelAdmin), {}), inlines=[rows])
    keeper = Keeper.objects.using("other").create(code="k")
    Enclosure.objects.using("default").create(name="Decoy")
    handle = new(root, Enclosure, name="Pen", warden=keeper.pk, keepers=[keeper.pk], animals=[{"name": "Hen"}])
    assert value_of(root, handle, "warden")["label"] == "Keeper k"
    save(root, handle)
    [hen] = value_of(root, handle, "animals")
    save(root, handle, name="Yard", animals={"change": {hen["id"]: {"legs": 2}}, "add": [{"name": "Owl"}]})
    steps = [
        {"tool": "entity_save", "arguments": {"entity": handle, "values": values}}
        for values in ({"name": "Lost", "keepers": []}, {"name": ""})
    ]
    refused("input", root, "run_steps", steps=steps)
    pen = Enclosure.objects.using("other").get()
    assert (pen.name, pen.warden, list(pen.keepers.all())) == ("Yard", keeper, [keeper])
    assert sorted(pen.animals.values_list("name", "legs")) == [("Hen", 2), ("Owl", 4)]
    assert (Enclosure.objects.using("default").get().name, Animal.objects.using("default").count()) == ("Decoy", 0)


@both_databases
def test_a_policy_saves_where_its_rows_are(root):
    class Elsewhere(Open):
        def rows(self, ctx):
            return Species.objects.using("other")

    with exposed(Species, write=True, policy=Elsewhere):
        save(root, save(root, new(root, Species, id="a", name="Ant"))["entity"], name="Asp")
        unsaved(root, new(root, Species, id="a", name="Thief"))
    assert (Species.objects.using("other").get().name, Species.objects.count()) == ("Asp", 0)


@both_databases
def test_an_added_row_on_a_second_database_never_replaces_another_parents(root, administer):
    rows = inline(Species, type("Rows", (UsingOther, admin.TabularInline), {}))
    administer(Crate, type("Crates", (UsingOther, admin.ModelAdmin), {}), inlines=[rows])
    save(root, new(root, Crate, name="Box", species=[{"id": "a", "name": "Ant"}]))
    assert "exists" in unsaved(root, new(root, Crate, name="Bag", species=[{"id": "a", "name": "Thief"}])).message
    assert Species.objects.using("other").get().name == "Ant"
