"""The pages on connections and tools, as people use them."""

import json
from datetime import timedelta

import pytest
from django.contrib.auth.models import User
from django.core.management import call_command
from django.db.models import F

from blog.models import Article, Image, Tag
from handrail import tokens
from handrail.models import Note, Token, ToolConfiguration
from tests.admin.test_browser import look
from tests.admin.test_connections import age
from tests.browsers import click_twice, log_in, look_at
from tests.mcp.oauth.logins import App, works
from tests.servers import serve
from tests.wire import ok, ref

pytestmark = [pytest.mark.browser, pytest.mark.django_db(transaction=True)]

URLCONF = "tests.admin.connected"


def test_people_connect_clients_limit_and_try_tools_and_end_connections(page, chief, editor, article, settings):
    settings.ROOT_URLCONF = URLCONF
    call_command("seed", verbosity=0)
    app = App.registered(editor, client_name="Desk assistant")
    issued = app.log_in()
    App.registered(editor, client_name="Reader").log_in("read")
    age(days=2)
    Article.objects.filter(pk=article.pk).update(notes="Call the harbour")
    tokens.issue(editor, name="Old report", tools=["send_newsletter"])
    tokens.issue(chief, name="Nightly export", read_only=True)
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])

    with serve(urlconf=URLCONF, threads=4) as site:
        log_in(page, site.url, "editor")
        page.get_by_role("link", name="Connections").click()
        page.get_by_role("link", name="Add token").click()
        page.fill("[name=name]", "Laptop")
        click_twice(page, page.get_by_role("button", name="Make the token"))
        secret = page.inner_text("#secret")
        assert Token.objects.filter(name="Laptop").count() == 1
        page.get_by_text("Codex", exact=True).first.click()
        page.locator("details", has_text="config.toml").first.get_by_role("button", name="Copy").click()
        page.get_by_role("button", name="Copied").wait_for()
        assert f'"Bearer {secret}"' in page.evaluate("navigator.clipboard.readText()")
        look(page, "client-settings")
        assert works(secret)

        page.get_by_role("link", name="Connections").click()
        assert "Reaches no tool" in page.get_by_role("row", name="Old report").inner_text()
        assert "Reading only" in page.get_by_role("row", name="Reader").inner_text()
        assert not works(issued["access_token"])  # The grant has been idle, and only its refresh token lives.
        assert "expired" not in page.get_by_role("row", name="Desk assistant").inner_text().lower()
        look(page, "connections")
        issued = app.refresh(issued).json()
        click_twice(page, page.get_by_role("button", name="End Desk assistant"))
        assert page.inner_text(".messagelist") == "“Desk assistant” can no longer connect."
        assert (works(issued["access_token"]), app.refresh(issued).status_code) == (False, 400)

        page.get_by_role("link", name="Tool explorer").click()
        page.get_by_label("Search the tools").fill("one field draft")
        page.get_by_role("button", name="Search").click()
        page.wait_for_url("**/?q=*")
        assert page.get_by_role("link", name="entity_types").count() == 0
        look(page, "explorer-search")
        page.get_by_role("link", name="field_set_value").first.click()
        for name, value in {"entity": ref(article), "field": "notes", "value": "null"}.items():
            page.fill(f"[name=input-{name}]", value)
        page.get_by_role("button", name="Run as editor").click()
        ok(editor, "entity_save", entity=json.loads(page.inner_text("#outputs"))["entity"])
        assert Article.objects.get(pk=article.pk).notes == ""

        page.goto(f"{site.url}/admin/blog/image/add/")
        page.fill("[name=title]", "Uploaded")
        page.set_input_files("[name=file]", Image.objects.earliest("pk").file.path)
        page.click("[name=_save]")
        assert "added successfully" in page.inner_text(".messagelist")

        page.context.clear_cookies()
        log_in(page, site.url, "chief")
        page.goto(f"{site.url}/admin/handrail/explorer/coin_tag/?server=")
        page.fill("[name=input-name]", "ferries")
        click_twice(page, page.get_by_role("button", name="Run as chief"))
        assert (page.inner_text("#reply h2"), Tag.objects.filter(name="ferries").count()) == ("Result", 1)

        page.goto(f"{site.url}/admin/handrail/token/add/")
        page.locator("#content form").evaluate("form => fetch('', {method: 'POST', body: new FormData(form)})")
        Note.objects.update(expires_at=F("expires_at") - timedelta(minutes=2))
        page.get_by_role("button", name="Make the token").click()
        page.wait_for_selector("text=This form was sent already")
        look_at(page, "sent-already")
        page.get_by_role("link", name="Open the page again").click()
        page.get_by_role("button", name="Make the token").wait_for()

        page.goto(f"{site.url}/admin/handrail/toolconfiguration/add/")
        page.select_option("[name=tool]", "entity_list")
        page.select_option("[name=server]", "connected")
        page.get_by_label("Contributors").check()
        page.fill("[name=locked]", '{"type": "blog.artcle"}')
        page.click("[name=_save]")
        assert 'Did you mean "blog.article"' in page.inner_text(".field-locked .errorlist")
        look(page, "groups")
        page.fill("[name=locked]", '{"type": "blog.article"}')
        click_twice(page, page.locator("[name=_save]"))
        assert "added successfully" in page.inner_text(".messagelist")
        assert ToolConfiguration.objects.get().groups == ["Contributors"]
        look(page, "limited")

        page.get_by_role("link", name="Connections").click()
        page.get_by_role("link", name="Everyone's").click()
        page.get_by_role("button", name="End Laptop").wait_for()
        look(page, "everyones-connections")
        page.get_by_role("button", name="End Laptop").click()
        page.wait_for_selector(".messagelist")
        assert not works(secret)

        reader = App(User.objects.create_user("reader"), app.client_id)
        issued = reader.log_in()
        page.context.add_cookies([{"name": "sessionid", "value": reader.browser.session.session_key, "url": site.url}])
        page.goto(site.url + reader.link(resource=f"{site.url}/mcp"))
        look_at(page, "consent")
        page.get_by_role("link", name="your connections").click()
        page.get_by_role("button", name="End Desk assistant").wait_for()
        look_at(page, "own-connections")
        page.get_by_role("button", name="End Desk assistant").click()
        page.wait_for_selector("text=Nothing is connected")
        assert reader.refresh(issued).status_code == 400
