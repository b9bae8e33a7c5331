"""An App as a resource, and the checks of a server that has one."""

import asyncio
import sys

import pytest
from django.core import checks
from mcp.client.extension import advertise
from mcp.server import apps as sdk

from handrail import ANY_USER, DefinitionError, tokens, tool
from handrail.mcp import App, Server
from handrail.ui import picker, review
from tests.mcp.clients import LATEST, OLDER, Wire, over_http

BASE = "handrail/apps/base.html"
urlpatterns = []


@pytest.fixture
def served(monkeypatch, settings):
    """Makes a server the site's only one."""
    monkeypatch.setattr("handrail.mcp.server._servers", {})

    def serve(**offers):
        monkeypatch.setattr(sys.modules[__name__], "urlpatterns", Server("lone", **offers).urls)
        settings.ROOT_URLCONF = __name__

    return serve


@pytest.mark.django_db(transaction=True)
@pytest.mark.server
def test_the_official_client_finds_the_extension_the_tool_and_the_page(site, editor):
    apps = advertise(sdk.EXTENSION_ID, {"mimeTypes": [sdk.APP_MIME_TYPE]})

    async def look(token):
        async with over_http(site.url + "/mcp", token, extensions=[apps]) as client:
            tools = {one.name: one for one in (await client.list_tools()).tools}
            [page] = (await client.read_resource(tools["media_pick"].meta["ui"]["resourceUri"])).contents
            return client.server_capabilities.extensions, tools, page

    extensions, tools, page = asyncio.run(look(tokens.issue(editor)[1]))
    assert extensions[sdk.EXTENSION_ID] == {"mimeTypes": [sdk.APP_MIME_TYPE]}
    assert tools["media_choose"].meta == {"ui": {"visibility": ["app"]}}
    assert (page.mime_type, page.meta) == (sdk.APP_MIME_TYPE, {"ui": {"prefersBorder": True}})
    assert page.text.startswith("<!doctype html>")


@pytest.mark.parametrize("app", [picker.APP, review.APP], ids=lambda app: app.name)
def test_a_shipped_page_is_under_30_kb(editor, app):
    [page] = Wire(tokens.issue(editor)[1]).result("resources/read", uri=app.uri)["contents"]
    assert 5000 < len(page["text"].encode()) < 30_000


@pytest.mark.parametrize("revision", [LATEST, *OLDER])
def test_the_metadata_is_in_the_list_and_in_the_page(served, editor, revision):
    domains = {"connect_domains": ["wss://live.example.com"], "resource_domains": "https://*.example.com"}
    app = App("ui://t/a", template=BASE, allow=["clipboardWrite"], border=False, meta={"other": 1}, **domains)
    served(resources=[app])
    wire = Wire(tokens.issue(editor)[1], revision=revision)
    csp = sdk.ResourceCsp(connect_domains=["wss://live.example.com"], resource_domains=["https://*.example.com"])
    allowed = sdk.ResourcePermissions(clipboard_write={})
    csp, allowed = (part.model_dump(by_alias=True, exclude_none=True) for part in (csp, allowed))
    meta = {"other": 1, "ui": {"csp": csp, "permissions": allowed, "prefersBorder": False}}
    assert wire.result("resources/list")["resources"][0]["_meta"] == meta
    assert wire.result("resources/read", uri=app.uri)["contents"][0]["_meta"] == meta


def test_a_server_without_an_app_does_not_advertise_the_extension(served, editor):
    served()
    assert "extensions" not in Wire(tokens.issue(editor)[1]).result("server/discover")["capabilities"]


def test_a_page_needs_its_permission(served, editor, contributor):
    served(resources=[App("ui://t/a", template=BASE, permission="blog.publish_article")])
    assert Wire(tokens.issue(editor)[1]).result("resources/read", uri="ui://t/a")["contents"]
    wire = Wire(tokens.issue(contributor)[1])
    assert wire.result("resources/list")["resources"] == []
    assert wire.error("resources/read", uri="ui://t/a")["data"] == {"category": "access"}


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"uri": "https://t/a"}, "ui://blog/board"),
        ({"uri": "ui://t/{name}"}, "without variables"),
        ({"allow": ["clipboard_write"]}, 'Did you mean "clipboardWrite"'),
        ({"connect_domains": ["example.com"]}, "such as 'https://cdn.example.com'"),
        ({"frame_domains": ["https://a.example; script-src *"]}, "one origin"),
        ({"permission": None}, "permission=None"),
    ],
)
def test_a_wrong_definition_names_its_fix(options, said):
    with pytest.raises(DefinitionError) as raised:
        App(**{"uri": "ui://t/a", "template": BASE, **options})
    assert said in str(raised.value)


def app_errors():
    return {error.id: error.msg for error in checks.run_checks(tags=["handrail"]) if "App" in error.msg}


def test_checks_report_a_missing_app_tool_or_template(served):
    @tool(permission=ANY_USER, operation="read", meta={"ui": {"resourceUri": "ui://t/absent"}})
    def opens_nothing() -> int:
        """Open a page that is not there."""
        return 1

    served(tools=[opens_nothing, picker.media_pick], resources=[picker.APP, App("ui://t/a", template="absent.html")])
    errors = app_errors()
    assert "'opens_nothing' opens the App 'ui://t/absent', which server 'lone' does not" in errors["handrail.E030"]
    assert "calls media_browse, media_previews" in errors["handrail.E031"]
    assert "'absent.html'" in errors["handrail.E032"]

    served(tools=picker.TOOLS, resources=[picker.APP])
    assert app_errors() == {}
