"""Blocks in a snippet that has no revisions, and in the rows of its inline panel."""

import pytest
from django.db.models import ExpressionWrapper, F, JSONField, Value

from tests.wagtail.blocks.pages import block
from tests.wagtail.blocks.test_editing import AWKWARD
from tests.wagtail.cms.models import Box, Sidebar
from tests.wire import ok, ref, refused

START = [*AWKWARD, block("a", "heading", "A"), block("b", "heading", "B")]


def stored(model):
    return model.objects.values_list(ExpressionWrapper(F("body"), JSONField()), flat=True).get()


@pytest.fixture
def sidebar(site):
    sidebar = Sidebar.objects.create(boxes=[Box(sort_order=0)])
    for model in (Sidebar, Box):
        model.objects.update(body=Value(START, JSONField()))
    return sidebar


def test_an_edit_and_its_undo_keep_every_other_byte(sidebar, admin_user):
    values = {"body": {"change": {"a": "Ours"}}, "note": "Hello"}
    saved = ok(admin_user, "entity_save", entity=ref(sidebar), values=values)
    assert (stored(Sidebar), stored(Box)) == ([*AWKWARD, block("a", "heading", "Ours"), START[-1]], START)
    ok(admin_user, "entity_undo", change=saved["change"])
    assert (stored(Sidebar), Sidebar.objects.get().note) == (START, None)


def test_the_blocks_of_an_inline_row_merge_with_a_colleagues(sidebar, admin_user):
    def changing(key, text):
        return {"change": {str(Box.objects.get().pk): {"body": {"change": {key: text}}}}}

    draft = ok(admin_user, "field_set_value", entity=ref(sidebar), field="boxes", value=changing("a", "Ours"))
    ok(admin_user, "entity_save", entity=ref(sidebar), values={"boxes": changing("b", "Theirs")})
    ok(admin_user, "entity_save", entity=draft["entity"])
    assert stored(Box) == [*AWKWARD, block("a", "heading", "Ours"), block("b", "heading", "Theirs")]


def test_a_new_row_takes_blocks_and_needs_the_fields_least_number(site, admin_user):
    draft = ok(admin_user, "entity_new", type="cms.sidebar")["entity"]
    assert "body: The minimum number of items is 1" in refused("input", admin_user, "entity_save", entity=draft).message
    body = [block("a", "heading", "A")]
    ok(admin_user, "entity_save", entity=draft, values={"body": body, "boxes": {"add": [{"body": body}]}})
    assert stored(Sidebar) == stored(Box) == body
