"""An export's link serves only its user, and only while they and their connection may still export."""

from datetime import timedelta
from urllib.parse import urlencode, urlsplit

import pytest
from asgiref.sync import async_to_sync
from django.contrib.auth.models import User
from django.test import AsyncClient, Client
from django.urls import include, path
from django.utils import timezone

from blog.models import Article, Tag
from handrail import entities, tokens
from handrail.models import Handle, Token, ToolConfiguration
from tests.exports import Readable, browser_of, content, csv_rows, fetch
from tests.mcp.oauth.logins import App, call
from tests.wire import exposed, ok, refused

TAGS = {"type": "blog.tag"}
urlpatterns = [path("", include("handrail.entities.urls"))]


@pytest.fixture(autouse=True)
def _site_url(settings, tags):
    settings.HANDRAIL = {"SITE_URL": "http://testserver"}


def link_by(secret):
    return call(secret, "entity_export", **TAGS).json()["result"]["structuredContent"]["url"]


def with_token(secret):
    return Client(headers={"Authorization": f"Bearer {secret}"})


def test_a_person_logs_in_and_gets_a_named_file_that_nothing_caches(editor):
    editor.set_password("pw")
    editor.save()
    browser = Client()
    login = fetch(browser, ok(editor, "entity_export", **TAGS)["url"])["Location"]
    response = browser.post(login, {"username": "editor", "password": "pw"}, follow=True)
    assert len(csv_rows(content(response))) == 3
    assert response["Content-Disposition"].startswith('attachment; filename="blog-tag-20')
    assert "no-store" in response["Cache-Control"]


def test_a_leaked_link_gives_nobody_else_anything(editor, root):
    secret = tokens.issue(editor)[1]
    url = link_by(secret)
    others = [
        Client(),
        browser_of(root),
        with_token("hr_guess"),
        *(with_token(tokens.issue(u)[1]) for u in (root, editor)),
    ]
    assert [fetch(other, url).status_code for other in others] == [302, 404, 403, 404, 404]
    assert content(fetch(with_token(secret), url)) == content(fetch(browser_of(editor), url))


def test_the_file_has_the_rows_that_the_user_may_see_when_it_is_fetched(contributor, editor, article):
    url, browser = ok(contributor, "entity_export", type="blog.article")["url"], browser_of(contributor)
    Article.objects.update(author=editor.author)
    assert csv_rows(content(fetch(browser, url))) == []


@pytest.mark.parametrize(
    ("change", "status"),
    [
        (lambda: tokens.revoke(Token.objects.all()), 410),
        (lambda: Token.objects.all().delete(), 410),
        (lambda: Token.objects.update(expires_at=timezone.now()), 410),
        (lambda: Token.objects.update(tools=["entity_list"]), 410),
        (lambda: Handle.objects.update(expires_at=timezone.now()), 404),
        (lambda: entities.unexpose(Tag), 404),
        (lambda: User.groups.through.objects.all().delete(), 403),
        (lambda: User.objects.update(is_staff=False), 403),
        (lambda: User.objects.update(is_active=False), 302),
        (lambda: ToolConfiguration.objects.create(tool="entity_export", enabled=False), 403),
    ],
)
def test_a_link_ends_with_any_right_that_it_rests_on(editor, change, status):
    url, browser = link_by(tokens.issue(editor, read_only=True)[1]), browser_of(editor)
    assert content(fetch(browser, url))
    change()
    response = fetch(browser, url)
    assert (response.status_code, "coast" in response.text) == (status, False)


def test_a_link_lasts_a_day(editor):
    ok(editor, "entity_export", **TAGS)
    assert timedelta(hours=23) < Handle.objects.get().expires_at - timezone.now() <= timedelta(hours=24)


def test_an_oauth_grants_link_outlasts_a_refresh_and_ends_with_the_grant(editor, settings):
    settings.ROOT_URLCONF = "tests.mcp.oauth.urls"
    app = App.registered(editor)
    first = app.log_in()
    url = link_by(first["access_token"])
    renewed = app.refresh(first).json()
    assert content(fetch(app.browser, url))
    form = urlencode({"token": renewed["refresh_token"], "client_id": app.client_id})
    assert Client().post("/handrail/oauth/revoke", form, "application/x-www-form-urlencoded").status_code == 200
    assert fetch(app.browser, url).status_code == 410


def test_it_needs_no_admin(settings):
    settings.ROOT_URLCONF, user = __name__, User.objects.create_user("member")
    with exposed(Tag, policy=Readable):
        url = ok(user, "entity_export", **TAGS)["url"]
        assert len(csv_rows(content(fetch(browser_of(user), url)))) == 3
        assert "Log in to this site" in fetch(Client(), url).text


def test_no_tool_reads_the_session_keys_that_a_link_keeps(editor):
    key = link_by(tokens.issue(editor, session={"tenant": "north"})[1]).split("/")[-2]
    assert "north" not in refused("input", editor, "handle_read", handle=f"handle:{key}").message


def test_under_asgi_the_file_is_streamed_too(editor):
    address, browser = urlsplit(ok(editor, "entity_export", **TAGS)["url"]).path, AsyncClient()
    browser.force_login(editor)

    async def download():
        response = await browser.get(address)
        return response.is_async, b"".join([block async for block in response])

    is_async, data = async_to_sync(download)()
    assert (is_async, len(csv_rows(data))) == (True, 3)
