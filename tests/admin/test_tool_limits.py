"""An administrator limits a tool to groups, and cannot lock one to a type or a field that does not exist."""

import json

import pytest
from django.contrib import admin
from django.contrib.auth.models import Group
from django.core.checks import run_checks

from blog.models import Article
from handrail import tokens
from handrail.entities.catalogue import entity_list
from handrail.models import ToolConfiguration
from handrail.tools import registry
from tests.admin.offers import hail, hail_coldly, hail_through
from tests.admin.test_configuration import LIST, configure, submit
from tests.mcp.clients import Wire, details
from tests.queries import captured_queries
from tests.wire import ok, refused


def wire_of(user):
    return Wire(tokens.issue(user)[1], path="/desk")


def test_a_server_offers_a_tool_only_to_its_groups_and_to_superusers(desk, contributor, chief, signed_in):
    before = set(wire_of(contributor).tools())
    assert submit(signed_in(chief), groups=["Editors"]).status_code == 302
    outsider = wire_of(contributor)

    assert set(outsider.tools()) == before - {"hail"}
    assert details(outsider.call("hail", name="Ada"))["category"] == "access"
    assert outsider.call("run_steps", steps=[{"tool": "hail", "arguments": {"name": "Ada"}}])["isError"]
    assert [wire.call("hail", name="Ada")["isError"] for wire in (desk, wire_of(chief))] == [False, False]
    contributor.groups.add(Group.objects.get(name="Editors"))
    assert set(outsider.tools()) >= before


def test_a_limit_everywhere_holds_for_every_caller_and_variant(desk, editor, contributor):
    before = set(wire_of(contributor).tools())
    configure(tool="hail", groups=["Editors"])
    assert set(wire_of(contributor).tools()) == before - {"hail", "hail_coldly"}
    assert {"hail", "hail_coldly"} <= set(desk.tools())
    assert "hail" not in Wire(path="/lobby").tools()
    for tool in (hail, hail_coldly):
        assert "certain groups" in refused("access", contributor, tool, name="Ada").message
    refused("access", contributor, hail_through)
    ok(editor, hail_through)


def test_a_group_gives_no_permission(contributor):
    configure(tool="coin_tag", server="bureau", groups=["Contributors"])
    assert details(wire_of(contributor).call("coin_tag", name="news"))["category"] == "access"


def test_deleting_its_last_group_closes_a_tool_and_the_list_says_so(desk, signed_in, chief):
    configure(tool="hail", server="bureau", groups=[Group.objects.create(name="Night desk").name])
    Group.objects.filter(name="Night desk").delete()
    assert "hail" not in desk.tools()
    assert "no group Night desk" in signed_in(chief).get(LIST).text


def test_groups_are_read_only_for_a_limited_tool(editor):
    configure(tool="hail_coldly", groups=["Editors"])
    with captured_queries() as queries:
        ok(editor, hail, name="Ada")
    assert not [query for query in queries if "auth_group" in query["sql"]]


def test_an_older_page_does_not_take_away_a_colleagues_limit(signed_in, chief, editor, contributor):
    url = f"{LIST}{configure(tool='hail', server='bureau').pk}/change/"
    assert 'name="initial-groups" value="[]"' in signed_in(chief).get(url).text
    ToolConfiguration.objects.update(groups=["Editors"])
    assert submit(signed_in(chief), url, description="New.", **{"initial-groups": "[]"}).status_code == 302
    assert ToolConfiguration.objects.values_list("description", "groups").get() == ("New.", ["Editors"])
    assert "Someone else" in submit(signed_in(chief), url, groups="Contributors", **{"initial-groups": "[]"}).text
    submit(signed_in(chief), url, **{"initial-groups": '["Editors"]'})
    assert ToolConfiguration.objects.get().groups == []


MISTYPED = [
    ("entity_list", {"type": "blog.artcle"}, 'Did you mean "blog.article"'),
    ("entity_list", {"type": "auth.user"}, "There is no type"),
    ("entity_list", {"type": "blog.article", "fields": ["title", "prise"]}, 'Did you mean "price"'),
    ("entity_list", {"type": "blog.tag", "order": "-title"}, "blog.tag has no field"),
    ("entity_list", {"type": "Article", "filters": {"or": [{"not": {"staus__in": []}}]}}, 'Did you mean "status"'),
    ("field_set_value", {"field": "titel"}, 'No type has a field "titel"'),
    ("entity_save", {"values": {"staus": "draft"}}, 'No type has a field "staus"'),
]


@pytest.mark.parametrize(("tool", "locked", "words"), MISTYPED)
def test_a_lock_to_what_does_not_exist_is_refused_or_flagged(signed_in, chief, tool, locked, words):
    response = submit(signed_in(chief), tool=tool, name="mine", locked=json.dumps(locked))
    assert words in response.context["adminform"].form.errors["locked"][0]
    configure(tool=tool, server="bureau", name="mine", locked=locked)
    assert 'class="handrail-fault"' in signed_in(chief).get(LIST).text


@pytest.mark.parametrize(("tool", "locked", "words"), MISTYPED)
def test_a_server_withholds_a_tool_that_is_locked_to_what_does_not_exist(desk, tool, locked, words):
    configure(tool=tool, server="bureau", name="mine", locked=locked)
    assert "mine" not in desk.tools()


def test_a_lock_that_works_is_taken_even_for_a_column_that_only_a_request_has(signed_in, chief, article, monkeypatch):
    articles = admin.site.get_model_admin(Article)
    monkeypatch.setattr(type(articles), "shout", lambda self, row: row.title.upper(), raising=False)
    monkeypatch.setattr(type(articles), "get_list_display", lambda self, request: ["title", "shout"])
    locked = {
        "type": "Article",
        "fields": ["shout", "id"],
        "filters": {"author__name__icontains": "e"},
        "order": "-Price",
    }
    assert submit(signed_in(chief), tool="entity_list", name="mine", locked=json.dumps(locked)).status_code == 302
    assert wire_of(chief).call("mine")["structuredContent"]["items"][0]["values"]["shout"] == article.title.upper()
    for page in (LIST, f"{LIST}{ToolConfiguration.objects.get().pk}/change/"):
        assert "handrail-fault" not in signed_in(chief).get(page).text


def test_the_system_check_finds_such_a_lock_in_the_sites_code(monkeypatch):
    locks = [{"type": "blog.artcle"}, {"type": "blog.tag", "fields": ["nam"]}, {"type": "blog.tag", "fields": ["name"]}]
    monkeypatch.setattr(type(registry), "every", lambda self: [entity_list.variant(locked=one) for one in locks])
    found = [message.msg for message in run_checks(tags=["handrail"]) if message.id == "handrail.W004"]
    assert ['"blog.artcle"' in found[0], '"nam"' in found[1], len(found)] == [True, True, 2]
