"""What an earlier SECRET_KEY sealed works while that key is a fallback, and says why not once it is gone."""

import json

import pytest
from django import forms

from handrail import InputError
from handrail.entities.approval.decisions import approve
from handrail.models import Edit, Proposal
from handrail.ui.review import entity_review
from tests.entities.admins import draft, fresh, inline, new, save, unsaved
from tests.entities.approval.test_approval import visit
from tests.entities.forms.test_browser_saves import finish
from tests.wire import WIRE, exposed, ok, ref, refused
from tests.zoo.models import Animal, Enclosure


@pytest.fixture
def rotate(settings):
    def rotate(*, keep=True):
        settings.SECRET_KEY_FALLBACKS = [settings.SECRET_KEY] if keep else []
        settings.SECRET_KEY = "another key, as long and as random as the first one was"

    return rotate


def lock(modeladmin, request, rows):
    rows.update(locked=True)


@pytest.fixture
def site(administer):
    return administer(Enclosure, fields=["name"], inlines=[inline(Animal, fields=["name"])], actions=[lock])


@pytest.fixture
def calls(site):
    row = Enclosure.objects.create(name="Pen")
    removal = {"animals": {"remove": [row.animals.create(name="Goat").pk]}}
    with exposed(Enclosure, write=True, delete=True, approval=True, site=site):
        yield {
            "save": ("entity_save", {"entity": ref(row), "values": {"name": "Field"}}),
            "removal": ("entity_save", {"entity": ref(row), "values": removal}),
            "delete": ("entity_delete", {"entity": ref(row)}),
            "action": ("entity_action", {"entities": [ref(row)], "action": "lock"}),
        }


@pytest.mark.parametrize("kind", ["save", "removal", "delete", "action"])
def test_a_proposal_is_found_again_and_approved(root, calls, rotate, kind):
    tool, arguments = calls[kind]
    url = ok(root, tool, **arguments)["approval_url"]
    rotate()
    assert ok(root, tool, **arguments)["approval_url"] == url
    assert approve(visit(root), Proposal.objects.get().pk).change


@pytest.mark.parametrize("kind", ["removal", "delete", "action"])
def test_without_its_key_a_proposal_blames_the_key(root, calls, rotate, kind):
    ok(root, calls[kind][0], **calls[kind][1])
    rotate(keep=False)
    with pytest.raises(InputError, match=r"^There is no telling .* SECRET_KEY_FALLBACKS"):
        approve(visit(root), Proposal.objects.get().pk)


def test_a_plain_save_is_approved_without_its_key(root, calls, rotate):
    ok(root, "entity_save", **calls["save"][1])
    rotate(keep=False)
    approve(visit(root), Proposal.objects.get().pk)
    assert Enclosure.objects.get().name == "Field"


@pytest.fixture
def added(root, site):
    with exposed(Enclosure, write=True, delete=True, site=site):
        yield save(root, new(root, Enclosure, name="Pen", animals={"add": [{"name": "Goat"}]}))["change"]


def test_an_add_is_undone_unless_it_was_edited(root, added, rotate):
    rotate()
    Animal.objects.update(legs=3)
    assert "edited after" in refused("input", root, "entity_undo", change=added).message
    Animal.objects.update(legs=4)
    ok(root, "entity_undo", change=added)
    assert not Enclosure.objects.exists()


@pytest.mark.parametrize("names_its_key", [True, False])
def test_without_its_key_an_undo_blames_the_key(root, added, rotate, names_its_key):
    if not names_its_key:
        Edit.objects.update(data=json.dumps(json.loads(Edit.objects.get().data) | {"key": None}))
    rotate(keep=False)
    message = refused("input", root, "entity_undo", change=added).message
    assert "SECRET_KEY_FALLBACKS" in message
    assert "edited" not in message


@pytest.mark.parametrize("keep", [True, False])
def test_a_draft_of_a_masked_field(root, administer, rotate, keep):
    class Masking(forms.ModelForm):
        def __init__(self, *args, **kwargs):
            super().__init__(*args, **kwargs)
            self.initial["gate_code"] = "****"

    administer(Enclosure, fields=["name", "gate_code"], form=Masking)
    row = Enclosure.objects.create(name="Pen", gate_code="1234")
    handle = draft(root, row, gate_code="5678")
    rotate(keep=keep)
    if not keep:
        message = unsaved(root, handle).message
        assert "SECRET_KEY_FALLBACKS" in message
        assert "Conflict" not in message
        draft(root, handle, gate_code="5678")
    save(root, handle)
    assert fresh(row).gate_code == "5678"


def test_an_open_review_and_a_cursor_go_on(editor, article, editors_article, rotate):
    handle = draft(editor, article, title="New")
    version = entity_review.run(editor, {"entity": handle}, invoker=WIRE).outputs["version"]
    page = ok(editor, "entity_list", type="blog.article", limit=1)
    rotate()
    assert len(ok(editor, "entity_list", type="blog.article", limit=1, cursor=page["cursor"])["items"]) == 1
    assert finish(editor, handle, version) == "saved"
