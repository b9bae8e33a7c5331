import asyncio
import json
import subprocess
import sys
import time
import urllib.request
from io import StringIO

import pytest
from django.core.exceptions import SynchronousOnlyOperation
from django.core.management import call_command
from django.db import OperationalError, connection, transaction

from handrail import configuration, tokens
from handrail.models import ToolConfiguration
from tests.admin.conftest import URLCONF
from tests.admin.offers import desk as server
from tests.admin.offers import hail, hail_coldly, hail_through
from tests.mcp.clients import Wire, details
from tests.queries import captured_queries
from tests.servers import environment, serve
from tests.wire import refused

LIST = "/admin/handrail/toolconfiguration/"
configure = ToolConfiguration.objects.create


def said(result):
    assert not result["isError"], result
    return result["structuredContent"]["result"]


def test_a_row_adds_a_tool_under_a_name_with_a_description_and_locks(desk):
    configure(tool="coin_tag", server="bureau", name="tag_news", description="Tag it.", locked={"name": "news"})
    listed = desk.tools()["tag_news"]
    assert (listed["description"], listed["inputSchema"]["properties"]) == ("Tag it.", {})
    assert details(desk.call("tag_news", name="other"))["category"] == "input"
    assert not desk.call("tag_news")["isError"]
    assert "coin_tag" not in desk.tools()
    assert "tag_news" not in Wire(path="/lobby").tools()


def test_a_row_under_the_tools_own_name_replaces_it_until_it_is_deleted(desk):
    order = list(desk.tools())
    row = configure(tool="hail", server="bureau", locked={"times": 3})
    assert said(desk.call("hail", name="Ada")) == "warm hello to Ada!!!"
    assert said(desk.call("hail_through")) == "warm hello to you!!!"
    assert list(desk.tools()) == order
    row.delete()
    assert said(desk.call("hail", name="Ada")) == "warm hello to Ada!"


def test_a_row_keeps_the_locks_of_the_servers_code(db):
    configure(tool="hail", server="lobby", name="greet")
    assert said(Wire(path="/lobby").call("greet", name="Ada")) == "warm hello to Ada!!"


def test_a_row_never_widens_a_permission(contributor):
    configure(tool="coin_tag", server="bureau", name="tag_news")
    wire = Wire(tokens.issue(contributor)[1], path="/desk")
    assert "tag_news" not in wire.tools()
    assert details(wire.call("tag_news", name="x"))["category"] == "access"


def test_a_row_opens_no_tool_to_anonymous_callers(db):
    configure(tool="mirror", server="lobby")
    wire = Wire(path="/lobby")
    assert list(wire.tools()) == ["hail"]
    assert details(wire.call("mirror"))["category"] == "access"


def test_a_row_cannot_take_the_name_that_a_limited_token_reaches(editor):
    configure(tool="coin_tag", server="bureau", name="hail")
    wire = Wire(tokens.issue(editor, tools=["hail"])[1], path="/desk")
    assert said(wire.call("hail", name="Ada")) == "warm hello to Ada!"


def test_off_on_one_server_leaves_variants_and_other_callers(desk, editor):
    configure(tool="hail", server="bureau", enabled=False)
    assert "hail" not in desk.tools()
    assert "hail_coldly" in desk.tools()
    assert "hail" in Wire(path="/lobby").tools()
    assert hail.run(editor, {"name": "Ada"}).ok


def test_off_everywhere_stops_every_caller_and_every_variant(desk, editor):
    before = set(desk.tools())
    configure(tool="hail_coldly", server="bureau", name="snub")
    configure(tool="hail", enabled=False)
    assert set(desk.tools()) == before - {"hail", "hail_coldly"}
    assert "no tool" in desk.error("tools/call", name="snub", arguments={})["message"]
    assert desk.call("hail_through")["isError"]
    for tool in (hail, hail_coldly, hail_coldly.variant(name="unregistered")):
        assert refused("access", editor, tool, name="Ada").message.startswith("An administrator has switched")
    refused("access", editor, hail_through)
    refused("access", editor, "run_steps", steps=[{"tool": "hail_coldly", "arguments": {"name": "Ada"}}])
    assert desk.result("prompts/get", name="hail")["messages"]


def test_a_variant_that_is_off_leaves_its_source_on(editor):
    configure(tool="hail_coldly", enabled=False)
    refused("access", editor, hail_coldly, name="Ada")
    assert hail.run(editor, {"name": "Ada"}).ok


@pytest.mark.parametrize(
    ("row", "flag"),
    [
        ({"tool": "removed", "server": "bureau"}, "The site has no tool"),
        ({"tool": "removed", "enabled": False}, "The site has no tool"),
        ({"tool": "hail", "server": "closed"}, "The site has no server"),
        ({"tool": "hail", "server": "bureau", "name": "mirror"}, "Another tool is named mirror"),
        ({"tool": "hail", "server": "bureau", "name": "mirror", "enabled": False}, "Another tool is named mirror"),
        ({"tool": "hail", "server": "bureau", "name": "a b"}, "Clients refuse that name"),
        ({"tool": "hail", "server": "bureau", "name": "greet", "locked": [1]}, "Write an object"),
        ({"tool": "hail", "server": "bureau", "name": "greet", "locked": {"old": 1}}, "has no input"),
        ({"tool": "mirror", "server": "bureau", "name": "long", "locked": {"numbers": [1] * 10_001}}, "at most 10000"),
    ],
)
def test_a_row_that_no_longer_fits_is_flagged_and_harms_nothing(desk, signed_in, chief, row, flag):
    before = desk.tools()
    stored = configure(**row)
    assert desk.tools() == before
    for url in (LIST, f"{LIST}{stored.pk}/change/"):
        assert flag in signed_in(chief).get(url).text.partition('class="handrail-fault"')[2]


def test_a_tool_whose_locks_no_longer_fit_is_withheld_and_not_unlocked(desk):
    configure(tool="hail", server="bureau", locked={"renamed_since": "cold"})
    assert "hail" not in desk.tools()


def submit(client, url=LIST + "add/", **values):
    fields = {"tool": "hail", "server": "bureau", "enabled": "on", "locked": ""} | values
    return client.post(url, {name: value for name, value in fields.items() if value is not None})


@pytest.mark.parametrize(
    ("values", "field", "words"),
    [
        ({"name": "two words"}, "name", "Clients refuse"),
        ({"name": "coin_tag"}, "name", "Another tool"),
        ({"locked": "{tone: cold}"}, "locked", "line 1, column 2"),
        ({"locked": '{"times": NaN}'}, "locked", "cannot hold"),
        ({"locked": '{"times": 1e999}'}, "locked", "cannot hold"),
        ({"locked": '{"name": "\\u0000"}'}, "locked", "NUL"),
        ({"locked": "[]"}, "locked", "Write an object"),
        pytest.param({"locked": "[" * 100_000}, "locked", "nested too deeply", id="deep"),
        ({"locked": "9" * 5000}, "locked", "too many digits"),
        ({"tool": "mirror", "name": "deep", "locked": f'{{"anything": {"[" * 70}{"]" * 70}}}'}, "locked", "64 deep"),
        ({"locked": '{"tones": "cold"}'}, "locked", 'Did you mean "tone"'),
        ({"locked": '{"times": 0}'}, "locked", "greater than or equal to 1"),
        ({"tool": "hail_coldly", "locked": '{"tone": "warm"}'}, "locked", "locked tone already"),
        ({"server": "", "description": "New."}, "server", "one server"),
        ({"tool": "mirror"}, "__all__", "configured there already"),
    ],
)
def test_the_form_refuses_a_row_that_could_not_work(signed_in, chief, values, field, words):
    configure(tool="mirror", server="bureau")
    assert words in submit(signed_in(chief), **values).context["adminform"].form.errors[field][0]
    assert ToolConfiguration.objects.count() == 1


def test_the_form_saves_what_people_type(signed_in, chief, desk):
    typed = {"name": " greet ", "description": "One.\r\nTwo. ", "locked": ' {"tone": "Cold", "times": "2"}\r\n'}
    assert submit(signed_in(chief), **typed).status_code == 302
    assert desk.tools()["greet"]["description"] == "One.\nTwo."
    assert said(desk.call("greet", name="Ada")) == "cold hello to Ada!!"
    assert "So is hail, without these locks" in signed_in(chief).get(LIST).text


def test_a_refused_form_shows_the_locks_as_they_were_typed(signed_in, chief):
    page = submit(signed_in(chief), locked='{"times": 2,\n  "times": 3}').text
    assert "{&quot;times&quot;: 2,\n  &quot;times&quot;: 3}</textarea>" in page


def test_the_state_is_right_at_once_after_another_worker_saves(signed_in, chief):
    client = signed_in(chief)
    server.catalogue()
    ToolConfiguration.objects.bulk_create([ToolConfiguration(tool="coin_tag", server="bureau", name="coin_tag")])
    try:
        assert '"field-state">Offered<' in client.get(LIST).text
    finally:
        configuration.refresh()


def test_a_row_whose_tool_is_gone_can_be_switched_off(signed_in, chief):
    row = configure(tool="removed", server="bureau")
    assert submit(signed_in(chief), f"{LIST}{row.pk}/change/", tool="removed", enabled=None).status_code == 302
    assert not ToolConfiguration.objects.get().enabled


def test_configuring_needs_its_permission(signed_in, editor):
    assert submit(signed_in(editor)).status_code == 403
    row = configure(tool="hail", server="bureau")
    assert signed_in(editor, "view_toolconfiguration").get(f"{LIST}{row.pk}/change/").status_code == 200
    assert submit(signed_in(editor), f"{LIST}{row.pk}/change/").status_code == 403


@pytest.mark.parametrize("natural", [False, True])
def test_rows_travel_with_dumpdata_and_loaddata(desk, tmp_path, natural):
    configure(tool="hail", server="bureau", name="greet", description="Grüß.", locked={"times": 2})
    configure(tool="mirror", enabled=False)
    configured, dump = desk.tools(), StringIO()
    call_command("dumpdata", "handrail.ToolConfiguration", use_natural_primary_keys=natural, stdout=dump)
    (file := tmp_path / "tools.json").write_text(dump.getvalue())
    ToolConfiguration.objects.all().delete()
    configure(tool="coin_tag", enabled=False)
    assert desk.tools() != configured
    for _ in range(2):
        call_command("loaddata", file, verbosity=0)
    assert desk.tools() == configured
    assert ToolConfiguration.objects.count() == 3


@pytest.mark.django_db(transaction=True)
def test_calls_share_one_reading_and_one_catalogue(editor):
    configure(tool="mirror", enabled=False)
    with captured_queries(CONFIGURATION_SECONDS=600) as queries:
        first = server.catalogue()
        assert all(hail.run(editor, {"name": "Ada"}).ok for _ in range(20))
        assert not queries
        configuration.refresh()
        assert server.catalogue() is first
        assert len(queries) == 1


@pytest.mark.parametrize(("seconds", "queries"), [(None, 0), (0, 1)])
def test_a_site_chooses_when_the_rows_are_read_again(editor, seconds, queries):
    with captured_queries(CONFIGURATION_SECONDS=seconds) as captured:
        assert hail.run(editor, {"name": "Ada"}).ok
    assert len(captured) == queries


def test_a_row_that_is_rolled_back_is_forgotten_at_once(editor):
    with transaction.atomic():
        configure(tool="hail", enabled=False)
        assert not hail.run(editor, {"name": "Ada"}).ok
        transaction.set_rollback(True)
    assert hail.run(editor, {"name": "Ada"}).ok


def test_a_call_fails_while_the_rows_cannot_be_read(editor):
    def broken(*args):
        raise OperationalError("gone")

    configuration.refresh()
    with connection.execute_wrapper(broken):
        refused("runtime", editor, hail, name="Ada")
    assert hail.run(editor, {"name": "Ada"}).ok


def test_an_event_loop_gets_no_tools_from_rows_that_it_cannot_read(editor):
    configure(tool="hail", enabled=False)

    async def from_a_loop():
        assert not hail.run(editor, {"name": "Ada"}).ok
        with pytest.raises(SynchronousOnlyOperation):
            server.catalogue()

    asyncio.run(from_a_loop())


@pytest.mark.django_db(transaction=True)
@pytest.mark.server
def test_every_worker_follows_within_two_seconds(editor):
    headers = {"Authorization": f"Bearer {tokens.issue(editor)[1]}", "Content-Type": "application/json"}
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/list"}).encode()

    def lists_from_both_workers():
        seen, deadline = len(site.output()), time.monotonic() + 30
        while len({line.split()[0] for line in site.output()[seen:].splitlines() if "POST /desk" in line}) < 2:
            assert time.monotonic() < deadline
            with urllib.request.urlopen(urllib.request.Request(site.url + "/desk", body, headers)) as reply:
                yield {tool["name"] for tool in json.load(reply)["result"]["tools"]}

    with serve(workers=2, urlconf=URLCONF) as site:
        assert all("hail" in names for names in lists_from_both_workers())
        configure(tool="hail", enabled=False)
        configure(tool="coin_tag", server="bureau")
        time.sleep(2)
        assert {("hail" in names, "coin_tag" in names) for names in lists_from_both_workers()} == {(False, True)}


BARE = """
import sys, django
from django.contrib.auth import get_user_model
from django.core.management import call_command
from django.db import connection, transaction

django.setup()
assert connection.connection is None, "Starting ran a query."
from handrail import ANY_USER, tool
from handrail.mcp import Server

@tool(permission=ANY_USER, operation="read")
def ping() -> str:
    "Answer."
    return "pong"

user, server = get_user_model()(), Server("bare", tools=[ping])
with transaction.atomic():
    print(ping.run(user).ok, list(server.catalogue()), transaction.get_rollback())
call_command("check")
call_command("migrate", verbosity=0)
django.apps.apps.get_model("handrail.ToolConfiguration").objects.create(tool="ping", enabled=False)
print(ping.run(user).ok, list(server.catalogue()), "handrail.admin" in sys.modules)
"""


def test_tools_run_before_migrate_and_without_the_admin(tmp_path):
    overrides = {
        "INSTALLED_APPS": ["django.contrib.auth", "django.contrib.contenttypes", "handrail"],
        "DATABASES": {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": str(tmp_path / "new.sqlite3")}},
        "ROOT_URLCONF": None,
    }
    ran = subprocess.run(
        [sys.executable, "-c", BARE], env=environment(overrides=overrides), capture_output=True, text=True, check=False
    )
    assert ran.stdout.splitlines()[::2] == ["True ['ping'] False", "False [] False"], ran.stderr
