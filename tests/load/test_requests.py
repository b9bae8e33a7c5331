"""Seeded requests that are malformed or nearly right. Each gets an answer that its sender can act on."""

import json
import random
import re
from collections import Counter

import pytest

from blog.agent_tools import choose_hero, set_hero
from handrail.ui import picker, review
from tests.load.clients import LATEST, OLDER, Remote, serve_site, size, step
from tests.mcp.clients import details
from tests.oddities import INTERNALS, ODD, spoiled
from tests.wire import ref

pytestmark = [pytest.mark.load, pytest.mark.django_db(transaction=True)]

HEADERS = [
    *("Authorization", "Content-Type", "Accept", "MCP-Protocol-Version", "Mcp-Session-Id", "Mcp-Method", "Mcp-Name"),
    *("Origin", "Last-Event-ID", "Mcp-Param-A", "Content-Encoding", "Cookie"),
]
HEADER_VALUES = [
    *("", "null", "*/*", "Bearer", "Bearer a b", "Basic YTpi", "é", "x" * 4000, "a:b:c", "http://[", "sessionid=x"),
    *("=?base64?!?=", "=?base64?/w==?=", "application/json; charset=utf-16", "application/json; charset=nothing"),
    *("text/event-stream", "application/json", "2024-11-05", "2025-03-26", OLDER, LATEST, "tools/list", "gzip"),
]
BYTES = [
    b"\xff",
    b"\x00",
    b"\xef\xbb\xbf",
    b'"',
    b"\\",
    b"\\ud800",
    b"\\u0000",
    b"[" * 300,
    b"NaN",
    b"1e999",
    b"9" * 5000,
]


def right_requests(remote, article):
    """A message of each kind that the client's revision has, with its headers."""
    load = step("entity_load", type="blog.article", id=article.pk)
    info = {"name": "load", "version": "1"}
    tagged = {"_meta": {"progressToken": "p", "io.modelcontextprotocol/logLevel": "debug"}}
    requests = [
        ("tools/list", {}),
        ("tools/call", {"name": "add_numbers", "arguments": {"a": 1, "b": 2}}),
        ("tools/call", {"name": "count_to", "arguments": {"end": 2}, **tagged}),
        ("tools/call", {"name": "write_log", **tagged}),
        ("tools/call", {"name": "entity_list", "arguments": {"type": "blog.article", "filters": {"price__gt": 1}}}),
        ("tools/call", {"name": "entity_save", "arguments": {"entity": ref(article), "values": {"hero_alt": "A"}}}),
        ("tools/call", {"name": "run_steps", "arguments": {"steps": [load]}}),
        ("resources/list", {}),
        ("resources/templates/list", {}),
        ("resources/read", {"uri": "blog://tags"}),
        ("prompts/list", {"cursor": ""}),
        ("prompts/get", {"name": "pitch", "arguments": {"topic": "ferries", "tone": "dry"}}),
        (
            "completion/complete",
            {
                "ref": {"type": "ref/prompt", "name": "pitch"},
                "argument": {"name": "topic", "value": "to"},
                "context": {"arguments": {"tone": "dry"}},
            },
        ),
    ]
    if remote.revision == LATEST:
        asked = remote.call("send_to_page").result
        answers = {key: {"action": "accept"} for key in asked["inputRequests"]}
        requests += [
            ("server/discover", {}),
            ("subscriptions/listen", {"notifications": {"resourceSubscriptions": ["blog://tags"]}}),
            ("tools/call", {"name": "send_to_page", "requestState": asked["requestState"], "inputResponses": answers}),
        ]
    else:
        requests += [
            ("initialize", {"protocolVersion": OLDER, "capabilities": remote.capabilities, "clientInfo": info}),
            ("ping", {}),
            ("logging/setLevel", {"level": "debug"}),
            ("resources/subscribe", {"uri": "blog://tags"}),
            ("resources/unsubscribe", {"uri": "blog://tags"}),
        ]
    others = [
        {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}},
        {"jsonrpc": "2.0", "id": "asked", "result": {"action": "accept"}},
        {"jsonrpc": "2.0", "id": "asked", "error": {"code": -1, "message": "No."}},
    ]
    right = [remote.request(method, **params) for method, params in requests]
    right += [(message, remote.headers) for message in others]
    if remote.revision == "2025-03-26":
        right += [([right[index][0] for index in indexes], remote.headers) for indexes in ((0, 1), (2, 9, -1))]
    return right


def spoiled_request(chance, message, headers):
    """The body, the headers and the verb, with one or two of them gone wrong."""
    headers, verb, roll = dict(headers), "POST", chance.random()
    for _ in range(chance.choice([1, 1, 2]) if roll < 0.65 else 0):
        message = spoiled(chance, message)
    body = json.dumps(chance.choice(ODD) if 0.65 <= roll < 0.68 else message).encode()
    if 0.68 <= roll < 0.8:
        at = chance.randrange(len(body))
        body = body[:at] + chance.choice([b"", body[at + 1 :], body, chance.choice(BYTES) + body[at:]])
    elif 0.8 <= roll < 0.97:
        name = chance.choice(HEADERS)
        value = headers.pop(name, "")
        if chance.random() < 0.85:
            headers[name] = chance.choice(
                [*[chance.choice(HEADER_VALUES)] * 3, value[:-1], value.upper(), f"{value},{value}"]
            )
    elif roll >= 0.97:
        verb = chance.choice(["GET", "GET", "DELETE", "PUT", "OPTIONS", "PATCH"])
    return body, headers, verb


def fault_in(reply):
    if reply.status >= 500 or reply.headers.get_content_type() not in ("application/json", "text/event-stream"):
        return f"{reply.status} {reply.body[:200]}"
    for message in reply.messages:
        assert message["jsonrpc"] == "2.0"
        result, said = message.get("result", {}), json.dumps(message.get("error", ""))
        if result.get("isError"):
            said = f"{details(result)['category']} failure: {result['content'][0]['text']}"
        if said.startswith(("runtime", '{"code": -32603')) or INTERNALS.search(said):
            return said[:300]
    return None


def assert_none_fails(site, remote, requests):
    faults, statuses = {}, Counter()
    for request in requests:
        reply = remote.exchange(*request)
        statuses[reply.status] += 1
        if fault := fault_in(reply):
            faults.setdefault(fault, ascii(request[0])[:600])
    print(f"Statuses: {dict(statuses)}")
    assert not faults, "\n".join(f"{fault}\n    {request}" for fault, request in faults.items())
    assert "Traceback" not in site.output()


@pytest.mark.parametrize("server", ["gunicorn", "uvicorn"])
def test_no_request_crashes_the_endpoint_or_shows_its_internals(server, token, article):
    # A subscription then ends as soon as it is acknowledged.
    with serve_site(server=server, threads=2, limits={"ANSWER_SECONDS": 1}) as site:
        remotes = [Remote(site, token), *(Remote(site, token, name).shake_hands() for name in (OLDER, "2025-03-26"))]
        right = [request for remote in remotes for request in right_requests(remote, article)]
        for request in right:
            reply = remotes[0].exchange(*request)
            assert reply.status in (200, 202)
            assert not any("error" in one or one.get("result", {}).get("isError") for one in reply.messages), request
        chance = random.Random(server)
        requests = (spoiled_request(chance, *chance.choice(right)) for _ in range(size(1500, 10_000)))
        assert_none_fails(site, remotes[0], (request for request in requests if is_brief(request[0])))


def is_brief(body):
    """Whether count_to, if that is the tool, has been left a small number."""
    return not re.search(rb'"end": "?[\d.]{5}|"end": "?\d+e', body)


def test_no_arguments_crash_the_apps_tools(token, article, image):
    with serve_site() as site:
        remote = Remote(site, token)
        handle = remote.ok("field_set_value", entity=ref(article), field="title", value="New")["entity"]
        target = {"entity": handle, "field": "hero"}
        right = {
            "media_pick": target | {"type": "blog.image", "search": "dawn", "multiple": False, "cursor": None},
            "media_browse": target | {"type": "blog.image", "search": "dawn", "cursor": None},
            "media_previews": {"type": "blog.image", "ids": [str(image.pk)], "page_key": picker.PAGE_KEY},
            "media_choose": target | {"image": ref(image), "chosen": True},
            "media_save": target | {"version": "old"},
            "entity_review": {"entity": handle, "proposal": None},
            "review_refresh": {"entity": handle, "proposal": None, "as_output": True},
            "review_finish": {"entity": handle, "version": "old", "decision": "save"},
            "choose_hero": {"entity": handle, "search": ""},
            "set_hero": {"article": handle, "image": ref(image), "alt": "Dawn"},
        }
        assert {*right} == {tool.name for tool in (*picker.TOOLS, *review.TOOLS, choose_hero, set_hero)}
        for name, arguments in right.items():
            remote.ok(name, **arguments)
        chance = random.Random(0)
        calls = [(name, spoiled(chance, right[name])) for name in right for _ in range(size(40, 200))]
        calls += [("entity_review", {"proposal": odd}) for odd in ODD]
        assert_none_fails(site, remote, (remote.request("tools/call", name=n, arguments=a) for n, a in calls))
