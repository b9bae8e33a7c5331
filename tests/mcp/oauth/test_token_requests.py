"""What OAuth 2.1 and RFC 8707 let a token request leave out or spell differently, and what a replayed code does."""

import pytest
from oauth2_provider.models import Grant

from tests.mcp.oauth.logins import CALLBACK, RESOURCE, App, register, works

pytestmark = pytest.mark.django_db

SPELLINGS = [RESOURCE, f"{RESOURCE}/", "HTTPS://TestServer:443/mcp"]


def test_a_code_is_exchanged_without_its_redirect_uri(editor):
    app = App.registered(editor, redirect_uris=[CALLBACK, "https://desk.example/callback"])
    code = app.code(redirect_uri="http://localhost:50000/callback")
    assert app.exchange(code, redirect_uri=CALLBACK).status_code == 400
    assert app.exchange(code, redirect_uri=None, code_verifier="w" * 43).status_code == 400
    assert works(app.exchange(code, redirect_uri=None).json()["access_token"])


@pytest.mark.parametrize("granted", SPELLINGS)
def test_each_step_may_spell_the_resource_its_own_way(granted, app):
    for spelling in [*SPELLINGS, SPELLINGS]:
        issued = app.exchange(app.code(resource=granted), resource=spelling).json()
        assert works(app.refresh(issued, resource=SPELLINGS[1]).json()["access_token"])
    assert app.exchange(app.code(), resource=[f"{RESOURCE}2", RESOURCE]).json()["error"] == "invalid_target"


def test_a_grant_that_stores_the_clients_own_spelling_takes_another(app):
    code = app.code()
    Grant.objects.update(resource=[SPELLINGS[2]])
    assert works(app.refresh(app.exchange(code, resource=RESOURCE).json(), resource=RESOURCE).json()["access_token"])


@pytest.mark.parametrize("refreshes", [0, 2])
def test_a_replayed_code_ends_what_it_gave_and_nothing_else(refreshes, app):
    other, code = app.log_in(), app.code()
    issued = app.exchange(code).json()
    for _ in range(refreshes):
        issued = app.refresh(issued).json()

    assert app.exchange(code).json()["error"] == "invalid_grant"
    assert not works(issued["access_token"])
    assert app.refresh(issued).status_code == 400
    assert works(other["access_token"])


def test_a_replay_without_the_verifier_or_by_another_client_ends_nothing(app, editor):
    code = app.code()
    issued = app.exchange(code).json()
    for changes in (
        {"code_verifier": "w" * 43},
        {"code_verifier": None},
        {"client_id": register().json()["client_id"]},
    ):
        assert app.exchange(code, **changes).json()["error"] == "invalid_grant"
    assert works(issued["access_token"])


def test_a_registration_needs_no_name(editor):
    reply = register(client_name=None).json()
    app = App(editor, reply["client_id"])
    assert "client_name" not in reply
    assert "An unnamed app" in app.ask().text
    assert works(app.log_in()["access_token"])
