"""A value that was read cut short is not written back as the whole."""

import json
import random
import re

import pytest

from tests.entities.admins import changes_of, draft, fresh, inline, save, unsaved
from tests.wire import ok, ref, refused
from tests.zoo.models import Animal, Enclosure, Keeper, Specimen


def prose(length, seed=1):
    generator = random.Random(seed)
    words = (f"w{generator.randrange(3000)}" + generator.choice("      .\n") for _ in range(length))
    return "".join(words)[:length] + "."


def numbered(length):
    return "".join(f"Paragraph {n} says that the ferry sails again in May. " for n in range(length))[:length] + "."


def without_marker(text):
    return re.sub(r"… \[cut: .*\]$", "", text)


def loaded(user, row):
    return ok(user, "entity_load", type=row._meta.label_lower, id=str(row.pk))["values"]


READS = {
    "load": lambda user, row: loaded(user, row)["text"],
    "list": lambda user, row: ok(user, "entity_list", type="zoo.specimen")["items"][0]["values"]["text"],
    "page": lambda user, row: ok(user, "field_get_value", entity=ref(row), field="text", limit=3456)["value"],
    "last page": lambda user, row: ok(user, "field_get_value", entity=ref(row), field="text", offset=3456)["value"],
}
EDITS = [
    lambda text: text,
    lambda text: f"Update: {text}",
    lambda text: f"{text} And one more sentence, which is new.",
    lambda text: f"{text[:90]}CHANGED{text[97:]}",
    lambda text: text.rsplit(" ", 1)[0],
    lambda text: text.replace("\r\n", "\n"),
]


@pytest.mark.parametrize("read", READS)
@pytest.mark.parametrize(
    "text", [prose(5900), numbered(5910), "word " * 1180, prose(5900).replace("\n", "\r\n")], ids=len
)
def test_a_cut_text_is_refused_with_or_without_its_marker_and_with_small_edits(root, read, text):
    specimen = Specimen.objects.create(text=text)
    shown = READS[read](root, specimen)
    for value in [shown, *(edit(without_marker(shown)) for edit in EDITS)]:
        assert "field_edit_text" in unsaved(root, specimen, text=value).message
    assert fresh(specimen).text == text


@pytest.mark.parametrize(("length", "read"), [(2010, "load"), (2300, "load"), (215, "list"), (400, "list")])
def test_a_text_that_is_only_a_little_longer_than_the_cut_is_protected_too(root, length, read):
    specimen = Specimen.objects.create(text=prose(length))
    for edit in EDITS[:4]:
        unsaved(root, specimen, text=edit(without_marker(READS[read](root, specimen))))


@pytest.mark.parametrize("make", [prose, numbered])
@pytest.mark.parametrize("length", [230, 2040, 5900])
def test_a_new_text_and_an_edit_of_the_whole_are_saved(root, make, length):
    text = make(length)
    third = length // 3
    for value in [
        *(edit(text) for edit in EDITS[1:5]),
        text[:third] + text[2 * third :],
        text[third + 55 :] + text[: third + 55],
        text[: length // 2 + 55] + prose(length // 2, seed=3),
        prose(2000, seed=2),
        "Withdrawn.",
        "",
    ]:
        specimen = Specimen.objects.create(text=text)
        save(root, specimen, text=value)
        assert fresh(specimen).text == value.strip()


def test_a_text_is_shortened_on_purpose_with_overwrite(root):
    specimen = Specimen.objects.create(text=prose(5900))
    short = specimen.text[:2000].strip()
    assert "$overwrite" in unsaved(root, specimen, text=short).message
    unsaved(root, specimen, text={"$overwrite": loaded(root, specimen)["text"]})
    save(root, draft(root, specimen, text={"$overwrite": short}), text=f"{short} End.")
    assert fresh(specimen).text == f"{short} End."


def test_the_cut_old_value_of_a_diff_is_refused(root):
    specimen = Specimen.objects.create(json={"body": prose(5900)})
    handle = draft(root, specimen, json={"body": "New"})
    [change] = changes_of(root, handle)
    unsaved(root, handle, json=change["old"])
    unsaved(root, handle, json=without_marker(change["old"]))


def test_an_inline_rows_cut_text_is_refused(root, administer):
    administer(Keeper, inlines=[inline(Enclosure, fk_name="warden", fields=["name", "notes"])])
    keeper = Keeper.objects.create(code="a")
    pen = keeper.wards.create(name="Pen", notes=prose(900))
    [row] = loaded(root, keeper)["wards"]
    for notes in (row["notes"], f"New: {without_marker(row['notes'])}"):
        assert "field_get_value" in unsaved(root, keeper, wards={"change": [row | {"notes": notes}]}).message
    assert fresh(pen).notes == pen.notes


def test_a_cut_list_of_inline_rows_is_refused(root, administer):
    administer(Enclosure, inlines=[inline(Animal, fields=["name"])])
    pen = Enclosure.objects.create(name="Pen")
    Animal.objects.bulk_create(Animal(enclosure=pen, name=n) for n in range(30))
    rows = loaded(root, pen)["animals"]
    for value in (rows, rows[:-1], {"change": rows}):
        unsaved(root, pen, animals=value)
    assert pen.animals.count() == 30


@pytest.mark.parametrize("count", [101, 130, 400])
def test_a_cut_list_of_members_is_refused(root, count):
    specimen = Specimen.objects.create()
    other, *keepers = Keeper.objects.bulk_create(Keeper(pk=n + 1, code=n) for n in range(count + 1))
    specimen.friends.set(keepers)
    shown = loaded(root, specimen)["friends"]
    for value in (shown, shown[:-1], [*shown[1:-1], ref(other)], {"add": shown}):
        assert '"remove"' in unsaved(root, specimen, friends=value).message
    save(root, specimen, friends=[ref(keeper) for keeper in (other, *keepers[1:])])
    assert specimen.friends.count() == count
    save(root, specimen, friends={"$overwrite": shown[:-1]})
    assert specimen.friends.count() == 100
    save(root, specimen, friends=[ref(other)])
    assert specimen.friends.get() == other


@pytest.mark.parametrize(
    "whole", [{f"key{n}": f"value {n}" for n in range(300)}, [f"item {n}" for n in range(400)]], ids=len
)
def test_cut_json_is_refused_even_with_its_brackets_closed(root, whole):
    specimen = Specimen.objects.create(json=whole)
    shown = loaded(root, specimen)["json"]
    closed = without_marker(shown).rsplit(",", 1)[0] + json.dumps(whole)[-1]
    for value in (shown, without_marker(shown), closed, json.loads(closed)):
        assert "field_get_value" in unsaved(root, specimen, json=value).message
    assert fresh(specimen).json == whole


def test_a_marker_is_refused_at_any_depth_unless_it_is_stored_data(root):
    marked = loaded(root, Specimen.objects.create(text=prose(3000)))["text"]
    specimen = Specimen.objects.create(json={"a": 1})
    for value in ({"a": [{"b": marked}]}, [[marked]], {marked: 1}, json.dumps({"a": marked})):
        unsaved(root, specimen, json=value)
    refused("input", root, "entity_new", type="zoo.specimen", values={"json": {"a": [marked]}})
    Specimen.objects.update(json={"a": marked})
    save(root, specimen, json={"a": marked, "b": 2})
    assert fresh(specimen).json["b"] == 2


def test_replacing_json_names_the_keys_that_go(root):
    specimen = Specimen.objects.create(json={"colour": "red", "size": {"width": 1, "height": 2}, "parts": [{"a": 1}]})
    value, gone = {"size": {"width": 3}, "parts": [{}]}, {"colour", "size.height", "parts.0.a"}
    drafted = ok(root, "field_set_value", entity=ref(specimen), field="json", value=value)
    assert {*drafted["dropped_keys"]["json"]} == gone
    assert {*save(root, drafted["entity"])["dropped_keys"]["json"]} == gone
    assert "dropped_keys" not in save(root, specimen, json=value | {"new": 1})
    assert save(root, specimen, json=value)["dropped_keys"] == {"json": ["new"]}
    Specimen.objects.create(json={"other": 1})
    bulk = ok(root, "entity_update_many", type="zoo.specimen", all=True, values={"json": {"parts": []}})
    assert bulk["dropped_keys"] == {"json": ["other", "size"]}


def test_a_secret_has_no_say_in_a_refusal_or_in_the_dropped_keys(root):
    specimen = Specimen.objects.create(json={"about": prose(150), "credentials": {"inner": prose(3000, seed=2)}})
    guess = {"about": prose(150), "credentials": {"inner": prose(3000, seed=2)[:1500]}}
    assert "dropped_keys" not in ok(root, "field_set_value", entity=ref(specimen), field="json", value=guess)
    assert "dropped_keys" not in save(root, specimen, json=loaded(root, specimen)["json"] | {"more": 1})
    assert save(root, specimen, json={"about": "x", "more": 1, "credentials": {}}).get("dropped_keys") is None
