"""History and proposals record which token or grant made them, by an id that outlasts names and refreshes."""

from django.test import Client
from django.urls import reverse

from blog.models import Article
from handrail import tokens
from handrail.models import Edit, Proposal, Token
from tests.mcp.oauth.logins import works
from tests.wire import exposed, ref


def connection_that_saves(secret, article):
    assert works(secret, "entity_save", entity=ref(article), values={"title": f"Title {Edit.objects.count()}"})
    return Edit.objects.latest("pk").connection


def test_a_grant_keeps_its_id_through_refreshes_and_shares_it_with_no_other_login(app, article):
    first, other = app.log_in(), app.log_in()
    before = connection_that_saves(first["access_token"], article)
    renewed = app.refresh(app.refresh(first).json()).json()

    assert before.startswith("oauth:")
    assert connection_that_saves(renewed["access_token"], article) == before
    assert connection_that_saves(other["access_token"], article) != before


def test_tokens_of_one_name_are_told_apart_and_a_rename_changes_nothing(editor, article):
    (first, secret), (second, other) = tokens.issue(editor, name="Desk"), tokens.issue(editor, name="Desk")
    assert connection_that_saves(other, article) == f"token:{second.pk}"
    Token.objects.update(name="Laptop")
    assert connection_that_saves(secret, article) == f"token:{first.pk}"


def test_an_approved_change_belongs_to_the_connection_that_proposed_it(editor, article):
    token, secret = tokens.issue(editor)
    browser = Client()
    browser.force_login(editor)
    with exposed(Article, write=True, approval=True):
        assert works(secret, "entity_save", entity=ref(article), values={"title": "Proposed"})
        proposal = Proposal.objects.get()
        browser.post(reverse("admin:handrail_proposal_change", args=[proposal.pk]), {"decision": "approve"})
    assert proposal.connection == Edit.objects.get().connection == f"token:{token.pk}"
