"""One page lists a person's tokens and OAuth grants, and ends them."""

import json
import shlex
import tomllib
from datetime import timedelta
from io import StringIO

import pytest
from django.contrib.auth.models import User
from django.core.management import call_command
from django.db.models import F
from django.test import Client
from django.utils import timezone
from django.utils.html import escape
from oauth2_provider.models import AccessToken, RefreshToken

from handrail import tokens
from handrail.connections.clients import setups
from handrail.connections.listing import find
from handrail.models import Token, ToolConfiguration
from tests import docs
from tests.mcp.oauth.logins import App, works

PAGE, OWN_PAGE, TOKENS = "/admin/handrail/connection/", "/handrail/connections", "/admin/handrail/token/"


@pytest.fixture(autouse=True)
def _oauth(_urls, settings, monkeypatch):
    from tests.mcp.oauth.urls import server

    settings.ROOT_URLCONF = "tests.mcp.oauth.urls"
    monkeypatch.setattr("handrail.mcp.server._servers", {"oauth": server})


@pytest.fixture
def app(editor):
    return App.registered(editor)


def listed(client, page=PAGE, **query):
    return [row["connection"] for row in client.get(page, query).context["rows"]]


def age(**time):
    AccessToken.objects.update(**{name: F(name) - timedelta(**time) for name in ("expires", "updated")})


def test_staff_without_any_permission_see_their_own_tokens_and_grants(signed_in, contributor, editor, app):
    tokens.issue(contributor, name="<b>Laptop</b>", read_only=True, tools=["entity_list"])
    App(contributor, app.client_id).log_in()
    tokens.revoke(tokens.issue(contributor)[0])
    tokens.issue(editor), app.log_in()
    client = signed_in(contributor)

    assert PAGE in client.get("/admin/").text
    for query in ({}, {"everyone": "", "user": "editor"}):
        shown = [(one.name, one.can_write, bool(one.last_used_at)) for one in listed(client, **query)]
        assert shown == [("Desk", True, True), ("<b>Laptop</b>", False, False)]
    page = client.get(PAGE).text
    assert ("Only entity_list" in page, "<b>Laptop" in page, "Add token" in page) == (True, False, False)


def test_an_idle_grant_is_live_for_as_long_as_it_can_be_renewed(app):
    issued = app.log_in()
    age(days=30)
    (idle,) = listed(app.browser)
    assert idle.expires_at > timezone.now()
    issued = app.refresh(issued).json()
    assert [one.id for one in listed(app.browser)] == [idle.id]
    age(days=30, hours=2)
    assert (listed(app.browser), app.refresh(issued).status_code) == ([], 400)


def test_a_call_moves_a_grants_last_use(app):
    issued = app.log_in()
    age(minutes=10)
    before = listed(app.browser)[0].last_used_at
    assert works(issued["access_token"])
    assert listed(app.browser)[0].last_used_at - before >= timedelta(minutes=10)


def test_ending_a_grant_ends_whatever_it_has_rotated_to_and_no_other(app):
    issued = app.log_in()
    (shown,) = listed(app.browser)
    issued, other = app.refresh(app.refresh(issued).json()).json(), app.log_in()

    assert "can no longer connect" in app.browser.post(PAGE, {"end": shown.id}, follow=True).text
    assert [works(one["access_token"]) for one in (issued, other)] == [False, True]
    assert [app.refresh(one).status_code for one in (issued, other)] == [400, 200]
    assert "ended already" in app.browser.post(PAGE, {"end": shown.id}, follow=True).text


def test_a_refresh_between_finding_a_grant_and_ending_it_does_not_save_it(app):
    issued = app.log_in()
    found = find(listed(app.browser)[0].id)
    issued = app.refresh(issued).json()
    found.end()
    assert (works(issued["access_token"]), app.refresh(issued).status_code) == (False, 400)


def test_the_toolkits_pages_tell_the_truth_about_idle_and_rotated_tokens(app, admin_client):
    def revoke(page, row):
        return admin_client.post(page, {"action": "revoke_tokens", "_selected_action": row.pk}, follow=True).text

    issued, page = app.log_in(), "/admin/oauth2_provider/accesstoken/"
    age(days=2)
    access, refresh, admin_list = AccessToken.objects.get(), RefreshToken.objects.get(), admin_client.get(page)
    assert admin_list.context["cl"].model_admin.until(admin_list.context["cl"].result_list[0]) > timezone.now()
    issued = app.refresh(issued).json()
    assert "it was not revoked" in revoke(page, access)
    assert "Revoked 1 token" in revoke("/admin/oauth2_provider/refreshtoken/", refresh)
    assert (works(issued["access_token"]), app.refresh(issued).status_code) == (False, 400)


def test_seeing_and_ending_everyones_take_their_permissions(signed_in, contributor, editor, app):
    secrets = [tokens.issue(editor)[1], app.log_in()["access_token"]]
    ids = [one.id for one in listed(app.browser)]
    client = signed_in(contributor, "view_token")
    assert [one.id for one in listed(client, everyone="", user="EDIT")] == ids
    assert listed(client) == listed(client, everyone="", user="nobody\0") == []
    assert 'name="end"' not in client.get(PAGE, {"everyone": ""}).text
    assert [client.post(PAGE, {"end": one}).status_code for one in ids] == [403, 403]
    assert all(map(works, secrets))

    signed_in(contributor, "change_token")
    assert (listed(client, OWN_PAGE, everyone=""), client.post(OWN_PAGE, {"end": ids[0]}).status_code) == ([], 403)
    assert [client.post(PAGE, {"end": one}).status_code for one in ids] == [302, 302]
    assert not any(map(works, secrets))


@pytest.mark.parametrize("sent", ["", "token:", "token:x", "token:" + "9" * 30, "oauth:\0", "oauth:" + "9" * 30, "a:1"])
def test_an_unknown_id_ends_nothing(app, sent):
    issued = app.log_in()
    assert app.browser.post(PAGE, {"end": sent}).status_code == 302
    assert works(issued["access_token"])


def test_pages_hold_each_connection_once(app, editor):
    for number in range(27):
        app.log_in() if number % 9 == 0 else tokens.issue(editor)
    first, second = listed(app.browser), app.browser.get(PAGE + "?page=2").context
    assert (len(first), second["next_page"], "page=2" in app.browser.get(PAGE).text) == (25, None, True)
    assert len({one.id for one in [*first, *(row["connection"] for row in second["rows"])]}) == 27


def test_someone_who_is_not_staff_ends_their_grant_outside_the_admin(app):
    theirs = App(User.objects.create_user("reader"), app.client_id)
    assert f'href="{OWN_PAGE}"' in theirs.ask().text
    issued = theirs.log_in()
    assert Client().get(OWN_PAGE)["Location"] == f"/admin/login/?next={OWN_PAGE}"
    form = {"end": listed(theirs.browser, OWN_PAGE)[0].id}
    without_csrf = Client(enforce_csrf_checks=True)
    without_csrf.cookies = theirs.browser.cookies
    assert without_csrf.post(OWN_PAGE, form).status_code == 403
    assert "Nothing is connected" in theirs.browser.post(OWN_PAGE, form, follow=True).text
    assert theirs.refresh(issued).status_code == 400


def test_a_token_that_reaches_no_tool_is_not_called_live(signed_in, chief, contributor):
    tokens.issue(contributor, tools=["entity_list"])
    tokens.issue(contributor, tools=["renamed_since"])
    tokens.issue(contributor, tools=["entity_save"], read_only=True)
    tokens.issue(contributor, tools=["entity_types"])
    tokens.issue(User.objects.create_user("reader"), tools=["entity_list"])
    ToolConfiguration.objects.create(tool="entity_types", enabled=False)

    for page in (PAGE + "?everyone", TOKENS):
        assert signed_in(chief).get(page).text.count("Reaches no tool") == 4
    call_command("handrail", "tokens", "--json", stdout=(printed := StringIO()))
    assert [one["status"] for one in json.loads(printed.getvalue())] == ["live", *["no tool"] * 4]


@pytest.mark.parametrize("values", [{"user": "chief", "read_only": "on"}, {"user": "reader"}])
def test_the_form_makes_no_token_for_tools_that_it_could_not_call(signed_in, chief, values):
    User.objects.create_user("reader")
    response = signed_in(chief).post(TOKENS + "add/", {"days": 1, "tools": "entity_save", **values})
    assert "none of these tools" in response.context["adminform"].form.errors["tools"][0]
    assert not Token.objects.exists()


@pytest.mark.parametrize(("origin", "url"), [("http://testserver", "http"), ("https://testserver", "https")])
def test_a_new_token_comes_with_what_to_paste_into_each_client(signed_in, editor, origin, url):
    response = signed_in(editor, "add_token").post(TOKENS + "add/", {"days": 1}, headers={"Origin": origin})
    expected = setups("oauth", f"{url}://testserver/mcp", response.context["secret"])
    assert [setup for setup in expected if escape(setup.text) not in response.text] == []
    assert "TOKEN" not in response.text


def test_the_manual_gives_the_same_settings():
    shown = {block.code.strip() for block in docs.blocks("docs/how-to/connect-a-client.md", "sh", "json", "toml")}
    assert {setup.text for setup in setups("newsroom", "http://127.0.0.1:8000/mcp", "TOKEN")} <= shown


def test_an_odd_name_or_address_stays_one_value():
    url = "https://example.org/it's$(here)/mcp"
    command, editor, *_, codex, _ = (setup.text for setup in setups('The "desk"; v1.2', url, "hr_x"))
    assert shlex.split(command)[5:7] == ["The--desk---v1-2", url]
    assert json.loads(editor)["servers"]["The--desk---v1-2"]["url"] == url
    assert tomllib.loads(codex)["mcp_servers"]["The--desk---v1-2"]["url"] == url
