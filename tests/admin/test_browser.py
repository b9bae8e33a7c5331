import asyncio
import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from mcp.types import Implementation

from handrail import configuration, tokens
from handrail.models import Token, ToolConfiguration
from tests.admin.conftest import URLCONF
from tests.browsers import log_in, look_at, screenshot
from tests.mcp.clients import Wire, over_http
from tests.servers import serve
from tests.wire import ref

pytestmark = [pytest.mark.browser, pytest.mark.django_db(transaction=True)]


def look(page, name):
    look_at(page, f"admin-{name}")
    assert page.evaluate("getComputedStyle(document.querySelector('.breadcrumbs')).paddingTop") != "0px"
    assert all(box.bounding_box()["width"] > 200 for box in page.locator("textarea").all())


def agent(site, token, tool, **arguments):
    async def call():
        info = Implementation(name="desk-assistant", version="1")
        async with over_http(site.url + "/mcp", token, client_info=info) as client:
            return (await client.call_tool(tool, arguments)).structured_content

    # Playwright has this thread's event loop.
    with ThreadPoolExecutor() as pool:
        return pool.submit(asyncio.run, call()).result()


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

        page.get_by_role("link", name="Tokens", exact=True).click()
        page.get_by_role("link", name="Add token").click()
        page.fill("[name=user]", "contributor")
        page.fill("[name=name]", "Laptop")
        page.get_by_label("list_articles").check()
        look(page, "new-token")
        page.get_by_role("button", name="Make the token").click()
        page.get_by_role("button", name="Copy").first.click()
        page.get_by_role("button", name="Copied").wait_for()
        secret = page.evaluate("navigator.clipboard.readText()")
        look(page, "secret")
        page.reload()
        assert secret not in page.content()
        assert Token.objects.count() == 1

        configuration.refresh()
        assert list(Wire(secret).tools()) == ["list_articles"]
        page.get_by_role("link", name="Tokens", exact=True).first.click()
        assert page.inner_text("td.field-last_used_at") != "-"
        look(page, "tokens")
        page.get_by_role("link", name="Laptop").click()
        page.wait_for_selector(".handrail-danger")
        look(page, "token")
        page.get_by_role("button", name="Revoke").click()
        assert page.inner_text("td.field-state") == "Revoked"
        assert Wire(secret).send("tools/list").status_code == 401


def test_an_agents_edit_is_approved_and_then_undone(page, editor, contributor, article, tags):
    token, body = tokens.issue(contributor, name="Laptop")[1], article.body
    values = {
        "title": "Harbour ferry returns in April",
        "body": "The ferry sails again in April, twice an hour.\n\nBicycles and dogs travel free.",
        "price": "2.00",
        "tags": {"add": [tags[2].pk]},
    }
    with serve(urlconf="tests.admin.approving", threads=4) as site:
        unwanted = agent(site, token, "entity_save", entity=ref(article), values={"title": "FERRY!"})["approval_url"]
        wanted = agent(site, token, "entity_save", entity=ref(article), values=values)["approval_url"]
        log_in(page, site.url, "editor")
        page.get_by_role("link", name="Proposals", exact=True).click()
        page.wait_for_selector(".handrail-records")
        assert page.locator(".handrail-records tbody tr").count() == 2
        look(page, "proposals")

        page.goto(wanted)
        assert "in April" in page.locator(".handrail-diff ins").first.inner_text()
        look(page, "proposal")
        screenshot(page.locator("#content"), "approval")
        article.refresh_from_db()
        assert article.body == body
        page.get_by_role("button", name="Approve").click()
        page.get_by_role("link", name="A change in the history").click()
        page.get_by_role("button", name="Undo").wait_for()
        change = page.url
        article.refresh_from_db()
        assert (article.body, article.tags.count()) == (values["body"], 2)
        look(page, "change")

        page.goto(unwanted)
        assert values["title"] in page.inner_text(".stale")
        assert page.get_by_role("button", name="Approve").is_disabled()
        look(page, "conflict")
        page.get_by_label("Or say why not").fill("No capitals, please.")
        page.get_by_role("button", name="Reject").click()
        page.wait_for_selector("#state:text('Rejected')")
        decided = agent(site, token, "entity_history", entity=ref(article))["proposals"]
        assert [one.get("reason") for one in decided] == [None, "No capitals, please."]

        page.goto(change)
        page.get_by_role("button", name="Undo").click()
        page.get_by_role("button", name="Approve").click()
        page.wait_for_selector("#state:text('Approved')")
        article.refresh_from_db()
        assert (article.title, article.body, list(article.tags.all())) == ("Harbour ferry returns", body, tags[:1])
        page.get_by_role("link", name="History", exact=True).click()
        page.get_by_label("Row").fill(ref(article))
        page.get_by_role("button", name="Show").click()
        page.wait_for_url("**/?ref=*")
        assert page.locator(".handrail-records code").all_inner_texts() == ["entity_undo", "entity_save"]
        look(page, "history")
