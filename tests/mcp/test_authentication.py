import subprocess
import sys
from datetime import timedelta
from io import StringIO

import pytest
from django.contrib.auth.backends import ModelBackend
from django.contrib.auth.models import Permission, User
from django.core.exceptions import PermissionDenied
from django.core.management import CommandError, call_command
from django.db import connection
from django.urls import reverse
from django.utils import timezone

from blog.models import Tag
from handrail import tokens
from handrail.models import Token
from tests.mcp.clients import URLCONF, Wire, details
from tests.queries import captured_queries
from tests.servers import ROOT


def issued(*arguments):
    call_command("handrail", "token", *arguments, stdout=(printed := StringIO()))
    return printed.getvalue()


def test_the_command_prints_a_token_alone_and_stores_only_its_hash(editor):
    printed = issued("editor", "--days", "3", "--name", "laptop")
    secret = printed.removesuffix("\n")
    assert Wire(secret).call("describe_call")["structuredContent"]["result"]["user"] == "editor"
    assert secret[10:] not in repr(Token.objects.values().get())
    assert timedelta(days=2, hours=23) < Token.objects.get().expires_at - timezone.now() <= timedelta(days=3)


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["nobody"], 'no user whose username is "nobody"'),
        (["editor", "--days", "0"], "--days: A token lasts from 1"),
        (["editor", "--days", "99999999999"], "--days: A token lasts from 1"),
        (["editor", "--name", "x" * 101], "--name: .* at most 100"),
        (["editor", "--tool", "add_number"], 'Did you mean "add_numbers"'),
    ],
)
def test_the_command_refuses_a_token_that_could_not_work(editor, arguments, said):
    with pytest.raises(CommandError, match=said):
        issued(*arguments)
    assert not Token.objects.exists()


@pytest.mark.parametrize(
    ("secret", "challenge"),
    [(None, 'Bearer realm="mcp"'), ("hr_wrong", 'Bearer error="invalid_token"'), ("é", 'Bearer error="invalid_token"')],
)
def test_a_request_without_a_good_token_is_challenged(db, secret, challenge):
    response = Wire(secret).send("tools/list")
    assert (response.status_code, response["WWW-Authenticate"]) == (401, challenge)


def test_the_scheme_may_be_typed_in_any_case(token):
    assert Wire().send("tools/list", {"Authorization": f"bearer  {token} "}).status_code == 200


@pytest.mark.parametrize(
    ("end", "said"),
    [
        (lambda: tokens.revoke(Token.objects.get()), "revoked"),
        (lambda: Token.objects.update(expires_at=timezone.now()), "expired"),
        (lambda: User.objects.update(is_active=False), "not active"),
        (lambda: Token.objects.all().delete(), "unknown"),
    ],
)
@pytest.mark.parametrize("path", ["/mcp", "/open"])
def test_a_token_ends_from_the_next_request(token, path, end, said):
    wire = Wire(token, path=path)
    wire.tools()
    end()
    response = wire.send("tools/list")
    assert response.status_code == 401
    assert said in response.json()["error"]["message"]


def test_a_permission_holds_from_the_next_request(wire, editor):
    assert "create_tag" in wire.tools()
    editor.groups.clear()
    assert "create_tag" not in wire.tools()
    assert details(wire.call("create_tag", name="x")) == {"category": "access"}
    editor.user_permissions.add(Permission.objects.get(codename="add_tag"))
    assert not wire.call("create_tag", name="x")["isError"]


def test_a_read_only_token_changes_nothing(editor):
    wire = Wire(issued("editor", "--read-only").strip())
    assert all(tool["annotations"]["readOnlyHint"] for tool in wire.tools().values())
    assert details(wire.call("create_tag", name="x")) == {"category": "access"}
    assert not wire.call("add_numbers", a=1, b=1)["isError"]


def test_a_token_for_named_tools_reaches_nothing_else(editor):
    wire = Wire(issued("editor", "--tool", "add_numbers", "--tool", "call_another").strip())
    assert list(wire.tools()) == ["add_numbers", "call_another"]
    assert details(wire.call("describe_call")) == {"category": "access"}
    assert "no tool" in wire.call("call_another", name="describe_call")["content"][0]["text"]
    assert [one["uri"] for one in wire.result("resources/list")["resources"]] == ["ui://test/page"]
    assert "no resource" in wire.error("resources/read", uri="blog://style")["message"]
    assert "no prompt" in wire.error("prompts/get", name="pitch", arguments={"topic": "x"})["message"]


def test_a_token_for_no_tools_reaches_none(editor):
    assert Wire(tokens.issue(editor, tools=[])[1]).tools() == {}


@pytest.mark.parametrize("path", ["/mcp", "/own", "/classy", "/session"])
def test_a_session_cookie_alone_never_authenticates(editor, path):
    wire = Wire(path=path)
    wire.browser.force_login(editor)
    assert wire.send("tools/list").status_code == 401


@pytest.mark.parametrize("limit", [{"read_only": True}, {"tools": ["add_numbers"]}])
def test_a_limited_token_stays_limited_when_its_request_is_identified_again(editor, limit):
    wire = Wire(tokens.issue(editor, **limit)[1], revision="2025-03-26", path="/mixed")
    call = {"jsonrpc": "2.0", "method": "tools/call", "params": {"name": "create_tag", "arguments": {"name": "x"}}}
    replies = wire.post([call | {"id": 1}, call | {"id": 2}]).json()
    assert [details(reply["result"]) for reply in replies] == [{"category": "access"}] * 2
    assert not Tag.objects.exists()


def test_a_sites_own_callable_names_the_user(editor):
    wire = Wire(path="/own", headers={"X-User": "editor"})
    assert not wire.call("create_tag", name="x")["isError"]
    User.objects.update(is_active=False)
    assert wire.send("tools/list").status_code == 401


def test_an_open_server_gives_strangers_only_what_needs_no_permission(db):
    wire = Wire(path="/open")
    assert wire.call("add_numbers", a=1, b=2)["structuredContent"] == {"total": 3}
    assert details(wire.call("create_tag", name="x")) == {"category": "access"}


def test_an_authenticator_adds_its_challenge_and_its_urls(db):
    challenge = Wire(path="/scoped").send("tools/list")["WWW-Authenticate"]
    assert challenge == f'Bearer resource_metadata="http://testserver{reverse("metadata")}"'


def test_a_grant_that_can_be_widened_is_asked_to_step_up_only_where_that_helps(editor, contributor):
    wire = Wire("editor", path="/scoped")
    assert "create_tag" in wire.tools()
    response = wire.send("tools/call", name="create_tag", arguments={"name": "x"})
    assert response.status_code == 403
    assert response["WWW-Authenticate"] == 'Bearer error="insufficient_scope", scope="read write"'
    assert details(Wire("contributor", path="/scoped").call("create_tag", name="x")) == {"category": "access"}
    assert not Tag.objects.exists()


def test_last_use_is_written_at_most_once_a_minute(wire):
    wire.tools()
    first = Token.objects.get().last_used_at
    wire.tools()
    assert Token.objects.get().last_used_at == first
    Token.objects.update(last_used_at=first - timedelta(seconds=61))
    wire.tools()
    assert Token.objects.get().last_used_at > first


@pytest.mark.skipif(connection.vendor == "mysql", reason="Permissions are not read ahead on MySQL.")
def test_the_token_the_user_and_the_permissions_take_one_query(wire):
    wire.tools()
    with captured_queries() as queries:
        assert "create_tag" in wire.tools()
    assert len(queries) == 1


class NoGroups(ModelBackend):
    def _get_group_permissions(self, user_obj):
        return Permission.objects.none()


class OwnCache(ModelBackend):
    def get_group_permissions(self, user_obj, obj=None):
        return vars(user_obj).setdefault("_group_perm_cache", {"auth.view_user"})


class Veto:
    def has_perm(self, user, name, obj=None):
        if name == "blog.add_tag":
            raise PermissionDenied
        return name == "auth.add_group"


class OtherLogin(ModelBackend):
    def authenticate(self, request, **credentials):
        return None


@pytest.mark.parametrize("names", [["OtherLogin"], ["NoGroups"], ["OwnCache"], ["Veto", "OtherLogin"], ["Veto"]])
@pytest.mark.parametrize("superuser", [False, True])
def test_a_tokens_user_is_the_one_that_the_orm_would_give(token, editor, settings, names, superuser):
    settings.AUTHENTICATION_BACKENDS = [f"{__name__}.{name}" for name in names]
    editor.user_permissions.add(Permission.objects.get(codename="view_group"))
    User.objects.update(is_superuser=superuser)
    ours, usual = tokens.verify(token).user, User.objects.get()
    every = [
        f"{one.content_type.app_label}.{one.codename}" for one in Permission.objects.select_related("content_type")
    ]
    assert [ours.has_perm(name) for name in every] == [usual.has_perm(name) for name in every]
    assert ours.get_user_permissions() == usual.get_user_permissions()
    assert ours.get_group_permissions() == usual.get_group_permissions()
    assert vars(ours).keys() == vars(usual).keys()
    assert all(getattr(ours, field.attname) == getattr(usual, field.attname) for field in User._meta.fields)


def test_a_user_model_may_keep_its_own_set_under_djangos_name(token, settings, monkeypatch):
    def has_perm(user, name, obj=None):
        return name in vars(user).setdefault("_group_perm_cache", {"auth.view_user"})

    monkeypatch.setattr(User, "has_perm", has_perm)
    settings.HANDRAIL = {}  # Any change of a setting makes Handrail look at the model again.
    user = tokens.verify(token).user
    assert (user.has_perm("auth.view_user"), user.has_perm("blog.add_tag")) == (True, False)


@pytest.mark.project
@pytest.mark.parametrize("model", ["Plain", "Member", "Child", "Filtered"])
def test_a_custom_user_model_and_its_manager_are_respected(model):
    printed = subprocess.check_output([sys.executable, "-m", "tests.mcp.members", model], cwd=ROOT, text=True)
    assert printed.split() == [model, "True", "False", *["gone"] * (model == "Filtered")]


@pytest.mark.parametrize("path", ["/mcp", "/mixed"])
def test_middleware_that_looks_at_the_user_sees_the_tokens_user_and_the_token_keeps_its_limits(editor, settings, path):
    settings.MIDDLEWARE = [*settings.MIDDLEWARE, f"{URLCONF}.by_users_tenant"]
    wire = Wire(tokens.issue(editor, read_only=True)[1], path=path)
    assert wire.call("name_tenant")["structuredContent"] == {"result": ["editor", "editor"]}
    assert details(wire.call("create_tag", name="new")) == {"category": "access"}
