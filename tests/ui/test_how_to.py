"""The manual's pages on Apps, and the page script as the App that they build meets it."""

import pytest
from django.conf import settings as site_settings
from playwright.sync_api import expect

from blog.models import Article
from handrail import tokens
from tests import docs
from tests.mcp.clients import Wire
from tests.servers import serve
from tests.wire import ref

BUILD = "docs/how-to/build-an-app.md"


def in_a_browser(test):
    return pytest.mark.browser(pytest.mark.node(test))


@pytest.fixture(autouse=True)
def _own_servers(monkeypatch):
    monkeypatch.setattr("handrail.mcp.server._servers", {})


@pytest.fixture
def templates(tmp_path):
    (tmp_path / "blog").mkdir()
    (tmp_path / "blog/board.html").write_text(docs.blocks(BUILD, "html")[0].code)
    return [{**site_settings.TEMPLATES[0], "DIRS": [str(tmp_path)]}]


@pytest.fixture
def desk(transactional_db, templates):
    with serve(urlconf="tests.ui.how_to_urls", overrides={"TEMPLATES": templates}) as site:
        yield site


@pytest.mark.parametrize(
    ("manual", "name", "title"),
    [
        ("build-an-app", "show_drafts", "Drafts"),
        ("picker-and-review", "media_pick", "Media picker"),
        ("picker-and-review", "entity_review", "Review"),
    ],
)
def test_each_page_builds_a_server_whose_tool_opens_an_app(
    settings, templates, editor, article, image, manual, name, title
):
    settings.TEMPLATES = templates
    settings.ROOT_URLCONF = docs.run(f"docs/how-to/{manual}.md", editor=editor, article=article).__name__
    wire = Wire(tokens.issue(editor)[1])
    [page] = wire.result("resources/read", uri=wire.tools()[name]["_meta"]["ui"]["resourceUri"])["contents"]
    assert f"<title>{title}</title>" in page["text"]


@in_a_browser
def test_the_board_sends_an_article_to_review(host, desk, editor, contributor, article):
    host.open(desk, contributor, "show_drafts", drops="always")
    host.app.get_by_role("button", name="Send to review").click()
    expect(host.app.get_by_role("alert")).to_contain_text("blog.publish_article")

    host.open(desk, editor, "show_drafts")
    expect(host.app.get_by_text("The ferry sails again")).to_be_visible()
    host.check_fit("board")
    host.app.get_by_role("button", name="Send to review").click()
    host.last("contexts", f"The user sent {ref(article)} to review. In review.")
    assert Article.objects.get().status == "review"


@in_a_browser
def test_the_script_follows_its_host_and_no_other_window(host, desk, editor):
    host.open(desk, editor, "show_drafts", lacks=["message"])
    expect(host.app.get_by_text("There are no drafts.")).to_be_visible()
    assert host.inside("new Promise(heard => handrail.on('input', heard))") == {}
    assert host.inside("handrail.sendMessage('Hello')") is False
    assert host.inside("handrail.openLink('https://example.org/')") is True
    assert host.inside("handrail.call('absent').catch(error => error.code)") == -32602

    styles = {"variables": {"--color-background-primary": "light-dark(rgb(1, 1, 1), rgb(2, 2, 2))"}}
    host.page.evaluate("styles => host.bridge.setHostContext({theme: 'dark', styles})", styles)
    expect(host.app.locator("html")).to_have_css("background-color", "rgb(2, 2, 2)")
    host.page.evaluate("host.bridge.sendHostContextChange({theme: 'light'})")
    expect(host.app.locator("html")).to_have_css("background-color", "rgb(1, 1, 1)")

    from_itself = """new Promise(heard => {
        addEventListener("message", () => heard(handrail.host.context.theme));
        postMessage({jsonrpc: "2.0", method: "ui/notifications/host-context-changed", params: {theme: "dark"}}, "*");
    })"""
    assert host.inside(from_itself) == "light"
    assert host.page.evaluate("host.bridge.teardownResource({})") == {}
