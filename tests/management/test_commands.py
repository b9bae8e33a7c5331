import io
import json
import subprocess
import sys
from datetime import timedelta
from types import SimpleNamespace

import pytest
from asgiref.sync import async_to_sync
from django.contrib.auth.models import User
from django.core.management import CommandError, call_command
from django.utils import timezone

from blog.admin import ArticleAdmin
from blog.models import Article
from handrail import HandleStore, tokens
from handrail.models import Handle, Token, ToolConfiguration
from tests.callers import offers
from tests.mcp.clients import over_stdio
from tests.servers import environment
from tests.wire import exposed, ref


def handrail(*arguments):
    out, err, status = io.StringIO(), io.StringIO(), 0
    try:
        call_command("handrail", *map(str, arguments), stdout=out, stderr=err)
    except CommandError as error:
        status = error.returncode
        err.write(str(error))
    return SimpleNamespace(status=status, out=out.getvalue(), err=err.getvalue())


def data(*arguments):
    done = handrail(*arguments, "--format=json")
    assert done.status == 0, done.err
    return json.loads(done.out)


def rows(text):
    return [line.split() for line in text.splitlines()]


def test_list_shows_every_tool_or_one_servers_or_one_users(contributor):
    everything = {tool["name"]: tool for tool in data("list")}
    assert "callers" in everything["who_calls"]["servers"]
    assert everything["entity_delete"]["operation"] == "write"
    assert "who_calls" not in {tool["name"] for tool in data("list", "--server=newsroom")}
    table = rows(handrail("list", "--server=callers", "--user", contributor).out)
    assert table[0] == ["NAME", "OPERATION", "SERVERS", "SUMMARY"]
    assert {"set_hero", "entity_delete"} & {row[0] for row in table} == {"set_hero"}


def test_describe_shows_inputs_to_people_and_schemas_to_scripts(db):
    shown = handrail("describe", "set_hero").out
    assert "Permission: blog.change_article" in shown
    assert ["alt", "string", "no", '""', "-"] in rows(shown)
    described = json.loads(handrail("describe", "set_hero", "--json").out)
    assert described["input_schema"]["required"] == ["article", "image"]


def test_every_tool_can_be_described(db):
    assert {handrail("describe", tool.name).status for tool in offers.server.catalogue().values()} == {0}


def test_a_tool_that_an_administrator_added_is_called_with_its_locks(editor, tags):
    ToolConfiguration.objects.create(tool="entity_list", server="callers", name="tag_list", locked={"type": "blog.tag"})
    assert data("describe", "tag_list")["locked"] == ["type"]
    assert data("call", "tag_list", "--user", editor)["outputs"]["count"] == 3


def test_call_prints_the_outputs_alone_on_standard_output(editor, article, image):
    arguments = json.dumps({"article": ref(article), "image": ref(image)})
    done = handrail("call", "set_hero", "--user", editor, "--json", arguments)
    assert f"{json.loads(done.out)['result']} (output result)" in done.err


def test_call_gives_scripts_the_media(editor):
    [image, link] = data("call", "show_chart", "--user", editor)["content"]
    assert image == {"type": "image", "mime_type": "image/png", "base64": "iVBOR//+"}
    assert (link["type"], link["uri"]) == ("link", "https://example.org/chart")


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (["find_images", "--json", '{"qery": "a"}'], 3, 'Did you mean "query"?'),
        (["find_imags"], 3, 'Did you mean "find_images"'),
        (["who_calls", "--server=newsroom"], 3, "There is no tool"),
        (["find_images", "--json", ""], 3, "This is empty"),
        (["crash_midway", "--read-only"], 4, "read-only"),
        (["crash_midway"], 5, "ValueError"),
        (["find_images", "--file", "missing.json"], 1, "Cannot read missing.json: No such file"),
        (["find_images", "--user=nobody"], 1, "There is no user"),
    ],
)
def test_the_exit_status_tells_the_category(editor, arguments, status, cause):
    done = handrail("call", "--user", editor, *arguments)
    assert (done.status, done.out) == (status, "")
    assert cause in done.err


def save_from(folder, user, content):
    (folder / "arguments.json").write_bytes(content)
    return handrail("call", "entity_save", "--user", user, "--file", folder / "arguments.json")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_a_file_is_read_as_windows_saves_it(editor, article, tmp_path, encoding):
    text = f'\r\n{{\r\n\t"entity": "{ref(article)}",\r\n\t"values": {{"title": "Café 渡し"}}\r\n}}\r\n\r\n'
    assert save_from(tmp_path, editor, text.encode(encoding)).status == 0
    assert Article.objects.get().title == "Café 渡し"


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (b'{"title": "Caf\xe9"}', "not UTF-8"),
        (b'{"title": "A",\n}', "no comma before a closing bracket"),
        ("{“title”: “A”}".encode(), "line 1, column"),
        (b'{"title": "A", "title": "B"}', '"title" occurs more than once'),
        (b'{"price": NaN}', "NaN"),
        (b'{"price": 1e999}', "infinity"),
        (b'{"title": "\\ud800"}', "half a Unicode character"),
        (b'{"body": "%b"}' % (b"a" * 300), "MAX_BODY_BYTES"),
    ],
)
def test_a_file_that_cannot_be_read_one_way_names_the_cause(editor, article, tmp_path, settings, values, cause):
    settings.HANDRAIL = {"MAX_BODY_BYTES": 300}
    done = save_from(tmp_path, editor, b'{"entity": "%b", "values": %b}' % (ref(article).encode(), values))
    assert (done.status, cause in done.err) == (3, True), done.err
    assert Article.objects.get().updated_at == article.updated_at


def test_other_peoples_text_cannot_drive_the_terminal(editor, article):
    title = "A\x1b[2J\x9b31m\u202eB"
    Article.objects.update(title=title)
    tokens.issue(editor, name=f"{title}\nfake row")
    loaded = handrail(
        "call", "entity_load", "--user", editor, "--json", json.dumps({"type": "article", "id": article.pk})
    )
    listed = handrail("tokens")
    assert not {"\x1b", "\x9b", "\u202e"} & {*loaded.out, *loaded.err, *listed.out}
    assert json.loads(loaded.out)["values"]["title"] == title
    assert len(listed.out.splitlines()) == 2


@pytest.mark.django_db(transaction=True)
@pytest.mark.server
def test_a_tools_print_and_a_narrow_encoding_do_not_spoil_the_json():
    User.objects.create(username="渡し")
    command = [sys.executable, "-m", "django", "handrail", "call", "who_calls", "--user=渡し"]
    env = environment(urlconf=offers.__name__) | {"PYTHONIOENCODING": "cp1252"}
    done = subprocess.run(command, env=env, capture_output=True, check=True)
    assert json.loads(done.stdout) == {"result": "渡し through cli"}
    assert b"noise from a tool" in done.stderr


def rights(user, type="blog.article"):
    [model] = [model for model in data("access", user)["models"] if model["type"] == type]
    return model, {field["field"]: (field["read"], field["change"], field["add"]) for field in model["fields"]}


def test_access_reports_what_the_admin_gives_each_user(editor, contributor, article):
    model, fields = rights(contributor)
    assert (model["can"], model["actions"]) == (["view", "add", "change"], [])
    assert (fields["title"], fields["sources.url"], fields["status"]) == (
        (True,) * 3,
        (True,) * 3,
        (True, False, False),
    )
    assert "notes" not in fields
    model, fields = rights(editor)
    assert (model["actions"], fields["notes"], fields["status"]) == (["publish"], (True,) * 3, (True,) * 3)
    assert rights(editor, "blog.tag")[1] == {"name": (True, False, False)}
    assert ["status", "yes", "no", "no"] in rows(handrail("access", contributor).out)
    assert "entity_delete" not in {tool["name"] for tool in data("access", editor)["tools"]}
    assert not Handle.objects.exists()


def test_access_reports_a_right_that_only_some_rows_give(editor, article, editors_article, monkeypatch):
    monkeypatch.setattr(
        ArticleAdmin, "get_readonly_fields", lambda self, request, obj=None: ["body"] * (obj == article)
    )
    assert rights(editor)[1]["body"] == (True, True, True)
    editors_article.delete()
    assert rights(editor)[1]["body"] == (True, False, True)


def test_access_does_not_guess_without_a_row(contributor):
    assert rights(contributor)[1]["title"] == (None, None, True)
    assert "sees no row yet" in handrail("access", contributor).out


def test_access_never_calls_a_password_readable(admin_user):
    with exposed(User, write=True):
        fields = rights(admin_user, "auth.user")[1]
    assert fields["password1"] == (False, False, True)
    assert "password" not in fields


def test_access_of_a_user_without_rights_lists_no_model(db):
    assert "may see no exposed model" in handrail("access", User.objects.create(username="reader")).out


def test_purge_deletes_only_what_has_expired(editor):
    store = HandleStore(editor)
    store.store("old")
    Handle.objects.update(expires_at=timezone.now() - timedelta(seconds=1))
    kept = store.store("new")
    assert data("purge") == {"deleted": 1}
    assert (Handle.objects.count(), store.resolve(kept)) == (1, "new")


def test_tokens_lists_the_live_ones_and_never_a_secret(editor, contributor):
    live, secret = tokens.issue(editor, name="Desk", read_only=True, tools=["entity_list"])
    tokens.revoke(tokens.issue(editor)[0])
    Token.objects.filter(pk=tokens.issue(contributor)[0].pk).update(expires_at=timezone.now())
    assert [(one["id"], one["user"], one["tools"]) for one in data("tokens")] == [(live.pk, "editor", ["entity_list"])]
    assert [one["status"] for one in data("tokens", "--all")] == ["live", "revoked", "expired"]
    assert [one["status"] for one in data("tokens", "--all", "--user", contributor)] == ["expired"]
    everything = handrail("tokens").out + handrail("tokens", "--json").out
    assert live.prefix in everything
    assert secret not in everything
    assert live.digest not in everything


@pytest.mark.parametrize("by", ["id", "prefix", "secret"])
def test_revoke_ends_the_named_token_alone(editor, by):
    (token, secret), (_, other) = tokens.issue(editor), tokens.issue(editor)
    name = {"id": token.pk, "prefix": token.prefix, "secret": f"{secret}\n"}[by]
    assert handrail("revoke", name).out == "Revoked 1 token.\n"
    with pytest.raises(tokens.InvalidToken, match="revoked"):
        tokens.verify(secret)
    assert tokens.verify(other).user == editor
    assert handrail("revoke", name).out == "Revoked 0 tokens. 1 had been revoked already.\n"


def test_revoke_ends_all_of_one_users_tokens_even_after_they_have_left(editor, contributor):
    for user in (editor, contributor, contributor):
        tokens.issue(user)
    User.objects.filter(pk=contributor.pk).update(is_active=False)
    assert data("revoke", "--user", contributor) == {"revoked": 2}
    assert [one["user"] for one in data("tokens")] == ["editor"]


def test_revoke_does_nothing_unless_each_name_means_one_token(editor, contributor):
    (token, secret), _ = tokens.issue(editor), tokens.issue(editor)
    Token.objects.update(prefix="hr_shared")
    for arguments in ([], [token.pk, secret[:-1]], ["hr_shared"], [token.pk, "--user", contributor], ["9" * 30]):
        done = handrail("revoke", *arguments)
        assert done.status == 1
        assert secret[:12] not in done.err
    assert len(data("tokens")) == 2


def test_a_name_that_two_servers_give_to_different_tools_needs_the_server(editor, tags):
    for server, model in (("callers", "blog.tag"), ("newsroom", "blog.author")):
        ToolConfiguration.objects.create(tool="entity_list", server=server, name="rows", locked={"type": model})
    refused = handrail("call", "rows", "--user", editor)
    assert (refused.status, "Choose with --server" in refused.err) == (3, True)
    steps = json.dumps({"steps": [{"tool": "rows"}]})
    assert handrail("call", "run_steps", "--user", editor, "--json", steps).status == 3
    assert data("call", "rows", "--user", editor, "--server=callers")["outputs"]["count"] == 3
    for listed in (data("list"), data("access", editor)["tools"]):
        assert sorted(one["servers"] for one in listed if one["name"] == "rows") == [["callers"], ["newsroom"]]


def test_what_a_sites_admin_prints_does_not_spoil_a_report(editor, article, monkeypatch, capsys):
    monkeypatch.setattr(ArticleAdmin, "get_exclude", lambda self, request, obj=None: print("noise"))
    call_command("handrail", "access", "editor", "--json", "-v", "0")
    printed = capsys.readouterr()
    assert json.loads(printed.out)["user"] == "editor"
    assert "noise" in printed.err


def test_a_username_is_read_as_the_login_form_reads_it_unless_someone_has_that_very_name(editor):
    jose, wide = User.objects.create_user("Jos\u00e9"), User.objects.create(username="\uff45ditor")
    for typed, user in ((" Jose\u0301\n", jose), (wide.username, wide)):
        assert tokens.verify(handrail("token", typed).out.strip()).user == user
        assert data("revoke", "--user", typed) == {"revoked": 1}


@pytest.mark.django_db(transaction=True)
@pytest.mark.server
def test_stdio_stays_with_its_user_when_someone_else_takes_the_name(editor, contributor):
    async def converse():
        async with over_stdio(contributor) as client:
            await User.objects.filter(pk=contributor.pk).aupdate(username="renamed")
            await User.objects.filter(pk=editor.pk).aupdate(username="contributor")
            return await client.call_tool("create_tag", {"name": "gained"})

    assert "do not have the permission" in async_to_sync(converse)().content[0].text
