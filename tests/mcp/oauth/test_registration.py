from base64 import b64encode

import pytest
from oauth2_provider.models import AccessToken, Application

from handrail.mcp.oauth import provider_settings, views
from tests.mcp.oauth.logins import CALLBACK, App, register, works

pytestmark = pytest.mark.django_db


@pytest.mark.parametrize(
    "uri",
    [
        "http://desk.example/callback",
        "http://localhost.desk.example/callback",
        "https://desk.example/callback#part",
        "https://desk.example/a http://desk.example/b",
        "https://trusted.example@desk.example/",
        "https://desk.example:99999/",
        "https://dеsk.example/",
        "https://*.desk.example/",
        "https://[/",
        "javascript:alert(1)",
        "/callback",
        "",
    ],
)
def test_an_unsafe_redirect_uri_is_refused(uri):
    response = register(redirect_uris=[uri])
    assert (response.status_code, response.json()["error"]) == (400, "invalid_redirect_uri")
    assert "https URL" in response.json()["error_description"]
    assert not Application.objects.exists()


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"grant_types": ["client_credentials"]}, "authorization_code"),
        ({"grant_types": ["password"]}, "authorization_code"),
        ({"token_endpoint_auth_method": "tls_client_auth"}, "client_secret_basic"),
        ({"token_endpoint_auth_method": "private_key_jwt"}, "jwks_uri"),
        ({"client_name": 7}, "client_name"),
        ({"redirect_uris": None}, "redirect_uris"),
        ({"redirect_uris": [CALLBACK] * 21}, "20"),
        ({"client_name": "x" * 20_000}, "16384 bytes"),
    ],
)
def test_a_refusal_names_its_cause(changes, named):
    assert named in register(**changes).json()["error_description"]
    assert not Application.objects.exists()


@pytest.mark.parametrize("body", [b"", b"[]", b"\xff", b"[" * 5000, b'{"client_name": "\\ud800"}'])
def test_a_body_that_is_no_description_is_refused(body, client):
    response = client.post("/handrail/oauth/register", body, "application/json")
    assert (response.status_code, response.json()["error"]) == (400, "invalid_client_metadata")


def test_a_client_gets_the_part_of_its_request_that_the_site_offers():
    reply = register(
        client_name=" Desk\n\u202eapp\0",
        redirect_uris=["editor://desk/callback", CALLBACK],
        grant_types=["authorization_code", "client_credentials"],
        logo_uri=None,
        skip_authorization=True,
    ).json()
    assert (reply["client_name"], reply["redirect_uris"]) == ("Desk app", [CALLBACK])
    assert reply["grant_types"] == ["authorization_code", "refresh_token"]
    assert not Application.objects.get().skip_authorization
    assert not AccessToken.objects.exists()


def test_a_site_can_allow_an_editors_own_scheme(editor, settings):
    settings.OAUTH2_PROVIDER = provider_settings(ALLOWED_REDIRECT_URI_SCHEMES=["https", "http", "editor"])
    app = App.registered(editor, redirect_uris=["editor://trusted.example/callback"])
    assert "a program on this computer (editor:)" in app.ask().text
    assert works(app.log_in()["access_token"])

    settings.OAUTH2_PROVIDER = provider_settings()
    assert app.answer().status_code == 400


def test_a_client_with_a_secret_must_send_it(editor):
    reply = register(token_endpoint_auth_method=None).json()
    app = App(editor, reply["client_id"])
    code = app.code()
    assert reply["client_secret"] not in Application.objects.get().client_secret
    assert app.exchange(code).status_code == app.exchange(code, client_secret="wrong").status_code == 401

    basic = b64encode(f"{reply['client_id']}:{reply['client_secret']}".encode()).decode()
    assert app.exchange(code, client_id=None, headers={"Authorization": f"Basic {basic}"}).status_code == 200


def test_only_the_newest_unused_clients_are_kept(app, editor, monkeypatch):
    monkeypatch.setattr(views, "MAX_UNUSED", 2)
    app.log_in()
    halfway = App.registered(editor)
    halfway.code()
    by_hand = Application.objects.create(client_type="public", authorization_grant_type="authorization-code")
    unused = [register().json()["client_id"] for _ in range(4)]
    kept = set(Application.objects.values_list("client_id", flat=True))
    assert kept == {app.client_id, halfway.client_id, by_hand.client_id, *unused[2:]}


def test_without_registration_only_a_client_added_by_hand_logs_in(app, editor, settings):
    settings.OAUTH2_PROVIDER = provider_settings(DCR_ENABLED=False)
    assert register().status_code == 403
    assert app.ask().status_code == 400

    by_hand = Application.objects.create(
        client_type="public", authorization_grant_type="authorization-code", redirect_uris=CALLBACK
    )
    assert works(App(editor, by_hand.client_id).log_in()["access_token"])
