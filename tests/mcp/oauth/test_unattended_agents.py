"""MCP's client credentials extension: an administrator adds an agent, which then acts as one user."""

from base64 import b64encode
from datetime import timedelta

import httpx2
import pytest
from asgiref.sync import async_to_sync
from cryptography.hazmat.primitives.asymmetric import ed25519, rsa
from django.contrib.auth.models import Permission, User
from django.core import serializers
from django.test import Client as Browser
from django.utils import timezone
from mcp import Client
from mcp.client.oauth import ClientCredentialsAuth
from mcp.client.streamable_http import streamable_http_client

from handrail import entities, tokens
from handrail.mcp import Server
from handrail.mcp.oauth import OAuth
from handrail.models import Edit, Note, Token
from tests.browsers import log_in, look_at
from tests.mcp.clients import Wire
from tests.mcp.oauth import urls
from tests.mcp.oauth.logins import FORM, RESOURCE, SITE, call, encoded, register, works
from tests.mcp.oauth.signing import Key
from tests.servers import serve
from tests.wire import ref

pytestmark = pytest.mark.django_db

ADD = "/admin/handrail/token/add-agent/"
CONNECTIONS = "/admin/handrail/connection/"


@pytest.fixture
def add(admin_client, editor):
    """Add an agent on the admin's page, and return the credentials that it shows."""

    def add(**changes):
        page = admin_client.post(ADD, {"user": "editor", "name": "Nightly tidy", "days": 30} | changes)
        shown = {name: value for name, _, value in page.context["values"]}
        assert all(value in page.text for value in shown.values())
        return {"client_id": shown["client-id"], "client_secret": shown.get("secret")}

    return add


def ask(credentials, endpoint="token", headers=None, **changes):
    form = {"grant_type": "client_credentials", "resource": RESOURCE} | credentials | changes
    return Browser(enforce_csrf_checks=True).post(f"/handrail/oauth/{endpoint}", encoded(form), FORM, headers=headers)


def access(credentials, **changes):
    return ask(credentials, **changes).json()["access_token"]


def retitling(article):
    return {"tool": "entity_save", "entity": ref(article), "values": {"title": f"Title {Edit.objects.count()}"}}


@pytest.mark.django_db(transaction=True)
@pytest.mark.server
def test_the_official_client_connects_with_a_secret_or_a_key_and_history_has_the_agent(add, editor, article):
    @async_to_sync
    async def retitle(site, client_id, **credentials):
        auth = ClientCredentialsAuth(
            f"{site}/mcp",
            issuer=site,
            client_id=client_id,
            scopes=["mcp:read", "mcp:write"],
            http_client_factory=lambda: httpx2.AsyncClient(timeout=60, trust_env=False),
            **credentials,
        )
        async with (
            httpx2.AsyncClient(auth=auth, timeout=60, trust_env=False) as http,
            Client(streamable_http_client(f"{site}/mcp", http_client=http)) as client,
        ):
            await client.call_tool("entity_save", {"entity": ref(article), "values": {"title": client_id}})

    key = Key()
    with_secret, with_key = add(), add(jwks=key.pem, name="Signs")["client_id"]
    with serve(workers=2, settings="tests.mcp.oauth.settings") as site:
        retitle(site.url, **with_secret)
        retitle(site.url, with_key, assertion_provider=key.provider(with_key))

    recorded = list(Edit.objects.order_by("pk").values_list("user", "connection"))
    assert recorded == [(editor.pk, f"token:{agent.pk}") for agent in Token.objects.order_by("pk")]


def test_its_user_sees_the_agent_once_and_ends_all_its_tokens(add, editor, article, client):
    agent = add()
    issued = [access(agent), access(agent)]
    assert all(works(token, **retitling(article)) for token in issued)
    (connection,) = set(Edit.objects.values_list("connection", flat=True))

    client.force_login(editor)
    for url in (CONNECTIONS, "/handrail/connections"):
        page = client.get(url).text
        assert page.count(f'value="{connection}"') == 1
        assert f"Unattended agent with the client id {agent['client_id']}" in page
    client.post(CONNECTIONS, {"end": connection})
    assert [call(token).status_code for token in issued] == [401, 401]
    assert "revoked" in ask(agent).json()["error_description"]


@pytest.mark.parametrize(
    "end",
    [
        lambda: Token.objects.update(expires_at=timezone.now()),
        lambda: User.objects.filter(username="editor").update(is_active=False),
        lambda: Token.objects.all().delete(),
    ],
    ids=["expired", "inactive", "deleted"],
)
def test_an_agent_that_has_ended_neither_calls_nor_gets_a_token(end, add):
    token = access(agent := add())
    end()
    assert call(token).status_code == ask(agent).status_code == 401


def test_an_access_token_lasts_an_hour_and_is_stored_as_a_hash(add):
    reply = ask(agent := add()).json()
    assert (reply["expires_in"], "refresh_token" in reply) == (3600, False)
    stored = serializers.serialize("json", Token.objects.all()) + str(list(Note.objects.values_list("key", "data")))
    assert reply["access_token"] not in stored
    assert agent["client_secret"] not in stored
    Note.objects.filter(expires_at__lte=timezone.now() + timedelta(hours=1)).update(expires_at=timezone.now())
    assert call(reply["access_token"]).status_code == 401


def test_only_an_agents_own_credentials_get_a_token(add, editor):
    agent, key = add(), Key()
    signing = add(jwks=key.pem)
    registered = register(token_endpoint_auth_method="private_key_jwt", jwks=key.jwks).json()["client_id"]
    for credentials in (
        agent | {"client_secret": add()["client_secret"]},
        agent | {"client_secret": None},
        agent | {"client_id": "a\0é"},
        {"client_secret": tokens.issue(editor)[1]},
        signing,
        Key().sign(signing["client_id"]),
        key.sign(agent["client_id"]) | {"client_id": agent["client_id"]},
        key.sign(registered),
    ):
        assert ask(credentials).json()["error"] == "invalid_client"
    assert call(agent["client_secret"]).status_code == 401
    assert ask({}, headers={"Authorization": "Basic é"}).status_code == 401
    basic = b64encode(":".join(agent.values()).encode()).decode()
    assert works(access({}, headers={"Authorization": f"Basic {basic}"}))


def test_a_misspelt_scope_does_not_get_the_right_to_write(add):
    agent = add()
    assert ask(agent, scope="read").json()["error"] == "invalid_scope"
    assert ask(agent, scope="mcp:read offline_access").json()["scope"] == "mcp:read"


def test_the_server_declares_the_extension(add):
    offered = Wire(access(add())).result("server/discover")["capabilities"]["extensions"]
    assert offered["io.modelcontextprotocol/oauth-client-credentials"] == {}


def test_a_token_keeps_to_the_agents_limits_and_the_scope_asked_for(add, article):
    reader = ask(add(read_only="on"), scope="mcp:read mcp:write").json()
    assert reader["scope"] == "mcp:read"
    assert works(reader["access_token"])
    assert not works(reader["access_token"], **retitling(article))
    assert call(access(add(), scope="mcp:read"), **retitling(article)).status_code == 403
    limited = access(add(tools=["entity_types"]))
    assert works(limited)
    assert not works(limited, **retitling(article))
    assert not Edit.objects.exists()


def test_a_token_works_at_one_server(add, route, monkeypatch):
    agent = add()
    assert works(access(agent, resource=None))
    monkeypatch.setattr("handrail.mcp.server._servers", {})
    route(*urls.urlpatterns, *Server("second", tools=entities.TOOLS, auth=OAuth, path="second").urls)
    token = access(agent, resource=f"{SITE}/second/")
    assert works(token, path="/second")
    assert call(token).status_code == 401
    assert ask(agent, resource=None).json()["error"] == ask(agent, resource=SITE).json()["error"] == "invalid_target"


def test_an_agent_revokes_its_own_access_tokens_only(add):
    token = access(agent := add())
    assert ask(add(), "revoke", token=token).status_code == 200
    assert works(token)
    assert ask(agent, "revoke", token=token).status_code == 200
    assert not works(token)


def test_the_page_takes_each_kind_of_public_key_and_no_other_text(add, admin_client):
    strong, weak = (Key(rsa.generate_private_key(65537, bits), "RS256") for bits in (2048, 1024))
    for key in (strong, Key(ed25519.Ed25519PrivateKey.generate(), "EdDSA")):
        agent = add(jwks=key.pem.replace("\n", "\r\n"))
        assert agent["client_secret"] is None
        assert works(access(key.sign(agent["client_id"])))
    for text in (weak.pem, Key().private_pem, "é"):
        page = admin_client.post(ADD, {"user": "editor", "name": "Bad", "days": 30, "jwks": text})
        assert "Paste a public key" in page.text
    assert Token.objects.count() == 2


def test_only_a_superuser_binds_an_agent_to_someone_else(editor, admin_user, client):
    client.force_login(editor)
    form = {"user": admin_user.username, "name": "Mine", "days": 30}
    assert client.post(ADD, form).status_code == 403
    editor.user_permissions.add(Permission.objects.get(codename="add_token"))
    client.post(ADD, form)
    assert Token.objects.get().user == editor


def test_a_site_without_oauth_offers_no_agents(admin_client, route):
    assert ADD in admin_client.get(CONNECTIONS).text
    route(urls.urlpatterns[0])
    assert ADD not in admin_client.get(CONNECTIONS).text
    assert admin_client.get(ADD).status_code == 404


@pytest.mark.browser
@pytest.mark.django_db(transaction=True)
def test_a_person_adds_an_agent_in_a_browser(page, editor):
    editor.user_permissions.add(Permission.objects.get(codename="add_token"))
    with serve(urlconf="tests.admin.connected", threads=4) as site:
        log_in(page, site.url, "editor")
        page.get_by_role("link", name="Connections").click()
        page.get_by_role("link", name="Add agent").click()
        page.fill("[name=name]", "Nightly tidy")
        look_at(page, "agent-form")
        page.get_by_role("button", name="Add the agent").click()
        assert works(access({"client_id": page.inner_text("#client-id"), "client_secret": page.inner_text("#secret")}))
        look_at(page, "agent-added")
        page.get_by_role("link", name="Done").click()
        page.get_by_role("button", name="End Nightly tidy").wait_for()
        look_at(page, "agent-listed")
