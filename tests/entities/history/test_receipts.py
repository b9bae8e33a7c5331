"""A receipt says which values the site stored otherwise, and whether the user can undo the change."""

import json

import pytest
from django import forms
from django.contrib import admin
from django.urls import reverse

from blog.models import Author
from handrail import Context, entities, tool
from tests.entities.admins import fresh, inline, new, save
from tests.wire import exposed, ok, ref, refused
from tests.zoo.models import Animal, Enclosure, Keeper, Specimen


@pytest.fixture
def pen(db):
    return Enclosure.objects.create(name="Pen")


def shouting(monkeypatch, model):
    usual = model.save

    def save(self, *args, **kwargs):
        self.name = self.name.upper()
        usual(self, *args, **kwargs)

    monkeypatch.setattr(model, "save", save)


class TestAdjusted:
    def test_the_models_save_is_reported_for_stored_and_new_rows(self, administer, root, pen, monkeypatch):
        administer(Enclosure, fields=["name", "notes", "area"])
        assert save(root, pen, name="Yard", area=2)["adjusted"] == {}
        shouting(monkeypatch, Enclosure)
        assert save(root, pen, name="Barn", notes="Dry")["adjusted"] == {"name": "BARN"}
        assert save(root, new(root, Enclosure, name="Sty"))["adjusted"] == {"name": "STY"}

    def test_a_value_that_was_sent_as_it_was_stored_counts_too(self, administer, root, pen, monkeypatch):
        administer(Enclosure, fields=["name", "notes"])
        shouting(monkeypatch, Enclosure)
        assert save(root, pen, name="Pen", notes="Dry")["adjusted"] == {"name": "PEN"}

    def test_the_form_and_save_model_are_reported(self, administer, root, pen):
        def save_model(self, request, row, form, change):
            row.area = 1
            row.save()

        form = type("Form", (forms.ModelForm,), {"clean_name": lambda self: self.cleaned_data["name"].lower()})
        administer(Enclosure, fields=["name", "area"], form=form, save_model=save_model)
        assert save(root, pen, name="Barn", area=9)["adjusted"] == {"name": "barn", "area": "1.000"}

    def test_inline_rows_are_named_by_their_ids(self, administer, root, pen, monkeypatch):
        administer(Enclosure, fields=["name"], inlines=[inline(Animal, fields=["name", "legs"])])
        goat = pen.animals.create(name="Goat")
        shouting(monkeypatch, Animal)
        outputs = save(root, pen, animals={"add": [{"name": "Hen", "legs": 2}], "change": {goat.pk: {"name": "Ram"}}})
        hen = pen.animals.get(legs=2)
        assert outputs["adjusted"] == {f"animals.{goat.pk}.name": "RAM", f"animals.{hen.pk}.name": "HEN"}

    def test_members_are_reported(self, administer, root, pen):
        ann, bob = (Keeper.objects.create(code=code) for code in ("ann", "bob"))

        def save_related(self, request, form, formsets, change):
            admin.ModelAdmin.save_related(self, request, form, formsets, change)
            form.instance.keepers.remove(bob)

        administer(Enclosure, fields=["name", "keepers"], save_related=save_related)
        adjusted = save(root, pen, keepers=[ann.pk, bob.pk])["adjusted"]
        assert adjusted == {"keepers": [{"ref": ref(ann), "label": "Keeper ann"}]}

    def test_a_bulk_edit_names_each_row_up_to_a_limit(self, administer, root, monkeypatch):
        administer(Enclosure, fields=["name"])
        pens = [Enclosure.objects.create(name="Pen") for _ in range(100)]
        shouting(monkeypatch, Enclosure)
        arguments = {"type": "zoo.enclosure", "filters": {"name": "Pen"}, "values": {"name": "Barn"}}
        adjusted = ok(root, "entity_update_many", **arguments)["adjusted"]
        assert adjusted[f"{ref(pens[0])}.name"] == "BARN"
        assert adjusted["…"].startswith(f"{101 - len(adjusted)} more")
        assert len(json.dumps(adjusted)) < 3200

    def test_a_value_that_the_saved_row_hides_is_left_out(self, administer, root, pen):
        def save_model(self, request, row, form, change):
            row.gate_code = "made by the site"
            row.save()

        def get_fields(self, request, row=None):
            return ["name"] if row and row.gate_code else ["name", "gate_code"]

        administer(Enclosure, get_fields=get_fields, save_model=save_model)
        assert save(root, pen, gate_code="1234")["adjusted"] == {}
        assert fresh(pen).gate_code == "made by the site"

    def test_a_secret_key_is_neither_shown_nor_compared(self, administer, root):
        def save_model(self, request, row, form, change):
            row.json = row.json | {"password": "made by the site", "size": min(row.json["size"], 5)}
            row.save()

        administer(Specimen, fields=["json"], save_model=save_model)
        row = Specimen.objects.create()
        assert save(root, row, json={"size": 1, "password": "a"})["adjusted"] == {}
        adjusted = save(root, row, json={"size": 9, "password": "b"})["adjusted"]
        assert adjusted["json"]["size"] == 5
        assert "made by the site" not in json.dumps(adjusted)

    def test_a_sites_own_tool_gets_the_same_receipt(self, administer, root, pen, monkeypatch):
        receipts = []

        @tool(permission="zoo.change_enclosure", operation="write")
        def rename_pen(ctx: Context, pen: Enclosure) -> None:
            """Rename a pen."""
            pen.name = "Barn"
            receipts.append(entities.save(ctx, pen))

        administer(Enclosure, fields=["name"])
        shouting(monkeypatch, Enclosure)
        ok(root, rename_pen, pen=ref(pen))
        assert (receipts[0].adjusted, receipts[0].can_undo) == ({"name": "BARN"}, True)


class TestCanUndo:
    def barred(self, client, user, row, outputs):
        """Return the reason, once the receipt, the history, the admin's page and the undo itself agree."""
        [entry, *_] = ok(user, "entity_history", entity=row)["changes"]
        assert (outputs["can_undo"], entry["can_undo"], entry["why_not"]) == (False, False, outputs["why_not"])
        client.force_login(user)
        page = client.get(reverse("admin:handrail_edit_change", args=[outputs["change"]]))
        assert page.context["cannot_undo"] == outputs["why_not"]
        assert not entities.catalogue.entity_undo.run(user, {"change": outputs["change"]}).ok
        return outputs["why_not"]

    def test_an_added_row_needs_delete(self, client, root):
        assert save(root, new(root, Author, name="Ann"))["can_undo"]
        with exposed(Author, write=True):
            outputs = save(root, new(root, Author, name="Bob"))
            assert "would delete" in self.barred(client, root, outputs["ref"], outputs)

    def test_a_save_that_locks_its_own_field(self, client, administer, root, pen):
        def get_readonly_fields(self, request, row=None):
            return ["locked"] if row and row.locked else []

        administer(Enclosure, fields=["name", "locked"], get_readonly_fields=get_readonly_fields)
        assert "may not change" in self.barred(client, root, ref(pen), save(root, pen, locked=True))

    def test_an_inline_row_that_may_be_added_and_not_removed(self, client, administer, root, pen):
        administer(Enclosure, fields=["name"], inlines=[inline(Animal, fields=["name"], can_delete=False)])
        outputs = save(root, pen, animals={"add": [{"name": "Hen"}]})
        assert "may not remove" in self.barred(client, root, ref(pen), outputs)

    def test_an_earlier_value_that_the_form_refuses(self, client, administer, root, pen):
        administer(Enclosure, fields=["name"], inlines=[inline(Animal, fields=["name"])])
        goat = pen.animals.create(name="")
        outputs = save(root, pen, animals={"change": {goat.pk: {"name": "Goat"}}})
        assert "earlier value of name" in self.barred(client, root, ref(pen), outputs)
        Enclosure.objects.update(name="")
        assert "earlier value of name" in self.barred(client, root, ref(pen), save(root, pen, name="Yard"))

    def test_an_action_that_changes_no_row(self, client, root, article):
        type(article).objects.update(status="published")
        outputs = ok(root, "entity_action", action="publish", entities=[ref(article)])
        assert "changed no row" in self.barred(client, root, ref(article), outputs)

    def test_a_later_edit_stands_in_the_way_until_it_is_undone(self, root, article):
        first, second = (save(root, article, title=title)["change"] for title in ("One", "Two"))

        def can_undo():
            return {c["change"]: c["can_undo"] for c in ok(root, "entity_history", entity=ref(article))["changes"]}

        assert can_undo() == {first: False, second: True}
        refused("input", root, "entity_undo", change=first)
        ok(root, "entity_undo", change=second)
        assert can_undo()[first]

    def test_rows_of_one_change_may_depend_on_each_other(self, root, article):
        link = {"entity": ref(article), "values": {"author": {"$from": "1.ref"}}}
        steps = [
            {"tool": "entity_new", "arguments": {"type": "blog.author", "values": {"name": "Ann"}}},
            {"tool": "entity_save", "arguments": {"entity": {"$from": "0.entity"}}},
            {"tool": "entity_save", "arguments": link},
        ]
        outputs = ok(root, "run_steps", steps=steps)
        assert outputs["can_undo"]
        assert ok(root, "entity_history", entity=ref(article))["changes"][0]["can_undo"]
        assert ok(root, "entity_undo", change=outputs["change"])["count"] == 2
