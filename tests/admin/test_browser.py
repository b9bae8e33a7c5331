import json

import pytest

from handrail import configuration
from handrail.models import Token, ToolConfiguration
from tests.admin.conftest import URLCONF
from tests.browsers import log_in, screenshot
from tests.mcp_server.clients import Wire
from tests.servers import serve
from tests.wire import ref

pytestmark = [pytest.mark.browser, pytest.mark.django_db(transaction=True)]


def look(page, name):
    for scheme in ("dark", "light"):
        page.emulate_media(color_scheme=scheme)
        screenshot(page, f"admin-{name}-{scheme}")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_an_administrator_configures_a_tool_runs_it_and_hands_out_a_token(page, chief, article):
    ToolConfiguration.objects.create(tool="send_newsletter", server="newsroom")
    ToolConfiguration.objects.create(tool="entity_delete", enabled=False)
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    with serve(urlconf=URLCONF) as site:
        log_in(page, site.url, "chief")
        page.get_by_role("link", name="Tool configurations").click()
        page.get_by_role("link", name="Add tool configuration").click()
        page.select_option("[name=tool]", "entity_list")
        page.select_option("[name=server]", "newsroom")
        page.fill("[name=name]", "list_articles")
        page.fill("[name=description]", "List the newsroom's articles.")
        page.fill("[name=locked]", '{"typ": "blog.article"}')
        page.click("[name=_save]")
        assert 'Did you mean "type"' in page.inner_text(".field-locked .errorlist")
        look(page, "configuration")
        page.fill("[name=locked]", '{"type": "blog.article"}')
        page.click("[name=_save]")
        assert "send_newsletter" in page.inner_text(".handrail-fault")
        look(page, "configurations")

        page.get_by_role("link", name="Tool explorer").click()
        page.wait_for_selector(".handrail-tools")
        look(page, "explorer")
        page.get_by_role("link", name="list_articles").click()
        page.get_by_label("limit").fill("many")
        page.get_by_role("button", name="Run as chief").click()
        assert "valid integer" in page.inner_text(".field-input-limit .errorlist")
        look(page, "failure")
        page.get_by_label("limit").fill("5")
        page.get_by_role("button", name="Run as chief").click()
        assert [item["ref"] for item in json.loads(page.inner_text("#outputs"))["items"]] == [ref(article)]
        look(page, "result")

        page.get_by_role("link", name="Tokens").click()
        page.get_by_role("link", name="Add token").click()
        page.fill("[name=user]", "contributor")
        page.fill("[name=name]", "Laptop")
        page.get_by_label("list_articles").check()
        look(page, "new-token")
        page.get_by_role("button", name="Make the token").click()
        page.get_by_role("button", name="Copy").click()
        page.get_by_role("button", name="Copied").wait_for()
        secret = page.evaluate("navigator.clipboard.readText()")
        look(page, "secret")
        page.reload()
        assert secret not in page.content()
        assert Token.objects.count() == 1

        configuration.refresh()
        assert list(Wire(secret).tools()) == ["list_articles"]
        page.get_by_role("link", name="Tokens").first.click()
        assert page.inner_text("td.field-last_used_at") != "-"
        look(page, "tokens")
        page.get_by_role("link", name="Laptop").click()
        page.wait_for_selector(".handrail-danger")
        look(page, "token")
        page.get_by_role("button", name="Revoke").click()
        assert page.inner_text("td.field-state") == "Revoked"
        assert Wire(secret).send("tools/list").status_code == 401
