"""Each feature through each caller, in milliseconds on the clock."""

import io
import itertools
import json
import subprocess
import sys
from contextlib import contextmanager

from django.core.management import call_command
from django.test import Client

from benchmarks.scale.site import ARTICLE, message, milliseconds, outputs_of, prose
from blog.models import Article, Tag
from handrail import HandleStore
from handrail.agents import AnthropicTools
from newsroom.urls import server


def features(site):
    """By name: the tool, and a function that makes its arguments."""
    serial = itertools.count()
    small, large = site.refs(2)
    Article.objects.filter(pk=site.articles[1].pk).update(body=f"{prose(site.size(500_000))} Colophon.")
    stored = HandleStore(site.user).store(prose(site.size(1_000_000)))
    tag, author = Tag.objects.first().pk, site.user.author.pk

    def draft(entity, **edit):
        edit = edit or {"find": "Colophon", "replace": f"{next(serial)} Colophon"}
        return site.call(
            "field_edit_text" if "find" in edit else "field_set_value", entity=entity, **{"field": "body"} | edit
        )

    def new():
        sources = {"add": [{"title": "S", "url": "https://example.org/"}] * 3}
        return {
            "type": ARTICLE,
            "values": {"title": f"New {next(serial)}", "body": "B", "author": author, "sources": sources},
        }

    def retitle():
        return {"entity": small, "values": {"title": f"Title {next(serial)}"}}

    def steps():
        edit = {"entity": large, "field": "body", "find": "Colophon", "replace": f"{next(serial)} Colophon"}
        save = {"entity": {"$from": "0.entity"}}
        return {"steps": [{"tool": "field_edit_text", "arguments": edit}, {"tool": "entity_save", "arguments": save}]}

    def search():
        return {"type": ARTICLE, "search": "story", "limit": 200}

    assert len(site.call("entity_list", **search())["items"]) == 200
    forty = site.refs(42)[2:]
    return {
        "Types": ("entity_types", dict),
        "Describe": ("entity_describe", lambda: {"type": ARTICLE}),
        "List 25": ("entity_list", lambda: {"type": ARTICLE}),
        "Search, list 200": ("entity_list", search),
        "Choices": ("field_choices", lambda: {"type": ARTICLE, "field": "tags"}),
        "Load": ("entity_load", lambda: {"type": ARTICLE, "id": site.articles[0].pk}),
        "Find in 500 KB": ("field_get_value", lambda: {"entity": large, "field": "body", "find": "colophon"}),
        "Set a field": ("field_set_value", lambda: {"entity": small, "field": "tags", "value": [tag]}),
        "New, with 3 inline rows": ("entity_new", new),
        "Diff 500 KB": ("entity_diff", lambda: {"entity": draft(large)["entity"]}),
        "Discard": ("entity_discard", lambda: {"entity": draft(small, value="Other")["entity"]}),
        "Save": ("entity_save", retitle),
        "Edit 500 KB and save": ("run_steps", steps),
        "Update 40": (
            "entity_update_many",
            lambda: {"type": ARTICLE, "entities": forty, "values": {"price": {"add": 1}}},
        ),
        "Action on 40": ("entity_action", lambda: {"action": "publish", "entities": forty}),
        "History": ("entity_history", lambda: {"entity": small}),
        "Undo": ("entity_undo", lambda: {"change": site.call("entity_save", **retitle())["change"]}),
        "Delete": (
            "entity_delete",
            lambda: {"entity": site.call("entity_save", entity=site.call("entity_new", **new())["entity"])["ref"]},
        ),
        "Upload link": ("file_upload_link", dict),
        "Read a page of 1 MB": ("handle_read", lambda: {"handle": stored}),
        "Picker App": ("media_pick", dict),
        "Review App": ("entity_review", lambda: {"entity": draft(small, value=prose(1000, next(serial)))["entity"]}),
    }


@contextmanager
def stdio(site):
    command = [sys.executable, "-m", "django", "handrail", "stdio", "--user", site.user.username]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:

        def call(name, arguments):
            print(json.dumps(message(name, arguments)), file=process.stdin, flush=True)
            outputs_of(process.stdout.readline())

        yield call


def table(site):
    tools, browser = AnthropicTools(site.user, server.catalogue().values()), Client()
    browser.force_login(site.user)

    def agent(name, arguments):
        outcome = tools.reply({"id": "1", "type": "tool_use", "name": name, "input": arguments}).outcome
        assert outcome.ok, outcome.message

    def command_line(name, arguments):
        words = ["call", name, "--user", site.user.username, "--json", json.dumps(arguments)]
        call_command("handrail", *words, stdout=io.StringIO(), stderr=io.StringIO())

    def admin(name, arguments):
        page = browser.post(f"/admin/handrail/explorer/{name}/?server=newsroom", {"json": json.dumps(arguments)})
        assert "&quot;isError&quot;: false" in page.text, name

    with stdio(site) as over_stdio:
        callers = {
            "HTTP": lambda name, arguments: site.call(name, **arguments),
            "stdio": over_stdio,
            "Agent": agent,
            "Command": command_line,
            "Admin": admin,
        }
        yield ["Milliseconds", *callers]
        for feature, (name, arguments) in features(site).items():
            times = [
                milliseconds(lambda given, call=call, name=name: call(name, given), arguments)
                for call in callers.values()
            ]
            yield [feature, *(f"{time:.1f}" for time in times)]
