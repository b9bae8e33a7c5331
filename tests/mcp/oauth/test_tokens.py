from base64 import b64encode
from datetime import timedelta

import pytest
from django.contrib.auth.models import User, UserManager
from django.core import serializers
from django.http import HttpResponse
from django.urls import include, path
from django.utils import timezone
from oauth2_provider.decorators import protected_resource
from oauth2_provider.models import AccessToken, Application, Grant, RefreshToken
from oauth2_provider.views.generic import ClientProtectedResourceView

from handrail import entities, tokens
from handrail.mcp import Server
from handrail.mcp.oauth import OAuth
from tests.mcp.oauth import urls
from tests.mcp.oauth.logins import RESOURCE, SITE, App, call, register, works

pytestmark = pytest.mark.django_db


def retitling(article):
    return {"tool": "entity_save", "entity": f"blog.article:{article.pk}", "values": {"title": "New"}}


@pytest.mark.parametrize(
    "resource",
    [
        [],
        [SITE],
        [f"{SITE}/"],
        [f"{SITE}/mcp/inner"],
        [f"{SITE}/mcp2"],
        [f"{SITE}/MCP"],
        [f"{SITE}:8443/mcp"],
        ["http://testserver/mcp"],
        ["https://other.example/mcp"],
    ],
)
def test_a_token_for_another_audience_or_for_none_is_refused(resource, app):
    token = app.log_in()["access_token"]
    assert works(token)
    AccessToken.objects.update(resource=resource)
    response = call(token)
    assert response.status_code == 401
    assert 'error="invalid_token"' in response["WWW-Authenticate"]
    assert f"not issued for {RESOURCE}" in response.json()["error"]["message"]


@pytest.mark.parametrize("resource", [f"{RESOURCE}/", "HTTPS://TestServer:443/mcp", None])
def test_any_spelling_of_the_only_server_names_it(resource, app):
    token = app.exchange(app.code(resource=resource), resource=resource).json()["access_token"]
    assert works(token)
    assert works(token, path="/mcp/")
    assert call(token, headers={"Host": "localhost"}).status_code == 401


def test_each_server_of_a_site_has_its_own_tokens(app, route):
    inner = Server("oauth-inner", tools=entities.TOOLS, auth=OAuth, path="mcp/inner")
    route(*urls.urlpatterns, *inner.urls)
    outer_tokens, inner_tokens = app.log_in(), app.log_in(resource=f"{RESOURCE}/inner")

    assert works(inner_tokens["access_token"], path="/mcp/inner")
    assert call(inner_tokens["access_token"]).status_code == 401
    assert call(outer_tokens["access_token"], path="/mcp/inner").status_code == 401
    assert app.ask(resource=None).status_code == 400
    assert app.exchange(app.code(), resource=f"{RESOURCE}/inner").json()["error"] == "invalid_target"
    assert app.refresh(outer_tokens, resource=f"{RESOURCE}/inner").json()["error"] == "invalid_target"


@pytest.mark.parametrize("change", [{"user": None}, {"scope": "read write"}, {"application": None}])
def test_a_token_without_a_persons_consent_is_refused(change, app):
    token = app.log_in()["access_token"]
    AccessToken.objects.update(**change)
    assert call(token).status_code == 401


def test_only_an_access_token_in_the_header_authenticates(app, client, editor):
    issued = app.log_in()
    assert call(issued["refresh_token"]).status_code == call(app.code()).status_code == 401
    assert client.post(f"/mcp?access_token={issued['access_token']}").status_code == 401
    assert app.browser.post("/mcp").status_code == 401
    assert works(tokens.issue(editor)[1])


def test_the_database_holds_no_token(app):
    issued = app.log_in()
    stored = serializers.serialize("json", [AccessToken.objects.get(), RefreshToken.objects.get()])
    assert issued["access_token"] not in stored
    assert issued["refresh_token"] not in stored


def test_a_reader_is_asked_to_step_up_and_changes_nothing(app, article):
    token = app.log_in("read")["access_token"]
    assert works(token)
    response = call(token, **retitling(article))
    assert response.status_code == 403
    assert 'error="insufficient_scope"' in response["WWW-Authenticate"]
    assert 'scope="mcp:read mcp:write"' in response["WWW-Authenticate"]
    article.refresh_from_db()
    assert article.title != "New"


def test_the_write_scope_gives_no_more_than_the_user_has(contributor, article, editors_article):
    token = App.registered(contributor).log_in()["access_token"]
    assert works(token, **retitling(article))
    assert not works(token, **retitling(editors_article))
    contributor.groups.clear()
    contributor.user_permissions.clear()
    assert not works(token, **retitling(article))


def test_a_code_needs_its_verifier_client_and_address_and_works_once(app, editor):
    code = app.code()
    for changes in (
        {"code_verifier": "w" * 43},
        {"code_verifier": None},
        {"redirect_uri": "http://localhost:9/callback"},
        {"client_id": App.registered(editor).client_id},
    ):
        assert app.exchange(code, **changes).status_code == 400
    assert app.exchange(code).status_code == 200
    assert app.exchange(code).json()["error"] == "invalid_grant"

    late = app.code()
    Grant.objects.update(expires=timezone.now())
    assert app.exchange(late).json()["error"] == "invalid_grant"


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("name", ["grant_type", "client_id", "code", "code_verifier", "redirect_uri", "resource"])
def test_a_malformed_token_request_is_refused(name, app):
    code = app.code()
    for value in ("openid", "client_credentials", "a\0b", "é", "http://["):
        response = app.exchange(**{"code": code, name: value})
        assert response.status_code in (400, 401)
        assert response.json()["error"]
    assert app.exchange(code).status_code == 200


def test_a_token_request_in_json_is_told_to_use_a_form(client):
    response = client.post("/handrail/oauth/token", {"grant_type": "refresh_token"}, "application/json")
    assert "x-www-form-urlencoded" in response.json()["error_description"]


def test_an_expired_token_is_refreshed_for_thirty_days(app):
    first = app.log_in()
    assert first["expires_in"] == 3600
    AccessToken.objects.update(expires=timezone.now() - timedelta(days=29))
    assert "expired" in call(first["access_token"]).json()["error"]["message"]
    second = app.refresh(first).json()
    assert works(second["access_token"])

    AccessToken.objects.update(expires=timezone.now() - timedelta(days=31))
    assert app.refresh(second).json()["error"] == "invalid_grant"


@pytest.mark.parametrize("scope", ["mcp:read mcp:write offline_access", "mcp:write", None])
def test_a_refresh_never_widens_the_scope(scope, app):
    assert app.refresh(app.log_in("read"), scope=scope).json()["scope"] == "mcp:read"


def test_a_spent_refresh_token_is_refused_and_later_ends_the_connection(app):
    first = app.log_in()
    second = app.refresh(first).json()
    assert not works(first["access_token"])
    assert app.refresh(first).status_code == 400
    assert works(second["access_token"])

    RefreshToken.objects.exclude(revoked=None).update(revoked=timezone.now() - timedelta(seconds=31))
    assert app.refresh(first).status_code == 400
    assert not works(second["access_token"])
    assert app.refresh(second).status_code == 400


@pytest.mark.parametrize("way", ["access_token", "refresh_token", "admin", "client", "user", "deleted user"])
def test_an_ended_connection_neither_calls_nor_refreshes(way, app, editor, admin_client):
    issued = app.log_in()
    assert works(issued["access_token"])
    if way == "admin":
        form = {"action": "revoke_tokens", "_selected_action": AccessToken.objects.get().pk}
        admin_client.post("/admin/oauth2_provider/accesstoken/", form)
    elif way == "client":
        admin_client.post(f"/admin/oauth2_provider/application/{Application.objects.get().pk}/delete/", {"post": "yes"})
    elif way == "deleted user":
        editor.author.delete()
        admin_client.post(f"/admin/auth/user/{editor.pk}/delete/", {"post": "yes"})
    elif way == "user":
        User.objects.update(is_active=False)
    else:
        assert app.post("revoke", token=issued[way]).status_code == 200
    assert call(issued["access_token"]).status_code == 401
    assert app.refresh(issued).status_code in (400, 401)


def test_a_user_whom_the_sites_manager_hides_is_gone(app, monkeypatch):
    token = app.log_in()["access_token"]
    every = UserManager.get_queryset
    monkeypatch.setattr(UserManager, "get_queryset", lambda self: every(self).exclude(username="editor"))
    assert call(token).status_code == 401


def test_the_admin_does_not_delete_half_of_a_pair(app, admin_client):
    app.log_in()
    for token in (AccessToken.objects.get(), RefreshToken.objects.get()):
        page = f"/admin/oauth2_provider/{token._meta.model_name}/{token.pk}/delete/"
        assert admin_client.post(page, {"post": "yes"}).status_code == 403


def test_the_sites_other_api_and_the_mcp_server_stay_apart(app, editor, client, route):
    api = protected_resource()(lambda request: HttpResponse())
    # The toolkit alone would let a token for /mcp in at this path.
    route(*urls.urlpatterns, path("o/", include("oauth2_provider.urls")), path("mcp/api", api))

    def reaches_api(token):
        return client.get("/mcp/api", secure=True, headers={"Authorization": f"Bearer {token}"}).status_code == 200

    assert not reaches_api(app.log_in()["access_token"])
    assert app.ask(page="/o/authorize/", scope="read", resource=None).status_code == 400
    assert (
        app.browser.post("/o/register/", {"grant_types": ["client_credentials"]}, "application/json").status_code == 401
    )

    own = Application.objects.create(
        client_type="confidential", authorization_grant_type="client-credentials", client_secret="s"
    )
    form = {"grant_type": "client_credentials", "client_id": own.client_id, "client_secret": "s"}
    token = client.post("/o/token/", form).json()["access_token"]
    assert reaches_api(token)
    assert call(token).status_code == 401
    assert client.post("/o/token/", form | {"scope": "mcp:read"}).json()["error"] == "invalid_scope"


class PartnerAPI(ClientProtectedResourceView):
    def get(self, request):
        return HttpResponse()


@pytest.mark.parametrize("method", ["none", "client_secret_basic"])
def test_a_client_that_registered_itself_opens_nothing_that_trusts_the_sites_own_clients(method, app, client, route):
    route(*urls.urlpatterns, path("o/", include("oauth2_provider.urls")), path("partners", PartnerAPI.as_view()))
    token = app.log_in()["access_token"]

    def statuses(client_id, secret):
        headers = {"Authorization": f"Basic {b64encode(f'{client_id}:{secret}'.encode()).decode()}"}
        replies = (
            client.get("/partners", headers=headers),
            client.post("/o/introspect/", {"token": token}, headers=headers),
        )
        return [reply.status_code for reply in replies]

    own = Application.objects.create(
        client_type="confidential", authorization_grant_type="client-credentials", client_secret="s"
    )
    assert statuses(own.client_id, "s") == [200, 200]
    stranger = register(token_endpoint_auth_method=method).json()
    assert set(statuses(stranger["client_id"], stranger.get("client_secret", ""))) <= {401, 403}
