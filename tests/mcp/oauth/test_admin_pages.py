"""Nobody edits whose a connection is or widens it, and people see and end their own."""

import subprocess
import sys
import uuid

import pytest
from django.contrib import admin
from django.contrib.admin.sites import all_sites
from django.contrib.auth.models import Permission
from django.core.checks import run_checks
from django.urls import path
from django.utils import timezone
from oauth2_provider import admin as toolkit
from oauth2_provider.models import AccessToken, Application, DeviceGrant, Grant, IDToken, RefreshToken

from handrail import tokens
from handrail.mcp.oauth.admin import ConnectionAdmin
from handrail.models import Token
from tests.admin.conftest import URLCONF
from tests.browsers import log_in, screenshot
from tests.mcp.oauth import urls
from tests.mcp.oauth.logins import App, works
from tests.servers import environment, serve

every_kind = pytest.mark.parametrize("model", [AccessToken, RefreshToken, IDToken, Grant])


def pages(model):
    return f"/admin/{model._meta.app_label}/{model._meta.model_name}/"


def permit(user, *codenames):
    user.user_permissions.add(*Permission.objects.filter(codename__in=codenames))


def connect(app, user):
    """Give the user one row of each kind, and return their read-only tokens."""
    theirs = App(user, app.client_id)
    issued = theirs.log_in("read")
    theirs.code("read")
    identity = IDToken.objects.create(user=user, application=Application.objects.get(), expires=timezone.now())
    AccessToken.objects.filter(user=user).update(id_token=identity)
    return issued


def revoke(client, model):
    everyones = list(model.objects.values_list("pk", flat=True))
    return client.post(pages(model), {"action": "revoke_tokens", "_selected_action": everyones}, follow=True)


@pytest.fixture
def issued(app, editor, contributor, client):
    """The tokens of two users. The contributor is signed in, with all of the toolkit's permissions."""
    contributor.user_permissions.add(*Permission.objects.filter(content_type__app_label="oauth2_provider"))
    client.force_login(contributor)
    return {user: connect(app, user) for user in (editor, contributor)}


@every_kind
def test_not_even_a_superuser_adds_edits_or_deletes_a_token(model, issued, admin_client, editor, contributor):
    row, before = model.objects.get(user=contributor), list(model.objects.values())
    form = {"user": editor.pk, "scope": "mcp:read mcp:write", "post": "yes"}
    for page in ("add/", f"{row.pk}/change/", f"{row.pk}/delete/"):
        assert admin_client.post(pages(model) + page, form).status_code == 403
    admin_client.post(pages(model), {"action": "delete_selected", "_selected_action": row.pk, "post": "yes"})
    assert list(model.objects.values()) == before


@every_kind
def test_people_see_only_their_own(model, issued, client, editor, contributor):
    own, other = (model.objects.get(user=user) for user in (contributor, editor))
    assert list(client.get(pages(model)).context["cl"].result_list) == [own]
    assert client.get(pages(model), {"q": "editor"}).context["cl"].full_result_count == 1
    for page in ("change", "history"):
        assert client.get(f"{pages(model)}{own.pk}/{page}/").status_code == 200
        assert client.get(f"{pages(model)}{other.pk}/{page}/")["Location"] == "/admin/"


@pytest.mark.parametrize(
    ("source", "field", "model"),
    [
        ("refreshtoken", "access_token", AccessToken),
        ("accesstoken", "source_refresh_token", RefreshToken),
        ("accesstoken", "id_token", IDToken),
    ],
)
def test_autocomplete_offers_only_their_own(source, field, model, issued, client, contributor):
    query = {"app_label": "oauth2_provider", "model_name": source, "field_name": field}
    results = client.get("/admin/autocomplete/", query).json()["results"]
    assert [result["id"] for result in results] == [str(model.objects.get(user=contributor).pk)]


@pytest.mark.parametrize("model", [AccessToken, RefreshToken, IDToken])
def test_people_end_only_their_own(model, app, issued, client, editor, contributor):
    revoke(client, model)
    assert [works(issued[user]["access_token"]) for user in (editor, contributor)] == [True, False]
    assert [app.refresh(issued[user]).status_code for user in (editor, contributor)] == [200, 400]


def test_people_end_only_their_own_codes(issued, client, editor):
    revoke(client, Grant)
    assert Grant.objects.get().user == editor


def test_the_permissions_about_everyones_bearer_tokens_hold_for_oauth_too(issued, client, editor, contributor):
    permit(contributor, "view_token")
    response = revoke(client, AccessToken)
    assert (response.context["cl"].result_count, "only your own" in response.text) == (2, True)
    permit(contributor, "change_token")
    revoke(client, AccessToken)
    assert not works(issued[editor]["access_token"])


def test_deleting_a_client_is_no_way_to_end_other_peoples_connections(issued, client, contributor):
    page = f"{pages(Application)}{Application.objects.get().pk}/delete/"
    assert client.post(page, {"post": "yes"}).status_code == 403
    permit(contributor, "change_token")
    assert client.post(page, {"post": "yes"}).status_code == 302


def test_a_code_cannot_be_read_or_spelled_out(issued, admin_client, editor):
    grant = Grant.objects.get(user=editor)
    assert grant.code not in admin_client.get(f"{pages(Grant)}{grant.pk}/change/").text
    assert admin_client.get(pages(Grant), {"code__startswith": grant.code[0]}).status_code == 400


def test_a_client_that_described_itself_cannot_be_edited(app, admin_client):
    page = f"{pages(Application)}{Application.objects.get().pk}/change/"
    assert (admin_client.get(page).status_code, admin_client.post(page, {"name": "Other"}).status_code) == (200, 403)


def test_a_clients_owner_and_id_stay_as_they_were_added(issued, client, admin_client, editor, contributor):
    form = {"client_type": "public", "authorization_grant_type": "client-credentials", "client_secret": "s"}
    client.post(pages(Application) + "add/", form | {"client_id": "one", "user": editor.pk})
    assert Application.objects.get(client_id="one").user is None
    admin_client.post(pages(Application) + "add/", form | {"client_id": "two", "user": editor.pk})
    row = Application.objects.get(client_id="two")
    changes = {"client_id": "three", "user": contributor.pk, "name": "Renamed"}
    admin_client.post(f"{pages(Application)}{row.pk}/change/", form | changes)
    row.refresh_from_db()
    assert (row.client_id, row.user, row.name) == ("two", editor, "Renamed")


@pytest.fixture
def site():
    yield (site := admin.AdminSite(name="desk"))
    all_sites.discard(site)


@pytest.mark.parametrize(
    ("model", "unsafe"),
    [(AccessToken, toolkit.AccessTokenAdmin), (Application, toolkit.ApplicationAdmin), (DeviceGrant, admin.ModelAdmin)],
)
def test_a_site_does_not_start_with_an_admin_that_edits_connections(site, model, unsafe):
    assert "handrail.E108" not in [error.id for error in run_checks(tags=["handrail"])]
    site.register(model, unsafe)
    (error,) = (error for error in run_checks(tags=["handrail"]) if error.id == "handrail.E108")
    assert model._meta.label in error.msg


def test_device_grants_follow_the_same_rules_where_a_site_adds_their_page(site, route, issued, client, editor):
    site.register(DeviceGrant, ConnectionAdmin)
    route(path("admin/", site.urls), *urls.server.urls)
    for user in issued:
        own = DeviceGrant.objects.create(user=user, device_code=uuid.uuid4().hex, expires=timezone.now())
    assert list(client.get(pages(DeviceGrant)).context["cl"].result_list) == [own]
    assert client.post(f"{pages(DeviceGrant)}{own.pk}/change/", {"user": editor.pk}).status_code == 403
    revoke(client, DeviceGrant)
    assert DeviceGrant.objects.get().user == editor


def test_a_bearer_tokens_other_pages_show_only_their_own(client, editor, contributor):
    (own, _), (other, _) = tokens.issue(contributor), tokens.issue(editor)
    permit(contributor, "add_token", "delete_token")
    client.force_login(contributor)
    for page in ("change", "history", "delete"):
        assert client.get(f"{pages(Token)}{own.pk}/{page}/").status_code == 200
        assert client.get(f"{pages(Token)}{other.pk}/{page}/")["Location"] == "/admin/"
    client.post(pages(Token), {"action": "delete_selected", "_selected_action": [own.pk, other.pk], "post": "yes"})
    assert Token.objects.get() == other


@pytest.mark.parametrize("order", ["'early', 'oauth2_provider', *others", "*others, 'oauth2_provider', 'early'"])
def test_an_app_may_extend_these_admins_wherever_it_is_in_installed_apps(order, tmp_path, db):
    (tmp_path / "early").mkdir()
    (tmp_path / "early/admin.py").write_text("from handrail.mcp.oauth.admin import AccessTokenAdmin\n")
    program = f"""
import sys, django
from django.conf import settings
sys.path.append({str(tmp_path)!r})
others = [name for name in settings.INSTALLED_APPS if name != 'oauth2_provider']
settings.INSTALLED_APPS, settings.ROOT_URLCONF = [{order}], 'tests.mcp.oauth.urls'
django.setup()
from django.core.management import call_command
call_command('check', '--tag=handrail')
"""
    done = subprocess.run(
        [sys.executable, "-c", program], env=environment(), capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr


@pytest.mark.browser
@pytest.mark.django_db(transaction=True)
def test_a_person_ends_their_connection_in_a_browser(page, issued, editor, contributor):
    contributor.set_password("contributor")
    contributor.save()
    with serve(urlconf=URLCONF) as site:
        log_in(page, site.url, "contributor")
        page.goto(site.url + pages(AccessToken))
        screenshot(page, "oauth-tokens")
        page.click("#result_list tbody th a")
        page.wait_for_selector(".field-scope")
        screenshot(page, "oauth-token")
        page.goto(f"{site.url}{pages(Application)}add/")
        screenshot(page, "oauth-application")
        page.goto(site.url + pages(AccessToken))
        page.check("#action-toggle")
        page.select_option("[name=action]", label="Revoke selected access tokens")
        page.click("[name=index]")
        page.wait_for_selector("text=Revoked 1 token.")
    assert AccessToken.objects.get().user == editor
