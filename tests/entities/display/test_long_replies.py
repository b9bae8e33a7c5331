"""A long review comes in parts, and the stored rest of a long reply is encrypted."""

from blog.models import Article
from handrail import InputError, Problem
from handrail.models import Handle
from handrail.ui.review import entity_review
from tests.entities.admins import draft, save
from tests.entities.display.test_reply_budget import joined, pages
from tests.wire import exposed, ok, refused
from tests.zoo.models import Specimen

SOURCES = {"add": [{"title": f"Source {n} " + "x" * 100, "url": f"https://example.org/{n}"} for n in range(300)]}


def test_the_review_of_a_draft_comes_in_parts(root, article):
    replies = pages(root, entity_review, entity=draft(root, article, sources=SOURCES))
    assert len(joined(replies, "changes")) == 300
    assert replies[0]["state"] == "draft"
    assert replies[0]["version"]


def test_the_review_of_a_proposal_comes_in_parts(root, article):
    with exposed(Article, write=True, approval=True):
        replies = pages(root, entity_review, proposal=save(root, article, sources=SOURCES)["approval_url"])
    assert "Source 299" in str(replies)


def test_the_rest_of_a_reply_is_stored_encrypted(root, settings):
    Specimen.objects.bulk_create(Specimen(text="hush " * 30) for _ in range(200))
    step = {"tool": "entity_list", "arguments": {"type": "zoo.specimen", "limit": 200, "fields": ["text"]}}
    rest = ok(root, "run_steps", steps=[step])["rest"]
    assert not any(b"hush" in bytes(data) for data in Handle.objects.values_list("data", flat=True))
    assert "hush" in str(ok(root, "handle_read", handle=rest))
    settings.SECRET_KEY = "another"
    assert "expired" in refused("input", root, "handle_read", handle=rest).message


def test_an_input_error_keeps_its_heading_apart_from_its_problems():
    assert (
        InputError("Wrong. Nothing was saved.", problems=[Problem((), "Wrong.")]).heading == "Wrong. Nothing was saved."
    )
    assert InputError("Wrong.", path="name").heading == ""
