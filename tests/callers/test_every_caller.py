import json
import subprocess
import sys
from decimal import Decimal
from functools import partial

import pytest

from blog.models import Article, Tag
from handrail import is_handle, tokens
from tests.callers import drivers
from tests.servers import environment, serve
from tests.wire import ref

pytestmark = pytest.mark.django_db(transaction=True)
URLCONF = "tests.callers.offers"


@pytest.fixture(params=["mcp", *drivers.IN_PROCESS])
def call(request, contributor):
    if request.param != "mcp":
        yield partial(drivers.IN_PROCESS[request.param], contributor)
        return
    with serve(workers=1, urlconf=URLCONF) as site:
        yield partial(drivers.mcp, f"{site.url}/callers", tokens.issue(contributor)[1])


@pytest.mark.server
def test_every_caller_loads_sets_saves_and_fails_alike(call, article, tags):
    loaded = call("entity_load", {"type": "blog.article", "id": str(article.pk)})
    handle = loaded.data["entity"]
    assert is_handle(handle)
    assert handle in loaded.text.rpartition("\n")[0], "the hint"
    assert loaded.data["values"]["title"] == "Harbour ferry returns"
    assert "notes" not in loaded.data["values"]

    for field, value in {"title": '"Ahoy" [2]', "tags": {"add": [ref(tags[1])]}}.items():
        changed = call("field_set_value", {"entity": handle, "field": field, "value": value})
        assert changed.data["entity"] == handle
    assert sorted(changed.data["pending"]) == ["tags", "title"]
    assert Article.objects.get().title == "Harbour ferry returns"

    saved = call("entity_save", {"entity": handle, "values": {"tags": {"add": [ref(tags[2])]}}})
    assert (saved.data["saved"], saved.data["pending"]) == (True, [])
    held = call("entity_save", {"entity": ref(article), "values": {"price": {"multiply": 2}}})
    assert (held.data["saved"], "/admin/handrail/proposal/" in held.data["approval_url"]) == (False, True)
    stored = Article.objects.get()
    assert (stored.title, stored.price, {*stored.tags.all()}) == ('"Ahoy" [2]', Decimal("1.50"), {*tags})
    for least, count in ((1, 1), (2, 0)):
        assert call("entity_list", {"type": "blog.article", "filters": {"price__gte": least}}).data["count"] == count

    wrong = call("field_set_value", {"entity": handle, "field": "price", "value": "cheap"})
    assert (wrong.ok, wrong.data["category"]) == (False, "input")
    assert [error["path"] for error in wrong.data["errors"]] == ["value"]
    assert list(wrong.data["input_schema"]["properties"]) == ["entity", "field", "value", "path", "idempotency_key"]

    denied = call("entity_new", {"type": "blog.author"})
    assert (denied.ok, denied.data["category"]) == (False, "access")
    assert "You may not add blog.author." in denied.text

    crashed = call("crash_midway", {})
    assert (crashed.ok, crashed.data["category"]) == (False, "runtime")
    assert "crash_midway failed with ValueError." in crashed.text
    assert "hunter2" not in crashed.text
    assert not Tag.objects.filter(name="half done").exists()
    for final in (denied, crashed):
        assert "input_schema" not in final.text
        assert "again" not in final.text

    chart = call("show_chart", {})
    assert (chart.data, chart.meta["for_page"]) == ({"result": 7}, "points")
    assert "Drawn." in chart.text
    assert "for_page" not in chart.text


@pytest.mark.server
def test_a_handle_made_over_mcp_is_saved_from_the_command_line_by_the_same_user_alone(contributor, editor, article):
    with serve(workers=1) as site:
        arguments = {"entity": ref(article), "field": "title", "value": "Drafted over MCP"}
        handle = drivers.mcp(f"{site.url}/mcp", tokens.issue(contributor)[1], "field_set_value", arguments).data[
            "entity"
        ]

    def save(user):
        command = [sys.executable, "-m", "django", "handrail", "call", "entity_save", f"--user={user}", "--file", "-"]
        text = json.dumps({"entity": handle})
        return subprocess.run(command, input=text, env=environment(), capture_output=True, text=True, check=False)

    refused = save(editor)
    assert (refused.returncode, refused.stdout) == (3, "")
    assert Article.objects.get().title == "Harbour ferry returns"
    saved = save(contributor)
    assert (saved.returncode, json.loads(saved.stdout)["entity"]) == (0, handle)
    assert Article.objects.get().title == "Drafted over MCP"
