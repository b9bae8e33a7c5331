"""A proposer can take a proposal back, and is never told that changes are dropped while they can be approved."""

import pytest

from blog.models import Article
from handrail import AccessError, entities
from handrail.entities.approval.decisions import approve
from handrail.models import Proposal
from handrail.ui.review import entity_review, review_finish
from tests.entities.admins import draft, save
from tests.entities.approval.test_approval import _approval, propose, visit  # noqa: F401
from tests.wire import ok, ref, refused


def test_a_withdrawn_proposal_cannot_be_approved(editor, contributor, article, django_capture_on_commit_callbacks):
    url, heard = save(contributor, article, title="New")["approval_url"], []

    def hear(proposal, **kwargs):
        heard.append(proposal.status)

    entities.proposal_decided.connect(hear)
    with django_capture_on_commit_callbacks(execute=True):
        for _ in range(2):
            assert ok(contributor, "entity_discard", proposal=url) == {"withdrawn": True}
    assert heard == ["withdrawn"]
    assert ok(contributor, "entity_history", entity=ref(article))["proposals"][0]["status"] == "withdrawn"
    with pytest.raises(AccessError, match="withdrawn already"):
        approve(visit(editor), Proposal.objects.get().pk)


def test_only_its_proposer_withdraws_one_and_only_while_it_waits(editor, root, contributor, article):
    proposal = propose(contributor, article, title="New")
    others = {refused("input", root, "entity_discard", proposal=each).message for each in (str(proposal.pk), "junk")}
    assert len(others) == 1
    change = approve(visit(editor), proposal.pk).change
    assert f"approved already. entity_undo can reverse its change, {change}" in (
        refused("input", contributor, "entity_discard", proposal=str(proposal.pk)).message
    )
    assert "Pass entity" in refused("input", contributor, "entity_discard").message


def test_discarding_a_draft_tells_an_agent_of_its_waiting_proposal(editor, article):
    url = save(editor, handle := draft(editor, article, title="New"))["approval_url"]
    assert ok(editor, "entity_discard", entity=handle)["waiting"] == [url]
    assert "waiting" not in ok(editor, "entity_discard", entity=handle, proposal=url)


def test_the_reviews_discard_withdraws_each_proposal_of_that_draft(editor, article):
    handle = draft(editor, article, title="New")
    urls = [save(editor, handle)["approval_url"], save(editor, handle, price="3")["approval_url"]]
    other = propose(editor, article, hero_alt="Kept")
    shown = ok(editor, entity_review, entity=handle)
    assert shown["waiting"] == urls
    assert (
        ok(editor, review_finish, entity=handle, version=shown["version"], decision="discard")["state"] == "withdrawn"
    )
    assert list(Proposal.objects.exclude(status="withdrawn")) == [other]


def test_the_agent_reads_that_its_proposal_is_stale(editor, article, editors_article):
    url = ok(editor, "entity_update_many", type="blog.article", all=True, values={"price": "9"})["approval_url"]
    assert "stale" not in ok(editor, "entity_history", entity=ref(article))["proposals"][0]
    gone = ref(editors_article)
    Article.objects.filter(pk=editors_article.pk).delete()
    assert ok(editor, "entity_history", entity=ref(article))["proposals"][0]["stale"].startswith(
        f"{gone}: It has been del"
    )
    assert ok(editor, entity_review, proposal=url)["rows"][0]["stale"]
