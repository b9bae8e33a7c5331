"""Calls that run at the same time, in separate processes."""

import json
import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection

import pytest
from django.db import connection, connections
from django.forms import ModelMultipleChoiceField

from blog.models import Article, Author, Tag
from handrail import ANY_USER, Context, HandleStore, tokens, tool
from tests.servers import serve
from tests.wire import WIRE, ok, ref, refused, run

pytestmark = pytest.mark.django_db(transaction=True)


def call(site, token, name, **arguments):
    body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": name, "arguments": arguments}}
    headers = {
        "Authorization": f"Bearer {token}",
        "Content-Type": "application/json",
        "MCP-Protocol-Version": "2025-11-25",
    }
    http = HTTPConnection(site.url.removeprefix("http://"), timeout=60)
    try:
        http.request("POST", "/mcp", json.dumps(body), headers)
        return json.load(http.getresponse())["result"]
    finally:
        http.close()


def at_once(function, items):
    barrier = threading.Barrier(len(items))

    def start(item):
        barrier.wait()
        try:
            return function(item)
        finally:
            connections.close_all()

    with ThreadPoolExecutor(len(items)) as pool:
        return list(pool.map(start, items))


@pytest.mark.parametrize("atomic_requests", [False, True])
@pytest.mark.server
def test_parallel_workers_lose_no_change_and_a_lost_race_shows_both_values(editor, article, atomic_requests):
    token = tokens.issue(editor, name="test")[1]
    databases = {
        alias: connections[alias].settings_dict | {"ATOMIC_REQUESTS": atomic_requests} for alias in connections
    }
    tags = [Tag.objects.create(name=f"tag{number}") for number in range(8)]
    with serve(workers=4, overrides={"DATABASES": databases}) as site:
        shared = ok(editor, "entity_load", type="blog.article", id=article.pk)["entity"]
        replies = at_once(
            lambda tag: call(site, token, "field_set_value", entity=shared, field="tags", value={"add": [tag.pk]}), tags
        )
        assert not any(reply.get("isError") for reply in replies)
        ok(editor, "entity_save", entity=shared)
        assert article.tags.count() == 9

        at_once(lambda _: call(site, token, "entity_save", entity=ref(article), values={"price": {"add": 1}}), tags)
        assert Article.objects.get().price == article.price + 8

        drafts = [ok(editor, "field_set_value", entity=ref(article), field="title", value=f"T{n}") for n in range(8)]
        replies = at_once(lambda draft: call(site, token, "entity_save", entity=draft["entity"]), drafts)
        [winner] = [reply["structuredContent"]["label"] for reply in replies if not reply.get("isError")]
        for draft, reply in zip(drafts, replies, strict=True):
            if reply.get("isError"):
                details = json.loads(reply["content"][-1]["text"])
                assert details["category"] == "input"
                assert (
                    details["errors"][0].items()
                    >= {"old": article.title, "theirs": winner, "ours": draft["label"]}.items()
                )
        assert Article.objects.get().title == winner

        new = ok(
            editor, "entity_new", type="blog.article", values={"title": "Once", "body": "B", "author": editor.author.pk}
        )
        replies = at_once(lambda _: call(site, token, "entity_save", entity=new["entity"]), tags)
        assert {reply["structuredContent"]["ref"] for reply in replies} == {ref(Article.objects.get(title="Once"))}


def test_parallel_calls_that_extend_one_stored_value_all_take_effect(editor):
    @tool(permission=ANY_USER, operation="write")
    def append(ctx: Context, handle: str, word: str) -> None:
        """Add a word."""
        ctx.handles.update(handle, [*ctx.handles.resolve(handle), word])

    handle = HandleStore(editor).store([])
    at_once(lambda word: ok(editor, append, handle=handle, word=word), list("abcdefgh"))
    assert sorted(HandleStore(editor).resolve(handle)) == list("abcdefgh")


@pytest.mark.skipif(connection.vendor == "sqlite", reason="SQLite has one writer at a time, so nothing can deadlock")
def test_a_call_that_the_database_ends_in_a_deadlock_runs_again(editor, tags):
    barrier, runs = threading.Barrier(2), []

    @tool(permission=ANY_USER, operation="write")
    def rename(ids: list[int]) -> None:
        """Lock rows in the caller's order."""
        runs.append(ids)
        Tag.objects.filter(pk=ids[0]).update(name=f"a{ids}")
        if runs.count(ids) == 1:
            barrier.wait()
        Tag.objects.filter(pk=ids[1]).update(name=f"b{ids}")

    ids = [tags[0].pk, tags[1].pk]
    at_once(
        lambda order: ok(editor, "run_steps", steps=[{"tool": "rename", "arguments": {"ids": order}}]), [ids, ids[::-1]]
    )
    assert len(runs) == 3


@pytest.mark.skipif(connection.vendor == "sqlite", reason="SQLite has one writer at a time, so nothing can deadlock")
def test_steps_that_load_rows_in_opposite_orders_wait_their_turn(editor, article, editors_article):
    runs = []

    @tool(permission=ANY_USER, operation="read")
    def dawdle() -> None:
        """Give the other call time to lock a row."""
        runs.append(time.sleep(0.3))

    def edit(rows):
        steps = []
        for row in rows:
            saving = {"entity": {"$from": f"{len(steps)}.entity"}, "values": {"price": {"add": 1}}}
            steps += [
                {"tool": "entity_load", "arguments": {"type": "article", "id": row.pk}},
                {"tool": "entity_save", "arguments": saving},
                {"tool": "dawdle"},
            ]
        ok(editor, "run_steps", steps=steps)

    at_once(edit, [(article, editors_article), (editors_article, article)])
    assert len(runs) == 4
    assert Article.objects.get(pk=editors_article.pk).price == 2


def meanwhile(action):
    """Commit something on another connection."""
    at_once(lambda _: action(), [None])


@pytest.mark.skipif(connection.vendor == "sqlite", reason="SQLite has one writer at a time")
def test_a_member_that_is_deleted_during_a_save_does_not_fail_it(editor, article, tags, monkeypatch):
    clean = ModelMultipleChoiceField.clean

    def late(field, value):
        meanwhile(Tag.objects.filter(pk=tags[0].pk).delete)
        return clean(field, value)

    monkeypatch.setattr(ModelMultipleChoiceField, "clean", late)
    ok(editor, "entity_save", entity=ref(article), values={"title": "New", "tags": {"add": [tags[1].pk]}})
    assert list(article.tags.all()) == [tags[1]]


@pytest.mark.skipif(connection.vendor != "postgresql", reason="Only PostgreSQL lets another commit before its check")
@pytest.mark.parametrize("also_elsewhere", [False, True])
@pytest.mark.django_db(transaction=True, databases="__all__")
def test_a_call_that_links_to_a_row_as_it_is_deleted_runs_again_unless_a_part_is_kept(
    editor, article, tags, also_elsewhere
):
    @tool(permission=ANY_USER, operation="write")
    def link(ctx: Context) -> None:
        """Add a tag that a colleague deletes before the commit."""
        if also_elsewhere:
            ctx.work.join("other")
            Author.objects.using("other").create(name="Once")
        ctx.call("entity_save", {"entity": ref(article), "values": {"tags": {"add": [tags[1].pk]}}}, invoker=WIRE)
        meanwhile(Tag.objects.filter(pk=tags[1].pk).delete)

    refused("runtime" if also_elsewhere else "input", editor, link)
    assert list(article.tags.all()) == [tags[0]]
    assert Author.objects.using("other").count() == also_elsewhere


@pytest.mark.skipif(connection.vendor != "sqlite", reason="Only SQLite has one write lock")
@pytest.mark.parametrize("mode", [None, "IMMEDIATE"])
def test_a_write_waits_for_sqlites_lock_beyond_the_sites_timeout(editor, article, monkeypatch, mode):
    monkeypatch.setitem(connection.settings_dict, "OPTIONS", {"timeout": 0.1, "transaction_mode": mode})
    with closing(sqlite3.connect(connection.settings_dict["NAME"], check_same_thread=False)) as other:
        other.execute("BEGIN IMMEDIATE")
        threading.Timer(1, other.rollback).start()
        at_once(lambda _: ok(editor, "entity_save", entity=ref(article), values={"price": {"add": 1}}), range(4))
    assert Article.objects.get().price == article.price + 4


@pytest.mark.skipif(connection.vendor != "sqlite", reason="Only SQLite has one write lock")
def test_a_write_gives_up_though_the_one_before_it_still_waits(editor, article, monkeypatch):
    monkeypatch.setattr("handrail.db.sqlite.WAIT_SECONDS", 0.2)
    monkeypatch.setitem(connection.settings_dict, "OPTIONS", {"timeout": 60})

    def write(_):
        outcome = run(editor, "entity_save", entity=ref(article), values={"price": {"add": 1}})
        other.rollback()
        return "ok" if outcome.ok else outcome.category

    with closing(sqlite3.connect(connection.settings_dict["NAME"], check_same_thread=False)) as other:
        other.execute("BEGIN IMMEDIATE")
        assert sorted(at_once(write, range(2))) == ["ok", "runtime"]
