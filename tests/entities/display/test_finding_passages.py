"""``find`` matches across Unicode composition, and a miss shows the nearest passage."""

from unicodedata import normalize

import pytest

from tests.entities.admins import fresh
from tests.wire import ok, ref, refused
from tests.zoo.models import Specimen

FORMS = [("NFD", "NFC"), ("NFC", "NFD")]


@pytest.mark.parametrize(("stored", "sent"), FORMS)
@pytest.mark.parametrize("word", ["café", "한국어", "Việt", "Ångström"])
def test_an_edit_matches_across_composition_and_keeps_the_other_bytes(root, word, stored, sent):
    before, after = "Cre\u0300me brûlée,\r\n", " e\u0301 é \u212b"
    row = Specimen.objects.create(text=before + normalize(stored, word) + after)
    edit = ok(root, "field_edit_text", entity=ref(row), field="text", find=normalize(sent, word), replace="tea")
    ok(root, "entity_save", entity=edit["entity"])
    assert fresh(row).text == f"{before}tea{after}"


@pytest.mark.parametrize(("stored", "sent"), FORMS)
def test_passages_have_the_offsets_of_the_stored_text(root, stored, sent):
    text = normalize(stored, "é café, " * 30)
    row, starts = Specimen.objects.create(text=text), [i for i, letter in enumerate(text) if letter == "c"]
    arguments = {"entity": ref(row), "field": "text", "find": normalize(sent, "CAFÉ")}
    first = ok(root, "field_get_value", **arguments)
    rest = ok(root, "field_get_value", **arguments, offset=first["next_offset"])
    assert [passage["offset"] for passage in first["passages"] + rest["passages"]] == starts
    assert first["total"] == 30


def test_both_compositions_count_as_matches_and_half_a_letter_as_none(root):
    row = Specimen.objects.create(text="café or cafe\u0301")
    arguments = {"entity": ref(row), "field": "text", "replace": "tea"}
    assert "2 times" in refused("input", root, "field_edit_text", find="café", **arguments).message
    assert "not in the field" in refused("input", root, "field_edit_text", find="cafe", **arguments).message


def test_a_miss_shows_the_nearest_passage(root):
    passage, filler = "The ferry sails again in May", "The cafe\u0301 opens again in June. " * 5000
    row = Specimen.objects.create(text=f"{filler}{passage}. {filler}")
    arguments = {"entity": ref(row), "field": "text", "find": "The ferry sailed agian in May"}
    assert passage in refused("input", root, "field_edit_text", replace="", **arguments).message
    found = ok(root, "field_get_value", **arguments)
    assert (found["total"], found["nearest"]["offset"]) == (0, len(filler))
    assert passage in found["nearest"]["text"]
    assert "nearest" not in ok(root, "field_get_value", **arguments | {"find": "Wxyz qqq"})
