"""One job from start to end: an editor's agent revises an article, and a moderator's agent publishes it."""

from tests.wagtail.content import fresh
from tests.wagtail.media import allow, image
from tests.wire import ok, ref, refused


def test_three_calls_change_a_paragraph_add_an_image_and_submit_the_page(site):
    editor, article, _ = allow(site.editor, site.collection, "choose"), site.article, site.workflow
    boat, before = image("Boat", site.collection), list(article.body.raw_data)

    loaded = ok(editor, "entity_load", entity=ref(article))
    [found] = ok(editor, "entity_list", type="wagtailimages.image", search="boat")["items"]
    paragraph = loaded["values"]["body"][1]["id"]
    body = {
        "change": {paragraph: "<p>It sails in June.</p>"},
        "add": [{"type": "picture", "value": found["ref"], "after": paragraph}],
    }
    steps = [
        {"tool": "entity_save", "arguments": {"entity": loaded["entity"], "values": {"body": body}}},
        {"tool": "entity_action", "arguments": {"action": "submit", "entities": [ref(article)]}},
    ]
    ok(editor, "run_steps", steps=steps)

    for action in ("publish", "approve"):
        refused("access", editor, "entity_action", action=action, entities=[ref(article)])
    refused("access", editor, "entity_save", entity=ref(article), values={"title": "Mine"})
    assert list(fresh(article).body.raw_data) == before

    ok(site.moderator, "entity_action", action="approve", entities=[ref(article)])
    live = [block["value"] for block in fresh(article).body.raw_data]
    assert live == ["The ferry", "<p>It sails in June.</p>", boat.pk]
