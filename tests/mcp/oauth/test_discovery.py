import pytest
from mcp.shared.auth import OAuthMetadata, ProtectedResourceMetadata

from handrail.mcp.oauth import provider_settings
from tests.mcp.oauth.logins import RESOURCE, SITE, call, works

pytestmark = pytest.mark.django_db

METADATA = "/.well-known/oauth-protected-resource/mcp"
ISSUER = "/.well-known/oauth-authorization-server"


def test_the_challenge_leads_to_the_server_and_its_login(client):
    response = client.post("/mcp")
    assert response.status_code == 401
    assert response["WWW-Authenticate"] == f'Bearer resource_metadata="{SITE}{METADATA}", scope="mcp:read mcp:write"'

    resource = ProtectedResourceMetadata.model_validate_json(client.get(METADATA).content)
    login = OAuthMetadata.model_validate_json(client.get(ISSUER).content)
    assert (str(resource.resource), resource.authorization_servers) == (RESOURCE, [login.issuer])
    assert login.code_challenge_methods_supported == ["S256"]
    # Claude uses its document only where both of these hold.
    assert login.client_id_metadata_document_supported
    assert "none" in login.token_endpoint_auth_methods_supported


def test_an_unknown_token_gets_the_challenge_too():
    challenge = call("unknown")["WWW-Authenticate"]
    assert challenge.startswith(f'Bearer error="invalid_token", resource_metadata="{SITE}{METADATA}"')


@pytest.mark.parametrize(
    ("host", "origin"),
    [
        ("News.Example", "https://news.example"),
        ("news.example:443", "https://news.example"),
        ("news.example:8443", "https://news.example:8443"),
        ("localhost:8000", "http://localhost:8000"),
        ("[::1]:8000", "http://[::1]:8000"),
    ],
)
def test_urls_use_https_except_on_loopback(host, origin, client, settings):
    settings.ALLOWED_HOSTS = ["*"]
    assert client.get(METADATA, headers={"Host": host}).json()["resource"] == f"{origin}/mcp"
    assert client.get(ISSUER, headers={"Host": host}).json()["token_endpoint"] == f"{origin}/handrail/oauth/token"


def test_only_what_is_switched_on_is_advertised(client, settings):
    settings.OAUTH2_PROVIDER = provider_settings(DCR_ENABLED=False, CIMD_ENABLED=False)
    document = client.get(ISSUER).json()
    assert "registration_endpoint" not in document
    assert document["client_id_metadata_document_supported"] is False


@pytest.mark.parametrize("path", [METADATA, ISSUER, "/handrail/oauth/register", "/handrail/oauth/token"])
def test_a_client_in_a_page_may_call_without_cookies(path, client):
    preflight = client.options(path)
    assert (preflight.status_code, preflight["Access-Control-Allow-Origin"]) == (204, "*")
    assert "Access-Control-Allow-Credentials" not in preflight
    assert client.delete(path).status_code == 405


def test_a_login_works_where_every_page_needs_one(settings, request):
    settings.MIDDLEWARE = [*settings.MIDDLEWARE, "django.contrib.auth.middleware.LoginRequiredMiddleware"]
    assert works(request.getfixturevalue("app").log_in()["access_token"])
