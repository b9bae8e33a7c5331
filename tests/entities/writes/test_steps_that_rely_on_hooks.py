"""A rehearsal skips the site's code, and must not refuse or repeat what the real run would do."""

import pytest
from django import forms
from django.core import mail
from django.db.models import Max

from blog.models import Article, Tag
from handrail import ANY_USER, Context, tool
from tests.entities.admins import fresh
from tests.entities.approval.test_approval import hook, step
from tests.wire import exposed, ok, ref, run
from tests.zoo.models import Enclosure, Fish, Reef, Specimen, Tank


def taken(path):
    return {"$from": path}


def saving(row, **values):
    return step("entity_save", entity=ref(row), values=values)


def test_a_new_row_whose_slug_a_hook_fills_can_be_edited_in_the_next_step(root, editor, administer):
    def save_model(self, request, obj, form, change):
        obj.slug = obj.slug or "made"
        obj.save()

    def get_fields(self, request, obj=None):
        return ["title", "author", *(["slug"] if obj else [])]

    administer(Article, get_fields=get_fields, save_model=save_model)
    steps = [
        step("entity_new", type="blog.article", values={"title": "A", "author": ref(editor.author)}),
        step("entity_save", entity=taken("0.entity")),
        step("entity_save", entity=taken("1.ref"), values={"title": "B"}),
    ]
    ok(root, "run_steps", steps=steps)
    assert Article.objects.get().title == "B"


def test_a_step_may_rely_on_what_an_earlier_save_model_sets(root, administer):
    def save_model(self, request, obj, form, change):
        obj.locked = bool(obj.gate_code)
        obj.save()

    def get_readonly_fields(self, request, obj=None):
        return ["locked", *(["name"] if obj and obj.locked else [])]

    administer(Enclosure, save_model=save_model, get_readonly_fields=get_readonly_fields)
    pen = Enclosure.objects.create(name="Pen", gate_code="1", locked=True)
    ok(root, "run_steps", steps=[saving(pen, gate_code=""), saving(pen, name="Yard")])
    assert fresh(pen).name == "Yard"


def test_a_step_may_edit_a_row_that_the_site_only_marks_as_deleted(root, article, monkeypatch):
    hook(monkeypatch, Article, "delete_model", lambda request, obj: Article.objects.update(status="review"))
    ok(root, "run_steps", steps=[step("entity_delete", entity=ref(article)), saving(article, notes="Withdrawn.")])
    assert fresh(article).notes == "Withdrawn."


def test_a_sites_tool_in_a_chain_runs_once(editor, article):
    @tool(permission=ANY_USER, operation="write")
    def tell_the_desk(ctx: Context) -> None:
        """Send a mail."""
        mail.send_mail("Done", ctx.user.username, None, ["desk@example.org"])

    with exposed(Tag, write=True, approval=True):
        ok(editor, "run_steps", steps=[saving(article, title="New"), step("tell_the_desk")])
    assert len(mail.outbox) == 1


def test_a_dry_run_can_add_a_row_with_a_parent_table_and_its_child(root, administer):
    for model in (Tank, Reef, Fish):
        administer(model)
    steps = [
        step("entity_new", type="zoo.reef", values={"name": "Reef"}),
        step("entity_save", entity=taken("0.entity")),
        step("entity_save", entity=taken("1.ref"), values={"depth": 3}),
    ]
    ok(root, "run_steps", steps=steps, dry_run=True)


def test_a_bulk_edit_validates_against_what_earlier_hooks_wrote(root, administer):
    class Form(forms.ModelForm):
        def clean(self):
            if Enclosure.objects.filter(locked=True).exclude(pk=self.instance.pk).exists():
                raise forms.ValidationError("Only one can be locked.")

    def save_model(self, request, obj, form, change):
        obj.locked = bool(obj.gate_code)
        obj.save()

    administer(Enclosure, form=Form, fields=["name", "gate_code"], save_model=save_model)
    for name in "AB":
        Enclosure.objects.create(name=name)
    run(root, "entity_update_many", type="zoo.enclosure", all=True, values={"gate_code": "1"})
    assert Enclosure.objects.filter(locked=True).count() < 2


def test_a_form_numbers_each_row_after_what_earlier_hooks_wrote(root, administer):
    class Form(forms.ModelForm):
        def clean(self):
            self.number = (Specimen.objects.aggregate(last=Max("integer"))["last"] or 0) + 1

    def save_model(self, request, obj, form, change):
        obj.integer = form.number
        obj.save()

    administer(Specimen, form=Form, fields=["boolean"], save_model=save_model)
    for _ in range(3):
        Specimen.objects.create()
    ok(root, "entity_update_many", type="zoo.specimen", all=True, values={"boolean": True})
    assert sorted(Specimen.objects.values_list("integer", flat=True)) == [1, 2, 3]


def test_a_new_parent_and_child_in_a_dry_run_where_save_fills_a_unique_slug(root, editor, administer):
    def save_model(self, request, obj, form, change):
        obj.slug = obj.title.lower()
        obj.save()

    administer(Article, fields=["title", "author"], save_model=save_model)
    steps = []
    for title in "AB":
        steps += [
            step("entity_new", type="blog.article", values={"title": title, "author": ref(editor.author)}),
            step("entity_save", entity=taken(f"{len(steps)}.entity")),
        ]
    ok(root, "run_steps", steps=[*steps, step("field_get_value", entity=taken("3.ref"), field="title")], dry_run=True)


@pytest.mark.parametrize("first", [False, True])
def test_a_sites_tool_runs_once_beside_a_step_that_needs_approval(editor, article, monkeypatch, first):
    @tool(permission=ANY_USER, operation="write")
    def ring_the_desk(ctx: Context) -> None:
        """Send a mail."""
        mail.send_mail("Rung", "", None, ["desk@example.org"])

    hook(monkeypatch, type(editor.author), "save_model", lambda *arguments: pytest.fail("The hook ran."))
    steps = [step("ring_the_desk"), saving(editor.author, name="Free")][:: 1 if first else -1]
    with exposed(Article, write=True, approval=True):
        assert ok(editor, "run_steps", steps=[*steps, saving(article, title="Held")])["approval_url"]
    assert len(mail.outbox) == 1
