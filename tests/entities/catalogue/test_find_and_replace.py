"""A bulk edit replaces a passage in each row that has it."""

import json
import unicodedata

import pytest
from django.db import models

from blog.models import Article
from handrail import entities
from handrail.entities.fields.registry import adapter_of
from handrail.models import Edit, Proposal
from tests.wire import exposed, ok, ref, refused, run
from tests.zoo.models import Specimen

EVERY = {"type": "blog.article", "all": True}
TO_JUNE = {"body": {"find": "May", "replace": "June"}}


def bodies():
    return list(Article.objects.order_by("pk").values_list("body", flat=True))


def test_every_match_is_replaced_and_rows_without_one_are_not_saved(editor, article, editors_article):
    Article.objects.filter(pk=article.pk).update(body="May, may and May. ")
    outputs = ok(editor, "entity_update_many", **EVERY, values=TO_JUNE)
    assert (outputs["matched"], outputs["count"], Edit.objects.count()) == (2, 1, 1)
    assert bodies() == ["June, may and June. ", editors_article.body]
    ok(editor, "entity_undo", change=outputs["change"])
    assert bodies()[0] == "May, may and May. "


def test_a_dry_run_shows_the_passages_of_a_long_text(editor, article):
    body = "Words before. " * 500 + "It sails in May again." + " Words after." * 500
    Article.objects.update(body=body)
    [sampled] = ok(editor, "entity_update_many", **EVERY, values=TO_JUNE, dry_run=True)["sample"]
    [hunk] = sampled["changes"][0]["hunks"]
    assert (hunk["before"][-12:], hunk["old"], hunk["new"], hunk["after"][:7]) == (
        "It sails in ",
        "May",
        "June",
        " again.",
    )
    assert bodies() == [body]


def test_it_matches_as_field_edit_text_does(editor, article):
    Article.objects.update(body=unicodedata.normalize("NFD", "Café\r\nopen\r\nlate"))
    ok(editor, "entity_update_many", **EVERY, values={"body": {"find": "Café\nopen", "replace": "Bar\nshut"}})
    assert bodies() == ["Bar\r\nshut\r\nlate"]


def test_other_values_are_set_in_every_row(editor, article, editors_article):
    assert ok(editor, "entity_update_many", **EVERY, values=TO_JUNE | {"price": 3})["count"] == 2
    assert ["June" in body for body in bodies()] == [True, False]


def test_sent_as_json_text_it_does_not_overwrite_the_field(editor, article):
    ok(editor, "entity_update_many", **EVERY, values={"body": json.dumps(TO_JUNE["body"])})
    assert bodies() == [article.body.replace("May", "June")]


@pytest.mark.parametrize(
    "sent",
    [{"find": "May"}, {"replace": "x"}, {"find": "", "replace": "x"}, {"find": "May", "replace": None}],
    ids=str,
)
def test_an_incomplete_one_says_what_to_send(editor, article, sent):
    [problem] = refused("input", editor, "entity_update_many", **EVERY, values={"body": sent}).errors
    assert (problem.location, '{"find": "old words"' in problem.message) == ("values.body", True)


def test_a_result_that_the_form_refuses_saves_no_row(editor, article, editors_article):
    Article.objects.filter(pk=editors_article.pk).update(title="Harbour " + "x" * 110)
    values = {"title": {"find": "Harbour", "replace": "The old harbour's"}}
    assert ref(editors_article) in refused("input", editor, "entity_update_many", **EVERY, values=values).message
    assert Article.objects.get(pk=article.pk).title == article.title


def test_only_the_rows_that_have_the_text_must_be_writable(root, administer, article, editors_article):
    administer(Article, has_change_permission=lambda self, request, row=None: row != editors_article)
    assert ok(root, "entity_update_many", **EVERY, values=TO_JUNE)["count"] == 1
    refused("access", root, "entity_update_many", **EVERY, values={"body": {"find": "votes", "replace": "x"}})


def test_a_hidden_field_gives_the_same_answer_for_a_right_and_a_wrong_guess(contributor, article):
    right, wrong = (
        refused("input", contributor, "entity_update_many", **EVERY, values={"notes": {"find": find, "replace": ""}})
        for find in ("fares", "nothing")
    )
    assert right.message == wrong.message


def test_a_miss_in_every_row_says_how_to_look(editor, article):
    result = run(editor, "entity_update_many", **EVERY, values={"body": {"find": "MAY", "replace": "June"}})
    assert (result.outputs["saved"], "letter case" in result.hints[0]) == (False, True)


def test_under_approval_it_is_one_proposal(editor, article, editors_article):
    with exposed(Article, write=True, approval=True):
        outputs = ok(editor, "entity_update_many", **EVERY, values={"body": {"find": "The", "replace": "A"}})
    assert (outputs["count"], Proposal.objects.count(), bodies()[0]) == (2, 1, article.body)


class TestInJson:
    @pytest.fixture(autouse=True)
    def _specimen(self, administer):
        administer(Specimen, fields=["json"])
        Specimen.objects.create(json=[{"type": "May", "text": "In May"}, {"type": "b", "text": "May 2"}])

    @pytest.fixture
    def blocks(self):
        usual = type(adapter_of(Specimen._meta.get_field("json")))

        class Blocks(usual):
            has_texts = True

            def edit_texts(self, data, edit):
                return [block | {"text": edit(block["text"])} for block in data]

        entities.register_field(models.JSONField, Blocks)
        yield
        entities.register_field(models.JSONField, usual)

    def test_the_same_object_is_an_ordinary_value(self, root):
        ok(root, "entity_update_many", type="zoo.specimen", all=True, values={"json": TO_JUNE["body"]})
        assert Specimen.objects.get().json == TO_JUNE["body"]

    def test_an_adapter_says_which_texts_take_part(self, root, blocks):
        ok(root, "entity_update_many", type="zoo.specimen", all=True, values={"json": TO_JUNE["body"]})
        specimen = Specimen.objects.get()
        assert specimen.json == [{"type": "May", "text": "In June"}, {"type": "b", "text": "June 2"}]
        edit = {"entity": ref(specimen), "field": "json", "replace": "July"}
        assert "2 times" in refused("input", root, "field_edit_text", find="June", **edit).message
        assert ok(root, "field_edit_text", find="June 2", **edit)["pending"] == ["json"]
