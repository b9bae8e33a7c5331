"""Connecting a client again as read-only takes its write access away."""

import pytest

from handrail import entities
from handrail.mcp import Server
from handrail.mcp.oauth import OAuth
from tests.mcp.oauth import urls
from tests.mcp.oauth.logins import RESOURCE, SITE, App, works


@pytest.mark.parametrize(
    "how", [{"allow": "read"}, {"scope": "mcp:read"}, {"allow": "read", "resource": RESOURCE + "/"}]
)
def test_it_ends_the_tokens_and_codes_that_could_write(app, how):
    first, renewed, code = app.log_in(), app.refresh(app.log_in()).json(), app.code()
    reading = app.log_in(**how)
    assert [works(issued["access_token"]) for issued in (first, renewed, reading)] == [False, False, True]
    assert [app.refresh(issued).status_code for issued in (first, renewed, reading)] == [400, 400, 200]
    assert app.exchange(code).status_code == 400


def test_it_leaves_other_users_other_clients_and_read_only_tokens(app, editor, contributor):
    kept = [app.log_in("read"), App(contributor, app.client_id).log_in(), App.registered(editor).log_in()]
    app.log_in("read")
    assert all(works(issued["access_token"]) for issued in kept)


def test_it_leaves_the_clients_access_to_another_server(app, route, monkeypatch):
    monkeypatch.setattr("handrail.mcp.server._servers", {})
    route(*urls.urlpatterns, *Server("second", tools=entities.TOOLS, auth=[OAuth], path="second").urls)
    elsewhere = app.log_in(resource=f"{SITE}/second")
    app.log_in("read")
    assert works(elsewhere["access_token"], path="/second")


@pytest.mark.parametrize("allow", ["write", None])
def test_allowing_changes_or_denying_ends_nothing(app, allow):
    issued = app.log_in()
    app.answer(allow)
    assert works(issued["access_token"])
