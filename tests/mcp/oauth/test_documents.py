"""Every document here is on the test's own publisher."""

import pytest
from django.utils import timezone
from oauth2_provider.models import Application

from handrail.mcp.oauth import provider_settings
from tests.mcp.oauth.logins import App, works
from tests.mcp.oauth.publisher import chatgpt, claude, claude_code

pytestmark = pytest.mark.django_db


@pytest.mark.parametrize("host", ["localhost", "localhost:1024", "localhost:65535", "127.0.0.1:53682"])
def test_claude_code_returns_to_any_loopback_port(host, publisher, editor):
    app = App(editor, publisher.publish(claude_code), f"http://{host}/callback")
    assert "Any program on this computer could use this name" in app.ask().text
    assert works(app.refresh(app.log_in()).json()["access_token"])


@pytest.mark.parametrize(
    "uri", ["http://localhost:1024/other", "http://localhost.desk.example/callback", "http://localhost:x/callback"]
)
def test_only_the_port_may_differ(uri, publisher, editor):
    assert App(editor, publisher.publish(claude_code), uri).answer().status_code == 400


@pytest.mark.parametrize(
    ("shape", "changes", "reason"),
    [
        (claude, {"token_endpoint_auth_method": "client_secret_basic"}, "must support none or private_key_jwt"),
        (claude, {"token_endpoint_auth_method": "private_key_jwt"}, "exactly one of them"),
        (chatgpt, {"token_endpoint_auth_methods_supported": [], "jwks_uri": "keys.json"}, "jwks_uri: send an https"),
        (claude, {"client_name": None}, "client_name"),
        (claude, {"client_name": " \n"}, "client_name"),
        (claude, {"grant_types": ["implicit"]}, "include authorization_code"),
        (claude, {"redirect_uris": ["http://desk.example/callback"]}, "https URL"),
        (claude, {"client_id": "another"}, "own URL"),
        (claude, {"client_secret": "shared"}, "client_secret"),
        (claude, {"client_name": "x" * 20_000}, "size"),
    ],
)
def test_an_unusable_document_is_refused_and_the_log_says_why(shape, changes, reason, publisher, editor, caplog):
    page = App(editor, publisher.publish(shape, **changes)).ask()
    assert page.status_code == 400
    assert "its log has the reason" in page.text
    assert reason in caplog.text
    assert not Application.objects.exists()


def test_a_document_on_the_sites_own_machine_is_not_fetched(guarded_publisher, editor, caplog):
    assert App(editor, guarded_publisher.publish(claude_code)).ask().status_code == 400
    assert "non-public address" in caplog.text
    assert guarded_publisher.requests == []


def test_a_stranger_cannot_make_the_site_fetch_a_document(publisher, editor, client):
    app = App(editor, publisher.publish(claude_code))
    assert client.get(app.link()).status_code == 302
    assert app.exchange("code", headers={"handrail.consent": "yes"}).status_code == 401
    assert app.post("revoke", token="token").status_code == 401
    assert publisher.requests == []

    assert app.ask().status_code == 200
    assert len(publisher.requests) == 1


def test_a_changed_document_is_read_again_once_stale(publisher, editor):
    app = App(editor, publisher.publish(claude_code))
    assert app.ask().status_code == 200
    (document,) = publisher.documents.values()
    document["redirect_uris"] = ["http://localhost/moved"]
    Application.objects.update(cimd_expires_at=timezone.now())
    assert app.ask().status_code == 400
    assert app.ask(redirect_uri="http://localhost:8123/moved").status_code == 200


@pytest.mark.parametrize("changes", [{"CIMD_ALLOWED_HOSTS": ["desk.example"]}, {"CIMD_ENABLED": False}])
def test_a_host_that_the_site_no_longer_accepts_gets_no_login(changes, publisher, editor, settings):
    known, new = (App(editor, publisher.publish(claude_code)) for _ in range(2))
    assert known.ask().status_code == 200
    settings.OAUTH2_PROVIDER = provider_settings(**changes)
    assert known.answer().status_code == new.answer().status_code == 400
    assert len(publisher.requests) == 1


def test_a_url_in_another_letter_case_is_another_client(publisher, editor):
    url = publisher.publish(claude_code)
    assert App(editor, url).ask().status_code == 200
    assert App(editor, url.replace("client-", "Client-")).ask().status_code == 400
