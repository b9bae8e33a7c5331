"""Small edits to long text: finding, replacing and showing the difference."""

import json
import random
import sys

import pytest
from django import forms
from hypothesis import given, settings
from hypothesis import strategies as st

from handrail.entities.display.hunks import changed_spans
from tests.entities.admins import changes_of, draft, fresh, save, unsaved, value_of
from tests.wire import ok, ref, refused, run
from tests.zoo.models import Enclosure, Specimen


def edit(user, row, find, replace, field="text", **more):
    entity = row if isinstance(row, str) else ref(row)
    return ok(user, "field_edit_text", entity=entity, field=field, find=find, replace=replace, **more)["entity"]


def prose(words, seed=1, vocabulary=3000):
    generator = random.Random(seed)
    return "".join(f"w{generator.randrange(vocabulary)}" + generator.choice("      .\n") for _ in range(words))


def applied(old, new, spans):
    parts, at = [], 0
    for a, b, c, d in spans:
        assert at <= a <= b
        parts += [old[at:a], new[c:d]]
        at = b
    return "".join([*parts, old[at:]])


@pytest.mark.parametrize("stored", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("sent", ["\n", "\r\n"])
def test_an_edit_matches_any_line_end_and_changes_nothing_else(root, stored, sent):
    specimen = Specimen.objects.create(text="  one\ntwo\nthree\n\n".replace("\n", stored))
    save(root, edit(root, specimen, f"one{sent}two", f"1{sent}\\1{sent}2"))
    assert fresh(specimen).text == "  1\n\\1\n2\nthree\n\n".replace("\n", stored)


def test_an_edit_of_white_space_alone_is_saved(root):
    specimen = Specimen.objects.create(text="end\n\n")
    save(root, edit(root, specimen, "end\n", "end"))
    assert fresh(specimen).text == "end\n"


@pytest.mark.parametrize(
    ("text", "find", "words"),
    [
        ("a cat, a cat", "cat", "2 times"),
        ("aaa", "aa", "2 times"),
        ("It’s  Here", "it's here", '"It’s  Here"'),
        ("abc", "a.c", "not in the field"),
        ("a\r\nb", "a\n\nb", "not in the field"),
        ("", "a", "not in the field"),
    ],
)
def test_an_edit_needs_exactly_one_match(root, text, find, words):
    specimen = Specimen.objects.create(text=text)
    failure = refused("input", root, "field_edit_text", entity=ref(specimen), field="text", find=find, replace="x")
    assert words in failure.message


def test_edits_add_up_and_all_replaces_every_match(root):
    handle = edit(root, Specimen.objects.create(text="a cat, a cat"), "cat", "dog", all=True)
    assert value_of(root, edit(root, handle, ", a", " and a"), "text") == "a dog and a dog"
    assert changes_of(root, edit(root, handle, "dog and a dog", "cat, a cat")) == []


@pytest.mark.parametrize(
    ("field", "replace"), [("char", "x" * 51), ("char", "\x00"), ("integer", "2"), ("slug", "a b")]
)
def test_an_edit_is_validated_as_any_value_is(root, field, replace):
    specimen = Specimen.objects.create(char="1", integer=1, slug="1")
    refused("input", root, "field_edit_text", entity=ref(specimen), field=field, find="1", replace=replace)


def test_white_space_that_the_column_cannot_take_is_stripped(root):
    specimen = Specimen.objects.create(char="1", slug="1")
    save(root, edit(root, edit(root, specimen, "1", " a", "slug"), "1", "x" * 50 + " ", "char"))
    assert (fresh(specimen).slug, fresh(specimen).char) == ("a", "x" * 50)


def test_an_edit_does_not_get_around_a_field_that_sanitises(root, administer):
    class Sanitised(forms.CharField):
        def to_python(self, value):
            return super().to_python(value).replace("<", "&lt;")

    administer(Enclosure, form=type("Form", (forms.ModelForm,), {"notes": Sanitised()}))
    pen = Enclosure.objects.create(name="Pen", notes="plain")
    save(root, edit(root, pen, "plain", "<b>", "notes"))
    assert fresh(pen).notes == "&lt;b>"


def test_a_conflict_in_a_long_text_shows_their_change_and_another_edit_does_not_settle_it(root):
    specimen = Specimen.objects.create(text=prose(500) + " first second third")
    handle = edit(root, specimen, "first", "1st")
    Specimen.objects.update(text=specimen.text.replace("third", "3rd"))
    [hunk] = unsaved(root, handle).errors[0].data["their_hunks"]
    assert (hunk["old"], hunk["new"]) == ("third", "3rd")
    unsaved(root, edit(root, handle, "second", "2nd"))
    ok(root, "entity_discard", entity=handle)
    save(root, edit(root, handle, "first", "1st"))
    assert fresh(specimen).text.endswith("1st second 3rd")


def test_a_typo_in_50_kb_takes_one_small_call(root):
    specimen = Specimen.objects.create(text=prose(5000) + " teh end " + prose(5000, seed=2))
    fix = {"entity": ref(specimen), "field": "text", "find": "teh", "replace": "the"}
    entity = {"entity": {"$from": "0.entity"}}
    steps = [("field_edit_text", fix), ("entity_diff", entity), ("entity_save", entity)]
    result = run(root, "run_steps", steps=[{"tool": tool, "arguments": arguments} for tool, arguments in steps])
    assert len(specimen.text) > 50_000
    assert len(json.dumps([result.outputs, result.hints, result.message])) < 2000
    assert fresh(specimen).text == specimen.text.replace("teh", "the")


def test_a_long_text_is_read_in_pages_and_searched(root):
    text = "".join(f"Line {n} has a Needle.\r\n" for n in range(1000))
    entity, pages, offset = ref(Specimen.objects.create(text=text)), [], 0
    while offset is not None:
        page = ok(root, "field_get_value", entity=entity, field="text", offset=offset)
        pages.append(page["value"])
        offset = page["next_offset"]
    assert ("".join(pages), len(pages)) == (text, 3)
    found = ok(root, "field_get_value", entity=entity, field="text", find="needle.\nline")
    assert (found["total"], len(found["passages"]), found["passages"][0]["offset"]) == (999, 20, text.index("Needle"))
    more = ok(root, "field_get_value", entity=entity, field="text", find="needle.\nline", offset=found["next_offset"])
    assert more["passages"][0]["offset"] == text.index("Needle.\r\nLine 21 ")


def test_a_json_value_is_read_whole_or_as_pages_of_text(root):
    handle = draft(root, Specimen.objects.create(), json=list(range(150)))
    assert value_of(root, handle, "json") == list(range(150))
    page = ok(root, "field_get_value", entity=handle, field="json", limit=5)
    assert (page["value"], page["next_offset"]) == ("[0, 1", 5)
    refused("input", root, "field_get_value", entity=handle, field="integer", find="1")


def test_the_diff_of_a_long_text_is_its_hunks(root):
    specimen = Specimen.objects.create(text=f"{prose(300)} red {prose(300, 2)} green {prose(300, 3)}")
    [change] = changes_of(root, edit(root, edit(root, specimen, "red", "blue"), " green", ""))
    assert [(hunk["old"].strip(), hunk["new"]) for hunk in change["hunks"]] == [("red", "blue"), ("green", "")]
    for hunk in change["hunks"]:
        assert specimen.text[hunk["offset"] - len(hunk["before"]) :].startswith(
            hunk["before"] + hunk["old"] + hunk["after"]
        )


@settings(max_examples=150)
@given(
    st.integers(0, 600),
    st.sampled_from([2, 30, 3000]),
    st.lists(st.tuples(st.integers(0, 3000), st.integers(0, 400), st.text("w1 \n\r.é😀", max_size=9), st.booleans())),
)
def test_applying_the_spans_gives_the_new_text(words, vocabulary, edits):
    old = new = prose(words, vocabulary=vocabulary)
    for at, length, text, is_move in edits:
        new = new[:at] + text + new[at + length :] + new[at : at + length] * is_move
    spans = changed_spans(old, new)
    assert applied(old, new, spans) == new
    assert bool(spans) == (old != new)


@pytest.mark.parametrize("kind", ["scattered", "rewritten", "repetitive", "patchwork"])
def test_the_work_for_500_kb_grows_as_its_length(kind):
    old = "the same again\n" * 34_000 if kind == "repetitive" else prose(90_000)
    parts = [old[at : at + 500] for at in range(0, len(old), 500)]
    new = {
        "scattered": lambda: "x".join(parts),
        "rewritten": lambda: prose(90_000, seed=2),
        "repetitive": lambda: f"x{old}x",
        "patchwork": lambda: "".join(part[:100] + prose(70, seed) for seed, part in enumerate(parts)),
    }[kind]()
    calls = 0

    def count(frame, event, argument):
        nonlocal calls
        calls += event in ("call", "c_call")

    # Calls are counted, since a clock would measure the machine's load.
    sys.setprofile(count)
    try:
        spans = changed_spans(old, new)
    finally:
        sys.setprofile(None)
    assert applied(old, new, spans) == new
    assert len(old) > 500_000
    assert calls < 10 * len(old)
    if kind in ("scattered", "repetitive"):
        assert sum(b - a for a, b, _, _ in spans) < len(old) / 20
