"""The review's tools."""

import json

import pytest

from blog.models import Article
from handrail import entities, tokens
from handrail.ui import review
from tests.mcp.clients import Wire
from tests.wire import WIRE, exposed, ok, ref, refused, run


@pytest.fixture
def guarded():
    with exposed(Article, write=True, approval=True):
        yield


def drafted(user, entity, field="title", value="Ferry is back"):
    return ok(user, "field_set_value", entity=entity, field=field, value=value)["entity"]


def test_the_html_is_in_meta_and_the_outputs_have_the_diff(editor, article):
    handle = drafted(editor, ref(article))
    result = Wire(tokens.issue(editor)[1]).call("entity_review", entity=handle)
    assert "<ins>" in result["_meta"]["diff"]
    assert "<ins>" not in json.dumps([result["content"], result["structuredContent"]])
    assert result["structuredContent"]["changes"] == ok(editor, "entity_diff", entity=handle)["changes"] != []


@pytest.mark.parametrize("decision", ["save", "discard"])
def test_a_draft_that_has_changed_is_left_alone(editor, article, decision):
    handle = drafted(editor, ref(article))
    version = ok(editor, "entity_review", entity=handle)["version"]
    drafted(editor, handle, value="Something else")
    assert ok(editor, "review_finish", entity=handle, version=version, decision=decision) == {"state": "changed"}
    assert ok(editor, "entity_diff", entity=handle)["changes"][0]["new"] == "Something else"
    assert Article.objects.get().title == article.title


def test_saving_twice_on_an_approval_model_makes_one_proposal_and_saves_nothing(editor, article, guarded):
    handle = drafted(editor, ref(article))
    finish = {"entity": handle, "version": ok(editor, "entity_review", entity=handle)["version"], "decision": "save"}
    first, second = ok(editor, "review_finish", **finish), ok(editor, "review_finish", **finish)
    assert first == second
    assert first["state"] == "waiting"
    assert Article.objects.get().title == article.title

    for named in (first["approval_url"], f" {first['approval_url'].split('/')[-3].upper()} "):
        shown = ok(editor, "entity_review", proposal=named)
        assert (shown["state"], shown["approval_url"]) == ("waiting", first["approval_url"])
        assert shown["rows"][0]["changes"] == [{"field": "title", "old": article.title, "new": "Ferry is back"}]


def test_a_proposal_shows_only_what_its_reader_may_see(editor, contributor, article, editors_article, guarded):
    values = {"title": "New title", "notes": "A secret"}
    visible, hidden = (
        ok(editor, "entity_save", entity=ref(row), values=values)["approval_url"] for row in (article, editors_article)
    )
    shown = run(contributor, "entity_review", proposal=visible)
    assert "New title" in str(shown.outputs)
    assert "secret" not in str([shown.outputs, shown.meta])
    unknown = ("00000000-0000-4000-8000-000000000000", "nonsense", hidden)
    assert len({refused("input", contributor, "entity_review", proposal=one).message for one in unknown}) == 1


def test_a_large_proposal_shows_its_first_rows_and_counts_the_rest(editor, guarded):
    rows = (Article(title=f"A {n}", slug=f"a-{n}", body="Text", author=editor.author) for n in range(23))
    refs = [ref(row) for row in Article.objects.bulk_create(rows)]
    url = ok(editor, "entity_update_many", type="blog.article", entities=refs, values={"price": "2"})["approval_url"]
    shown = run(editor, "entity_review", proposal=url)
    assert (len(shown.outputs["rows"]), shown.meta["diff"].count("<section"), shown.outputs["more_rows"]) == (20, 20, 3)


def test_it_saves_only_where_the_server_has_entity_save(editor, article):
    handle = drafted(editor, ref(article))
    tools = {one.name: one for one in (*entities.TOOLS, *review.TOOLS) if one.name != "entity_save"}
    shown = review.entity_review.run(editor, {"entity": handle}, invoker=WIRE, tools=tools).outputs
    assert shown["can"] == ["discard"]
    finish = {"entity": handle, "version": shown["version"], "decision": "save"}
    assert not review.review_finish.run(editor, finish, invoker=WIRE, tools=tools).ok
    assert Article.objects.get().title == article.title
    assert review.entity_review.run(editor, {"entity": handle}, invoker=WIRE, read_only=True).outputs["can"] == []


def test_it_needs_one_thing_to_review(editor, article):
    for arguments in ({}, {"entity": ref(article), "proposal": "x"}):
        assert "Pass either" in refused("input", editor, "entity_review", **arguments).message
