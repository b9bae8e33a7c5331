"""Every ready-made tool keeps its reply within the budget, and going on reaches everything."""

import base64
import json
from contextlib import ExitStack

import pytest
from django import forms
from django.contrib import admin
from django.core.files.base import ContentFile
from django.db import models
from django.test.utils import isolate_apps

from handrail import ANY_USER, Context, Result, entities, tool
from handrail.handles import HandleStore
from handrail.tools.results import as_text, reply_parts
from tests.entities.admins import draft, fresh, inline, save
from tests.wire import WIRE, exposed, ok, ref, refused, run
from tests.zoo.models import Animal, Enclosure, Keeper, Specimen

BUDGET = 24_000
TEXT = "".join(f'"{n}"\n\\é ' for n in range(20_000))
JSON = {f"key{n}": [n, "x" * 50] for n in range(2000)}
ROWS = 2000
CASES = {}


def case(*names):
    return lambda function: CASES.update(dict.fromkeys(names, function))


def length(outcome):
    return len(as_text(reply_parts(outcome)))


def pages(user, name, /, **arguments):
    """Return every reply that a call and going on from it give. Each must be within the budget."""
    outcome = run(user, name, **arguments)
    assert outcome.ok, outcome.message
    assert max(length(outcome), len(json.dumps(outcome.outputs, ensure_ascii=False))) <= BUDGET
    first = outcome.outputs
    if first.get("rest"):
        return [first, *joined(pages(user, "handle_read", handle=first["rest"]), "value")]
    if first.get("cursor"):
        return [first, *pages(user, name, **arguments | {"cursor": first["cursor"]})]
    if first.get("next_offset"):
        return [first, *pages(user, name, **arguments | {"offset": first["next_offset"], "cursor": ""})]
    return [first]


def joined(replies, name):
    return [item for reply in replies for item in reply.get(name, ())]


def text_of(parts):
    return "".join(part.split("… [cut: ")[0] for part in parts)


def wide_form(count, field):
    return {"form": type("Form", (forms.ModelForm,), {f"extra_{n}": field() for n in range(count)})}


def pen_with_animals(administer, count=ROWS):
    administer(Enclosure, fields=["name"], inlines=[inline(Animal, fields=["name", "legs"], max_num=5000)])
    pen = Enclosure.objects.create(name="Pen")
    return pen, Animal.objects.bulk_create(Animal(enclosure=pen, name=n) for n in range(count))


def specimen_with_friends(count):
    specimen = Specimen.objects.create()
    specimen.friends.set(Keeper.objects.bulk_create(Keeper(pk=n + 1, code=n) for n in range(count)))
    return specimen


@case("entity_types")
def _(root, administer):
    with isolate_apps("tests.zoo"), ExitStack() as stack:
        site = admin.AdminSite("many")
        for n in range(300):
            meta = type("Meta", (), {"app_label": "zoo", "verbose_name": f"a kind of row with the number {n}"})
            model = type(f"Kind{n}", (models.Model,), {"__module__": __name__, "Meta": meta})
            site.register(model)
            stack.enter_context(exposed(model, write=True, site=site))
        replies = pages(root, "entity_types")
    assert len(replies) > 1
    assert len([kind for kind in joined(replies, "types") if kind["type"].startswith("zoo.kind")]) == 300


@case("entity_describe", "entity_load")
def _(root, administer):
    administer(Keeper, **wide_form(300, lambda: forms.CharField(initial="x" * 3000, help_text="Help. " * 50)))
    keeper, names = Keeper.objects.create(code="a"), ["code", *(f"extra_{n}" for n in range(300))]
    assert [field["name"] for field in joined(pages(root, "entity_describe", type="zoo.keeper"), "fields")] == names
    loaded = pages(root, "entity_load", type="zoo.keeper", id=str(keeper.pk))
    assert {*joined(loaded, "values")} == {*names}
    assert {reply["ref"] for reply in loaded} == {ref(keeper)}


@case("entity_list")
def _(root, administer):
    administer(Keeper)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Keeper, "__str__", lambda keeper: '"' * 200)
        wide = specimen_with_friends(100)
        rows = Specimen.objects.bulk_create(Specimen(text=TEXT[:300], json=["x" * 300]) for _ in range(200))
        replies = pages(root, "entity_list", type="zoo.specimen", limit=500, order=["id"])
    items = joined(replies, "items")
    assert [item["ref"] for item in items if item["ref"] != ref(wide)] == [ref(row) for row in rows]
    assert len({link["ref"] for item in items for link in item["values"].get("friends", ())}) == 100
    assert {reply["count"] for reply in replies} == {201}


@case("entity_aggregate", "entity_search")
def _(root, administer):
    Specimen.objects.bulk_create(Specimen(char=f"{n:050}") for n in range(1100))
    replies = pages(root, "entity_aggregate", type="zoo.specimen", group_by=["char"], limit=1000)
    assert [int(group["char"]) for group in joined(replies, "groups")] == list(range(1000))
    assert "first 1000 of 1100 groups" in replies[-1]["incomplete"]
    assert pages(root, "entity_search", query="0")[0]["more"] == ["zoo.specimen"]


@case("field_choices")
def _(root, administer):
    choices = [(str(n), f"Choice {n} " + "x" * 150) for n in range(1000)]
    administer(Enclosure, **wide_form(1, lambda: forms.ChoiceField(choices=choices)))
    specimen_with_friends(260)
    fixed = joined(pages(root, "field_choices", type="zoo.enclosure", field="extra_0"), "choices")
    assert [(choice["value"], choice["label"]) for choice in fixed] == choices
    related = joined(pages(root, "field_choices", type="zoo.enclosure", field="warden"), "choices")
    assert [choice["ref"] for choice in related] == [f"zoo.keeper:{n + 1}" for n in range(260)]


@case("field_get_value")
def _(root, administer):
    def read(row, field):
        return [reply["value"] for reply in pages(root, "field_get_value", entity=ref(row), field=field, limit=100_000)]

    specimen = Specimen.objects.create(text=TEXT, json=JSON)
    assert "".join(read(specimen, "text")) == TEXT
    assert json.loads("".join(read(specimen, "json"))) == JSON
    pen, animals = pen_with_animals(administer)
    assert [row["name"] for page in read(pen, "animals") for row in page] == [str(n) for n in range(len(animals))]
    administer(Keeper, inlines=[inline(Enclosure, fk_name="warden", fields=["name", "notes"])])
    keeper = Keeper.objects.create(code="a")
    for name in "ab":
        keeper.wards.create(name=name, notes=TEXT)
    rows = [row for page in read(keeper, "wards") for row in page]
    assert [text_of(row["notes"] for row in rows if row["name"] == name) for name in "ab"] == [TEXT, TEXT]


@case("handle_read")
def _(root, administer):
    def read(value):
        handle = HandleStore(root).store(value)
        return [reply["value"] for reply in pages(root, "handle_read", handle=handle, limit=100_000)]

    assert "".join(read(TEXT)) == TEXT
    assert b"".join(map(base64.b64decode, read(TEXT.encode()))) == TEXT.encode()
    assert {key: item for page in read(JSON) for key, item in page.items()} == JSON
    assert text_of(page[0][0]["text"] for page in read([[{"text": TEXT}]])) == TEXT


@case("entity_diff", "entity_history", "entity_undo")
def _(root, administer):
    pen, animals = pen_with_animals(administer, 600)
    handle = draft(root, pen, animals={"change": {animal.pk: {"legs": 2} for animal in animals}})
    fields = {f"animals.{animal.pk}.legs" for animal in animals}
    assert {change["field"] for change in joined(pages(root, "entity_diff", entity=handle), "changes")} == fields
    change = save(root, handle)["change"]
    assert pages(root, "entity_undo", change=change)[0]["saved"]
    entries = joined(pages(root, "entity_history", entity=ref(pen), limit=1), "changes")
    assert len(entries) > 2
    assert len(joined(entries, "fields")) == 2 * len(fields)
    assert {line["field"] for entry in entries if entry["change"] == change for line in entry["fields"]} == fields


@case("field_set_value", "field_edit_text", "entity_discard", "entity_save", "entity_new", "file_upload_link")
def _(root, administer):
    keys = [f"a rather long key {n:04}" for n in range(3000)]
    specimen = Specimen.objects.create(text=TEXT, json=dict.fromkeys(keys, 1))

    def dropped(name, **arguments):
        replies = pages(root, name, **arguments)
        assert [key for reply in replies for key in reply["dropped_keys"]["json"]] == keys
        return replies[0]

    handle = dropped("field_set_value", entity=ref(specimen), field="json", value={"a": 1})["entity"]
    dropped("field_edit_text", entity=handle, field="text", find="é", replace="e", all=True)
    dropped("entity_discard", entity=handle, fields=["text"])
    assert dropped("entity_save", entity=handle)["saved"]
    assert fresh(specimen).json == {"a": 1}
    assert pages(root, "entity_new", type="zoo.specimen", values={"text": TEXT, "json": JSON})[0]["entity"]
    assert pages(root, "file_upload_link")[0]["url"]


@case("file_read")
def _(root, administer):
    specimen = Specimen.objects.create(file=ContentFile(TEXT.encode(), "long.txt"))
    assert "".join(reply["text"] for reply in pages(root, "file_read", entity=ref(specimen), field="file")) == TEXT


@case("entity_export")
def _(root, administer):
    Specimen.objects.bulk_create(Specimen(text=TEXT) for _ in range(3))
    assert [reply["count"] for reply in pages(root, "entity_export", type="zoo.specimen")] == [3]


@case("entity_import")
def _(root, administer):
    administer(Enclosure, fields=["name"], inlines=[inline(Animal, fields=["name"])])
    rows = [{"name": name, "animals": [{"name": str(n)} for n in range(200)]} for name in "abc"]
    replies = pages(root, "entity_import", type="zoo.enclosure", rows=rows, create=True, dry_run=True)
    assert (replies[0]["created"], len(replies) > 1) == (3, True)
    assert len(joined(joined(replies, "sample"), "changes")) == 603


@case("entity_update_many", "entity_delete")
def _(root, administer):
    administer(Enclosure, fields=["name"], inlines=[inline(Animal, fields=["name"])])
    pens = [Enclosure.objects.create(name=name) for name in "abc"]
    values = {"animals": {"add": [{"name": str(n)} for n in range(200)]}}
    replies = pages(root, "entity_update_many", type="zoo.enclosure", all=True, values=values)
    assert (replies[0]["saved"], replies[0]["count"], len(replies) > 1) == (True, 3, True)
    assert len(joined(joined(replies, "sample"), "changes")) == Animal.objects.count() == 600
    with exposed(Enclosure, write=True, delete=True, site=administer(Enclosure)):
        assert sum(row["count"] for row in joined(pages(root, "entity_delete", entity=ref(pens[0])), "rows")) == 201


@case("entity_action")
def _(root, administer):
    said = [f"Message {n}: " + "x" * 100 for n in range(1000)]

    def chatter(model_admin, request, rows):
        for message in said:
            model_admin.message_user(request, message)

    administer(Keeper, actions=[chatter])
    replies = pages(root, "entity_action", action="chatter", entities=[ref(Keeper.objects.create(code="a"))])
    assert joined(replies, "messages") == said


@case("run_steps")
def _(root, administer):
    rows = Specimen.objects.bulk_create(Specimen(text=TEXT[:300]) for _ in range(120))
    update = {"type": "zoo.specimen", "entities": {"$from": "0.items.*.ref"}, "values": {"integer": 1}}
    steps = [
        {"tool": "entity_list", "arguments": {"type": "zoo.specimen", "limit": 500}},
        {"tool": "entity_update_many", "arguments": update},
    ]
    replies = pages(root, "run_steps", steps=steps)
    assert (replies[0]["saved"], Specimen.objects.filter(integer=1).count()) == (True, 120)
    results = joined(replies, "results")
    assert sorted(item["ref"] for item in joined(results, "items")) == sorted(map(ref, rows))
    assert results[-1]["matched"] == 120


def test_every_ready_made_tool_has_a_case():
    # A job's result is the reply of one of the others.
    assert CASES.keys() == {each.name for each in entities.TOOLS} - {"job_status", "job_cancel"}


@pytest.mark.parametrize("name", {function: name for name, function in reversed(CASES.items())}.values())
def test_a_huge_reply_stays_within_the_budget_and_going_on_reaches_all_of_it(root, administer, settings, name):
    settings.HANDRAIL = {"SITE_URL": "https://example.org"}
    CASES[name](root, administer)


@tool(permission=ANY_USER, operation="read")
def say_much(ctx: Context) -> Result[int]:
    """Say a lot."""
    return Result(1, message=TEXT)


def test_a_long_message_is_cut_and_kept(root):
    replies = pages(root, "run_steps", steps=[{"tool": "say_much"}])
    assert TEXT in text_of(reply.get("message", "") for reply in replies)
    assert say_much.run(root, invoker=WIRE).message == TEXT


def test_a_saved_write_succeeds_where_the_rest_of_its_reply_cannot_be_stored(root, settings):
    settings.HANDRAIL = {"MAX_STORED_BYTES": 5000}
    specimen = Specimen.objects.create(json={f"a rather long key {n}": 1 for n in range(3000)})
    [reply] = pages(root, "entity_save", entity=ref(specimen), values={"json": {"a": 1}})
    assert (reply["saved"], fresh(specimen).json) == (True, {"a": 1})
    assert "could not be stored" in reply["incomplete"]


def test_a_failure_lists_the_first_problems_and_counts_the_others(root):
    values = {f"unknown_{n}": 1 for n in range(500)}
    failure = refused("input", root, "entity_save", entity=ref(Specimen.objects.create()), values=values)
    assert length(failure) <= BUDGET
    assert failure.errors[0].location == "values.unknown_0"
    assert f"{501 - len(failure.errors)} more problems" in failure.message


def test_a_conflict_over_thousands_of_members_is_within_the_budget(root):
    specimen = specimen_with_friends(2000)
    handle = draft(root, specimen, friends=[1])
    specimen.friends.remove(5)
    failure = refused("input", root, "entity_save", entity=handle)
    assert length(failure) <= BUDGET
    assert "entity_discard" in failure.message


def test_a_cursor_is_refused_once_the_parts_have_shifted(root, administer, settings):
    settings.HANDRAIL = {"MAX_REPLY_CHARS": 4000}
    pen, animals = pen_with_animals(administer, 200)
    handle = draft(root, pen, animals={"change": {animal.pk: {"legs": 2} for animal in animals}})
    first = run(root, "entity_diff", entity=handle)
    assert length(first) <= 4000
    draft(root, handle, animals={"change": {animals[0].pk: {"legs": 4}}})
    for cursor in (first.outputs["cursor"], "nonsense", 5):
        assert "start again" in refused("input", root, "entity_diff", entity=handle, cursor=cursor).message


def test_zero_and_empty_mean_unset(root):
    specimen = Specimen.objects.create(text="Some text")
    save(root, specimen, char="a")
    for name, arguments, unset in [
        ("entity_list", {"type": "zoo.specimen"}, {"limit": 0, "fields": [], "order": [], "filters": {}}),
        ("entity_list", {"type": "zoo.specimen"}, {"fields": [""], "order": [""]}),
        ("entity_history", {"entity": ref(specimen)}, {"limit": 0}),
        ("field_get_value", {"entity": ref(specimen), "field": "text"}, {"limit": 0, "find": ""}),
        ("handle_read", {"handle": HandleStore(root).store([1, 2])}, {"limit": 0}),
    ]:
        assert ok(root, name, **arguments, **unset, cursor="") == ok(root, name, **arguments)
    assert ok(root, "entity_discard", entity=draft(root, specimen, char="b"), fields=[])["pending"] == []
