"""Clients that authenticate with private_key_jwt. Every key and document is on the test's own publisher."""

import asyncio
import time

import httpx2
import jwt
import pytest
from asgiref.sync import async_to_sync
from cryptography.hazmat.primitives.asymmetric import ed25519, rsa
from mcp import Client
from mcp.client.oauth import InMemoryOAuthStore, OAuthApp
from mcp.client.streamable_http import streamable_http_client
from oauth2_provider.models import Application

from handrail.mcp.oauth import assertions, provider_settings, views
from handrail.models import ClientKeys, Note
from tests.mcp.oauth.logins import SITE, App, register, works
from tests.mcp.oauth.official import Person
from tests.mcp.oauth.publisher import chatgpt, claude_code
from tests.mcp.oauth.signing import Key
from tests.servers import serve

pytestmark = pytest.mark.django_db

KEYS = "/oauth/jwks.json"
SIGNS = {"token_endpoint_auth_method": "private_key_jwt"}


@pytest.fixture
def key():
    return Key()


@pytest.fixture
def signer(publisher, editor, key):
    """A client whose document offers only private_key_jwt."""
    publisher.documents[KEYS] = key.jwks
    uris = ["http://localhost/callback", "http://localhost/cimd/callback"]
    return App(editor, publisher.publish(claude_code, **SIGNS, redirect_uris=uris, jwks_uri=publisher.origin + KEYS))


def exchange(app, key, **claims):
    return app.exchange(app.code(), **key.sign(app.client_id, **claims))


@pytest.mark.django_db(transaction=True)
@pytest.mark.server
def test_the_official_client_logs_in_with_its_key(signer, key):
    person = Person("editor", "write")

    @async_to_sync
    async def call(url):
        async def authorize(auth, challenge):
            request = await auth.start_authorization(challenge)
            await auth.finish_authorization(await asyncio.to_thread(person.visit, request.url))

        app = OAuthApp(
            "Desk",
            store=InMemoryOAuthStore(),
            redirect_uri="http://localhost:8123/{issuer_hash}/callback",
            authorization_handler=authorize,
            client_metadata_url=signer.client_id,
            assertion_provider=key.provider(signer.client_id),
            http_client_factory=lambda: httpx2.AsyncClient(timeout=60, trust_env=False),
        )
        async with (
            httpx2.AsyncClient(auth=app.auth(url, user_id="editor"), timeout=60, trust_env=False) as http,
            Client(streamable_http_client(url, http_client=http)) as client,
        ):
            return await client.call_tool("entity_types", {})

    with serve(settings="tests.mcp.oauth.settings") as site:
        assert not call(site.url + "/mcp").is_error
    assert Application.objects.get().client_id == signer.client_id


def test_every_request_of_such_a_client_needs_an_assertion(signer, key, publisher):
    code = signer.code()
    assert signer.exchange(code).status_code == signer.exchange(code, client_secret="x").status_code == 401
    first = signer.exchange(code, **key.sign(signer.client_id)).json()
    assert signer.refresh(first).status_code == 401
    token = signer.refresh(first, **key.sign(signer.client_id)).json()["access_token"]

    device = {"grant_type": "urn:ietf:params:oauth:grant-type:device_code", "client_secret": "x"}
    assert signer.post("revoke", token=token).status_code == 401
    assert signer.post("revoke", token=token, **device).status_code == 401
    assert works(token)
    assert signer.post("revoke", token=token, **key.sign(signer.client_id)).status_code == 200
    assert not works(token)
    assert publisher.requests.count(KEYS) == 1


def test_an_assertion_that_fails_a_check_is_refused_with_the_reason(signer, key):
    code, client_id = signer.code(), signer.client_id
    good = key.sign(client_id)
    claims = jwt.decode(good["client_assertion"], options={"verify_signature": False})
    for sent, reason in [
        (Key().sign(client_id), "No public key"),
        (Key(ed25519.Ed25519PrivateKey.generate(), "EdDSA").sign(client_id), "No public key"),
        (key.sign(client_id, aud="https://other.example"), f"only aud must be {SITE}"),
        (key.sign(client_id, aud=[SITE, "https://other.example"]), "only aud"),
        (key.sign(client_id, aud=f"{SITE}/handrail/oauth/token"), "only aud"),
        (key.sign(client_id, life=-120), "expired"),
        (key.sign(client_id, life=7200), "within 3600 seconds"),
        (key.sign(client_id, exp=float("inf")), "refused"),
        (key.sign(client_id, exp=[1]), "refused"),
        (key.sign(client_id, nbf=time.time() + 600), "not yet valid"),
        (key.sign(client_id, iss="another"), "issuer"),
        *((key.sign(client_id, **{name: None}), name) for name in ("iss", "sub", "aud", "exp", "jti")),
        (good | {"client_id": "another"}, "sub must be"),
        (good | {"client_secret": "x"}, "not both"),
        (good | {"client_assertion_type": None}, "client_assertion_type"),
        (good | {"client_assertion": jwt.encode(claims, None, "none")}, "Sign it with"),
        (good | {"client_assertion": jwt.encode(claims, "s" * 32, "HS256")}, "Sign it with"),
        (good | {"client_assertion": "é\n.\0."}, "refused"),
        (good | {"client_assertion": "a" * 9000}, "8192"),
    ]:
        response = signer.exchange(code, **sent)
        assert (response.status_code, response.json()["error"]) == (401, "invalid_client"), reason
        assert reason in response.json()["error_description"]

    assert signer.exchange(code, **good).status_code == 200
    assert "has been used" in signer.exchange(signer.code(), **good).json()["error_description"]
    assert exchange(signer, key, aud=[SITE]).status_code == 200


def test_one_clients_assertion_does_not_spend_anothers_code(signer, editor):
    other_key = Key()
    other = App.registered(editor, **SIGNS, jwks=other_key.jwks)
    assert signer.exchange(signer.code(), **other_key.sign(other.client_id)).json()["error"] == "invalid_grant"


@pytest.mark.parametrize("inline", [False, True])
def test_a_new_key_is_fetched_at_most_once_a_minute_and_replaces_the_old(inline, publisher, editor, key):
    publisher.documents[KEYS] = jwks = dict(key.jwks)
    where = {"jwks": jwks} if inline else {"jwks_uri": publisher.origin + KEYS}
    app, new = App(editor, publisher.publish(claude_code, **SIGNS, **where)), Key()
    assert exchange(app, key).status_code == 200
    jwks.update(new.jwks)
    assert exchange(app, new).status_code == 401
    assert len(publisher.requests) == 2

    Note.objects.filter(data=None).delete()  # The minute has passed.
    assert exchange(app, new).status_code == 200
    assert exchange(app, key).status_code == 401


def test_old_keys_outlast_an_outage_but_not_their_withdrawal(signer, key, publisher, monkeypatch):
    monkeypatch.setattr(assertions, "FRESH_SECONDS", 0)
    monkeypatch.setattr(assertions, "FETCH_INTERVAL", 0)
    assert exchange(signer, key).status_code == 200
    del publisher.documents[KEYS]
    assert exchange(signer, key).status_code == 200
    publisher.documents[KEYS] = {"keys": []}
    assert exchange(signer, key).status_code == 401


def test_keys_on_the_sites_own_machine_are_not_fetched(guarded_publisher, editor, key, caplog):
    guarded_publisher.documents[KEYS] = key.jwks
    app = App.registered(editor, **SIGNS, jwks_uri=guarded_publisher.origin + KEYS)
    assert exchange(app, key).status_code == 401
    assert "non-public address" in caplog.text
    assert guarded_publisher.requests == []


def test_keys_are_fetched_only_after_a_consent_and_from_an_accepted_host(publisher, editor, key, settings):
    publisher.documents[KEYS] = key.jwks
    app = App.registered(editor, **SIGNS, jwks_uri=publisher.origin + KEYS)
    assert app.exchange("code", **key.sign(app.client_id)).status_code == 401
    assert publisher.requests == []
    assert exchange(app, key).status_code == 200

    settings.OAUTH2_PROVIDER = provider_settings(CIMD_ALLOWED_HOSTS=["desk.example"])
    assert "CIMD_ALLOWED_HOSTS" in register(**SIGNS, jwks_uri=publisher.origin + KEYS).json()["error_description"]


def test_a_client_that_also_supports_none_may_sign_or_not(publisher, editor, key):
    publisher.documents[KEYS] = key.jwks
    app = App(editor, publisher.publish(chatgpt), chatgpt(publisher.origin)["redirect_uris"][0])
    assert works(app.log_in()["access_token"])
    assert exchange(app, key, aud=f"{SITE}/handrail/oauth/token").status_code == 200
    assert exchange(app, Key()).status_code == 401


@pytest.mark.parametrize("algorithm", ["RS256", "PS384", "EdDSA"])
def test_a_client_registers_its_keys_and_gets_no_secret(algorithm, editor):
    private = ed25519.Ed25519PrivateKey.generate() if algorithm == "EdDSA" else rsa.generate_private_key(65537, 2048)
    key = Key(private, algorithm)
    reply = register(**SIGNS, jwks={"keys": Key().jwks["keys"] + key.jwks["keys"]}).json()
    app = App(editor, reply["client_id"])
    assert "client_secret" not in reply
    assert app.exchange(app.code()).status_code == 401
    assert works(exchange(app, key).json()["access_token"])


def test_unusable_keys_are_refused_at_registration(key):
    weak = Key(rsa.generate_private_key(65537, 1024), "RS256")
    (public,) = key.jwks["keys"]
    for jwks, reason in [
        (weak.jwks, "2048 bits"),
        ({"keys": [public | {"use": "enc"}]}, "for signatures"),
        ({"keys": [{"kty": "EC", "crv": [], "x": 1}, {"kty": "RSA", "n": 1, "e": {}}, {}]}, "for signatures"),
        ({"keys": [public | {"d": "secret"}]}, "only public keys"),
        ({"keys": [public] * 21}, "up to 20"),
        ([public], '"keys"'),
    ]:
        assert reason in register(**SIGNS, jwks=jwks).json()["error_description"]
    assert not Application.objects.exists()


def test_an_unused_clients_keys_go_with_it(key, monkeypatch):
    monkeypatch.setattr(views, "MAX_UNUSED", 1)
    for _ in range(3):
        register(**SIGNS, jwks=key.jwks)
    assert ClientKeys.objects.count() == 1
