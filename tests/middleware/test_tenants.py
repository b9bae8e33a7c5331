"""The site's middleware runs around every caller's tools."""

import json
import subprocess
import sys

import pytest
from django.contrib import admin
from django.contrib.sessions.models import Session

from blog.models import Tag
from handrail import AccessError, tokens
from handrail.agents import Toolbox
from tests.management.test_commands import handrail
from tests.mcp.oauth.logins import call
from tests.middleware import site
from tests.middleware.callers import CALLERS, log_in, python, with_token
from tests.servers import environment


@pytest.mark.parametrize("caller", CALLERS)
def test_the_middleware_runs_once_as_the_user_and_its_tenant_holds(use, editor, caller):
    use("by_session", "second_factor")
    assert caller(editor, {"tenant": "north", "passed": 1}) == ["north pier"]
    assert [visit for visit in site.visits if visit[1]] == [("GET", "editor")]


@pytest.mark.parametrize("caller", CALLERS)
def test_a_caller_that_gave_no_session_is_refused_when_the_site_asks_for_a_key(use, editor, caller):
    use("by_session")
    refusal = caller(editor, None)
    assert "(access)" in refusal
    assert 'key "tenant"' in refusal
    assert caller(editor, {}) == ["north pier", "south pier"]


def test_a_key_that_only_the_admin_asks_for_is_seen_or_missed_even_if_the_error_is_caught(use, editor, monkeypatch):
    def get_queryset(self, request):
        try:
            return Tag.objects.filter(name__startswith=request.session["tenant"])
        except Exception:
            return Tag.objects.all()

    monkeypatch.setattr(type(admin.site.get_model_admin(Tag)), "get_queryset", get_queryset)
    assert python(editor, {"tenant": "south"}) == ["south pier"]
    assert 'key "tenant"' in python(editor, None)
    assert "tenant, which this token would lack" in handrail("token", editor).err


@pytest.mark.server
def test_stdio_takes_session_keys(use, transactional_db, editor, settings):
    use("by_session")
    hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    sent = [("initialize", hello), ("tools/call", {"name": "look_around"})]
    lines = [json.dumps({"jsonrpc": "2.0", "id": n, "method": m, "params": p}) for n, (m, p) in enumerate(sent)]
    printed = subprocess.check_output(
        [
            sys.executable,
            "-m",
            "django",
            "handrail",
            "stdio",
            "--user=editor",
            "--server=tenants",
            "--session=tenant=x",
        ],
        input="\n".join([*lines, ""]),
        env=environment(urlconf=site.__name__, overrides={"MIDDLEWARE": settings.MIDDLEWARE}),
        text=True,
    )
    assert json.loads(printed.splitlines()[-1])["result"]["structuredContent"]["result"]["tenant"] == "x"


def test_a_call_without_a_request_passes_djangos_middleware_and_async_middleware(use, editor, settings):
    settings.SECURE_SSL_REDIRECT = settings.PREPEND_WWW = settings.SESSION_SAVE_EVERY_REQUEST = True
    settings.ALLOWED_HOSTS = ["example.org"]
    settings.MIDDLEWARE = [*settings.MIDDLEWARE, "django.contrib.auth.middleware.LoginRequiredMiddleware"]
    use("only_async", "by_session")
    keys = {"tenant": "north"}
    for _ in range(2):
        outputs = site.look_around.run(editor, session=keys).outputs
        assert outputs == {"result": {"tenant": "north", "web": False, "seen": None, "greeted": "editor"}}
    assert not Session.objects.exists()


def test_the_host_of_a_call_without_a_request_is_the_site_url_and_is_not_guessed_among_many(use, editor, settings):
    use("by_host")
    settings.ALLOWED_HOSTS = [".example.org"]
    assert "SITE_URL" in python(editor, {})
    settings.HANDRAIL = {"SITE_URL": "https://south.example.org"}
    assert python(editor, {}) == ["south pier"]


def test_a_tenant_in_the_path_or_a_header_holds_at_the_admins_address(use, editor, settings):
    stock, token = settings.MIDDLEWARE, tokens.issue(editor)[1]
    use("by_path")
    assert with_token(token, path="/south/mcp") == ["south pier"]
    settings.MIDDLEWARE = stock
    use("by_header")
    assert with_token(token, headers={"X-Tenant": "north"}) == ["north pier"]


@pytest.mark.parametrize("query", ["", "?request"])
def test_a_view_that_runs_a_tool_shares_its_tenant_and_keeps_it(use, editor, query):
    use("by_session")
    assert log_in(editor, tenant="south").get(f"/view/{query}").json() == {"tags": ["south pier"], "after": "south"}


def test_an_agent_in_a_streamed_response_has_the_logins_tenant(use, editor):
    use("by_session")
    assert log_in(editor, tenant="south").get("/stream/").getvalue() == b"south pier"


def test_code_that_has_set_the_tenant_itself_can_leave_the_middleware_out(use, editor, monkeypatch):
    use("by_session")
    monkeypatch.setattr(site.state, "tenant", "north", raising=False)
    assert site.count_tags_inside.run(editor, middleware=False).outputs == {"result": [1, "north"]}


def test_a_list_of_tools_is_refused_with_the_reason(use, editor, client):
    use("closed_site")
    with pytest.raises(AccessError, match="status 402"):
        Toolbox(editor, site.server).available()
    headers = {"Authorization": f"Bearer {tokens.issue(editor)[1]}"}
    listing = client.post(
        "/mcp", {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}, "application/json", headers=headers
    )
    assert "status 402" in listing.json()["error"]["message"]
    assert "status 402" in call(tokens.issue(editor)[1], "look_around").json()["result"]["content"][0]["text"]
    assert handrail("access", editor).status == 4
