from html import unescape

import pytest
from django.contrib.auth.views import LoginView
from django.test import Client
from django.urls import path, re_path
from hypothesis import HealthCheck, given
from hypothesis import settings as examples
from hypothesis import strategies as st
from oauth2_provider.models import Grant

from tests.mcp.oauth import urls
from tests.mcp.oauth.logins import CALLBACK, RESOURCE, SITE, App, parameters

pytestmark = pytest.mark.django_db


@pytest.mark.parametrize(
    ("login_url", "routes", "expected"),
    [
        (None, [], "/admin/login/"),
        (None, [re_path(r"^(.*/)$", LoginView.as_view())], "/admin/login/"),
        (None, [path("accounts/login/", LoginView.as_view())], "/accounts/login/"),
        ("enter", [path("enter/", LoginView.as_view(), name="enter")], "/enter/"),
    ],
)
def test_a_visitor_logs_in_on_the_sites_own_page(login_url, routes, expected, app, client, settings, route):
    route(*urls.urlpatterns, *routes)
    if login_url:
        settings.LOGIN_URL = login_url
    for response in (client.get(app.link()), client.post(app.link(), {"allow": "write"})):
        assert response["Location"].startswith(f"{expected}?")
        assert parameters(response["Location"]) == {"next": app.link()}
    assert not Grant.objects.exists()


def test_the_page_names_the_client_the_user_and_where_access_goes(editor):
    page = App.registered(editor, client_name="<b>Claude</b>", redirect_uris=["https://desk.example/back"]).ask()
    for text in ("&lt;b&gt;Claude&lt;/b&gt;", "The Newsroom", "<dd>editor</dd>", "<dd>desk.example</dd>", "own name"):
        assert text in page.text
    assert page["X-Frame-Options"] == "DENY"
    assert "no-store" in page["Cache-Control"]


def test_the_answer_carries_the_state_and_the_issuer(app):
    allowed, denied = (app.answer(allow)["Location"] for allow in ("read", None))
    assert parameters(allowed) == {"code": Grant.objects.get().code, "state": "a b&c", "iss": SITE}
    assert parameters(denied) == {"error": "access_denied", "state": "a b&c", "iss": SITE}
    assert allowed.startswith(f"{CALLBACK}?")


def test_nothing_but_the_form_gives_consent(app, editor):
    app.log_in()
    assert app.ask(approval_prompt="auto", prompt="none", allow="write").status_code == 200
    other_site = Client(enforce_csrf_checks=True)
    other_site.force_login(editor)
    assert other_site.post(app.link(), {"allow": "write"}).status_code == 403
    assert not Grant.objects.exists()


@pytest.mark.parametrize(
    ("asked", "answer", "given_"),
    [
        ("mcp:read mcp:write", "write", "mcp:read mcp:write"),
        ("mcp:read mcp:write", "read", "mcp:read"),
        ("mcp:read", "write", "mcp:read"),
        ("mcp:write", "write", "mcp:read mcp:write"),
        ("openid mcp:read offline_access", "read", "mcp:read"),
        (None, "write", "mcp:read mcp:write"),
        ("read write", "read", "mcp:read"),
    ],
)
def test_a_client_gets_no_more_than_it_asked_for_and_the_person_allowed(asked, answer, given_, app):
    assert app.log_in(answer, scope=asked)["scope"] == given_


@pytest.mark.parametrize(
    ("changes", "message", "error"),
    [
        ({"client_id": "gone"}, 'does not know the app "gone"', None),
        ({"client_id": None}, "client_id", None),
        ({"client_id": "a\0b"}, "malformed", None),
        ({"redirect_uri": "https://desk.example/"}, "not an address that it registered", None),
        ({"response_type": "token"}, "response_type=code", "unsupported_response_type"),
        ({"code_challenge": None}, "hallenge", "invalid_request"),
        ({"code_challenge": "short"}, "S256", "invalid_request"),
        ({"code_challenge_method": "plain"}, "S256", "invalid_request"),
        ({"code_challenge_method": None}, "S256", "invalid_request"),
        ({"resource": SITE}, RESOURCE, "invalid_target"),
        ({"resource": "https://other.example/mcp"}, RESOURCE, "invalid_target"),
        ({"resource": [RESOURCE, f"{SITE}/api"]}, RESOURCE, "invalid_target"),
    ],
)
def test_a_bad_request_is_explained_and_redirects_nowhere(changes, message, error, app):
    for page in (app.ask(**changes), app.answer(**changes)):
        assert page.status_code == 400
        assert message in unescape(page.text)
        assert parameters(page.context["back"] or "").get("error") == error
    assert not Grant.objects.exists()


NAMES = ["redirect_uri", "response_type", "state", "code_challenge", "resource", "scope", "user", "claims", "nonce"]


@examples(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.dictionaries(st.sampled_from(NAMES), st.text() | st.text().map(CALLBACK[:17].__add__), max_size=2))
def test_any_parameters_get_a_refusal_or_the_registered_address(app, changes):
    response = app.answer(**changes)
    assert response.status_code == 400 or response["Location"].startswith("http://localhost:")
