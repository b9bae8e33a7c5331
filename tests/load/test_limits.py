"""Each stated limit refuses what is far past it, in a worker whose memory is capped."""

import json
import re
import resource
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from django.db import connection

from blog.models import Tag
from blog.roles import staff_member
from handrail import tokens
from handrail.conf import DEFAULTS
from handrail.models import Edit, Handle
from tests.load.clients import Remote, Reply, eventually, serve_site, size, step
from tests.wire import ref

pytestmark = [
    pytest.mark.load,
    pytest.mark.django_db(transaction=True),
    pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="Only Linux can cap another process"),
]

MIB = 1024 * 1024
CAP = 192 * MIB
"""What a worker may take on top of what it has after its first calls."""
ROOM = DEFAULTS["MAX_BODY_BYTES"] - 4096


@contextmanager
def capped(token, **options):
    with serve_site(threads=2, **options) as site:
        remote = Remote(site, token)
        for _ in range(4):
            remote.ok("entity_list", type="blog.article")
        process = remote.ok("census")["result"]["process"]
        taken = int(re.search(r"VmData:\s*(\d+) kB", Path(f"/proc/{process}/status").read_text())[1]) * 1024
        resource.prlimit(process, resource.RLIMIT_DATA, (taken + CAP, taken + CAP))
        yield site, remote
        assert remote.ok("census")["result"]["process"] == process
        assert "MemoryError" not in site.output()
        assert b"MemoryError" in remote.call("allocate", size=CAP + 32 * MIB).body


def filled(remote, tool, arguments, unit, ends=("[", "0]")):
    """A request in which "..." has become as many of ``unit`` as a body can hold."""
    message, headers = remote.request("tools/call", name=tool, arguments=arguments)
    value = ends[0] + unit * (ROOM // len(unit)) + ends[1]
    return json.dumps(message).replace('"..."', value).encode(), headers


def refusal_in(reply):
    if len(reply.body) > 64 * 1024:
        return "too long", reply.body.decode()
    if "error" in (message := reply.messages[-1]):
        return reply.status, message["error"]["message"]
    return reply.category, reply.result["content"][0]["text"]


def nested(depth):
    return [nested(depth - 1)] if depth else []


@pytest.mark.parametrize("server", ["gunicorn", "uvicorn"])
def test_oversized_requests_are_refused(server, token, article):
    with capped(token, server=server) as (site, remote):
        oldest = Remote(site, token, "2025-03-26")
        text, save, listing = ('"', '"'), {"entity": ref(article)}, {"type": "blog.article"}

        def call(tool, **arguments):
            return remote.request("tools/call", name=tool, arguments=arguments)

        def find(**arguments):
            return call("entity_list", **listing, **arguments)

        many, uris = [str(n) for n in range(10_000)], [f"blog://{n}" for n in range(100_000)]
        cases = [
            (413, "MAX_BODY_BYTES", (b" " * size(17 * MIB, 2 * CAP), remote.headers)),
            (400, "MAX_NESTING", (b"[" * 400_000, remote.headers)),
            (413, "MAX_VALUES", filled(remote, "entity_discard", save | {"fields": "..."}, "0,")),
            (413, "MAX_VALUES", filled(remote, "entity_discard", save | {"fields": "..."}, "[],")),
            (413, "MAX_VALUES", filled(remote, "entity_discard", save | {"fields": "..."}, '{"a":{}},')),
            (413, "MAX_VALUES", filled(remote, "entity_discard", save | {"fields": "..."}, "[],", ('"[', '0]"'))),
            ("input", "MAX_NESTING", call("entity_save", **save, values={"title": nested(150)})),
            ("input", "MAX_LIST_LENGTH", call("entity_discard", **save, fields=many * 20)),
            ("input", "MAX_LIST_LENGTH", call("entity_save", **save, values=dict.fromkeys(uris))),
            ("input", "fields", call("entity_discard", **save, fields=[[{"a": {}}] * 10_000] * 16)),
            ("input", "MAX_STEPS", call("run_steps", steps=[step("entity_save", **save)] * 10_000)),
            (400, "100 messages", ([oldest.request("ping")[0]] * 10_000, oldest.headers)),
            (
                200,
                "50 resources",
                remote.request("subscriptions/listen", notifications={"resourceSubscriptions": uris}),
            ),
            ("input", "500", find(limit=10**9)),
            ("input", "30 filters", find(filters=dict.fromkeys(many, 1))),
            ("input", "1000 values", find(filters={"id__in": many})),
            ("input", "5 fields", find(order=["title"] * 10_000)),
            ("input", "3 relations", find(filters={"author__articles__" * 10_000 + "title": "A"})),
            (
                "input",
                "5000 characters",
                filled(remote, "entity_list", listing | {"filters": {"body__contains": "..."}}, "x", text),
            ),
            ("input", "12 words", find(search=" ".join(many[:50]))),
            ("input", "search", filled(remote, "entity_list", listing | {"search": "..."}, "ab ", text)),
            ("input", "120 characters", filled(remote, "entity_save", save | {"values": {"title": "..."}}, "x", text)),
            ("input", "Unknown argument", call("add_numbers", **dict.fromkeys(many, 1))),
            (
                "input",
                "does not exist",
                call("entity_action", action="publish", entities=[f"blog.article:-{n}" for n in many]),
            ),
        ]
        refusals = [(expected, words, *refusal_in(remote.exchange(*request))) for expected, words, request in cases]
        assert not [
            (words, kind, said[:200])
            for expected, words, kind, said in refusals
            if kind != expected or words not in said
        ]
    assert not Edit.objects.exists()
    assert not Handle.objects.exists()


def test_a_bulk_edit_of_too_many_rows_is_refused(token):
    Tag.objects.bulk_create((Tag(name=str(number)) for number in range(size(10_001, 300_000))), batch_size=5000)
    with capped(token) as (_, remote):
        reply = remote.call("entity_update_many", type="blog.tag", all=True, values={"name": "same"})
        assert refusal_in(reply)[0] == "input"
        assert "10000" in refusal_in(reply)[1]
    assert not Tag.objects.filter(name="same").exists()


def test_uploads_are_taken_up_to_each_limit_and_refused_past_it(token, editor):
    largest, stored = DEFAULTS["MAX_UPLOAD_BYTES"], size(50 * MIB, DEFAULTS["MAX_STORED_BYTES"])
    limits = {"MAX_STORED_BYTES": stored}
    if connection.vendor == "mysql":
        limits["MAX_UPLOAD_BYTES"] = largest = 15 * MIB  # within the server's default max_allowed_packet

    def upload(remote, length):
        path = urlsplit(remote.ok("file_upload_link")["url"]).path
        return remote.exchange(b"x" * length, {}, "PUT", f"{path}?name=a.txt")

    with serve_site(limits=limits) as site:
        assert {upload(Remote(site, token), largest).status for _ in range(stored // largest)} == {201}
    with capped(token, limits=limits) as (_, remote):
        refusal = upload(remote, size(largest + 1, 2 * CAP))
        assert (refusal.status, b"MAX_UPLOAD_BYTES" in refusal.body) == (413, True)
        refusal = upload(remote, largest)
        assert (refusal.status, b"MAX_STORED_BYTES" in refusal.body) == (400, True)


def test_calls_past_the_rate_are_refused(token):
    limit = size(200, DEFAULTS["MAX_CALLS_PER_MINUTE"])
    with capped(token, limits={"MAX_CALLS_PER_MINUTE": limit}) as (site, _):
        other = Remote(site, tokens.issue(staff_member("contributor"))[1], "2025-03-26")
        batch = [other.request("tools/call", name="add_numbers", arguments={"a": 1, "b": 2})[0]] * 100
        # The count starts again with each minute of the clock, which may come in the middle.
        replies = (one for _ in range(10 * limit // 100) for one in other.exchange(batch, other.headers).messages)
        taken, refusal = next((count, one) for count, one in enumerate(replies) if "error" in one)
        assert taken >= limit
        assert refusal["error"]["code"] == 429
        assert "MAX_CALLS_PER_MINUTE" in refusal["error"]["message"]


def test_endless_questions_are_ended(token):
    with capped(token) as (_, remote):
        rounds, state = 0, {}
        while (
            "requestState" in (result := remote.send("tools/call", name="ask_forever", **state).result) and rounds < 30
        ):
            answers = {key: {"action": "accept", "content": {}} for key in result["inputRequests"]}
            rounds, state = rounds + 1, {"requestState": result["requestState"], "inputResponses": answers}
        assert (rounds, result["isError"]) == (20, True)


def test_reports_that_a_client_does_not_read_are_dropped(token, tmp_path):
    count, done = size(30_000, 300_000), tmp_path / "done"
    meta = {"io.modelcontextprotocol/logLevel": "info"}
    with capped(token) as (_, remote):
        request = remote.request(
            "tools/call", name="chatter", arguments={"count": count, "file": str(done)}, _meta=meta
        )
        with remote.opened(*request) as response:
            eventually(done.exists)
            reply = Reply(response.status, response.headers, response.read())
        assert reply.category is None
        assert 1000 <= len(reply.messages) < count / 2
