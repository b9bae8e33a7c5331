"""Conflicts, diffs and undos go by block."""

import json

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.wagtail.blocks.pages import Article, block
from tests.wagtail.blocks.test_editing import AWKWARD, QUOTE
from tests.wire import ok, refused


def headings(*ids):
    return [block(key, "heading", key.upper()) for key in ids]


def values(article):
    return [each["value"] for each in article.stored]


def test_a_colleagues_changes_to_other_blocks_survive(site):
    article = Article(site, *headings(*"abcd"))
    draft = article.draft({"change": {"a": "Ours"}, "add": [{"type": "heading", "value": "New", "after": "b"}]})
    article.save({"change": {"b": "Theirs"}, "move": {"d": {"after": None}}, "remove": ["c"]}, site.moderator)
    assert [each["value"] for each in article.read(draft)] == ["D", "Ours", "Theirs", "New"]
    ok(site.editor, "entity_save", entity=draft)
    assert values(article) == ["D", "Ours", "Theirs", "New"]


def test_the_same_block_changed_by_both_is_a_conflict(site):
    for ours, theirs in [
        ({"change": {"q": {"text": "Ours"}}}, {"change": {"q": {"text": "Theirs"}}}),
        ({"change": {"q": {"text": "Ours"}}}, {"change": {"q": {"by": "Theirs"}}}),
        ({"change": {"q": {"text": "Ours"}}}, {"remove": ["q"]}),
        ({"remove": ["q"]}, {"change": {"q": {"text": "Theirs"}}}),
        ({"move": {"q": {"after": "b"}}}, {"move": {"q": {"after": "d"}}}),
    ]:
        article = Article(site, block("q", "quote", QUOTE), *headings(*"abcd"))
        draft = article.draft(ours)
        article.save(theirs, site.moderator)
        before = article.stored
        message = refused("input", site.editor, "entity_save", entity=draft).message
        assert 'Conflict: "moderator" changed this' in message
        assert '"q' in message
        assert article.stored == before


def test_a_conflict_shows_only_its_block_and_is_settled_without_losing_the_others(site):
    article = Article(site, *headings(*"ab"))
    draft = article.draft({"change": {"a": "Ours"}})
    article.save({"change": {"a": "Theirs", "b": "Bee"}}, site.moderator)
    assert {"field": "body.a", "old": "A", "new": "Ours", "theirs": "Theirs"} in ok(
        site.editor, "entity_diff", entity=draft
    )["changes"]
    message = refused("input", site.editor, "entity_save", entity=draft).message
    assert 'old {"a": "A"}, theirs {"a": "Theirs"}, ours {"a": "Ours"}' in message
    ok(site.editor, "entity_save", entity=draft, values={"body": article.read(draft)})
    assert values(article) == ["Ours", "Bee"]


def test_blocks_inside_one_block_merge_too(site):
    content = [block(key, "paragraph", f"<p>{id}</p>") for key in "xy"]
    article = Article(site, block("s", "section", {"title": "Deep", "content": content}))
    draft = article.draft({"change": {"s": {"content": {"change": {"x": "<p>Ours</p>"}}}}})
    article.save({"change": {"s": {"title": "Deeper", "content": {"remove": ["y"]}}}}, site.moderator)
    ok(site.editor, "entity_save", entity=draft)
    assert values(article) == [{"title": "Deeper", "content": [block("x", "paragraph", "<p>Ours</p>")]}]


def test_the_ids_and_keys_that_the_editor_adds_are_no_conflict(site):
    article = Article(site, {"type": "paragraph", "value": "<p><strong>It's</strong></p>"}, *headings("b"))
    draft = article.draft({"change": {article.read()[0]["id"]: "<p>Ours</p>"}})
    article.store(block("new", "paragraph", '<p data-block-key="k"><b>It&#x27;s</b></p>'), block("b", "heading", "Bee"))
    ok(site.editor, "entity_save", entity=draft)
    assert article.stored == [block("new", "paragraph", "<p>Ours</p>"), block("b", "heading", "Bee")]


def test_expect_takes_the_blocks_as_they_were_read(site):
    article = Article(site, *AWKWARD, block("n", "page", site.news.pk))
    arguments = {"entity": article.ref, "expect": {"body": article.read()}}
    ok(site.editor, "entity_save", values={"body": {"remove": ["n"]}}, **arguments)
    assert "Conflict" in refused("input", site.editor, "entity_save", values={"title": "New"}, **arguments).message


def test_an_undo_restores_its_blocks_exactly_and_keeps_later_edits_to_others(site):
    article = Article(site, *AWKWARD, *headings("z"))
    first = article.read()[0]["id"]
    ours = {
        "change": {first: "First", "old": "<p>New</p>", "bare": ["One"]},
        "remove": ["thin"],
        "add": [{"type": "rule"}],
    }
    change = article.save(ours | {"move": {"route": {"after": None}}})["change"]
    article.save({"change": {"z": "Later"}}, site.moderator)
    ok(site.editor, "entity_undo", change=change)
    assert article.stored == [*AWKWARD, block("z", "heading", "Later")]


def test_an_undo_never_overwrites_a_later_edit_of_its_block(site):
    article = Article(site, *headings("a"))
    change = article.save({"change": {"a": "Ours"}})["change"]
    article.save({"change": {"a": "Later"}}, site.moderator)
    assert "Conflict" in refused("input", site.editor, "entity_undo", change=change).message
    assert values(article) == ["Later"]


def test_a_diff_has_a_line_for_each_changed_value(site):
    article = Article(site, *headings(*"abc"), block("q", "quote", QUOTE), *AWKWARD)
    added = [{"id": "n", "type": "paragraph", "value": "<p>One</p><p>Two</p>"}]
    draft = article.draft(
        {"change": {"q": {"size": "l"}}, "remove": ["b"], "move": {"a": {"after": "thin"}}, "add": added}
    )
    expected = [
        {"field": "body.q.size", "old": "Medium", "new": "Large"},
        {"field": "body.a", "old": "place 1", "new": "place 8"},
        {"field": "body.n", "old": None, "new": "One\nTwo"},
        {"field": "body.b", "old": "B", "new": None},
    ]
    assert ok(site.editor, "entity_diff", entity=draft)["changes"] == expected
    saved = ok(site.editor, "entity_save", entity=draft)
    assert "dropped_keys" not in saved
    assert '"body.q.size"' in json.dumps(ok(site.editor, "entity_history", entity=article.ref))


STEPS = st.tuples(st.sampled_from(["add", "change", "move", "remove"]), *[st.integers(0, 50)] * 2, st.booleans())


@settings(max_examples=15, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(steps=st.lists(STEPS, min_size=1, max_size=8))
def test_random_edits_give_what_a_plain_list_gives_and_are_undone(site, steps):
    def quotes(*texts):
        return [block(text, "quote", QUOTE | {"text": text}) for text in texts]

    section = block("s", "section", {"title": "Deep", "content": (inner := quotes(*"xyz"))})
    start = [*quotes(*"abc"), section, *AWKWARD]
    article = Article(site, *start)
    draft, outer = article.ref, quotes(*"abc")
    for number, (verb, which, where, is_inside) in enumerate(steps):
        model, name = (inner := [*inner]) if is_inside else outer, f"n{number}"
        if verb == "add" or not model:
            place = where % (len(model) + 1)
            patch = {"add": [quotes(name)[0] | {"after": model[place - 1]["id"] if place else None}]}
            model.insert(place, quotes(name)[0])
        else:
            target = model.pop(index := which % len(model))
            patch = {"remove": [target["id"]]}
            if verb == "change":
                patch = {"change": {target["id"]: {"by": name}}}
                model.insert(index, target | {"value": target["value"] | {"by": name}})
            elif verb == "move":
                place = where % (len(model) + 1)
                patch = {"move": {target["id"]: {"after": model[place - 1]["id"] if place else None}}}
                model.insert(place, target)
        value = {"change": {"s": {"content": patch}}} if is_inside else patch
        draft = ok(site.editor, "field_set_value", entity=draft, field="body", value=value)["entity"]
    article.save({"add": [theirs := block("t", "heading", "Theirs")]}, site.moderator)
    saved = ok(site.editor, "entity_save", entity=draft)
    assert article.stored == [*outer, block("s", "section", {"title": "Deep", "content": inner}), *AWKWARD, theirs]
    if saved["saved"]:
        ok(site.editor, "entity_undo", change=saved["change"])
    assert article.stored == [*start, theirs]
