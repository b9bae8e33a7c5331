"""Child rows that are edited with their parent."""

import base64
import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from django import forms
from django.contrib.admin.models import LogEntry
from django.contrib.contenttypes.admin import GenericTabularInline
from django.core.files.storage import default_storage
from django.db import connection, connections, transaction

from tests.entities.admins import changes_of, draft, fresh, inline, new, places, save, staff, unsaved, value_of, without
from tests.wire import ok, ref, refused, run
from tests.zoo.models import Animal, Enclosure, Keeper, Sign, Sticker, Treatment


@pytest.fixture
def pen(db):
    return Enclosure.objects.create(name="Pen")


@pytest.fixture
def goat(pen):
    return pen.animals.create(name="Goat")


@pytest.fixture
def with_animals(administer):
    return lambda **attributes: administer(Enclosure, inlines=[inline(Animal, **attributes)])


def names(pen):
    return sorted(pen.animals.values_list("name", flat=True))


def file(name, content=b"healthy"):
    return {"name": name, "base64": base64.b64encode(content).decode()}


def test_rows_are_added_changed_and_removed_in_one_save_and_logged(root, with_animals, pen, goat):
    with_animals()
    hen, keeper = pen.animals.create(name="Hen"), Keeper.objects.create(code="k")
    animals = {"add": [{"name": "Duck", "feeders": [keeper.pk]}], "change": {goat.pk: {"legs": 3}}, "remove": [hen.pk]}
    handle = draft(root, pen, animals=json.loads(json.dumps(animals)))
    assert names(pen) == ["Goat", "Hen"]
    assert [(row["id"], row["name"]) for row in value_of(root, handle, "animals")] == [
        (str(goat.pk), "Goat"),
        ("new-1", "Duck"),
    ]
    changed, added, removed = changes_of(root, handle)
    assert changed == {"field": f"animals.{goat.pk}.legs", "old": 4, "new": 3}
    assert (added["new"]["name"], removed["old"]["name"]) == ("Duck", "Hen")
    assert save(root, handle)["pending"] == []
    save(root, handle)
    assert (names(pen), fresh(goat).legs, keeper.animals.get().name) == (["Duck", "Goat"], 3, "Duck")
    assert LogEntry.objects.get().get_change_message() == (
        "Added animal “Duck”. Changed Legs for animal “Goat”. Deleted animal “Hen”."
    )


@pytest.mark.parametrize("wrap", [lambda rows: {"add": rows}, list, json.dumps])
def test_a_parent_and_three_rows_take_two_small_calls(root, with_animals, wrap):
    with_animals(prepopulated_fields={"slug": ["name"]})
    rows = wrap([{"name": "Big Goat"}, {"name": "Hen"}, {"name": "Duck"}])
    first = run(root, "entity_new", type="zoo.enclosure", values={"name": "Yard", "animals": rows})
    second = run(root, "entity_save", entity=first.outputs["entity"])
    assert sum(len(json.dumps([r.outputs, r.hints, r.message])) for r in (first, second)) < 2000
    assert sorted(Enclosure.objects.get().animals.values_list("slug", flat=True)) == ["big-goat", "duck", "hen"]


def test_a_plain_list_is_refused_where_it_could_mean_to_replace_rows(root, with_animals, pen, goat):
    with_animals()
    assert '"add"' in unsaved(root, pen, animals=[{"name": "Hen"}]).message


def test_every_problem_is_reported_at_its_row(root, with_animals, pen, goat):
    with_animals()
    animals = {"add": [{"name": "Hen", "legs": -2}, {"nme": "x"}, 5], "change": {str(goat.pk): {"name": ""}}}
    assert places(unsaved(root, pen, animals=animals)) == [
        "values.animals.add.0.legs",
        "values.animals.add.1.nme",
        "values.animals.add.2",
        f"values.animals.change.{goat.pk}.name",
    ]
    assert places(unsaved(root, pen, animals={"add": [{"legs": 2}]})) == ["animals.add.0.name"]
    assert "duplicate" in unsaved(root, pen, animals={"add": [{"name": "Hen"}, {"name": "Hen"}]}).message
    unsaved(root, pen, animals={"add": [{"name": "Goat"}]})
    assert names(pen) == ["Goat"]


def test_a_row_is_never_both_changed_and_removed(root, with_animals, pen, goat):
    with_animals()
    failure = unsaved(root, pen, animals={"change": {ref(goat): {"legs": 1}}, "remove": [goat.pk]})
    assert "cannot also be changed" in failure.message


@pytest.mark.parametrize("granted", ["view", "add", "change", "delete"])
@pytest.mark.parametrize("verb", ["add", "change", "delete"])
def test_each_verb_needs_the_childs_own_permission(with_animals, pen, goat, granted, verb):
    with_animals()
    user = staff("change_enclosure", *{"view_animal", f"{granted}_animal"})
    animals, after = {
        "add": ({"add": [{"name": "Hen"}]}, ["Goat", "Hen"]),
        "change": ({"change": {str(goat.pk): {"name": "Kid"}}}, ["Kid"]),
        "delete": ({"remove": [goat.pk]}, []),
    }[verb]
    outcome = run(user, "entity_save", entity=ref(pen), values={"animals": animals})
    assert (outcome.ok or outcome.category, names(pen)) == ((True, after) if granted == verb else ("access", ["Goat"]))


def test_an_inline_without_any_permission_does_not_exist(with_animals, pen, goat):
    with_animals()
    user = staff("change_enclosure")
    assert "has no field" in unsaved(user, pen, animals={"add": [{"name": "Hen"}]}).message
    assert "animals" not in ok(user, "entity_load", type="zoo.enclosure", id=pen.pk)["values"]


def test_the_childs_permission_is_not_enough_without_the_parents(with_animals, pen, goat):
    with_animals()
    user = staff("view_enclosure", "add_enclosure", "add_animal", "change_animal")
    unsaved(user, pen, "access", animals={"add": [{"name": "Hen"}]})


def test_one_who_may_only_add_sees_no_rows_and_can_mend_their_drafted_ones(with_animals, pen, goat):
    with_animals()
    user = staff("change_enclosure", "add_animal")
    assert value_of(user, pen, "animals") == []
    handle = draft(user, pen, animals={"add": [{"name": "Hn"}, {"name": "Oops"}]})
    save(user, handle, animals={"change": {"new-1": {"name": "Hen"}}, "remove": ["new-2"]})
    assert names(pen) == ["Goat", "Hen"]


def test_a_permission_that_is_lost_before_the_save_stops_it(with_animals, pen):
    with_animals()
    user = staff("change_enclosure", "add_animal", "view_animal")
    handle = draft(user, pen, name="Yard", animals={"add": [{"name": "Hen"}]})
    unsaved(user := without(user, "add_animal"), handle, "access")
    unsaved(user := without(user, "view_animal"), handle)
    ok(user, "entity_discard", entity=handle, fields=["animals"])
    save(user, handle)
    assert (fresh(pen).name, names(pen)) == ("Yard", [])


class DeclaresLegs(forms.ModelForm):
    legs = forms.IntegerField()


@pytest.mark.parametrize("form", [forms.ModelForm, DeclaresLegs])
def test_a_read_only_field_of_a_row_is_shown_and_not_written(root, with_animals, pen, goat, form):
    with_animals(form=form, readonly_fields=["legs"], exclude=["slug"])
    [row] = value_of(root, pen, "animals")
    assert (row["legs"], "slug" in row, "enclosure" in row) == (4, False, False)
    assert "may not change legs" in unsaved(root, pen, animals={"change": {str(goat.pk): {"legs": 1}}}).message
    for field in ("slug", "enclosure", "id"):
        assert "has no field" in unsaved(root, pen, animals={"change": {str(goat.pk): {field: "0"}}}).message
    save(root, pen, animals={"change": {str(goat.pk): {"name": "Kid"}}})
    assert (fresh(goat).name, fresh(goat).legs) == ("Kid", 4)


def test_rows_that_can_only_be_viewed_are_not_validated(root, with_animals, pen):
    with_animals()
    nameless = pen.animals.create(name="")
    save(staff("change_enclosure", "view_animal"), pen, name="Yard")
    assert places(unsaved(root, pen, name="Field")) == [f"animals.change.{nameless.pk}.name"]
    save(root, pen, animals={"remove": [nameless.pk]})


def test_a_hidden_or_foreign_row_reads_as_one_that_never_was(root, with_animals, pen, goat):
    with_animals(get_queryset=lambda self, request: Animal.objects.exclude(name="Secret"))
    hidden, foreign = pen.animals.create(name="Secret"), Enclosure.objects.create(name="x").animals.create(name="y")
    keys = [str(key) for key in (hidden.pk, foreign.pk, 10**6)]
    assert len({unsaved(root, pen, animals={"remove": [k]}).message.replace(f'"{k}"', "") for k in keys}) == 1
    save(root, pen, animals={"remove": [goat.pk]})
    assert names(pen) == ["Secret"]


def test_untouched_fields_of_rows_keep_their_bytes(root, with_animals, pen):
    with_animals()
    touched, other = pen.animals.create(name=" Goat "), pen.animals.create(name=" Hen ")
    save(root, pen, animals={"change": {str(touched.pk): {"legs": 3}}})
    assert (names(pen), fresh(touched).chip, fresh(other).legs) == ([" Goat ", " Hen "], touched.chip, 4)


def test_the_most_and_the_least_number_of_rows_hold(root, with_animals, pen, goat):
    with_animals(min_num=1, max_num=2)
    assert "at most 2" in unsaved(root, pen, animals={"add": [{"name": "Hen"}, {"name": "Duck"}]}).message
    save(root, pen, animals={"add": [{"name": "Hen"}, {"name": "Duck"}], "remove": [goat.pk]})
    handle = new(root, Enclosure, name="Empty")
    assert "at least 1" in unsaved(root, handle).message
    save(root, handle, animals={"add": [{"name": "Owl"}]})


def test_a_blank_form_makes_no_row_and_a_row_of_defaults_does(root, administer, pen):
    administer(Enclosure, inlines=[inline(Sign, min_num=1)])
    save(root, pen, name="Yard")
    assert not Sign.objects.exists()
    save(root, pen, sign={"add": [{}]})
    assert Sign.objects.get().text == "Do not feed"
    save(root, pen, sign={"change": {str(pen.pk): {"text": "Feed"}}})
    assert "at most 1" in unsaved(root, pen, sign={"add": [{"text": "Second"}]}).message
    assert Sign.objects.get().text == "Feed"


def test_a_colleagues_change_to_a_row_is_a_conflict_only_in_the_same_field(root, with_animals, pen, goat):
    with_animals()
    ours = {"change": {str(goat.pk): {"legs": 3}}}
    handle = draft(root, pen, animals=ours)
    Animal.objects.update(legs=2, name="Kid")
    pen.animals.create(name="Hen")
    [problem] = unsaved(root, handle).errors
    assert (problem.location, problem.data) == (f"animals.change.{goat.pk}.legs", {"old": 4, "theirs": 2, "ours": 3})
    assert changes_of(root, handle)[0]["theirs"] == 2
    unsaved(root, handle)
    save(root, handle, animals=ours)
    assert (names(pen), fresh(goat).legs) == (["Hen", "Kid"], 3)


def test_removing_a_row_that_a_colleague_has_changed_since_is_a_conflict(root, with_animals, pen, goat):
    with_animals()
    ours = {"remove": [goat.pk]}
    handle = draft(root, pen, animals=ours)
    Animal.objects.update(legs=3)
    [change] = changes_of(root, handle)
    assert (change["old"]["legs"], change["theirs"]["legs"], change["new"]) == (4, 3, None)
    # Saying it again settles nothing until the caller has been shown their value.
    [problem] = unsaved(root, draft(root, handle, animals=ours)).errors
    assert (problem.location, problem.data) == (f"animals.remove.{goat.pk}.legs", {"old": 4, "theirs": 3, "ours": None})
    unsaved(root, handle)
    goat.feeders.add(Keeper.objects.create(code="k"))
    assert places(unsaved(root, draft(root, handle, animals=ours))) == [f"animals.remove.{goat.pk}.feeders"]
    assert names(pen) == ["Goat"]
    save(root, handle, animals=ours)
    assert names(pen) == []


def test_a_change_to_a_row_that_is_gone_is_refused_and_its_removal_is_not(root, with_animals, pen, goat):
    with_animals()
    changing = draft(root, pen, animals={"change": {str(goat.pk): {"legs": 3}}})
    removing = draft(root, pen, animals={"remove": [goat.pk]})
    goat.delete()
    assert "has removed this row" in unsaved(root, changing).message
    save(root, removing)


def test_a_protected_row_stays_and_what_protects_it_is_not_named(root, with_animals, pen, goat):
    with_animals()
    Treatment.objects.create(animal=goat, reason="MARKER")
    failure = unsaved(root, pen, name="Yard", animals={"remove": [goat.pk]})
    assert (places(failure), "MARKER" in failure.message) == (["animals.remove"], False)
    assert (fresh(pen).name, names(pen)) == ("Pen", ["Goat"])


def test_a_rows_file_is_stored_only_by_a_save_that_holds(root, with_animals, pen, goat):
    with_animals()
    handle = draft(root, pen, animals={"add": [{"name": "Hen", "record": file("hen-record.txt")}]})
    steps = [
        {"tool": "entity_save", "arguments": {"entity": handle}},
        {"tool": "entity_diff", "arguments": {"entity": "x"}},
    ]
    refused("input", root, "run_steps", steps=steps)
    assert not default_storage.exists("records/hen-record.txt")
    save(root, handle)
    hen = pen.animals.get(name="Hen")
    save(root, pen, animals={"change": {str(hen.pk): {"legs": 2}}})
    with fresh(hen).record.open() as record:
        assert (record.name, record.read()) == ("records/hen-record.txt", b"healthy")
    save(root, pen, animals={"change": {str(hen.pk): {"record": None}}})
    assert not fresh(hen).record


def test_a_generic_inline(root, administer):
    administer(Enclosure, inlines=[inline(Sticker, GenericTabularInline)])
    name = ok(root, "entity_describe", type="zoo.enclosure")["fields"][-1]["name"]
    pen = save(root, new(root, Enclosure, name="Pen", **{name: {"add": [{"text": "a"}, {"text": "b"}]}}))["ref"]
    first, second = (row["id"] for row in value_of(root, pen, name))
    save(root, pen, **{name: {"change": {first: {"text": "c"}}, "remove": [second]}})
    assert [(sticker.text, ref(sticker.target)) for sticker in Sticker.objects.all()] == [("c", pen)]


def test_an_inline_of_a_many_to_many_table_needs_the_targets_change_permission(administer, pen):
    administer(Enclosure, exclude=["keepers"], inlines=[inline(Enclosure.keepers.through)])
    keeper, user = Keeper.objects.create(code="k"), staff("change_enclosure", "change_keeper")
    adding = {"Enclosure_keepers": {"add": [{"keeper": ref(keeper)}]}}
    unsaved(staff("change_enclosure", "view_keeper"), pen, "access", **adding)
    save(user, pen, **adding)
    [row] = value_of(user, pen, "Enclosure_keepers")
    assert row["keeper"] == {"ref": ref(keeper), "label": "Keeper k"}
    save(user, pen, enclosure_keepers={"remove": [row["id"]]})
    assert not pen.keepers.exists()


def test_two_inlines_of_one_model_keep_their_own_rows(root, administer, pen, goat):
    birds = inline(Animal, get_queryset=lambda self, request: Animal.objects.filter(legs=2))
    administer(Enclosure, inlines=[inline(Animal, fields=["name"]), birds])
    save(root, pen, **{"animals-2": {"add": [{"name": "Hen", "legs": 2}]}})
    assert [row["name"] for row in value_of(root, pen, "animals-2")] == ["Hen"]


def test_an_inline_that_expose_leaves_out_is_unreachable_and_untouched(root, administer, pen, goat):
    administer(Enclosure, only=["name"], inlines=[inline(Animal)])
    assert "has no field" in unsaved(root, pen, animals={"remove": [goat.pk]}).message
    save(root, pen, name="Yard")
    assert names(pen) == ["Goat"]


def test_a_formsets_own_rule_sees_the_parents_new_values(root, with_animals, pen, goat):
    class EmptyWhenLocked(forms.BaseInlineFormSet):
        def clean(self):
            if self.instance.locked and len(self.forms) > len(self.deleted_forms):
                raise forms.ValidationError("Empty it first.")

    with_animals(formset=EmptyWhenLocked)
    assert unsaved(root, pen, locked=True).message == "animals: Empty it first."
    save(root, pen, locked=True, animals={"remove": [goat.pk]})


@pytest.mark.parametrize(("fields", "order"), [(["name", "legs"], ["Hen", "Goat"]), (["name"], ["Goat", "Hen"])])
def test_rows_come_in_the_inlines_order_unless_it_follows_a_hidden_field(root, with_animals, pen, goat, fields, order):
    with_animals(fields=fields, ordering=["legs"])
    hen = pen.animals.create(name="Hen", legs=2)
    assert [row["name"] for row in value_of(root, pen, "animals")] == order
    save(root, pen, animals={"change": {str(goat.pk): {"name": "Kid"}}, "remove": [hen.pk]})
    assert list(pen.animals.values_list("pk", "name")) == [(goat.pk, "Kid")]


@pytest.mark.skipif(connection.vendor != "postgresql", reason="SQLite has one writer at a time")
@pytest.mark.django_db(transaction=True)
def test_a_save_waits_for_a_colleague_who_is_writing_the_same_row(root, with_animals, pen, goat):
    with_animals()
    handle = draft(root, pen, animals={"change": {str(goat.pk): {"legs": 3}}})

    def our_save():
        with closing(connections["default"]):
            return run(root, "entity_save", entity=handle)

    with ThreadPoolExecutor(1) as pool:
        with transaction.atomic(), connection.cursor() as cursor:
            Animal.objects.update(legs=2)
            ours = pool.submit(our_save)
            while not ours.done():
                cursor.execute("SELECT 1 FROM pg_locks WHERE pg_backend_pid() = ANY(pg_blocking_pids(pid))")
                if cursor.fetchone():
                    break
                time.sleep(0.02)
        assert ours.result().errors[0].data == {"old": 4, "theirs": 2, "ours": 3}
    assert fresh(goat).legs == 2
