"""A token, an OAuth connection and a proposal keep the session keys of the login behind them."""

import pytest
from django.contrib.auth.models import User
from django.test import Client

from blog.models import Tag
from handrail import tokens
from handrail.models import OAuthSession, Proposal, Token
from tests.management.test_commands import handrail
from tests.mcp.oauth.logins import App, call, works
from tests.middleware.callers import log_in, token_from_page, with_token
from tests.wire import exposed


@pytest.fixture
def root(db):
    return User.objects.create_superuser("root")


def test_a_token_keeps_the_sites_keys_and_nothing_of_the_login(use, root, settings):
    settings.CSRF_USE_SESSIONS = True
    use("by_session")
    browser = log_in(root, tenant="north", _session_expiry=300, _session_security="2020-01-01")
    browser.get("/admin/handrail/token/add/")
    token = token_from_page(browser, root)
    browser.logout()
    assert works(token, "look_around")
    assert Token.objects.get().session == {"tenant": "north"}
    assert with_token(token) == ["north pier"]


def test_a_token_for_someone_else_has_none_of_its_makers_keys(use, root, editor):
    use("by_session")
    assert 'key "tenant"' in with_token(token_from_page(log_in(root, tenant="north"), editor))


def test_a_cookie_sent_with_a_token_has_no_say(use, editor):
    use("by_session")
    cookie = {"Cookie": f"sessionid={log_in(editor, tenant='south').session.session_key}"}
    assert with_token(tokens.issue(editor, session={"tenant": "north"})[1], headers=cookie) == ["north pier"]
    assert 'key "tenant"' in with_token(tokens.issue(editor)[1], headers=cookie)


def test_the_command_names_the_keys_that_a_token_would_lack(use, editor):
    use("by_session", "second_factor")
    assert "for tenant, passed, which" in handrail("token", editor).err
    assert "for passed, which" in handrail("token", editor, "--session=tenant=north").err
    assert "KEY=VALUE" in handrail("token", editor, "--session=tenant").err
    assert not Token.objects.exists()
    assert with_token(handrail("token", editor, "--session=tenant=north", "--session=passed=true").out) == [
        "north pier"
    ]
    assert handrail("token", editor, "--no-session").status == 0
    assert [token.session for token in Token.objects.order_by("pk")] == [{"tenant": "north", "passed": True}, {}]


def test_each_oauth_connection_keeps_its_own_keys_through_refreshes(use, editor):
    use("by_session")
    app, issued = App.registered(editor), {}
    for tenant in ("north", "south"):
        log_in(editor, app.browser, tenant=tenant)
        issued[tenant] = app.log_in()
    for tenant, pair in issued.items():
        assert with_token(pair["access_token"]) == [f"{tenant} pier"]
        issued[tenant] = app.refresh(app.refresh(pair).json()).json()
        assert with_token(issued[tenant]["access_token"]) == [f"{tenant} pier"]
    app.post("revoke", token=issued["north"]["refresh_token"])
    app.log_in()
    assert [row.keys for row in OAuthSession.objects.all()] == [{"tenant": "south"}] * 2
    OAuthSession.objects.all().delete()
    assert 'key "tenant"' in with_token(issued["south"]["access_token"])


def propose(token, **options):
    steps = [
        {"tool": "entity_new", "arguments": {"type": "blog.tag", "values": {"name": "ferry"}}},
        {"tool": "entity_save", "arguments": {"entity": {"$from": "0.entity"}}},
    ]
    assert not call(token, "run_steps", steps=steps, **options).json()["result"]["isError"]
    return f"/admin/handrail/proposal/{Proposal.objects.latest('at').pk}/change/"


@pytest.mark.parametrize("middleware", ["by_session", "by_header"])
def test_an_approval_is_applied_with_the_proposers_tenant(use, editor, root, middleware):
    use(middleware)
    headers = {"X-Tenant": "north", "X-Api-Key": "hush"}
    with exposed(Tag, write=True, approval=True):
        page = propose(tokens.issue(editor, session={"tenant": "north"})[1], headers=headers)
        # This tenant has every tag whose name starts with "no", so it sees the new one.
        approver = log_in(root, Client(headers={"X-Tenant": "no"}), tenant="no")
        assert approver.post(page, {"decision": "approve"}).status_code == 302
    assert Tag.objects.get(name__endswith="ferry").name == "north ferry"
    assert "hush" not in str(Proposal.objects.get().origin)


def test_the_same_call_in_two_tenants_makes_two_proposals(use, editor):
    use("by_session")
    with exposed(Tag, write=True, approval=True):
        north, south = (tokens.issue(editor, session={"tenant": tenant})[1] for tenant in ("north", "south"))
        new = call(north, "entity_new", type="blog.tag", values={"name": "x"}).json()["result"]["structuredContent"]
        for token in (north, south, north):
            assert works(token, "entity_save", entity=new["entity"])
    assert Proposal.objects.count() == 2


def test_an_older_proposal_is_not_applied_with_the_approvers_tenant(use, editor, root):
    use("by_session")
    with exposed(Tag, write=True, approval=True):
        page = propose(tokens.issue(editor, session={"tenant": "north"})[1])
        Proposal.objects.update(origin=None)
        assert "asks the session" in log_in(root, tenant="south").post(page, {"decision": "approve"}).text
    assert Tag.objects.count() == 2
