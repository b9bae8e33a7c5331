"""Handrail's pages in Wagtail's admin, on a site without Django's admin, for users who are not staff."""

import re
from urllib.parse import urlencode, urlsplit

import django
import pytest
from django.contrib.auth.models import Permission
from django.core.files.base import ContentFile
from django.test import Client
from oauth2_provider.models import Application
from wagtail.log_actions import registry as log

from handrail import entities, tokens
from handrail.contrib.wagtail.pages import PagePolicy
from handrail.contrib.wagtail.snippets import SnippetPolicy
from handrail.models import Job, Token
from tests.browsers import look_at, screenshot
from tests.wagtail.cms.models import Category, IndexPage
from tests.wagtail.content import fresh, latest, member
from tests.wire import exposed, ok, ref

pytestmark = pytest.mark.urls("tests.wagtail.oauth_urls")

HOME = "/admin/handrail"
PAGES = [
    f"{HOME}/{name}/" for name in ("proposals", "history", "jobs", "connections", "tokens/add", "tokens/add-agent")
]


@pytest.fixture
def approval():
    with (
        exposed(IndexPage, policy=PagePolicy, write=True, approval=True),
        exposed(Category, policy=SnippetPolicy, write=True, approval=True),
    ):
        yield


def proposed(user, row, **values):
    """Return the path of a new proposal's page."""
    return urlsplit(ok(user, "entity_save", entity=ref(row), values=values)["approval_url"]).path


def with_tokens(user):
    user.user_permissions.add(Permission.objects.get(codename="add_token"))
    return user


def text_of(client, user, path):
    client.force_login(user)
    response = client.get(path)
    assert response.status_code == 200
    return response.text


@pytest.mark.parametrize("path", PAGES)
def test_a_page_is_only_for_users_of_wagtails_admin(site, client, django_user_model, path):
    assert client.get(path).url.startswith("/admin/login/")
    client.force_login(with_tokens(django_user_model.objects.create_user("visitor", is_staff=True)))
    assert client.get(path).url.startswith("/admin/login/")
    assert "wagtail-sidebar" in text_of(client, with_tokens(site.editor), path)


def test_an_approval_link_leads_to_a_page_that_saves_the_draft(site, client, approval):
    path = proposed(site.editor, site.news, intro="From the pier.")
    assert path.startswith(f"{HOME}/proposals/")
    client.force_login(member("outsider"))
    assert client.get(path).status_code == 404

    assert "pier" in text_of(client, site.moderator, path)
    client.post(path, {"decision": "approve"})
    assert (fresh(site.news).intro, latest(site.news).intro) == ("From the harbour.", "From the pier.")
    assert fresh(site.news).latest_revision.user == site.editor


def test_a_decision_needs_the_csrf_token(site, approval):
    (client := Client(enforce_csrf_checks=True)).force_login(site.moderator)
    assert client.post(proposed(site.editor, site.news, intro="x"), {"decision": "approve"}).status_code == 403


def test_the_menu_counts_the_proposals_that_wait_for_this_user(site, client, approval):
    def labels(user):
        return re.findall(r'"label": "((?:Agents|Proposals)[^"]*)"', text_of(client, user, "/admin/"))

    assert labels(site.moderator) == ["Agents", "Proposals"]
    for number in range(2):
        proposed(site.editor, site.news, intro=str(number))
    assert labels(site.moderator) == ["Agents (2)", "Proposals (2)"]
    assert labels(member("outsider")) == ["Agents", "Proposals"]
    for number in range(2, 10):
        proposed(site.editor, site.news, intro=str(number))
    assert labels(site.moderator) == ["Agents (9+)", "Proposals (9+)"]


def test_the_editor_of_a_page_or_a_snippet_links_to_its_proposal(site, client, approval):
    category = Category.objects.create(name="Boats")
    editors = {
        f"/admin/pages/{site.news.pk}/edit/": proposed(site.editor, site.news, intro="x"),
        f"/admin/snippets/cms/category/edit/{category.pk}/": proposed(site.editor, category, rank=2),
    }
    for editor, proposal in editors.items():
        assert re.findall(rf'href="({HOME}/proposals/[^"]+)"', text_of(client, site.moderator, editor)) == [proposal]


def test_an_actions_file_is_downloaded_in_wagtails_admin(site, client):
    class Reporting(SnippetPolicy):
        def actions(self, ctx):
            result = entities.ActionResult(file=ContentFile(b"Boats", "report.txt"))
            return {"report": entities.Action("Report", lambda rows: result)}

    with exposed(Category, policy=Reporting, write=True):
        url = ok(site.editor, "entity_action", action="report", entities=[ref(Category.objects.create(name="B"))])[
            "url"
        ]
    client.force_login(site.editor)
    assert client.get(url).getvalue() == b"Boats"
    client.force_login(site.moderator)
    assert client.get(url).status_code == 404


def test_a_token_needs_a_permission_that_a_groups_page_offers(site, client, django_user_model):
    client.force_login(site.editor)
    client.post(f"{HOME}/tokens/add/", {"days": 5})
    assert not Token.objects.exists()
    assert "Add token" not in text_of(client, site.editor, f"{HOME}/connections/")
    owner, permission = (
        django_user_model.objects.create_superuser("owner"),
        Permission.objects.get(codename="add_token"),
    )
    offered = text_of(client, owner, f"/admin/groups/edit/{site.editor.groups.get().pk}/")
    assert re.search(rf'name="permissions" value="{permission.pk}"', offered)

    client.force_login(with_tokens(site.editor))
    made = client.post(f"{HOME}/tokens/add/", {"days": 5, "user": "owner"})
    token = tokens.verify(made.context["secret"])
    assert token.user == site.editor
    assert [entry.user for entry in log.get_logs_for_instance(Token.objects.get())] == [site.editor]


def test_consent_and_export_links_lead_through_wagtails_login(site, client):
    site.editor.set_password("sesame")
    site.editor.save()
    back = "http://localhost:9/back"
    app = Application.objects.create(
        name="Helper", client_type="public", authorization_grant_type="authorization-code", redirect_uris=back
    )
    asked = {"client_id": app.client_id, "redirect_uri": back, "response_type": "code", "code_challenge": "a" * 43}
    authorize = urlsplit(client.get("/.well-known/oauth-authorization-server").json()["authorization_endpoint"]).path
    login = client.get(f"{authorize}?{urlencode(asked | {'code_challenge_method': 'S256'})}").url
    export = ok(site.editor, "entity_export", type="cms.indexpage")["url"]

    assert login.startswith("/admin/login/")
    assert client.get(export).url.startswith("/admin/login/")
    consent = client.post(login, {"username": "editor", "password": "sesame"}).url
    assert "Helper" in client.get(consent).text
    assert client.post(consent, {"allow": "read"})["Location"].startswith(f"{back}?code=")
    assert b"From the harbour." in client.get(export).getvalue()


@pytest.fixture
def queued(site, approval, settings):
    """The page of a proposal that is large enough to be approved by a job, on a site whose worker is not running."""
    package = "django.tasks" if django.VERSION >= (6, 0) else "django_tasks"
    settings.TASKS = {"default": {"BACKEND": f"{package}.backends.dummy.DummyBackend"}}
    Category.objects.bulk_create([Category(name="Boats"), Category(name="Piers")])
    url = ok(site.editor, "entity_update_many", type="cms.category", all=True, values={"rank": 2})["approval_url"]
    settings.HANDRAIL = settings.HANDRAIL | {"JOB_ROWS": 1}
    return urlsplit(url).path


def log_in(page, client, user, url):
    client.force_login(user)
    page.context.add_cookies([{"name": "sessionid", "value": client.session.session_key, "url": url}])


@pytest.mark.browser
def test_a_moderator_follows_and_cancels_a_job_in_a_browser(live_server, site, queued, page, client):
    log_in(page, client, site.moderator, live_server.url)
    page.goto(live_server.url + queued)
    page.get_by_role("button", name="Approve").click()
    page.get_by_text("Waiting for a worker").wait_for()
    screenshot(page, "wagtail-job")  # It reloads itself, which would end a longer look.
    page.get_by_role("button", name="Cancel").click()
    page.get_by_text("Cancelled").first.wait_for()
    look_at(page, "wagtail-jobs")
    assert (page.url, Job.objects.get().status) == (f"{live_server.url}{HOME}/jobs/", "cancelled")


@pytest.mark.browser
def test_a_moderator_uses_every_page_in_a_browser(live_server, site, approval, page, client):
    def follow(title):
        page.get_by_role("button", name="Agents").click()
        page.locator("#wagtail-sidebar").get_by_role("link", name=title).click()

    category = Category.objects.create(name="Boats")
    proposed(site.editor, category, name="Ships", rank=3)
    proposed(site.editor, site.news, intro="From the old pier.", title="Harbour news")
    log_in(page, client, with_tokens(site.moderator), live_server.url)
    page.goto(f"{live_server.url}/admin/")

    follow("Proposals (2)")
    look_at(page, "wagtail-proposals")
    page.locator("a.steps").first.click()
    look_at(page, "wagtail-proposal")
    page.get_by_role("button", name="Approve").click()
    page.get_by_text("Approved and saved.").wait_for()
    page.fill("[name=reason]", "We say boats.")
    page.get_by_role("button", name="Reject").click()
    page.get_by_text("Nothing waits for you.").wait_for()
    assert (latest(site.news).intro, fresh(category).name) == ("From the old pier.", "Boats")

    follow("History")
    look_at(page, "wagtail-history")
    page.check("tbody [name=change]")
    page.get_by_role("button", name="Undo selected").click()
    page.get_by_text("This alters 1 row").wait_for()
    look_at(page, "wagtail-undo")
    page.go_back()
    page.locator("tbody th a").click()
    look_at(page, "wagtail-change")
    page.get_by_role("button", name="Undo").click()
    page.get_by_role("button", name="Approve").click()
    page.get_by_text("Approved and saved.").wait_for()
    assert latest(site.news).intro == "From the harbour."

    follow("Connections")
    page.get_by_role("link", name="Add token").click()
    look_at(page, "wagtail-new-token")
    page.fill("[name=name]", "Laptop")
    page.get_by_role("button", name="Make the token").click()
    assert tokens.verify(page.inner_text("#secret")).user == site.moderator
    look_at(page, "wagtail-secret")
    page.get_by_role("link", name="Done").click()
    page.get_by_role("link", name="Add agent").click()
    page.get_by_role("button", name="Add the agent").click()
    page.get_by_text("This field is required.").wait_for()
    look_at(page, "wagtail-new-agent")
    page.fill("[name=name]", "Nightly check")
    page.get_by_role("button", name="Add the agent").click()
    assert page.inner_text("#client-id") == Token.objects.get(name="Nightly check").client_id
    look_at(page, "wagtail-agent")
    page.get_by_role("link", name="Done").click()
    look_at(page, "wagtail-connections")
    page.get_by_role("button", name="End Laptop").click()
    page.get_by_text("can no longer connect").wait_for()
    assert not Token.objects.get(name="Laptop").is_live
